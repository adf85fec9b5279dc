//! A graph, with the variables and resources that its runs share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;
use once_cell::sync::OnceCell;
use tenon_abi::{DType, FileSystem, Function, Result, Tensor, TensorInfo, bail, ensure, status};
use tenon_formats::graph::GraphFile;

use crate::callable::{Callable, Input, Program};
use crate::import::{self, Index, Reference, Request};
use crate::variables::State;
use crate::{OpSchema, Options, Runtime, builtin};

/// How many choices of feeds and fetches [`Session::run`] keeps compiled.
const MAX_CACHED: usize = 64;
/// How many names a message lists.
const MAX_LISTED: usize = 20;

/// A graph that can be run, from many threads at once. Clones share it, and its variables.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    runtime: Runtime,
    options: Options,
    file: GraphFile,
    index: OnceCell<Index>,
    /// Tensors that have a fixed value whatever the graph says, such as the paths of assets.
    presets: Vec<(String, Tensor)>,
    state: Arc<State>,
    functions: DashMap<String, Arc<Function>>,
    defined: AtomicUsize,
    programs: DashMap<Request, Arc<Program>>,
}

impl Session {
    /// A session whose graph may touch any file, as in TensorFlow. For a file that is not trusted,
    /// use [`Model::load`](crate::Model::load).
    pub fn new(runtime: &Runtime, graph: GraphFile, options: &Options) -> Self {
        Self::with_files(runtime, graph, options, runtime.files().clone(), Vec::new())
    }

    pub(crate) fn with_files(
        runtime: &Runtime,
        graph: GraphFile,
        options: &Options,
        files: Arc<dyn FileSystem>,
        presets: Vec<(String, Tensor)>,
    ) -> Self {
        Self::with_state(runtime, graph, options, Arc::new(State::new(files)), presets)
    }

    pub(crate) fn with_state(
        runtime: &Runtime,
        file: GraphFile,
        options: &Options,
        state: Arc<State>,
        presets: Vec<(String, Tensor)>,
    ) -> Self {
        let (runtime, options) = (runtime.clone(), options.clone());
        let (index, functions, defined, programs) = Default::default();
        Self(Arc::new(Shared {
            runtime,
            options,
            file,
            index,
            presets,
            state,
            functions,
            defined,
            programs,
        }))
    }

    /// The runtime that it runs on.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// The options that it was made with.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// The graph, as it was read.
    pub fn graph(&self) -> &GraphFile {
        &self.0.file
    }

    pub(crate) fn state(&self) -> &Arc<State> {
        &self.0.state
    }

    /// Computes `fetches` and runs `targets`, given `feeds`. Tensors are named as in `node:0`, and
    /// what lies above one that is fed does not run.
    pub fn run(
        &self,
        feeds: &[(&str, Tensor)],
        fetches: &[&str],
        targets: &[&str],
    ) -> Result<Vec<Tensor>> {
        let (names, values): (Vec<&str>, Vec<Tensor>) = feeds.iter().cloned().unzip();
        self.callable(&names, fetches, targets)?.run(&values)
    }

    /// Fixes the names of a [`run`](Self::run), so that calls need look nothing up.
    pub fn callable(&self, feeds: &[&str], fetches: &[&str], targets: &[&str]) -> Result<Callable> {
        let request = request(feeds, fetches, targets);
        let cached = self.0.programs.get(&request).map(|program| program.clone());
        let program = match cached {
            Some(program) => program,
            None => {
                let program = Arc::new(self.program(request.clone(), feeds)?);
                if self.0.programs.len() >= MAX_CACHED {
                    self.0.programs.clear();
                }
                self.0.programs.entry(request).or_insert(program).clone()
            }
        };
        Ok(Callable::new(self.clone(), program))
    }

    /// `labels` are what messages call the feeds.
    pub(crate) fn program(&self, request: Request, labels: &[&str]) -> Result<Program> {
        let mut inputs = Vec::new();
        for (position, (name, label)) in request.feeds.iter().zip(labels).enumerate() {
            let this = Reference::parse(name);
            let mut earlier = request.feeds[..position].iter().map(|name| Reference::parse(name));
            let repeated =
                earlier.any(|other| (other.node, other.index) == (this.node, this.index));
            ensure!(!repeated, "the input {label} is given twice");
            inputs.push(Input { label: (*label).to_owned(), info: self.tensor_info(name)? });
        }
        request.fetches.iter().try_for_each(|name| self.tensor_info(name).map(drop))?;
        Ok(Program::of_request(request, inputs))
    }

