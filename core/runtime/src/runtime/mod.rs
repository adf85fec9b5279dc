//! The runtime: a set of plugins, and the threads that their kernels share.

mod host;
pub mod plugins;

use std::collections::HashSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tenon_abi::{Header, Host, Result, ensure};

use self::host::HostHandle;
use self::plugins::Loaded;
use crate::registry::Registries;
use crate::settings::Settings;
use crate::state::State;
use crate::threads::ThreadPool;
use crate::{
    CustomEntry, Files, KernelEntry, OpSchema, PassEntry, PlatformEntry, Setting, builtin,
};

pub const MAX_THREADS: usize = 1024;

/// Plugins, and what they have registered. Clones share it all.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

pub struct Shared {
    /// The variables and resources of ops that run outside any session.
    pub eager_state: Arc<State>,
    pub registries: Registries,
    pub settings: Settings,
    pub files: Arc<Files>,
    pub pool: ThreadPool,
    /// Also held while a plugin is checked and entered, so that two cannot take one name.
    pub loaded: Mutex<Loaded>,
    /// Those that plugins have asked to be given only once.
    warnings: Mutex<HashSet<String>>,
}

/// Chooses a [`Runtime`]'s plugins and threads.
#[derive(Clone, Debug, Default)]
pub struct RuntimeBuilder {
    threads: Option<usize>,
    left_out: Vec<String>,
    libraries: Vec<PathBuf>,
    search_path: Vec<PathBuf>,
}

impl RuntimeBuilder {
    /// How many threads a kernel may use. The default is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Leaves out a linked-in plugin, or with `"all"` every one.
    pub fn without_plugin(mut self, name: &str) -> Self {
        self.left_out.push(name.to_owned());
        self
    }

    /// Loads a shared library. If that fails, so does [`build`](Self::build).
    pub fn plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Loads every library in these folders, such as those of
    /// [`default_search_path`](crate::default_search_path). One that fails is
    /// [skipped](Runtime::skipped_plugins).
    pub fn search_path(self, folders: Vec<PathBuf>) -> Self {
        Self { search_path: folders, ..self }
    }

    /// Registers the linked-in plugins, then those named, then those on the search path.
    /// Libraries that need an adapter come last.
    pub fn build(self) -> Result<Runtime> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.threads.unwrap_or_else(|| cores().min(MAX_THREADS));
        ensure!((1..=MAX_THREADS).contains(&threads), "threads must be from 1 to {MAX_THREADS}");
        let files = Arc::new(Files::default());
        let runtime = Runtime(Arc::new(Shared {
            eager_state: Arc::new(State::new(files.clone(), None)),
            registries: Registries::default(),
            settings: Settings::default(),
            files,
            pool: ThreadPool::new(threads),
            loaded: Mutex::default(),
            warnings: Mutex::default(),
        }));
        runtime.register(&builtin::HEADER)?;
        for header in self.linked()? {
            runtime.register(header)?;
        }
        runtime.load_all(&self.libraries, &self.search_path)?;
        Ok(runtime)
    }

    fn linked(&self) -> Result<Vec<&'static Header>> {
        let mut linked: Vec<_> = Header::linked().collect();
        linked.sort_by_key(|header| header.name());
        let names: Vec<_> = linked.iter().map(|header| header.name()).collect();
        for name in &self.left_out {
            ensure!(
                name == "all" || names.contains(&name.as_str()),
                "no plugin named {name:?} is linked in; those that are: {}",
                names.join(", ")
            );
        }
        linked.retain(|header| !self.left_out.iter().any(|n| n == "all" || n == header.name()));
        Ok(linked)
    }
}

impl Runtime {
    /// A runtime with the plugins linked into this program, and no others.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to describe a runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// How many threads a kernel may use.
    pub fn threads(&self) -> usize {
        self.0.pool.threads()
    }

    /// Every registered filesystem as one.
    pub fn files(&self) -> &Arc<Files> {
        &self.0.files
    }

    /// This runtime, as plugins see it.
    #[doc(hidden)]
    pub fn host(&self) -> Box<dyn Host> {
        Box::new(HostHandle(Arc::downgrade(&self.0)))
    }

    /// The op with this name.
    pub fn op(&self, name: &str) -> Option<Arc<OpSchema>> {
        self.0.registries.op(name)
    }

    /// Every op, by name.
    pub fn ops(&self) -> Vec<Arc<OpSchema>> {
        let mut ops: Vec<_> = self.0.registries.ops.iter().map(|op| op.clone()).collect();
        ops.sort_by(|a, b| a.name.cmp(&b.name));
        ops
    }

    /// Every kernel, by op and then from the highest rank down.
    pub fn kernels(&self) -> Vec<Arc<KernelEntry>> {
        let mut kernels: Vec<_> =
            self.0.registries.kernels.iter().flat_map(|k| k.clone()).collect();
        kernels.sort_by(|a, b| a.def.op.cmp(&b.def.op));
        kernels
    }

    /// Every type of device, by name.
    pub fn platforms(&self) -> Vec<Arc<PlatformEntry>> {
        let mut platforms: Vec<_> = self.0.registries.platforms.iter().map(|p| p.clone()).collect();
        platforms.sort_by(|a, b| a.device_type.cmp(&b.device_type));
        platforms
    }

    /// Every type of custom device, by name.
    pub fn custom_platforms(&self) -> Vec<Arc<CustomEntry>> {
        let mut all: Vec<_> =
            self.0.registries.custom_platforms.iter().map(|p| p.clone()).collect();
        all.sort_by(|a, b| a.device_type.cmp(&b.device_type));
        all
    }

    /// Every graph pass, in the order in which they run.
    pub fn passes(&self) -> Vec<Arc<PassEntry>> {
        let mut passes: Vec<_> = self.0.registries.passes.iter().map(|pass| pass.clone()).collect();
        passes.sort_by_key(|pass| (pass.def.stage, pass.def.order, pass.def.name.clone()));
        passes
    }

    /// Every setting, by name.
    pub fn settings(&self) -> Vec<Setting> {
        self.0.settings.all()
    }

    /// Changes the setting `PLUGIN.KEY`, reading `value` as the type that it has.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.0.settings.set(name, value)
    }
}
