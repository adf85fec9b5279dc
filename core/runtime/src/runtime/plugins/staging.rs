//! Holds what a plugin registers until all of it has been checked.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use dashmap::DashMap;
use tenon_abi::{
    ANY_COMPILER, ANY_DEVICE, Adapter, Attr, Connector, CustomPlatform, FileSystem, Host,
    KernelDef, KernelFactory, OpDef, OpRules, Optimizer, PassDef, Platform, Registry, Result,
    Service, Status, Toggle, Values, bail, ensure, status,
};

use crate::devices::is_device_type;
use crate::registry::{AdapterEntry, Named};
use crate::{CustomEntry, KernelEntry, OpSchema, PassEntry, PlatformEntry, Runtime, Setting};

pub struct Staged<'a> {
    runtime: &'a Runtime,
    /// The plugin being collected.
    plugin: String,
    /// The first thing wrong with what it registered.
    fault: Option<Status>,
    ops: Vec<OpSchema>,
    kernels: Vec<KernelEntry>,
    platforms: Vec<PlatformEntry>,
    custom_platforms: Vec<CustomEntry>,
    passes: Vec<PassEntry>,
    recommendations: Vec<(String, Toggle)>,
    schemes: Vec<Scheme>,
    settings: Vec<Setting>,
    adapters: Vec<AdapterEntry>,
    services: Vec<Named<dyn Service>>,
    connectors: Vec<Named<dyn Connector>>,
}

struct Scheme {
    name: String,
    plugin: String,
    filesystem: Arc<dyn FileSystem>,
}

impl<'a> Staged<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self {
            runtime,
            plugin: String::new(),
            fault: None,
            ops: Vec::new(),
            kernels: Vec::new(),
            platforms: Vec::new(),
            custom_platforms: Vec::new(),
            passes: Vec::new(),
            recommendations: Vec::new(),
            schemes: Vec::new(),
            settings: Vec::new(),
            adapters: Vec::new(),
            services: Vec::new(),
            connectors: Vec::new(),
        }
    }

    /// Runs a plugin's function, and returns the schemes that it asks for.
    pub fn collect(
        &mut self,
        plugin: &str,
        register: impl FnOnce(&mut dyn Registry) -> Result<()>,
    ) -> Result<Vec<String>> {
        plugin.clone_into(&mut self.plugin);
        register(self)?;
        self.fault.take().map_or(Ok(()), Err)?;
        let ours = self.schemes.iter().filter(|scheme| scheme.plugin == self.plugin);
        Ok(ours.map(|scheme| scheme.name.clone()).collect())
    }

    /// Enters everything, or nothing if a name is taken. The caller keeps other plugins out.
    pub fn commit(self) -> Result<()> {
        self.check_names()?;
        self.kernels.iter().try_for_each(|kernel| self.check_kernel(kernel))?;
        let shared = &self.runtime.0;
        let registries = &shared.registries;
        // What others refer to goes in first, for the sake of threads that are reading.
        self.settings.into_iter().for_each(|setting| shared.settings.insert(setting));
        for op in self.ops {
            registries.ops.insert(op.name.clone(), Arc::new(op));
        }
        for kernel in self.kernels {
            let mut kernels = registries.kernels.entry(kernel.def.op.to_string()).or_default();
            kernels.push(Arc::new(kernel));
            kernels.sort_by_key(|kernel| Reverse(kernel.def.rank));
        }
        for platform in self.platforms {
            registries.platforms.insert(platform.device_type.clone(), Arc::new(platform));
        }
        for platform in self.custom_platforms {
            registries.custom_platforms.insert(platform.device_type.clone(), Arc::new(platform));
        }
        for pass in self.passes {
            registries.passes.insert(pass.def.name.to_string(), Arc::new(pass));
        }
        for (pass, toggle) in self.recommendations {
            let mut current = registries.recommendations.entry(pass).or_insert(toggle);
            if toggle == Toggle::Off || *current == Toggle::Default {
                *current = toggle;
            }
        }
        for service in self.services {
            registries.services.insert(service.name.clone(), Arc::new(service));
        }
        for connector in self.connectors {
            registries.connectors.insert(connector.name.clone(), Arc::new(connector));
        }
        for adapter in self.adapters {
            registries.adapters.insert(adapter.symbol.clone(), Arc::new(adapter));
        }
        for scheme in self.schemes {
            shared.files.insert(&scheme.name, &scheme.plugin, scheme.filesystem);
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let registries = &self.runtime.0.registries;
        check_free("op", &self.ops, &registries.ops, |op| (&op.name, &op.plugin))?;
        check_free("device type", &self.platforms, &registries.platforms, |platform| {
            (&platform.device_type, &platform.plugin)
        })?;
        check_free(
            "custom device type",
            &self.custom_platforms,
            &registries.custom_platforms,
            |platform| (&platform.device_type, &platform.plugin),
        )?;
        check_free("pass", &self.passes, &registries.passes, |pass| {
            (&pass.def.name, &pass.plugin)
        })?;
        check_free("service", &self.services, &registries.services, |s| (&s.name, &s.plugin))?;
        check_free("protocol", &self.connectors, &registries.connectors, |c| (&c.name, &c.plugin))?;
        check_free("entry symbol", &self.adapters, &registries.adapters, |adapter| {
            (&adapter.symbol, &adapter.plugin)
        })?;
        check_free("scheme", &self.schemes, &DashMap::new(), |scheme| {
            (&scheme.name, &scheme.plugin)
        })?;
        let files = &self.runtime.0.files;
        self.schemes.iter().try_for_each(|scheme| files.check_scheme(&scheme.name, &scheme.plugin))
    }

    fn check_kernel(&self, kernel: &KernelEntry) -> Result<()> {
        let KernelDef { op, device_type, rank, .. } = &kernel.def;
        let others = self.runtime.0.registries.kernels.get(op.as_str());
        let mut others = others.iter().flat_map(|kernels| kernels.iter());
        if let Some(other) = others.find(|other| other.ties_with(kernel)) {
            bail!(
                AlreadyExists,
                "the plugins {} and {} both have a {device_type} kernel of rank {rank} for {op}: \
                 give one a higher rank",
                other.plugin,
                kernel.plugin
            );
        }
        Ok(())
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|fault| self.fault.get_or_insert(fault)).ok()
    }
}

