//! The event loop on which all of a process's connections live.
//!
//! A thread that waits for a reply turns the loop itself, which spares two wake-ups on each round
//! trip. While none does, a thread of the plugin's own keeps leases and streams going.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use once_cell::sync::OnceCell;
use tenon_abi::{Dispatcher, Result, status};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

use crate::framing::free_spare_memory;

/// How soon a waiting thread notices that it has been cancelled.
const GLANCE: Duration = Duration::from_millis(20);
/// How long the plugin's thread leaves the loop to callers after one has wanted it.
const TURN: Duration = Duration::from_millis(5);

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static STEP_ASIDE: Notify = Notify::const_new();

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceCell<Runtime> = OnceCell::new();
    RUNTIME.get_or_try_init(|| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(free_spare_memory());
        thread::Builder::new().name("tenon-remote".into()).spawn(|| stand_in(RUNTIME.wait()))?;
        Ok(runtime)
    })
}

fn stand_in(runtime: &Runtime) {
    loop {
        runtime.block_on(STEP_ASIDE.notified());
        while IS_WANTED.swap(false, Ordering::Relaxed) {
            thread::sleep(TURN);
        }
    }
}

/// Waits for `work`. If `host` is cancelled first, `work` is dropped.
pub fn wait<T: Send>(
    work: impl Future<Output = Result<T>> + Send,
    host: Option<&dyn Dispatcher>,
) -> Result<T> {
    let cancelled = async {
        loop {
            tokio::time::sleep(GLANCE).await;
            if let Some(Err(error)) = host.map(Dispatcher::check_running) {
                return Err(error);
            }
        }
    };
    let turn_the_loop = || {
        IS_WANTED.store(true, Ordering::Relaxed);
        STEP_ASIDE.notify_waiters();
        runtime()?.block_on(async {
            tokio::select! {
                biased;
                outcome = work => outcome,
                outcome = cancelled => outcome,
            }
        })
    };
    // A thread that is inside the program's own event loop may not enter another.
    match Handle::try_current() {
        Err(error) if error.is_missing_context() => turn_the_loop(),
        _ => thread::scope(|scope| {
            let waiter = thread::Builder::new().spawn_scoped(scope, turn_the_loop)?;
            waiter.join().map_err(|_| status!(Internal, "a call to a task panicked"))?
        }),
    }
}
