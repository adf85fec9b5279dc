//! The one runtime that all graphs, sessions and contexts of a process share.

use std::cell::Cell;
use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use once_cell::sync::OnceCell;
use tenon_abi::{Result, bail};
use tenon_runtime::{Runtime, default_search_path};

/// The linked-in plugins, those on the usual search path, and those in `tenon/plugins` beside this
/// library.
pub fn runtime() -> Result<&'static Runtime> {
    static SHARED: OnceCell<Runtime> = OnceCell::new();
    thread_local!(static IS_BUILDING: Cell<bool> = const { Cell::new(false) });
    if SHARED.get().is_none() && IS_BUILDING.get() {
        bail!(
            FailedPrecondition,
            "a plugin on the search path cannot use the runtime while that is loading it: take it \
             off the path, and load it with TF_LoadLibrary"
        );
    }
    SHARED.get_or_try_init(|| {
        IS_BUILDING.set(true);
        let built = build();
        IS_BUILDING.set(false);
        built
    })
}

fn build() -> Result<Runtime> {
    crate::log::start();
    crate::sigpipe::survive();
    let mut folders = default_search_path();
    let beside = own_path().map(|path| path.with_file_name("tenon/plugins"));
    folders.extend(beside.filter(|folder| !folders.contains(folder)));
    Runtime::builder().search_path(folders).build()
}

/// The file that this library was loaded from.
fn own_path() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success dladdr fills `info`, whose name lives as long as this library is loaded.
    let name = unsafe {
        let found = libc::dladdr(own_path as *const libc::c_void, info.as_mut_ptr()) != 0;
        found.then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}
