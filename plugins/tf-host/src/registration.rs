//! Takes the ops and kernels that C code registers through global functions.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use tenon_abi::{Header, Registrar, Result, bail};

use crate::host;

/// Adds an op or a kernel to a runtime, given the type of device that comes with it, if one does.
type Definition = Box<dyn Fn(&mut Registrar, Option<&str>) + Send + Sync>;

#[derive(Default)]
pub struct Definitions(Vec<Definition>);

thread_local! {
    /// What the library that this thread is loading has registered so far.
    static COLLECTED: RefCell<Option<Definitions>> = const { RefCell::new(None) };
}

impl Definitions {
    /// Adds to these whatever is registered on this thread while `call` runs.
    pub fn collect<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let outer = COLLECTED.replace(Some(std::mem::take(self)));
        let value = call();
        *self = COLLECTED.replace(outer).unwrap_or_default();
        value
    }

    /// Whether this thread is inside [`collect`](Self::collect).
    pub fn are_being_collected() -> bool {
        COLLECTED.with_borrow(Option::is_some)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn register(&self, registrar: &mut Registrar, own_device: Option<&str>) {
        self.0.iter().for_each(|definition| definition(registrar, own_device));
    }
}

/// Makes a definition part of the library that is being loaded. At any other time it is the
/// program's own, and becomes a plugin at once.
pub fn define(definition: Definition) -> Result<()> {
    if Definitions::are_being_collected() {
        COLLECTED.with_borrow_mut(|collected| collected.as_mut().map(|all| all.0.push(definition)));
        return Ok(());
    }
    let Some(program) = host::program() else {
        bail!(
            FailedPrecondition,
            "ops and kernels can be registered only on the thread that is loading their library"
        );
    };
    // Building the runtime may load libraries, whose definitions must stay apart from this one.
    (program.host)()?;
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let name = format!("program-{}", COUNT.fetch_add(1, Ordering::Relaxed)).leak();
    let header = Header::new(name, "", "A definition that the program made", register_collected);
    Definitions(vec![definition]).collect(|| (program.register)(crate::for_good(header)))
}

fn register_collected(registrar: &mut Registrar) -> Result<()> {
    COLLECTED.take().unwrap_or_default().register(registrar, None);
    Ok(())
}
