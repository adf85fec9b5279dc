//! Finds the host for C functions that are given no handle to it.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use tenon_abi::{Header, Host, Result, status};

use crate::lock;

/// A runtime that belongs to the whole process, as libtensorflow's does. Submit one to `inventory`,
/// and the program itself may then call what otherwise only a plugin can.
pub struct Program {
    /// The runtime, which may be built on demand.
    pub host: fn() -> Result<Box<dyn Host>>,
    /// Registers a plugin with it.
    pub register: fn(&'static Header) -> Result<()>,
}

inventory::collect!(Program);

thread_local! {
    /// The host on whose behalf this thread is in a plugin.
    static CALLER: RefCell<Option<Arc<dyn Host>>> = const { RefCell::new(None) };
}

/// The hosts that have loaded a plugin, the latest last. They serve where there is no caller.
static LOADERS: Mutex<Vec<Arc<dyn Host>>> = Mutex::new(Vec::new());

pub fn program() -> Option<&'static Program> {
    inventory::iter::<Program>.into_iter().next()
}

/// A host does not keep its runtime alive. Asking may drop that, so no lock must be held.
fn has_runtime(host: &Arc<dyn Host>) -> bool {
    host.files().is_ok()
}

pub fn remember(host: &Arc<dyn Host>) {
    let mut gone = lock(&LOADERS).clone();
    gone.retain(|loader| !has_runtime(loader));
    let mut loaders = lock(&LOADERS);
    loaders.retain(|loader| !gone.iter().any(|other| Arc::ptr_eq(loader, other)));
    loaders.push(host.clone());
}

/// There is none while a thread ends, when a plugin's destructors may still call.
pub fn caller() -> Option<Arc<dyn Host>> {
    CALLER.try_with(|caller| caller.borrow().clone()).ok().flatten()
}

/// Runs `call`, during which this host is the [`caller`].
pub fn during<T>(host: &Arc<dyn Host>, call: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<dyn Host>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = CALLER.try_with(|caller| caller.replace(self.0.take()));
        }
    }
    let outer = CALLER.try_with(|caller| caller.replace(Some(host.clone())));
    let _restore = Restore(outer.ok().flatten());
    call()
}

/// Asks the caller or, if it has no runtime, the latest loader that has.
pub fn with<T>(ask: impl FnOnce(&dyn Host) -> Result<T>) -> Result<T> {
    if let Some(host) = caller().filter(has_runtime) {
        return ask(&*host);
    }
    let loaders = lock(&LOADERS).clone();
    // One whose runtime is gone can still write to the log.
    let latest = loaders.iter().rfind(|loader| has_runtime(loader)).or(loaders.last());
    match (latest, program()) {
        (Some(host), _) => ask(&**host),
        (None, Some(program)) => ask(&*(program.host)()?),
        (None, None) => Err(status!(FailedPrecondition, "tf-host has loaded no plugin yet")),
    }
}
