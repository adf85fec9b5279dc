//! How a plugin says what it brings.

use std::path::Path;

use crate::kernel::Factory;
use crate::{
    Attr, Call, Connector, CustomPlatform, FileSystem, Host, KernelDef, KernelFactory, Op, OpDef,
    OpRules, Optimizer, PassDef, Platform, Prepare, Result, Service, Toggle,
};

interface! {
    /// The host's side of a [`Registrar`], whose methods these mirror.
    #[allow(missing_docs)]
    pub trait Registry {
        fn host(&self) -> Box<dyn Host>;
        fn op(&mut self, def: OpDef, rules: Box<dyn OpRules>) -> ();
        fn kernel(&mut self, def: KernelDef, factory: Box<dyn KernelFactory>) -> ();
        fn devices(&mut self, device_type: &str, platform: Box<dyn Platform>) -> ();
        fn optimizer(&mut self, def: PassDef, optimizer: Box<dyn Optimizer>) -> ();
        fn recommend(&mut self, pass: &str, toggle: Toggle) -> ();
        fn filesystem(&mut self, schemes: Vec<&str>, filesystem: Box<dyn FileSystem>) -> ();
        fn setting(&mut self, key: &str, summary: &str, default: Attr) -> ();
        fn custom_devices(&mut self, device_type: &str, platform: Box<dyn CustomPlatform>) -> ();
        fn adapter(&mut self, symbols: Vec<&str>, adapter: Box<dyn Adapter>) -> ();
        fn service(&mut self, name: &str, service: Box<dyn Service>) -> ();
        fn connector(&mut self, protocol: &str, connector: Box<dyn Connector>) -> ();
    }
}

/// Collects what a plugin brings.
///
/// The host checks it all when the plugin's function returns. If anything is invalid, or a name is
/// taken, nothing is registered.
pub struct Registrar<'a>(&'a mut dyn Registry);

impl<'a> Registrar<'a> {
    pub(crate) fn new(registry: &'a mut dyn Registry) -> Self {
        Self(registry)
    }

    /// The host, which the plugin may keep.
    pub fn host(&self) -> Box<dyn Host> {
        self.0.host()
    }

    /// Defines an op.
    pub fn op(&mut self, op: Op) {
        self.0.op(op.def.clone(), Box::new(op));
    }

    /// Adds a kernel in two steps: `prepare` runs once for a node, to read attributes and pack
    /// constants, and returns the closure that runs each time.
    ///
    /// ```
    /// # use tenon_abi::*;
    /// # fn register(registrar: &mut Registrar) {
    /// registrar.kernel(KernelDef::new("Scale", CPU).types("T", &[DType::F32]), |node| {
    ///     let factor: f32 = node.attr("factor")?;
    ///     Ok(move |call: &mut Call| {
    ///         let [mut x] = call.take_inputs()?;
    ///         x.as_mut_slice::<f32>()?.iter_mut().for_each(|x| *x *= factor);
    ///         call.set_output(0, x)
    ///     })
    /// });
    /// # }
    /// ```
    pub fn kernel<K: Fn(&mut Call) -> Result<()> + Send + Sync + 'static>(
        &mut self,
        def: KernelDef,
        prepare: impl Fn(&mut Prepare) -> Result<K> + Send + Sync + 'static,
    ) {
        self.0.kernel(def, Box::new(Factory(prepare)));
    }

    /// Adds a kernel that has nothing to prepare.
    pub fn function_kernel(&mut self, def: KernelDef, compute: fn(&mut Call) -> Result<()>) {
        self.kernel(def, move |_| Ok(compute));
    }

    /// Adds a type of device, named in capitals, digits and underscores.
    pub fn devices(&mut self, device_type: &str, platform: impl Platform + 'static) {
        self.0.devices(device_type, Box::new(platform));
    }

    /// Adds a type of custom device, of which an eager context makes one when asked to.
    pub fn custom_devices(&mut self, device_type: &str, platform: impl CustomPlatform + 'static) {
        self.0.custom_devices(device_type, Box::new(platform));
    }

    /// Adds a way to reach the tasks of a cluster, under the name of its protocol, such as `grpc`.
    pub fn connector(&mut self, protocol: &str, connector: impl Connector + 'static) {
        self.0.connector(protocol, Box::new(connector));
    }

    /// Adds a service, which users start by its name.
    pub fn service(&mut self, name: &str, service: impl Service + 'static) {
        self.0.service(name, Box::new(service));
    }

    /// Adds a graph pass.
    pub fn optimizer(&mut self, def: PassDef, optimizer: impl Optimizer + 'static) {
        self.0.optimizer(def, Box::new(optimizer));
    }

    /// Recommends that a pass run or not. Between plugins `Off` wins; the user's word beats both.
    pub fn recommend(&mut self, pass: &str, toggle: Toggle) {
        self.0.recommend(pass, toggle);
    }

    /// Adds a filesystem. A scheme is a letter and then letters, digits, `+`, `-` or `.`, is 2 to
    /// 32 characters long, and is compared without case. Plain paths belong to `file`.
    pub fn filesystem(&mut self, schemes: &[&str], filesystem: impl FileSystem + 'static) {
        self.0.filesystem(schemes.to_vec(), Box::new(filesystem));
    }

    /// Adds an adapter for libraries that export, or failing that import, any of `symbols`. It
    /// gets the absolute path of one that has not been opened, and what it registers becomes a
    /// plugin named after the file.
    pub fn adapter(
        &mut self,
        symbols: &[&str],
        adapt: impl Fn(&Path, &mut Registrar) -> Result<()> + Send + Sync + 'static,
    ) {
        self.0.adapter(symbols.to_vec(), Box::new(adapt));
    }

    /// Declares the setting `PLUGIN.KEY`, which has the type of its default: an integer, a float,
    /// a bool or a string. [`Host::setting`] reads it.
    pub fn setting(&mut self, key: &str, summary: &str, default: impl Into<Attr>) {
        self.0.setting(key, summary, default.into());
    }
}

interface! {
    /// An adapter as the host calls it. [`Registrar::adapter`] makes one from a closure.
    pub trait Adapter: Send + Sync {
        /// Opens the library at an absolute path, and registers what it brings.
        fn adapt(&self, path: &str, registry: &mut dyn Registry) -> Result<()>;
    }
}

impl<F: Fn(&Path, &mut Registrar) -> Result<()> + Send + Sync> Adapter for F {
    fn adapt(&self, path: &str, registry: &mut dyn Registry) -> Result<()> {
        self(Path::new(path), &mut Registrar::new(registry))
    }
}

/// Makes this crate a plugin, given its function `fn(&mut Registrar) -> Result<()>`.
///
/// The name, version and description come from `Cargo.toml`. As a shared library the crate can be
/// loaded at run time; a program that says `use the_crate as _;` has it linked in.
#[macro_export]
macro_rules! export_plugin {
    ($register:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!("tenon_plugin_", env!("CARGO_CRATE_NAME")))]
            static HEADER: $crate::Header = $crate::Header::new(
                env!("CARGO_PKG_NAME"),
                env!("CARGO_PKG_VERSION"),
                env!("CARGO_PKG_DESCRIPTION"),
                $register,
            );
            $crate::inventory::submit!(&HEADER);
        };
    };
}
