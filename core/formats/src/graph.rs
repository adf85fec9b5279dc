//! GraphDef files, and the graphs inside SavedModels.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use tenon_abi::{Result, Status, status};

use crate::{encoding, proto};

/// A graph's nodes and the functions that they may call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GraphFile {
    /// The nodes, in the file's order.
    pub nodes: Vec<proto::NodeDef>,
    /// The functions.
    pub library: Library,
    /// The GraphDef version of the TensorFlow that wrote it, which some ops' rules depend on.
    pub producer: i32,
}

impl GraphFile {
    /// A graph that was built in memory.
    pub fn new(nodes: Vec<proto::NodeDef>, library: Library, producer: i32) -> Self {
        Self { nodes, library, producer }
    }

    /// Reads a GraphDef, binary or text. Constants go on pointing into `bytes`.
    pub fn parse(bytes: Bytes) -> Result<GraphFile> {
        encoding::decode("GraphDef", &bytes, LazyGraph::is_sound)?.index()
    }

    /// Reads a binary GraphDef, which may be empty, and tells which versions can use it.
    pub fn decode(bytes: Bytes) -> Result<(GraphFile, proto::VersionDef)> {
        let graph = LazyGraph::decode(bytes).map_err(|error| corrupt("the GraphDef", &error))?;
        let versions = graph.versions.clone();
        Ok((graph.index()?, versions))
    }
}

/// Functions by name. Most of an exported model's functions are never called, so each is decoded
/// only when it is asked for.
#[derive(Clone, Debug, Default)]
pub struct Library {
    encoded: BTreeMap<String, Bytes>,
    /// For each function that has one, the name of the function that computes its gradient.
    pub gradients: BTreeMap<String, String>,
}

impl Library {
    /// Decodes the function called `name`, if there is one.
    pub fn get(&self, name: &str) -> Result<Option<proto::FunctionDef>> {
        let decoded = self.encoded.get(name).cloned().map(proto::FunctionDef::decode);
        decoded.transpose().map_err(|error| corrupt(&format!("the function {name}"), &error))
    }

    /// The function called `name` as it is stored, if there is one.
    pub fn encoded(&self, name: &str) -> Option<&Bytes> {
        self.encoded.get(name)
    }

    /// Adds a function, in place of any with its name.
    pub fn insert(&mut self, function: &proto::FunctionDef) {
        let name = function.signature.as_ref().map(|signature| signature.name.clone());
        self.encoded.insert(name.unwrap_or_default(), function.encode_to_vec().into());
    }

    /// Adds the functions of `other`, in place of any with their names.
    pub fn extend(&mut self, other: Library) {
        self.encoded.extend(other.encoded);
        self.gradients.extend(other.gradients);
    }

    /// Removes a function, and tells whether it was there.
    pub fn remove(&mut self, name: &str) -> bool {
        self.gradients.remove(name);
        self.encoded.remove(name).is_some()
    }

    /// Decodes all of it.
    pub fn to_proto(&self) -> Result<proto::FunctionDefLibrary> {
        let functions = self.names().filter_map(|name| self.get(name).transpose());
        let gradients = self.gradients.clone().into_iter().map(|(function_name, gradient_func)| {
            proto::GradientDef { function_name, gradient_func }
        });
        let (function, gradient) = (functions.collect::<Result<_>>()?, gradients.collect());
        Ok(proto::FunctionDefLibrary { function, gradient, ..Default::default() })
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

pub(crate) fn corrupt(part: &str, error: &prost::DecodeError) -> Status {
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
    #[prost(message, repeated, tag = 2)]
    gradients: Vec<proto::GradientDef>,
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
        let gradients = self.library.gradients.into_iter();
        let gradients = gradients.map(|def| (def.function_name, def.gradient_func)).collect();
        let library = Library { encoded, gradients };
        Ok(GraphFile { nodes: self.nodes, library, producer: self.versions.producer })
    }
}