    /// Makes a function callable. An `_Arg` may declare its `shape` in an attribute, and a variable's
    /// handle its `held_type` and `held_shape`.
    pub fn compile(&self, function: Function) -> Result<Callable> {
        Ok(Callable::new(self.clone(), Arc::new(Program::of_function(function)?)))
    }

    pub(crate) fn compile_with(&self, function: Function, options: Options) -> Result<Callable> {
        Ok(Callable::new(
            self.clone(),
            Arc::new(Program::of_function(function)?.with_options(options)),
        ))
    }

    /// The type of a tensor of the graph, and a placeholder's declared shape. The type is
    /// [`DType::INVALID`] if no plugin defines the tensor's op.
    pub fn tensor_info(&self, name: &str) -> Result<TensorInfo> {
        let (reference, file) = (Reference::parse(name), &self.0.file);
        let found = self
            .index()?
            .get(reference.node)
            .filter(|_| reference.list.is_none() && !reference.is_control);
        let Some(&position) = found else {
            let placeholders = file.nodes.iter().filter(|node| node.op.starts_with("Placeholder"));
            let inputs: Vec<&str> =
                placeholders.map(|node| node.name.as_str()).take(MAX_LISTED).collect();
            bail!(
                NotFound,
                "the graph has no tensor {name:?}: its inputs are [{}], and `tenon inspect` lists its outputs",
                inputs.join(", ")
            );
        };
        let describe = || {
            let (node, schema) = import::convert(self.runtime(), file, &file.nodes[position])?;
            let Some(schema) = schema else { return Ok(TensorInfo::default()) };
            let outputs = OpSchema::spread(&schema.outputs, &node)?;
            let missing = || status!(NotFound, "its {} has {} outputs", node.op(), outputs.len());
            let dtype = outputs.get(reference.index).ok_or_else(missing)?.1;
            let shape = node.attr("shape").ok().filter(|_| node.op().starts_with("Placeholder"));
            Ok(TensorInfo::new(dtype, shape.unwrap_or_default()))
        };
        describe()
            .map_err(|error: tenon_abi::Status| error.context(format_args!("tensor {name:?}")))
    }

    fn index(&self) -> Result<&Index> {
        self.0.index.get_or_try_init(|| import::index(&self.0.file.nodes))
    }

    pub(crate) fn import(&self, request: &Request, feed_types: &[DType]) -> Result<Function> {
        import::graph(
            self.runtime(),
            (&self.0.file, self.index()?),
            request,
            feed_types,
            &self.0.presets,
        )
    }

    /// A function of the graph's library, or one that was [defined](Self::define).
    pub fn function(&self, name: &str) -> Result<Arc<Function>> {
        if let Some(function) = self.0.functions.get(name) {
            return Ok(function.clone());
        }
        let def = self.0.file.library.get(name)?;
        let def = def.ok_or_else(|| status!(NotFound, "the graph has no function {name:?}"))?;
        let function = Arc::new(import::function(self.runtime(), &self.0.file, &def)?);
        self.0.functions.insert(name.to_owned(), function.clone());
        Ok(function)
    }

    /// The names of the functions that `function` calls, directly or not.
    pub fn functions_called_by(&self, function: &Function) -> Result<BTreeSet<String>> {
        let called = |function: &Function| -> Vec<String> {
            function
                .nodes()
                .iter()
                .flat_map(builtin::callees)
                .map(|callee| callee.name().to_owned())
                .collect()
        };
        let (mut found, mut pending) = (BTreeSet::new(), called(function));
        while let Some(name) = pending.pop() {
            if found.insert(name.clone()) {
                pending.extend(called(&*self.function(&name)?));
            }
        }
        Ok(found)
    }

    /// Adds a function for nodes to call, and returns the name that it got, which starts with `hint`.
    pub fn define(&self, hint: &str, function: Function) -> Result<String> {
        let count = function.nodes().len();
        let is_closed =
            function.nodes().iter().flat_map(crate::graph::producers).all(|id| id.index() < count);
        ensure!(is_closed, "the function {hint} has an input that is no node");
        loop {
            let name = format!("{hint}_{}", self.0.defined.fetch_add(1, Ordering::Relaxed));
            if !self.0.file.library.contains(&name) {
                self.0.functions.insert(name.clone(), Arc::new(function));
                return Ok(name);
            }
        }
    }
}

pub fn request(feeds: &[&str], fetches: &[&str], targets: &[&str]) -> Request {
    let [feeds, fetches, targets] =
        [feeds, fetches, targets].map(|names| names.iter().map(|&n| n.to_owned()).collect());
    Request { feeds, fetches, targets }
}
