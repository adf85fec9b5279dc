//! Stops panics at the boundary, where unwinding any further would end the process.

use std::any::Any;
use std::cell::Cell;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Result, Status};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `body`, turning a panic into an error that names `place`.
#[inline]
pub fn guard<T>(place: &str, body: impl FnOnce() -> T) -> Result<T> {
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    GUARDED.set(outer);
    outcome.map_err(|payload| describe(place, &*payload))
}

/// Runs a destructor. It has no caller to return an error to, so a panic goes to stderr.
pub fn guard_drop(body: impl FnOnce()) {
    if let Err(status) = guard("a plugin's destructor", body) {
        let _ = writeln!(std::io::stderr(), "error: {status}");
    }
}

#[cold]
fn describe(place: &str, payload: &dyn Any) -> Status {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let location = LOCATION.try_with(Cell::take).ok().flatten().unwrap_or_default();
    status!(Internal, "{place} panicked{location}: {}", text.replace('\n', " "))
}

/// Keeps guarded panics off stderr, since they are reported as errors. Others print as before.
pub fn silence_guarded_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !GUARDED.get() {
                return previous(panic);
            }
            let place = panic.location().map(|at| format!(" at {}:{}", at.file(), at.line()));
            let _ = LOCATION.try_with(|location| location.set(place));
        }));
    });
}
