//! What plugins have registered. Many threads read it while one adds.

use std::sync::Arc;

use dashmap::DashMap;
use once_cell::sync::OnceCell;
use tenon_abi::{
    Adapter, Connector, CustomPlatform, DType, Device, KernelDef, KernelFactory, Node, Optimizer,
    PassDef, Platform, Result, Service, Toggle, Values, bail, status,
};

use crate::devices::OpenDevice;
use crate::{DeviceName, OpSchema};

/// A registered kernel.
#[non_exhaustive]
pub struct KernelEntry {
    /// The plugin that it came from.
    pub plugin: String,
    /// Which nodes it is for.
    pub def: KernelDef,
    /// Its first step.
    pub factory: Box<dyn KernelFactory>,
}

impl KernelEntry {
    /// Whether a node with all of its attributes meets the kernel's type constraints.
    pub fn accepts(&self, node: &Node) -> bool {
        self.def.constraints.iter().all(|constraint| {
            node.attrs.find(&constraint.attr).is_some_and(|attr| match attr.values() {
                Values::Type(types) => types.iter().all(|dtype| constraint.types.contains(dtype)),
                _ => attr.count() == 0,
            })
        })
    }

    /// Whether some node would suit both kernels equally well.
    pub(crate) fn ties_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.def, &other.def);
        let disjoint = |a: &[DType], b: &[DType]| !a.iter().any(|dtype| b.contains(dtype));
        (&ours.device_type, ours.rank) == (&theirs.device_type, theirs.rank)
            && !ours.constraints.iter().any(|a| {
                theirs.constraints.iter().any(|b| a.attr == b.attr && disjoint(&a.types, &b.types))
            })
    }
}

/// A registered graph pass.
pub struct PassEntry {
    /// The plugin that it came from.
    pub plugin: String,
    /// Its name and place.
    pub def: PassDef,
    pub(crate) optimizer: Box<dyn Optimizer>,
}

/// A registered type of device.
pub struct PlatformEntry {
    /// The plugin that it came from.
    pub plugin: String,
    /// The type's name.
    pub device_type: String,
    platform: Box<dyn Platform>,
    opened: OnceCell<Vec<Arc<OpenDevice>>>,
}

impl PlatformEntry {
    pub(crate) fn new(plugin: &str, device_type: &str, platform: Box<dyn Platform>) -> Self {
        let (plugin, device_type) = (plugin.to_owned(), device_type.to_owned());
        Self { plugin, device_type, platform, opened: OnceCell::new() }
    }

    /// The devices, which the first call that succeeds opens.
    pub fn devices(&self) -> Result<Vec<&dyn Device>> {
        Ok(self.open()?.iter().map(|open| &*open.device).collect())
    }

    pub(crate) fn open(&self) -> Result<&[Arc<OpenDevice>]> {
        let open_one = |(index, device)| {
            let name = DeviceName::new(&self.device_type, index);
            OpenDevice::new(name, device).map(Arc::new)
        };
        let open_all = || self.platform.devices()?.into_iter().enumerate().map(open_one).collect();
        let opened: Result<&Vec<_>> = self.opened.get_or_try_init(open_all);
        let place = format_args!("opening the {} devices of {}", self.device_type, self.plugin);
        opened.map(Vec::as_slice).map_err(|error| error.context(place))
    }
}

/// A registered type of custom device.
pub struct CustomEntry {
    /// The plugin that it came from.
    pub plugin: String,
    /// The type's name.
    pub device_type: String,
    pub(crate) platform: Box<dyn CustomPlatform>,
}

/// Something that is found by its name alone.
pub struct Named<T: ?Sized> {
    pub plugin: String,
    pub name: String,
    pub item: Box<T>,
}

/// Each item's name and plugin, in order.
pub fn names<T: ?Sized>(registry: &DashMap<String, Arc<Named<T>>>) -> Vec<(String, String)> {
    let mut all = Vec::from_iter(registry.iter().map(|x| (x.name.clone(), x.plugin.clone())));
    all.sort();
    all
}

/// The item called `name`. `kind` is what messages call it.
pub fn find<T: ?Sized>(
    registry: &DashMap<String, Arc<Named<T>>>,
    kind: &str,
    name: &str,
) -> Result<Arc<Named<T>>> {
    registry.get(name).map(|entry| entry.clone()).ok_or_else(|| {
        status!(
            NotFound,
            "no plugin provides the {kind} {name:?}: load one with --plugin, such as \
             libtenon_remote.so for TensorFlow's clusters"
        )
    })
}

/// An adapter, under one of its symbols.
pub struct AdapterEntry {
    pub plugin: String,
    pub symbol: String,
    pub adapter: Arc<dyn Adapter>,
}

#[derive(Default)]
pub struct Registries {
    pub services: DashMap<String, Arc<Named<dyn Service>>>,
    /// By protocol.
    pub connectors: DashMap<String, Arc<Named<dyn Connector>>>,
    pub adapters: DashMap<String, Arc<AdapterEntry>>,
    pub ops: DashMap<String, Arc<OpSchema>>,
    /// By op, highest rank first.
    pub kernels: DashMap<String, Vec<Arc<KernelEntry>>>,
    pub platforms: DashMap<String, Arc<PlatformEntry>>,
    pub custom_platforms: DashMap<String, Arc<CustomEntry>>,
    pub passes: DashMap<String, Arc<PassEntry>>,
    pub recommendations: DashMap<String, Toggle>,
}

impl Registries {
    pub fn op(&self, name: &str) -> Option<Arc<OpSchema>> {
        self.ops.get(name).map(|schema| schema.clone())
    }

    /// The kernels for `device_type` that a complete node suits, best first.
    pub fn kernels_for(&self, node: &Node, device_type: &str) -> Vec<Arc<KernelEntry>> {
        let Some(kernels) = self.kernels.get(node.op()) else { return Vec::new() };
        let suits =
            |entry: &&Arc<KernelEntry>| entry.def.device_type == device_type && entry.accepts(node);
        kernels.iter().filter(suits).cloned().collect()
    }

    pub fn device(&self, name: &DeviceName) -> Result<Arc<OpenDevice>> {
        let Some(platform) = self.platforms.get(&name.device_type).map(|entry| entry.clone())
        else {
            let mut known: Vec<String> = self.platforms.iter().map(|e| e.key().clone()).collect();
            known.sort();
            bail!(
                NotFound,
                "no plugin provides {} devices (the types here are [{}]): load one with --plugin",
                name.device_type,
                known.join(", ")
            );
        };
        let devices = platform.open()?;
        devices.get(name.index).cloned().ok_or_else(|| {
            let (plugin, count) = (&platform.plugin, devices.len());
            status!(NotFound, "there is no {name}: the plugin {plugin} found {count} of that type")
        })
    }
}
