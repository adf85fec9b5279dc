//! A graph, with the variables and resources that its runs share.

pub mod callable;
pub mod context;
mod freeze;
mod functions;
pub mod graph;
mod import;
pub mod optimize;
mod place;
pub mod plan;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, Weak};

use dashmap::DashMap;
use once_cell::sync::OnceCell;
use tenon_abi::{
    Call, DType, FileSystem, Function, Kernel, Result, Tensor, TensorInfo, bail, ensure, status,
};
use tenon_formats::graph::GraphFile;

use self::callable::{Callable, Input, Program};
pub use self::import::Request;
use self::import::{Index, Reference};
use crate::remote::RemoteState;
use crate::runtime::MAX_THREADS;
use crate::state::State;
use crate::threads::ThreadPool;
use crate::{DeviceName, OpSchema, Options, Runtime, lock};

/// How many choices of feeds and fetches [`Session::run`] keeps compiled.
const MAX_CACHED: usize = 64;
/// How many names a message lists.
const MAX_LISTED: usize = 20;

/// A graph that can be run, from many threads at once. Clones share it, and its variables.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

/// For kernels, which the session owns through its plans.
#[derive(Clone, Default)]
pub struct WeakSession(Weak<Shared>);

impl WeakSession {
    pub fn upgrade(&self) -> Result<Session> {
        self.0.upgrade().map(Session).ok_or_else(|| status!(Cancelled, "the op has no session"))
    }
}

struct Shared {
    runtime: Runtime,
    options: Options,
    source: Mutex<Arc<Source>>,
    /// Tensors that have a fixed value whatever the graph says, such as the paths of assets.
    presets: Vec<(String, Tensor)>,
    state: Arc<State>,
    remote: RemoteState,
    functions: DashMap<String, Arc<Function>>,
    defined: AtomicUsize,
    programs: DashMap<Request, Arc<Program>>,
}

/// The graph at one time. It is copied only if it changes while something is imported from it.
#[derive(Clone)]
struct Source {
    file: Arc<GraphFile>,
    index: OnceCell<Index>,
}

impl Source {
    fn index(&self) -> Result<&Index> {
        self.index.get_or_try_init(|| import::index(&self.file.nodes))
    }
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
        let mut state = State::new(files, options.max_memory);
        let own = options.threads.map(|threads| threads.clamp(1, MAX_THREADS));
        state.pool = own.filter(|&threads| threads != runtime.threads()).map(ThreadPool::new);
        Self::with_state(runtime, graph, options, Arc::new(state), presets)
    }

    pub(crate) fn with_state(
        runtime: &Runtime,
        file: GraphFile,
        options: &Options,
        state: Arc<State>,
        presets: Vec<(String, Tensor)>,
    ) -> Self {
        let (runtime, options) = (runtime.clone(), options.clone());
        let source = Mutex::new(Arc::new(Source { file: Arc::new(file), index: OnceCell::new() }));
        let (remote, functions, defined, programs) = Default::default();
        Self(Arc::new(Shared {
            runtime,
            options,
            source,
            presets,
            state,
            remote,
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

    /// The graph, as it is now.
    pub fn graph(&self) -> Arc<GraphFile> {
        lock(&self.0.source).file.clone()
    }

    fn source(&self) -> Arc<Source> {
        lock(&self.0.source).clone()
    }

    /// Adds nodes, which may read those that are there, and functions, which replace any with
    /// their names. Variables keep their values, and what has been compiled stays as it is.
    pub fn extend(&self, more: GraphFile) -> Result<()> {
        let mut source = lock(&self.0.source);
        let (known, added) = (source.index()?, import::index(&more.nodes)?);
        if let Some(name) = added.keys().find(|name| known.contains_key(*name)) {
            bail!(InvalidArgument, "the graph has a node named {name:?} already");
        }
        let Source { file, index } = Arc::make_mut(&mut source);
        let file = Arc::make_mut(file);
        let shifted = added.into_iter().map(|(name, at)| (name, at + file.nodes.len()));
        index.get_mut().expect("it was made above").extend(shifted);
        let is_same = |name: &&str| file.library.encoded(name) == more.library.encoded(name);
        more.library.names().filter(|name| !is_same(name)).for_each(|name| {
            self.0.functions.remove(name);
        });
        file.producer = match (file.nodes.is_empty(), more.nodes.is_empty()) {
            (_, true) => file.producer,
            (true, false) => more.producer,
            (false, false) => file.producer.min(more.producer),
        };
        file.nodes.extend(more.nodes);
        file.library.extend(more.library);
        Ok(())
    }

    pub(crate) fn downgrade(&self) -> WeakSession {
        WeakSession(Arc::downgrade(&self.0))
    }

    pub(crate) fn state(&self) -> &Arc<State> {
        &self.0.state
    }

    pub(crate) fn remote(&self) -> &RemoteState {
        &self.0.remote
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
        self.cached(request(feeds, fetches, targets), feeds)
    }

    /// A [`callable`](Self::callable) that goes on from earlier runs: the nodes in `done` do not
    /// run again for those that wait for them.
    #[doc(hidden)]
    pub fn continuation(
        &self,
        feeds: &[&str],
        fetches: &[&str],
        targets: &[&str],
        done: &[&str],
    ) -> Result<Callable> {
        let done = done.iter().map(|&name| name.to_owned()).collect();
        self.cached(Request { done, ..request(feeds, fetches, targets) }, feeds)
    }

    fn cached(&self, request: Request, feeds: &[&str]) -> Result<Callable> {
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

    /// A function as a kernel that runs it on the CPU, for what a compiler gives up on.
    fn kernel_for(&self, function: Function) -> Result<Box<dyn Kernel>> {
        let options = self.options().clone();
        let passes = options.passes.clone().uncompiled();
        let options = Options { device: DeviceName::cpu(), fallback: true, passes, ..options };
        let program = Arc::new(Program::of_function(function)?.with_options(options));
        let session = self.downgrade();
        Ok(Box::new(move |call: &mut Call| {
            let outputs =
                Callable::new(session.upgrade()?, program.clone()).run(call.take_rest())?;
            outputs.into_iter().enumerate().try_for_each(|(at, output)| call.set_output(at, output))
        }))
    }

    /// The type of a tensor of the graph, and a placeholder's declared shape. The type is
    /// [`DType::INVALID`] if no plugin defines the tensor's op.
    pub fn tensor_info(&self, name: &str) -> Result<TensorInfo> {
        let source = self.source();
        let (reference, file) = (Reference::parse(name), &*source.file);
        let found = source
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

    pub(crate) fn import(&self, request: &Request, feed_types: &[DType]) -> Result<Function> {
        let source = self.source();
        import::graph(
            self.runtime(),
            (&source.file, source.index()?),
            request,
            feed_types,
            &self.0.presets,
        )
    }
}

pub fn request(feeds: &[&str], fetches: &[&str], targets: &[&str]) -> Request {
    let [feeds, fetches, targets] =
        [feeds, fetches, targets].map(|names| names.iter().map(|&n| n.to_owned()).collect());
    Request { feeds, fetches, targets, ..Request::default() }
}
