//! Eager execution: ops that run at once, on the same registries and kernels as graphs.
//!
//! A [`Context`] runs ops on [`Value`]s. A [`Tape`] records them for gradients, and a [`Traced`]
//! function turns them into a graph. What is in force on a thread decides which of these happen.

mod backward;
mod cluster;
mod control;
mod control_gradients;
mod custom;
mod custom_gradient;
mod dispatch;
mod executor;
mod function;
mod kernels;
mod link;
mod manner;
mod operators;
mod place;
mod remote;
mod replay;
mod symbolic;
mod tape;
mod thread;
mod trace;
mod value;
mod variable;

use std::sync::Arc;

use dashmap::{DashMap, Entry};
use tenon_abi::{CPU, Code, CustomDevice, Result, Tensor, TensorInfo, bail, ensure, status};

use self::cluster::Membership;
pub use self::executor::Executor;
pub use self::function::{GraphFunction, Traced};
use self::kernels::KernelCache;
pub(crate) use self::link::RemoteFunction;
#[doc(hidden)]
pub use self::manner::Manner;
use self::place::{Kind, Place};
pub use self::tape::Tape;
pub use self::thread::Scope;
use self::value::Remembered;
pub use self::value::Value;
pub use self::variable::Variable;
use crate::memory::BufferPool;
use crate::{DeviceName, Options, Runtime, Session};

/// What happens when an op's input is on another device than the op.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// It is an error.
    Explicit,
    /// It is copied, with a warning.
    Warn,
    /// It is copied.
    #[default]
    Silent,
    /// It is copied if it is `int32`, and is otherwise an error.
    SilentForInt32,
}

/// How a [`Context`] works. Start from the default, and change the fields that matter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ContextOptions {
    /// How many CPU devices there are. They share the machine's memory and threads.
    pub cpus: usize,
    /// The policy of threads that have not [chosen one](Context::use_policy).
    pub policy: Policy,
    /// Whether an op goes to the CPU when its device is not there or has no kernel for it.
    pub soft_placement: bool,
    /// Whether a loaded model is differentiated by its forward ops where it has a
    /// `tf.custom_gradient`, which Tenon cannot run. By default that is an error.
    pub ignore_custom_gradients: bool,
}

impl Default for ContextOptions {
    fn default() -> Self {
        Self {
            cpus: 1,
            policy: Policy::default(),
            soft_placement: true,
            ignore_custom_gradients: false,
        }
    }
}

/// Runs ops at once. Clones share it, and any thread may use it.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    session: Session,
    options: ContextOptions,
    cpu: Arc<Place>,
    /// Where an op runs when nothing else decides: the session's device.
    home: Arc<Place>,
    places: DashMap<DeviceName, Arc<Place>>,
    /// One handle for each variable of the session, since tapes tell variables apart by those.
    imported: DashMap<String, Remembered>,
    kernels: KernelCache,
    pool: Arc<BufferPool>,
    membership: Membership,
}

impl Context {
    /// A context with no graph, whose ops may touch any file.
    pub fn new(runtime: &Runtime, options: &ContextOptions) -> Result<Self> {
        Self::with_session(&Session::new(runtime, Default::default(), &Options::default()), options)
    }

    /// A context that shares a session's variables, functions, default device and graph passes.
    pub fn with_session(session: &Session, options: &ContextOptions) -> Result<Self> {
        ensure!(options.cpus >= 1, "a context needs at least one CPU device");
        ensure!(
            session.options().device.task.is_none(),
            "a context cannot share a session that runs on another task: use Context::set_cluster"
        );
        let open = |name: &DeviceName| -> Result<Arc<Place>> {
            let kind = Kind::Physical(session.runtime().0.registries.device(name)?);
            Ok(Arc::new(Place { name: name.clone(), kind, link: None }))
        };
        let (cpu, home) = (open(&DeviceName::cpu())?, &session.options().device);
        let home = if *home == cpu.name { cpu.clone() } else { open(home)? };
        let places =
            [&cpu, &home].map(|place| (place.name.clone(), place.clone())).into_iter().collect();
        let (session, options) = (session.clone(), options.clone());
        let (imported, kernels, membership) = Default::default();
        let pool = BufferPool::without_runs(&session.state().budget);
        Ok(Self(Arc::new(Shared {
            session,
            options,
            cpu,
            home,
            places,
            imported,
            kernels,
            pool,
            membership,
        })))
    }

    /// The session that holds its functions and resources.
    pub fn session(&self) -> &Session {
        &self.0.session
    }

    /// A tensor as a value on the first CPU.
    pub fn constant(&self, tensor: Tensor) -> Value {
        Value::ready(self, tensor, &self.0.cpu)
    }

    /// Adds a custom device under a name such as `logging:0`.
    pub fn add_device(&self, name: &str, device: Box<dyn CustomDevice>) -> Result<()> {
        let name = self.localized(name)?;
        let is_physical = self.runtime().0.registries.platforms.contains_key(&name.device_type);
        match self.0.places.entry(name.clone()) {
            Entry::Vacant(entry) if !is_physical => {
                entry.insert(Arc::new(Place { name, kind: Kind::Custom(device), link: None }));
                Ok(())
            }
            _ => bail!(AlreadyExists, "the name {name} is taken by another device"),
        }
    }

    /// Adds a plugin's custom device, as in `create_device("parallel:0", &["cpu:0", "cpu:1"])`.
    pub fn create_device(&self, name: &str, underlying: &[&str]) -> Result<()> {
        let device_type = name.parse::<DeviceName>()?.device_type;
        let platform =
            self.runtime().0.registries.custom_platforms.get(&device_type).map(|p| p.clone());
        let missing = || status!(NotFound, "no plugin provides custom {device_type} devices");
        let underlying = underlying.iter().map(|name| Ok(self.place(name)?.name.to_string()));
        let device =
            platform.ok_or_else(missing)?.platform.create(underlying.collect::<Result<_>>()?)?;
        self.add_device(name, device)
    }

    fn runtime(&self) -> &Runtime {
        self.0.session.runtime()
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn place(&self, name: &str) -> Result<Arc<Place>> {
        let name = self.localized(name)?;
        if let Some(place) = self.0.places.get(&name) {
            return Ok(place.clone());
        }
        if let Some(task) = &name.task {
            return self.remote_place(task, &name);
        }
        let cpus = self.0.options.cpus;
        let device = match name.device_type.as_str() {
            CPU if name.index < cpus => self.0.cpu.physical()?.clone(),
            CPU => bail!(
                NotFound,
                "there is no {name}: the context has {cpus}; see ContextOptions::cpus"
            ),
            _ => self.runtime().0.registries.device(&name)?,
        };
        let place =
            Arc::new(Place { name: name.clone(), kind: Kind::Physical(device), link: None });
        Ok(self.0.places.entry(name).or_insert(place).clone())
    }

    /// The device asked for or, under soft placement, the default if that is not there.
    fn place_softly(&self, name: &str) -> Result<Arc<Place>> {
        match self.place(name) {
            Err(error) if error.code() == Code::NotFound && self.0.options.soft_placement => {
                Ok(self.0.home.clone())
            }
            outcome => outcome,
        }
    }
}

fn refs(values: &[Value]) -> Vec<&Value> {
    values.iter().collect()
}

fn owned(values: &[&Value]) -> Vec<Value> {
    values.iter().copied().cloned().collect()
}

/// The inputs' types, with nothing of their shapes.
fn types_of(inputs: &[&Value]) -> Vec<TensorInfo> {
    inputs.iter().map(|input| TensorInfo::new(input.dtype(), Default::default())).collect()
}
