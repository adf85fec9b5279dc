//! A SavedModel or frozen graph, loaded and ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use tenon_abi::{Bytes, FileSystem, Result, Status, Tensor, bail, ensure, status};
pub use tenon_formats::saved_model::Signature;
use tenon_formats::saved_model::{MetaGraph, TensorSpec};
use tenon_formats::{Located, locate, proto};

use crate::session::{Request, request};
use crate::{Callable, Confined, DeviceName, Options, Passes, Runtime, Session, log, uri};

const DEFAULT_SIGNATURE: &str = "serving_default";
const DEFAULT_TAG: &str = "serve";

/// A signature's results, by name.
pub type Outputs = BTreeMap<String, Tensor>;

/// A model from a file. Many threads can run it at once.
///
/// It is not trusted: its ops may read only its own variables and assets, and write nothing, unless
/// the [`Options`] allow more.
pub struct Model {
    session: Session,
    tags: Vec<String>,
    signatures: BTreeMap<String, Signature>,
    meta_graph_def: Option<proto::Bytes>,
    /// For each signature that has run, all of its inputs to all of its outputs.
    callables: DashMap<String, Callable>,
}

impl Model {
    /// Loads a SavedModel's folder, its `saved_model.pb`, a folder of numbered versions or a
    /// GraphDef, from a path or any URI whose scheme the runtime knows.
    pub fn load(runtime: &Runtime, uri: &str, options: &Options) -> Result<Self> {
        Self::read(runtime, uri, options).map_err(log::public_error)
    }

    fn read(runtime: &Runtime, uri: &str, options: &Options) -> Result<Self> {
        let (read, write) = (options.allow_read.clone(), options.allow_write.clone());
        let files = Confined::new(runtime.files().clone(), read, write).expecting(uri);
        let allowed = |confined: Confined| -> Arc<dyn FileSystem> {
            if options.trusted { runtime.files().clone() } else { Arc::new(confined) }
        };
        match locate(&**runtime.files(), uri)? {
            Located::Graph(graph) => {
                ensure!(options.tags.is_empty(), "{uri} is a GraphDef, which has no tags");
                let session =
                    Session::with_files(runtime, graph, options, allowed(files), Vec::new());
                let (tags, signatures, meta_graph_def, callables) = Default::default();
                Ok(Self { session, tags, signatures, meta_graph_def, callables })
            }
            Located::SavedModel { folder, meta_graphs, .. } => {
                let chosen = choose(meta_graphs, &options.tags)?;
                Self::restore(runtime, chosen, &folder, allowed(files.with_model(&folder)), options)
            }
            _ => bail!(Unimplemented, "{uri}: this kind of model needs a later tenon-runtime"),
        }
    }

    fn restore(
        runtime: &Runtime,
        meta: MetaGraph,
        folder: &str,
        files: Arc<dyn FileSystem>,
        options: &Options,
    ) -> Result<Self> {
        let MetaGraph { tags, graph, signatures, saver, init_op, assets, encoded, .. } = meta;
        let path = |part: &str, name: &str| {
            Tensor::scalar(Bytes::from(uri::join(&uri::join(folder, part), name)))
        };
        let assets =
            assets.iter().map(|asset| (asset.tensor.clone(), path("assets", &asset.filename)));
        let session = Session::with_files(runtime, graph, options, files, assets.collect());
        // These run once, so optimizing them would cost more than it saves.
        let plain =
            Options { device: DeviceName::cpu(), passes: Passes::none(), ..Options::default() };
        let run_once = |feeds: &[&str], values: &[Tensor], target: &str| {
            let program =
                session.program(request(feeds, &[], &[target]), feeds)?.with_options(plain.clone());
            Callable::new(session.clone(), Arc::new(program)).run(values).map(drop)
        };
        if let Some(saver) = saver {
            let prefix = path("variables", "variables");
            let restored = run_once(&[&saver.filename_tensor], &[prefix], &saver.restore_op);
            restored.map_err(|error| error.context("restoring the variables"))?;
        }
        if let Some(init_op) = init_op {
            run_once(&[], &[], &init_op)
                .map_err(|error| error.context("initializing the model"))?;
        }
        Ok(Self {
            session,
            tags,
            signatures,
            meta_graph_def: Some(encoded),
            callables: DashMap::new(),
        })
    }

    /// The session, to run tensors by their names in the graph.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The tags of the MetaGraph that was loaded.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// The `MetaGraphDef` that was loaded, serialized. A GraphDef has none.
    pub fn meta_graph_def(&self) -> Option<&[u8]> {
        self.meta_graph_def.as_deref()
    }

    /// The signatures, by name. A GraphDef has none.
    pub fn signatures(&self) -> &BTreeMap<String, Signature> {
        &self.signatures
    }