/// `identify` gives an item's name and plugin.
fn check_free<T>(
    kind: &str,
    staged: &[T],
    registered: &DashMap<String, Arc<T>>,
    identify: fn(&T) -> (&str, &str),
) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, plugin) in staged.iter().map(identify) {
        let earlier = registered.get(name).map(|other| identify(&other).1.to_owned());
        if let Some(other) = earlier.as_deref().or(seen.insert(name, plugin)) {
            bail!(AlreadyExists, "the plugin {plugin} wants the {kind} {name}, which {other} has");
        }
    }
    Ok(())
}

fn check_device_type(name: &str) -> Result<()> {
    let valid = is_device_type(name);
    ensure!(valid, "the device type {name:?} must be capitals, digits and underscores");
    Ok(())
}

fn check_word(kind: &str, name: &str) -> Result<()> {
    let valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    ensure!(valid, "the {kind} {name:?} must be a letter and then letters, digits, _ or -");
    Ok(())
}

impl Registry for Staged<'_> {
    fn host(&self) -> Box<dyn Host> {
        self.runtime.host()
    }

    fn op(&mut self, def: OpDef, rules: Box<dyn OpRules>) {
        let schema = self.note(OpSchema::parse(&self.plugin, &def, rules));
        self.ops.extend(schema);
    }

    fn kernel(&mut self, def: KernelDef, factory: Box<dyn KernelFactory>) {
        if ![ANY_DEVICE, ANY_COMPILER].contains(&def.device_type.as_str()) {
            self.note(check_device_type(&def.device_type));
        }
        self.kernels.push(KernelEntry { plugin: self.plugin.clone(), def, factory });
    }

    fn devices(&mut self, device_type: &str, platform: Box<dyn Platform>) {
        self.note(check_device_type(device_type));
        self.platforms.push(PlatformEntry::new(&self.plugin, device_type, platform));
    }

    fn custom_devices(&mut self, device_type: &str, platform: Box<dyn CustomPlatform>) {
        self.note(check_device_type(device_type));
        let (plugin, device_type) = (self.plugin.clone(), device_type.to_owned());
        self.custom_platforms.push(CustomEntry { plugin, device_type, platform });
    }

    fn optimizer(&mut self, def: PassDef, optimizer: Box<dyn Optimizer>) {
        self.note(check_word("pass", &def.name));
        self.passes.push(PassEntry { plugin: self.plugin.clone(), def, optimizer });
    }

    fn recommend(&mut self, pass: &str, toggle: Toggle) {
        self.recommendations.push((pass.to_owned(), toggle));
    }

    fn filesystem(&mut self, schemes: Vec<&str>, filesystem: Box<dyn FileSystem>) {
        let filesystem = Arc::<dyn FileSystem>::from(filesystem);
        if schemes.is_empty() {
            self.note::<()>(Err(status!(InvalidArgument, "a filesystem needs a scheme")));
        }
        for name in schemes.into_iter().map(str::to_ascii_lowercase) {
            let (plugin, filesystem) = (self.plugin.clone(), filesystem.clone());
            self.schemes.push(Scheme { name, plugin, filesystem });
        }
    }

    fn service(&mut self, name: &str, item: Box<dyn Service>) {
        self.note(check_word("service", name));
        self.services.push(Named { plugin: self.plugin.clone(), name: name.to_owned(), item });
    }

    fn connector(&mut self, protocol: &str, item: Box<dyn Connector>) {
        self.note(check_word("protocol", protocol));
        let (plugin, name) = (self.plugin.clone(), protocol.to_owned());
        self.connectors.push(Named { plugin, name, item });
    }

    fn adapter(&mut self, symbols: Vec<&str>, adapter: Box<dyn Adapter>) {
        let adapter = Arc::<dyn Adapter>::from(adapter);
        for symbol in symbols.into_iter().map(str::to_owned) {
            let (plugin, adapter) = (self.plugin.clone(), adapter.clone());
            self.adapters.push(AdapterEntry { plugin, symbol, adapter });
        }
    }

    fn setting(&mut self, key: &str, summary: &str, value: Attr) {
        use Values::{Bool, Float, Int, String};
        self.note(check_word("setting", key));
        if value.is_list() || !matches!(value.values(), Int(_) | Float(_) | Bool(_) | String(_)) {
            let fault =
                status!(InvalidArgument, "the setting {key} must be a number, bool or text");
            self.note::<()>(Err(fault));
        }
        let name = format!("{}.{key}", self.plugin);
        self.settings.push(Setting { name, summary: summary.to_owned(), value });
    }
}
