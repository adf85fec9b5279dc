//! Makes a process look to the system's loader as if TensorFlow were in it.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOLOAD, RTLD_NOW};
use libloading::os::unix::Library;
use object::{Object, ReadCache};
use once_cell::sync::OnceCell;
use tenon_abi::{Result, bail, status};

use super::stand_in::{self, Export};
use crate::logging;

/// The libraries that plugins are linked against, in one release of TensorFlow or another.
const SONAMES: [&str; 3] =
    ["libtensorflow.so.2", "libtensorflow_cc.so.2", "libtensorflow_framework.so.2"];

/// The namespaces of TensorFlow's C++, as they appear in mangled names.
const NAMESPACES: [&str; 4] = ["10tensorflow", "3tsl", "3xla", "15stream_executor"];

/// Opens a library for good.
pub fn open(path: &Path) -> Result<*mut c_void> {
    dlopen(path.as_os_str(), RTLD_LOCAL).map_err(|error| {
        match error.message().contains("undefined symbol: TF") {
            true => status!(Unimplemented, "{error}, which Tenon does not provide"),
            false => error,
        }
    })
}

fn dlopen(name: &OsStr, flags: c_int) -> Result<*mut c_void> {
    // SAFETY: this runs the library's initialisers. The user chose to trust it, by naming it or by
    // putting it on the search path.
    let library = unsafe { Library::open(Some(name), RTLD_NOW | flags) };
    library.map(Library::into_raw).map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        status!(InvalidArgument, "{cause}")
    })
}

/// Reads a library's imports, and refuses it if it needs more of TensorFlow than the C ABI.
pub fn refuse_cpp(path: &Path) -> Result<()> {
    let cache = ReadCache::new(File::open(path)?);
    let read = || object::File::parse(&cache)?.imports()?.collect::<object::Result<Vec<_>>>();
    let imports = read().map_err(|error| status!(DataLoss, "cannot read its imports: {error}"))?;
    let needed = imports.iter().filter(|import| !import.is_weak());
    let names = needed.filter_map(|import| str::from_utf8(import.name().into_name()?).ok());
    let cpp: Vec<&str> = names.filter(|name| is_tensorflow_cpp(name)).collect();
    if let Some(first) = cpp.first() {
        bail!(
            Unimplemented,
            "it needs TensorFlow's C++ symbols ({} of them, such as {first}), and Tenon has only \
             the C ones: ask its maker for a build on TensorFlow's C plugin API",
            cpp.len()
        );
    }
    Ok(())
}

/// Whether a mangled name is a function, a variable, a vtable or a type in one of the namespaces.
fn is_tensorflow_cpp(symbol: &str) -> bool {
    let Some(name) = symbol.strip_prefix("_Z") else { return false };
    let name = name.trim_start_matches(|c: char| c.is_ascii_uppercase());
    NAMESPACES.iter().any(|namespace| name.starts_with(namespace))
}

/// Lets plugins find this library's functions, and the libraries that they were linked against.
pub fn offer_symbols() -> Result<()> {
    static DONE: OnceCell<()> = OnceCell::new();
    let offer = || {
        let own = owner_of((&raw const DONE).cast());
        let own = own.ok_or_else(|| status!(Internal, "tf-host cannot find its own library"))?;
        make_global(&own)?;
        // SAFETY: a loaded file starts with its header.
        let model = unsafe { own.dli_fbase.cast::<libc::Elf64_Ehdr>().read() };
        let supply = |soname: &str, exports: &[Export], flags| {
            dlopen(soname.as_ref(), RTLD_NOLOAD)
                .or_else(|_| dlopen(stand_in::write(model, soname, exports)?.as_ref(), flags))
                .map(drop)
                .map_err(|error| error.context(format_args!("making a stand-in for {soname}")))
        };
        SONAMES.iter().try_for_each(|soname| supply(soname, &[], RTLD_LOCAL))?;
        // Only plugins that ask for this library see its function, so a real Python is left alone.
        let python = [("PyRun_SimpleStringFlags", ignore_python as *const c_void)];
        supply("_pywrap_tensorflow_internal.so", &python, RTLD_LOCAL)?;
        supply("libtenon_tf_logging.so", &logging::exports(), RTLD_GLOBAL)
    };
    DONE.get_or_try_init(offer).copied()
}

/// Intel's plugin imports its Python half in this way, and works without it.
extern "C" fn ignore_python(_code: *const c_char, _flags: *mut c_void) -> c_int {
    0
}

fn make_global(own: &libc::Dl_info) -> Result<()> {
    // SAFETY: the loader keeps the name for as long as the library is loaded.
    let name = |library: &libc::Dl_info| unsafe { CStr::from_ptr(library.dli_fname) };
    // This fails for a program's own file, which the check below then reports.
    let _ = dlopen(OsStr::from_bytes(name(own).to_bytes()), RTLD_NOLOAD | RTLD_GLOBAL);
    // Asking with the default handle would also search this library's own scope.
    let everyone = Library::this();
    // SAFETY: the symbol's address is only compared.
    let found = unsafe { everyone.get::<*const c_void>("TF_NewStatus") };
    match found.ok().and_then(|symbol| owner_of(*symbol)) {
        Some(owner) if owner.dli_fbase == own.dli_fbase => Ok(()),
        Some(owner) => bail!(
            FailedPrecondition,
            "the plugin would call {:?}, which already has TensorFlow's C API in this process",
            name(&owner)
        ),
        None => bail!(
            FailedPrecondition,
            "tf-host is linked into the program, where plugins cannot find its functions: load \
             libtenon_tf_host.so instead"
        ),
    }
}

/// The loaded file that holds an address.
fn owner_of(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: dladdr takes any address, and fills `info` if it succeeds.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}
