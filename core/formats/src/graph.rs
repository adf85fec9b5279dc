//! GraphDef files, and the graphs inside SavedModels.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use tenon_abi::{Result, Status, status};

use crate::{encoding, proto};

/// A graph's nodes and the functions that they may call.
#[derive(Clone, Debug, Default)]
pub struct GraphFile {
    /// The nodes, in the file's order.
    pub nodes: Vec<proto::NodeDef>,
    /// The functions.
    pub library: Library,
    /// The GraphDef version of the TensorFlow that wrote it, which some ops' rules depend on.
    pub producer: i32,
}

impl GraphFile {
    /// Reads a GraphDef, binary or text. Constants go on pointing into `bytes`.
    pub fn parse(bytes: Bytes) -> Result<GraphFile> {
        encoding::decode("GraphDef", &bytes, LazyGraph::is_sound)?.index()
    }
}

/// Functions by name. Most of an exported model's functions are never called, so each is decoded
/// only when it is asked for.
#[derive(Clone, Debug, Default)]
pub struct Library {
    encoded: BTreeMap<String, Bytes>,
}

impl Library {
    /// Decodes the function called `name`, if there is one.
    pub fn get(&self, name: &str) -> Result<Option<proto::FunctionDef>> {
        let decoded = self.encoded.get(name).cloned().map(proto::FunctionDef::decode);
        decoded.transpose().map_err(|error| corrupt(&format!("the function {name}"), &error))
    }

    /// Whether there is a function called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.encoded.contains_key(name)
    }

    /// The names of all functions, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.encoded.keys().map(String::as_str)
    }
}

fn corrupt(part: &str, error: &prost::DecodeError) -> Status {
    status!(DataLoss, "{part} is corrupt ({error}); copy or export the model again")
}

/// `proto::GraphDef`, with its functions left encoded.
#[derive(Message)]
pub(crate) struct LazyGraph {
    #[prost(message, repeated, tag = 1)]
    nodes: Vec<proto::NodeDef>,
    #[prost(message, required, tag = 2)]
    library: LazyLibrary,
    #[prost(message, required, tag = 4)]
    versions: proto::VersionDef,
}

#[derive(Message)]
struct LazyLibrary {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    functions: Vec<Bytes>,
}

/// Of a `proto::FunctionDef`, only the way to its name.
#[derive(Message)]
struct FunctionHead {
    #[prost(message, required, tag = 1)]
    signature: SignatureHead,
}

#[derive(Message)]
struct SignatureHead {
    #[prost(string, tag = 1)]
    name: String,
}

impl LazyGraph {
    fn is_sound(&self) -> bool {
        self.nodes.first().is_some_and(|node| !node.op.is_empty())
    }

    pub(crate) fn index(self) -> Result<GraphFile> {
        let mut encoded = BTreeMap::new();
        for function in self.library.functions {
            let head = FunctionHead::decode(&*function).map_err(|e| corrupt("a function", &e))?;
            encoded.insert(head.signature.name, function);
        }
        let library = Library { encoded };
        Ok(GraphFile { nodes: self.nodes, library, producer: self.versions.producer })
    }
}
