//! A loaded model, with what to feed it and what to fetch.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;

use clap::Args;
use tenon_abi::{Effect, Result, Status, Tensor, bail, ensure, status};
use tenon_formats::graph::GraphFile;
use tenon_formats::saved_model::TensorSpec;
use tenon_runtime::{
    Callable, Cluster, DeviceName, Model, Options, Passes, Phase, Runtime, Signature, Snapshot,
};

use crate::inputs::Inputs;
use crate::limits::Limits;
use crate::names::has_ending;
use crate::worker::configured_cluster;

#[derive(Args)]
pub struct JobArgs {
    /// A SavedModel, a folder of numbered versions of one, or a GraphDef; a path or a URI
    pub model: String,
    /// The signature to run [default: serving_default, or the only one]
    #[arg(long, value_name = "NAME")]
    pub signature: Option<String>,
    /// The tags of the MetaGraph to load [default: the only one, or serve]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = tag)]
    pub tags: Vec<String>,
    /// Feed a .npy, .npz or JSON file, or JSON such as [[1, 2]]; to a string, text or any file
    #[arg(long = "input", value_name = "NAME=VALUE", allow_hyphen_values = true)]
    inputs: Vec<String>,
    /// Fetch an output, and print it or write it to a file [default: print them all]
    #[arg(long = "output", value_name = "NAME[=FILE]")]
    outputs: Vec<String>,
    /// Where to run, as gpu:0, /device:GPU:0 or /job:worker/task:0/device:CPU:0 [default: cpu]
    #[arg(long)]
    device: Option<DeviceName>,
    /// The addresses of the tasks that --device may name [default: those of TF_CONFIG]
    #[arg(long, value_name = "JOB=HOST:PORT,...", requires = "device")]
    cluster: Option<Cluster>,
    /// Refuse a node that the device cannot run, in place of running it on the CPU
    #[arg(long)]
    no_fallback: bool,
    /// Turn graph passes off or on
    #[arg(long, value_name = "none|+PASS,-PASS", allow_hyphen_values = true)]
    optimizers: Option<Passes>,
    /// Let the model read this file or folder, besides its own variables and assets
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<String>,
    /// Let the model write this file or folder
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<String>,
    #[command(flatten)]
    pub limits: Limits,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

fn tag(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
}

pub struct Fetch {
    pub name: String,
    pub file: Option<String>,
}

pub struct Job {
    pub model: Model,
    /// A GraphDef has no signature, so it gets one with no name.
    signature_name: Option<String>,
    signature: Signature,
    pub feeds: BTreeMap<String, Tensor>,
    pub fetches: Vec<Fetch>,
}

impl JobArgs {
    /// Finds the cluster of a device that names a task, which may be this very one.
    fn locate_device(&self, options: &mut Options) -> Result<()> {
        if options.device.task.is_none() {
            ensure!(
                self.cluster.is_none(),
                "with --cluster, --device must name a task, as in /job:worker/task:0/device:CPU:0"
            );
            return Ok(());
        }
        options.cluster =
            self.cluster.clone().map_or_else(configured_cluster, |given| Ok(Some(given)))?;
        let own = options.cluster.as_ref().map(|cluster| &cluster.own);
        options.device.task.take_if(|task| Some(&*task) == own);
        ensure!(
            options.device.task.is_none() || (!self.no_fallback && self.optimizers.is_none()),
            "a task places and optimizes what it is sent itself: leave out --no-fallback and --optimizers"
        );
        Ok(())
    }