    /// The signature with this name or, with none, `serving_default` or else the only one.
    pub fn signature(&self, name: Option<&str>) -> Result<(&str, &Signature)> {
        let only =
            self.signatures.iter().next().filter(|_| name.is_none() && self.signatures.len() == 1);
        let wanted = name.unwrap_or(DEFAULT_SIGNATURE);
        match self.signatures.get_key_value(wanted).or(only) {
            Some((name, signature)) => Ok((name, signature)),
            None if self.signatures.is_empty() => {
                bail!(NotFound, "the model has no signatures: name the tensors to feed and fetch")
            }
            None => Err(unknown("the model", "signature", wanted, self.signatures.keys())),
        }
    }

    /// Runs the [default signature](Self::signature).
    pub fn run(&self, inputs: &[(&str, Tensor)]) -> Result<Outputs> {
        self.run_signature(self.signature(None)?.0, inputs)
    }

    /// Runs a signature, and returns all of its outputs.
    pub fn run_signature(&self, name: &str, inputs: &[(&str, Tensor)]) -> Result<Outputs> {
        let (_, signature) = self.signature(Some(name))?;
        let owner = format_args!("the signature {name}");
        for (position, (input, _)) in inputs.iter().enumerate() {
            if !signature.inputs.contains_key(*input) {
                return Err(unknown(owner, "input", input, signature.inputs.keys()));
            }
            ensure!(
                inputs[..position].iter().all(|(other, _)| other != input),
                "the input {input} is given twice"
            );
        }
        let value = |key: &String| {
            let given = inputs.iter().find(|(input, _)| input == key).map(|(_, value)| value);
            let missing = || status!(InvalidArgument, "{owner} needs a value for its input {key}");
            given.or(signature.defaults.get(key)).cloned().ok_or_else(missing)
        };
        let values: Vec<Tensor> = signature.inputs.keys().map(value).collect::<Result<_>>()?;
        let known = self.callables.get(name).map(|callable| callable.clone());
        let callable = known.map_or_else(|| self.remember(name, signature), Ok)?;
        Ok(signature.outputs.keys().cloned().zip(callable.run(&values)?).collect())
    }

    fn remember(&self, name: &str, signature: &Signature) -> Result<Callable> {
        let inputs: Vec<&str> = signature.inputs.keys().map(String::as_str).collect();
        let outputs: Vec<&str> = signature.outputs.keys().map(String::as_str).collect();
        let make = || self.callable(name, &inputs, &outputs);
        Ok(self.callables.entry(name.to_owned()).or_try_insert_with(make)?.clone())
    }

    /// Makes a callable from some of a signature's inputs to some of its outputs.
    pub fn callable(&self, signature: &str, inputs: &[&str], outputs: &[&str]) -> Result<Callable> {
        let (name, signature) = self.signature(Some(signature))?;
        let tensors = |kind,
                       keys: &[&str],
                       specs: &'_ BTreeMap<String, _>|
         -> Result<Vec<String>> {
            let tensor = |&key| match specs.get(key) {
                Some(TensorSpec { tensor, .. }) => Ok(tensor.clone()),
                None => Err(unknown(format_args!("the signature {name}"), kind, key, specs.keys())),
            };
            keys.iter().map(tensor).collect()
        };
        let feeds = tensors("input", inputs, &signature.inputs)?;
        let fetches = tensors("output", outputs, &signature.outputs)?;
        let request = Request { feeds, fetches, ..Default::default() };
        Ok(Callable::new(self.session.clone(), Arc::new(self.session.program(request, inputs)?)))
    }
}

fn unknown<'a>(
    owner: impl std::fmt::Display,
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Status {
    let known: Vec<&str> = known.map(String::as_str).collect();
    status!(NotFound, "{owner} has no {kind} {name:?}; its {kind}s are: {}", known.join(", "))
}

fn choose(mut meta_graphs: Vec<MetaGraph>, tags: &[String]) -> Result<MetaGraph> {
    let default = [DEFAULT_TAG.to_owned()];
    let wanted = if tags.is_empty() { &default } else { tags };
    let matches = |meta: &MetaGraph| {
        meta.tags.iter().all(|tag| wanted.contains(tag))
            && wanted.iter().all(|tag| meta.tags.contains(tag))
    };
    let only = (tags.is_empty() && meta_graphs.len() == 1).then_some(0);
    let Some(position) = only.or_else(|| meta_graphs.iter().position(matches)) else {
        let sets: Vec<String> = meta_graphs.iter().map(|meta| meta.tags.join(",")).collect();
        bail!(
            NotFound,
            "the model has no graph tagged {}: choose --tags {}",
            wanted.join(","),
            sets.join(" or ")
        );
    };
    Ok(meta_graphs.swap_remove(position))
}
