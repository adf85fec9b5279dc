//! Finds the model that a path or URI means.

use bytes::Bytes;
use tenon_abi::{Buffer, Code, Entry, FileSystem, Result, Status, status};

use crate::graph::GraphFile;
use crate::saved_model::{self, MetaGraph};

const BINARY: &str = "saved_model.pb";
const TEXT: &str = "saved_model.pbtxt";

/// A model, read but not yet loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Located {
    /// A SavedModel.
    #[non_exhaustive]
    SavedModel {
        /// The folder that holds its `variables` and `assets`.
        folder: String,
        /// Its graphs: at least one.
        meta_graphs: Vec<MetaGraph>,
    },
    /// A GraphDef.
    Graph(GraphFile),
}

/// Reads the model at `uri`: a SavedModel's folder or its `saved_model.pb`, a folder of numbered
/// versions of one (the highest is taken), or a GraphDef file.
pub fn locate(files: &dyn FileSystem, uri: &str) -> Result<Located> {
    let mut search = Search { files, denied: None };
    let folder = if uri.ends_with(":///") { uri } else { uri.trim_end_matches('/') };
    if uri.is_empty() {
        return Err(status!(NotFound, "the model's path is empty"));
    }
    // Requests may be slow and a web server has no folders to ask about, so read the likeliest
    // file straight away.
    let mut candidates = [format!("{folder}/{BINARY}"), uri.to_owned(), format!("{folder}/{TEXT}")];
    if split(uri).1.contains('.') {
        candidates.swap(0, 1);
    }
    if let Some(found) = search.first_of(&candidates)? {
        return Ok(found);
    }
    let entries = files.list(uri).map_err(|error| match error.code() {
        Code::NotFound | Code::FailedPrecondition | Code::Unimplemented => {
            let missing =
                || status!(NotFound, "{uri}: there is no such file or model; check the path");
            search.denied.take().unwrap_or_else(missing)
        }
        _ => error,
    })?;
    let versions = entries.iter().filter(|entry| entry.stat.is_dir);
    let latest =
        versions.filter_map(|entry| Some((entry.name().parse::<u64>().ok()?, entry.name())));
    let Some((_, latest)) = latest.max() else {
        return Err(search.denied.unwrap_or_else(|| not_a_model(uri, &entries)));
    };
    let found = search.first_of(&[BINARY, TEXT].map(|file| format!("{folder}/{latest}/{file}")))?;
    let incomplete = || {
        status!(
            NotFound,
            "{uri}: its latest version, {latest}, has no {BINARY}; give another's folder"
        )
    };
    found.ok_or_else(|| search.denied.unwrap_or_else(incomplete))
}

struct Search<'a> {
    files: &'a dyn FileSystem,
    /// Some stores deny what is merely absent, so a denial counts only if nothing else is found.
    denied: Option<Status>,
}

impl Search<'_> {
    fn first_of(&mut self, uris: &[String]) -> Result<Option<Located>> {
        for uri in uris {
            match self.files.map(uri) {
                Ok(file) => return parse(uri, file).map(Some).map_err(|error| error.context(uri)),
                Err(error) => match error.code() {
                    Code::NotFound | Code::FailedPrecondition => {}
                    Code::PermissionDenied => _ = self.denied.get_or_insert(error),
                    _ => return Err(error),
                },
            }
        }
        Ok(None)
    }
}

struct Mapped(Buffer);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

fn parse(uri: &str, file: Buffer) -> Result<Located> {
    let bytes = Bytes::from_owner(Mapped(file));
    let (folder, name) = split(uri);
    let as_saved_model = || {
        let meta_graphs = saved_model::parse(bytes.clone())?;
        Ok(Located::SavedModel { folder: folder.to_owned(), meta_graphs })
    };
    let as_graph = || GraphFile::parse(bytes.clone()).map(Located::Graph);
    if saved_model::is_saved_model(&bytes) {
        as_saved_model()
    } else if [BINARY, TEXT].contains(&name) {
        // Frozen graphs are often given this name.
        as_saved_model().or_else(|error| as_graph().or(Err(error)))
    } else {
        as_graph()
    }
}

/// The folder and the name.
fn split(uri: &str) -> (&str, &str) {
    match uri.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        parts => parts.unwrap_or((".", uri)),
    }
}

fn not_a_model(uri: &str, entries: &[Entry]) -> Status {
    let first = |wanted: &dyn Fn(&Entry) -> bool| {
        entries.iter().filter(|entry| wanted(entry)).map(Entry::name).min()
    };
    let ending = |ends: &[&str]| first(&|entry| ends.iter().any(|end| entry.name().ends_with(end)));
    let way_out = if let Some(name) = ending(&[".pb", ".pbtxt", "saved_model"]) {
        format!("if the model is {name}, give that")
    } else if let Some(name) = ending(&[".h5", ".keras", ".safetensors", ".index"]) {
        format!("load {name} in Python and export it with `model.export` or `tf.saved_model.save`")
    } else if let Some(name) = first(&|entry| entry.stat.is_dir && entry.name() != "variables") {
        format!("if the model is in a folder inside it, such as {name}, give that")
    } else {
        "give a SavedModel folder or a frozen graph".to_owned()
    };
    status!(NotFound, "{uri}: this folder has no {BINARY} and no numbered versions; {way_out}")
}
