//! Opens a library, calls its entry points once, and registers what it brings.

mod linking;
mod stand_in;

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::{Arc, Mutex};

use libloading::os::unix::Library;
use tenon_abi::{Registrar, Result, bail, ensure};

use crate::device::Platform;
use crate::filesystem::{self, Scheme};
use crate::optimizer::GraphOptimizer;
use crate::registration::Definitions;
use crate::{host, lock};

pub use self::linking::open;

/// The entry points, and then what a library imports if it registers from its initialisers, in C
/// or in C++. The last kind is taken only to be told why it cannot be loaded.
pub const SYMBOLS: &[&str] = &[
    "SE_InitPlugin",
    "TF_InitGraph",
    "TF_InitGraphPlugin",
    "TF_InitKernel",
    "TF_InitPlugin",
    "TF_RegisterKernelBuilder",
    "TF_RegisterOpDefinition",
    "ZN10tensorflow",
];

/// What one library brings.
struct Contents {
    platform: Option<Arc<Platform>>,
    optimizer: Option<Arc<GraphOptimizer>>,
    definitions: Definitions,
    schemes: Vec<Scheme>,
}

/// By the loader's handle. Entry points expect to run once in a process, however many runtimes
/// it has, so even a failure is remembered.
static OPENED: Mutex<BTreeMap<usize, Result<Arc<Contents>>>> = Mutex::new(BTreeMap::new());

pub fn adapt(path: &Path, registrar: &mut Registrar) -> Result<()> {
    linking::refuse_cpp(path)?;
    linking::offer_symbols()?;
    let loader = registrar.host().into();
    host::remember(&loader);
    let contents = host::during(&loader, || load(path))?;

    let own_device = contents.platform.as_ref().map(|platform| platform.device_type.as_str());
    contents.definitions.register(registrar, own_device);
    contents.platform.iter().for_each(|platform| platform.register(registrar));
    contents.optimizer.iter().for_each(|optimizer| optimizer.register(registrar, path));
    contents.schemes.iter().for_each(|scheme| scheme.register(registrar));
    Ok(())
}

fn load(path: &Path) -> Result<Arc<Contents>> {
    if Definitions::are_being_collected() {
        bail!(
            FailedPrecondition,
            "a plugin cannot load another while it is being loaded: load them one after the other"
        );
    }
    let mut opened = lock(&OPENED);
    let mut definitions = Definitions::default();
    let handle = definitions.collect(|| open(path))?;
    let contents = opened.entry(handle.addr()).or_insert_with(|| {
        // SAFETY: `open` made the handle, and the library is never closed.
        let library = ManuallyDrop::new(unsafe { Library::from_raw(handle) });
        initialize(&library, definitions).map(Arc::new)
    });
    contents.clone()
}

/// Calls the entry points in TensorFlow's order.
fn initialize(library: &Library, mut definitions: Definitions) -> Result<Contents> {
    let (platform, optimizer, schemes) = definitions.collect(|| -> Result<_> {
        // SAFETY: each entry point has the type that its header declares.
        unsafe {
            let platform = entry(library, "SE_InitPlugin").map(|init| Platform::new(init));
            let platform = platform.transpose().map_err(|error| error.context("SE_InitPlugin"))?;
            // The sample plugin in TensorFlow's community repository has the longer name.
            let init = entry(library, "TF_InitGraph").or(entry(library, "TF_InitGraphPlugin"));
            let optimizer = init.map(|init| GraphOptimizer::new(init)).transpose();
            let optimizer = optimizer.map_err(|error| error.context("TF_InitGraph"))?;
            if let Some(init) = entry::<unsafe extern "C" fn()>(library, "TF_InitKernel") {
                init();
            }
            let schemes = entry(library, "TF_InitPlugin").map(|init| filesystem::schemes(init));
            let schemes = schemes.transpose().map_err(|error| error.context("TF_InitPlugin"))?;
            Ok((platform.map(Arc::new), optimizer.map(Arc::new), schemes.unwrap_or_default()))
        }
    })?;
    ensure!(
        !definitions.is_empty() || !schemes.is_empty() || platform.is_some() || optimizer.is_some(),
        "it registers no device, op, kernel, optimizer or filesystem"
    );
    Ok(Contents { platform, optimizer, definitions, schemes })
}

/// # Safety
///
/// `F` must be the type of the function with that name.
unsafe fn entry<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<F>(name) }.ok().map(|symbol| *symbol)
}