    pub fn load(&self, runtime: &Runtime) -> Result<Job> {
        let mut options = Options::default();
        options.tags = self.tags.clone();
        options.device = self.device.clone().unwrap_or(options.device);
        self.locate_device(&mut options)?;
        options.fallback = !self.no_fallback;
        options.passes = self.optimizers.clone().unwrap_or_default();
        options.allow_read = self.allow_read.clone();
        options.allow_write = self.allow_write.clone();
        options.max_memory = self.limits.max_memory;
        self.limits.enforce();
        let model = Model::load(runtime, &self.model, &options)?;

        let fetch = |flag: &String| match flag.split_once('=') {
            Some((name, file)) => Fetch { name: name.into(), file: Some(file.into()) },
            None => Fetch { name: flag.clone(), file: None },
        };
        let mut fetches: Vec<Fetch> = self.outputs.iter().map(fetch).collect();
        let by_tensor = !fetches.is_empty() && fetches.iter().all(|fetch| is_tensor(&fetch.name));
        let (signature_name, signature) = match model.signature(self.signature.as_deref()) {
            Ok((name, signature)) => (Some(name.to_owned()), signature.clone()),
            Err(_) if self.signature.is_none() && (by_tensor || model.signatures().is_empty()) => {
                (None, implied_signature(runtime, &model.session().graph()))
            }
            Err(error) => return Err(error),
        };
        if fetches.is_empty() {
            fetches.extend(
                signature.outputs.keys().map(|name| Fetch { name: name.clone(), file: None }),
            );
            ensure!(
                !fetches.is_empty(),
                "the model has no evident outputs: name some with --output"
            );
        }
        let mut files = HashSet::new();
        for Fetch { name, file } in &fetches {
            let Some(file) = file else { continue };
            ensure!(!file.is_empty(), "the output {name} has no file after its =");
            ensure!(
                files.insert(file),
                "two outputs would be written to {file}: give each its own"
            );
        }

        let mut job = Job { model, signature_name, signature, feeds: BTreeMap::new(), fetches };
        let names = job.signature.inputs.keys().map(String::as_str).collect();
        let spec = |name: &str| job.spec("input", &job.signature.inputs, name);
        job.feeds = Inputs { files: &**runtime.files(), names, spec: &spec }.read(&self.inputs)?;
        let defaults = job.unfed().into_iter().filter_map(|(name, _)| {
            Some((name.clone(), job.signature.defaults.get(name)?.clone()))
        });
        job.feeds.extend(defaults.collect::<Vec<_>>());
        Ok(job)
    }
}

/// Whether a name is of the form `node:0`.
fn is_tensor(name: &str) -> bool {
    name.rsplit_once(':').is_some_and(|(_, index)| index.parse::<u32>().is_ok())
}

/// The node that an edge or a tensor's name refers to.
pub fn node_of(tensor: &str) -> &str {
    tensor.trim_start_matches('^').split(':').next().unwrap_or_default()
}

/// A GraphDef's placeholders, and the results that nothing in it reads.
pub fn implied_signature(runtime: &Runtime, graph: &GraphFile) -> Signature {
    use tenon_formats::convert::attr_from_proto;
    let edges = graph.nodes.iter().flat_map(|node| &node.input);
    let read: HashSet<&str> = edges.map(|edge| node_of(edge)).collect();
    let mut signature = Signature::default();
    for node in &graph.nodes {
        let attr = |name: &str| attr_from_proto(node.attr.get(name)?).ok();
        let spec = || {
            let dtype = attr("dtype").and_then(|dtype| dtype.get()).unwrap_or_default();
            let shape = attr("shape").and_then(|shape| shape.get()).unwrap_or_default();
            TensorSpec::new(format!("{}:0", node.name), dtype, shape)
        };
        let is_result = || {
            let computes = runtime.op(&node.op).is_none_or(|op| {
                let updates = op.effect == Effect::Stateful && op.inputs.iter().any(|x| x.is_ref);
                !op.outputs.is_empty() && !updates
            });
            computes && !node.input.is_empty() && !node.name.starts_with("save/")
        };
        if matches!(node.op.as_str(), "Placeholder" | "PlaceholderV2") {
            signature.inputs.insert(node.name.clone(), spec());
        } else if !read.contains(node.name.as_str()) && is_result() {
            signature.outputs.insert(node.name.clone(), spec());
        }
    }
    signature
}

impl Job {
    /// An input or output by its name in the signature or, failing that, in the graph.
    fn spec(
        &self,
        kind: &str,
        specs: &BTreeMap<String, TensorSpec>,
        name: &str,
    ) -> Result<TensorSpec> {
        let in_graph = || {
            let info = self.model.session().tensor_info(name)?;
            Ok(TensorSpec::new(name, info.dtype, info.shape))
        };
        let Some(signature) = &self.signature_name else { return in_graph() };
        let found =
            specs.get(name).cloned().or_else(|| in_graph().ok().filter(|_| is_tensor(name)));
        found.ok_or_else(|| {
            let known = specs.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let advice = match has_ending(name, "npy json") {
                true => format!("; a file is given as in --{kind} NAME={name}"),
                false => String::new(),
            };
            status!(
                NotFound,
                "the signature {signature} has no {kind} {name:?}; its {kind}s are: {known}{advice}"
            )
        })
    }

