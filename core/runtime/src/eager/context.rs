//! Contexts and their devices.

use std::sync::Arc;

use dashmap::{DashMap, Entry};
use tenon_abi::{CPU, CustomDevice, Result, Tensor, bail, ensure, status};

use super::Value;
use super::kernels::KernelCache;
use super::value::Remembered;
use crate::devices::OpenDevice;
use crate::memory::BufferPool;
use crate::{DeviceName, Options, Runtime, Session};

/// What happens when an op's input is on another device than the op.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

/// How a [`Context`] places ops. Start from the default, and change the fields that matter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ContextOptions {
    /// How many CPU devices there are. They share the machine's memory and threads.
    pub cpus: usize,
    /// The policy of threads that have not [chosen one](Context::use_policy).
    pub policy: Policy,
    /// Whether an op goes to the CPU when its device is not there or has no kernel for it.
    pub soft_placement: bool,
}

impl Default for ContextOptions {
    fn default() -> Self {
        Self { cpus: 1, policy: Policy::default(), soft_placement: true }
    }
}

/// Runs ops at once. Clones share it, and any thread may use it.
#[derive(Clone)]
pub struct Context(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub session: Session,
    pub options: ContextOptions,
    pub cpu: Arc<Place>,
    /// Where an op runs when nothing else decides: the session's device.
    pub home: Arc<Place>,
    places: DashMap<DeviceName, Arc<Place>>,
    /// One handle for each variable of the session, since tapes tell variables apart by those.
    pub imported: DashMap<String, Remembered>,
    pub kernels: KernelCache,
    pub pool: Arc<BufferPool>,
}

/// A device of a context. There is one for each name, so that addresses can be compared.
pub(super) struct Place {
    pub name: DeviceName,
    pub kind: Kind,
}

pub(super) enum Kind {
    Physical(Arc<OpenDevice>),
    Custom(Box<dyn CustomDevice>),
}

impl Place {
    pub fn physical(&self) -> Result<&Arc<OpenDevice>> {
        match &self.kind {
            Kind::Physical(device) => Ok(device),
            Kind::Custom(_) => bail!(InvalidArgument, "{} is a custom device", self.name),
        }
    }

    pub fn custom(&self) -> Option<&dyn CustomDevice> {
        match &self.kind {
            Kind::Physical(_) => None,
            Kind::Custom(device) => Some(&**device),
        }
    }
}

impl Context {
    /// A context with no graph, whose ops may touch any file.
    pub fn new(runtime: &Runtime, options: &ContextOptions) -> Result<Self> {
        Self::with_session(&Session::new(runtime, Default::default(), &Options::default()), options)
    }

    /// A context that shares a session's variables, functions, default device and graph passes.
    pub fn with_session(session: &Session, options: &ContextOptions) -> Result<Self> {
        ensure!(options.cpus >= 1, "a context needs at least one CPU device");
        let open = |name: &DeviceName| -> Result<Arc<Place>> {
            let kind = Kind::Physical(session.runtime().0.registries.device(name)?);
            Ok(Arc::new(Place { name: name.clone(), kind }))
        };
        let (cpu, home) = (open(&DeviceName::cpu())?, &session.options().device);
        let home = if *home == cpu.name { cpu.clone() } else { open(home)? };
        let places =
            [&cpu, &home].map(|place| (place.name.clone(), place.clone())).into_iter().collect();
        let (session, options) = (session.clone(), options.clone());
        let (imported, kernels, pool) = Default::default();
        Ok(Self(Arc::new(Shared { session, options, cpu, home, places, imported, kernels, pool })))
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
        let name: DeviceName = name.parse()?;
        let is_physical = self.runtime().0.registries.platforms.contains_key(&name.device_type);
        match self.0.places.entry(name.clone()) {
            Entry::Vacant(entry) if !is_physical => {
                entry.insert(Arc::new(Place { name, kind: Kind::Custom(device) }));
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

    pub(super) fn runtime(&self) -> &Runtime {
        self.0.session.runtime()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn place(&self, name: &str) -> Result<Arc<Place>> {
        let name: DeviceName = name.parse()?;
        if let Some(place) = self.0.places.get(&name) {
            return Ok(place.clone());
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
        let place = Arc::new(Place { name: name.clone(), kind: Kind::Physical(device) });
        Ok(self.0.places.entry(name).or_insert(place).clone())
    }

    /// The device asked for or, under soft placement, the default if that is not there.
    pub(super) fn place_softly(&self, name: &str) -> Result<Arc<Place>> {
        match self.place(name) {
            Err(error)
                if error.code() == tenon_abi::Code::NotFound && self.0.options.soft_placement =>
            {
                Ok(self.0.home.clone())
            }
            outcome => outcome,
        }
    }
}
