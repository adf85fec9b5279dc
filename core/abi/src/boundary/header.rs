//! What a plugin exports, and the checks that a host makes before it calls any of it.

use std::collections::{BTreeMap, HashSet};

use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use abi_stable::library::AbiHeader;
use abi_stable::std_types::{RStr, RVec, UTypeId};
use abi_stable::type_layout::TypeLayout;

use super::cross::{Cross, receive_owned};
use super::guard::silence_guarded_panics;
use super::interface::{Interface, Method, Remote};
use crate::*;

/// The start of the symbol under which a plugin exports its [`Header`]; the crate's name follows.
pub const SYMBOL_PREFIX: &str = "tenon_plugin_";

/// This contract's major and minor version. Sides with the same major version work together.
pub const VERSION: (u32, u32) =
    (number(env!("CARGO_PKG_VERSION_MAJOR")), number(env!("CARGO_PKG_VERSION_MINOR")));

const fn number(digits: &str) -> u32 {
    match u32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("Cargo's version parts are numbers"),
    }
}

interface! {
    trait Entry {
        fn register(&self, registry: &mut dyn Registry) -> Result<()>;
    }
}

type Register = fn(&mut Registrar) -> Result<()>;

impl Entry for Register {
    fn register(&self, registry: &mut dyn Registry) -> Result<()> {
        self(&mut Registrar::new(registry))
    }
}

/// The one thing that a plugin exports. [`export_plugin!`] writes it; hosts read it.
#[repr(C)]
pub struct Header {
    abi_stable: AbiHeader,
    major: u32,
    minor: u32,
    package: RStr<'static>,
    version: RStr<'static>,
    description: RStr<'static>,
    contract: extern "C" fn() -> RVec<Method>,
    entry: extern "C" fn(&Header) -> Remote,
    /// A Rust function, so only `entry`, from the same library, touches it.
    register: Register,
}

inventory::collect!(&'static Header);

impl Header {
    /// Describes a plugin. Use [`export_plugin!`], unless the plugin is only for this program.
    pub const fn new(
        package: &'static str,
        version: &'static str,
        description: &'static str,
        register: fn(&mut Registrar) -> Result<()>,
    ) -> Self {
        extern "C" fn entry(header: &Header) -> Remote {
            silence_guarded_panics();
            (Box::new(header.register) as Box<dyn Entry>).send()
        }
        Self {
            abi_stable: AbiHeader::VALUE,
            major: VERSION.0,
            minor: VERSION.1,
            package: RStr::from_str(package),
            version: RStr::from_str(version),
            description: RStr::from_str(description),
            contract,
            entry,
            register,
        }
    }

    /// The plugins linked into this program, in no particular order.
    pub fn linked() -> impl Iterator<Item = &'static Header> {
        inventory::iter::<&'static Header>.into_iter().copied()
    }

    /// Accepts a header found in a library if this host can call it.
    ///
    /// # Safety
    /// `exported` is the address of a symbol that starts with [`SYMBOL_PREFIX`], in a library that
    /// is never unloaded.
    pub unsafe fn checked(exported: *const Header) -> Result<&'static Header> {
        // SAFETY: every version begins with abi_stable's stamp.
        let stamp = unsafe { exported.cast::<AbiHeader>().read_unaligned() };
        ensure!(stamp.is_valid(), "its header is not one that tenon-abi {} writes", VERSION.0);
        // SAFETY: in every version the major number follows the stamp.
        let major = unsafe { (*exported).major };
        ensure!(
            major == VERSION.0,
            "it was built for tenon-abi {major} and this host speaks {0}: rebuild it with {0}",
            VERSION.0
        );
        // SAFETY: within a major version the header is frozen.
        let header = unsafe { &*exported };
        compare(&contract(), &(header.contract)())?;
        Ok(header)
    }

    /// The package's name, less any `tenon-` in front.
    pub fn name(&self) -> &'static str {
        let package = self.package.as_str();
        package.strip_prefix("tenon-").unwrap_or(package)
    }

    /// The package's version.
    pub fn version(&self) -> &'static str {
        self.version.as_str()
    }

    /// The package's description.
    pub fn description(&self) -> &'static str {
        self.description.as_str()
    }

    /// The [`VERSION`] that the plugin was built with.
    pub fn abi_version(&self) -> (u32, u32) {
        (self.major, self.minor)
    }

    /// Runs the plugin's function. A panic in it is an error.
    pub fn register(&self, registry: &mut dyn Registry) -> Result<()> {
        silence_guarded_panics();
        // SAFETY: `entry` sends a `Box<dyn Entry>`.
        unsafe { receive_owned::<Box<dyn Entry>>((self.entry)(self)) }.register(registry)
    }
}

/// Every method of every trait that crosses the boundary.
extern "C" fn contract() -> RVec<Method> {
    macro_rules! methods_of {
        ($($name:ident),*) => { [$(<dyn $name>::methods()),*].into_iter().flatten().collect() };
    }
    methods_of!(
        Entry,
        Registry,
        Host,
        Context,
        Task,
        Update,
        OpRules,
        Symbols,
        KernelFactory,
        Kernel,
        Platform,
        Device,
        Compiler,
        Adapter,
        CustomPlatform,
        CustomDevice,
        Dispatcher,
        Pending,
        Connector,
        Connection,
        Service,
        Server,
        Engine,
        Optimizer,
        Graph,
        FileSystem,
        Progress,
        Reader,
        Writer
    )
}

/// Compares the methods that both sides know. Either may have more, at the end of a trait.
fn compare(ours: &[Method], theirs: &[Method]) -> Result<()> {
    let mut traits: BTreeMap<&str, Vec<&Method>> = BTreeMap::new();
    for method in theirs.iter().rev() {
        traits.entry(method.interface.as_str()).or_default().push(method);
    }
    let mut seen = HashSet::new();
    for method in ours {
        let Some(other) = traits.get_mut(method.interface.as_str()).and_then(Vec::pop) else {
            continue;
        };
        ensure!(
            method.name == other.name && same(method.layout, other.layout, &mut seen),
            "its layout of {}::{} differs from this host's: rebuild it with an unmodified \
             tenon-abi {}",
            method.interface,
            method.name,
            VERSION.0
        );
    }
    Ok(())
}

/// Looks inside the wrappers that hold a method's arguments and result, so that a type which many
/// methods use is compared once. That is most of the time that loading takes.
fn same(
    ours: &'static TypeLayout,
    theirs: &'static TypeLayout,
    seen: &mut HashSet<(UTypeId, UTypeId)>,
) -> bool {
    if !seen.insert((ours.get_utypeid(), theirs.get_utypeid())) {
        return true;
    }
    let outside = |layout: &TypeLayout| (layout.name(), layout.size(), layout.alignment());
    let is_wrapper = matches!(ours.name(), "Tuple2" | "RResult" | "ROption" | "*const" | "*mut");
    match (ours.get_fields(), theirs.get_fields()) {
        (Some(a), Some(b))
            if is_wrapper && outside(ours) == outside(theirs) && a.len() == b.len() =>
        {
            a.iter().zip(b.iter()).all(|(a, b)| same(a.layout(), b.layout(), seen))
        }
        _ => check_layout_compatibility(ours, theirs).is_ok(),
    }
}