    /// The signature's inputs that have no value.
    pub fn unfed(&self) -> Vec<(&String, &TensorSpec)> {
        let is_fed = |name: &String, spec: &TensorSpec| {
            let names_it = |feed: &String| feed == name || *feed == spec.tensor;
            self.feeds.keys().any(names_it)
        };
        self.signature.inputs.iter().filter(|(name, spec)| !is_fed(name, spec)).collect()
    }

    pub fn values(&self) -> Vec<Tensor> {
        self.feeds.values().cloned().collect()
    }

    /// From the feeds to the fetches.
    pub fn callable(&self) -> Result<Callable> {
        self.callable_from(&Vec::from_iter(self.feeds.keys().map(String::as_str)))
    }

    fn callable_from(&self, inputs: &[&str]) -> Result<Callable> {
        let outputs: Vec<&str> = self.fetches.iter().map(|fetch| fetch.name.as_str()).collect();
        let listed = |names: &[&str], specs: &BTreeMap<String, TensorSpec>| {
            names.iter().all(|&name| specs.contains_key(name))
        };
        if let Some(name) = &self.signature_name
            && listed(inputs, &self.signature.inputs)
            && listed(&outputs, &self.signature.outputs)
        {
            return self.model.callable(name, inputs, &outputs);
        }
        let tensors = |kind, specs, names: &[&str]| -> Result<Vec<String>> {
            names.iter().map(|name| Ok(self.spec(kind, specs, name)?.tensor)).collect()
        };
        let feeds = tensors("input", &self.signature.inputs, inputs)?;
        let fetches = tensors("output", &self.signature.outputs, &outputs)?;
        let [feeds, fetches] =
            [&feeds, &fetches].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
        self.model.session().callable(&feeds, &fetches, &[])
    }

    /// The graph at some phase, and the names of its inputs, which need have no values.
    pub fn snapshot(&self, phase: Phase) -> Result<(Vec<&str>, Snapshot)> {
        if let Some(Fetch { name, .. }) = self.fetches.iter().find(|fetch| fetch.file.is_some()) {
            bail!(InvalidArgument, "only run and bench write outputs: give just --output {name}");
        }
        // A tensor fed in the middle of a GraphDef takes the place of its placeholders.
        let keeps_unfed = self.signature_name.is_some() || self.feeds.is_empty();
        let unfed = self.unfed().into_iter().map(|(name, _)| name).filter(|_| keeps_unfed);
        let names: Vec<&str> = self.feeds.keys().chain(unfed).map(String::as_str).collect();
        let values = Some(self.values()).filter(|values| values.len() == names.len());
        let snapshot = self.callable_from(&names)?.snapshot(phase, values.as_deref())?;
        Ok((names, snapshot))
    }

    /// Runs once. A failure for want of an input is told in the signature's names.
    pub fn run(&self, callable: &Callable) -> Result<Vec<Tensor>> {
        callable.run(&self.values()).or_else(|error: Status| {
            let unfed = self.unfed();
            let is_named = |spec: &TensorSpec| error.message().contains(node_of(&spec.tensor));
            let is_about_feeds = error.message().contains("need a value");
            if self.signature_name.is_none()
                || !is_about_feeds
                || !unfed.iter().any(|x| is_named(x.1))
            {
                return Err(error);
            }
            let flag = |(name, spec): &(&String, &TensorSpec)| {
                format!("--input {name}=VALUE ({}{:?})", spec.dtype, spec.shape)
            };
            let flags = unfed.iter().map(flag).collect::<Vec<_>>().join(", ");
            bail!(InvalidArgument, "an input is missing: give {flags}")
        })
    }
}
