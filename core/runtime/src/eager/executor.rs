//! Executors: where a thread's ops run.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use tenon_abi::{Result, Status, Tensor, ensure, status};

use crate::{Cancellation, lock};

/// An output of an op that has been queued.
pub(super) type Promise = Arc<OnceLock<Result<Tensor>>>;

type Job = Box<dyn FnOnce(&Cancellation) -> Result<Vec<Tensor>> + Send>;

/// Runs the ops of the threads that [use it](super::Context::use_executor). Clones share it.
///
/// An asynchronous executor runs them in order on a thread of its own, and ops return before their
/// values exist. After one fails, the rest and any new ones fail with its error until that is
/// [cleared](Self::clear_error). Ops on custom devices always run at once.
#[derive(Clone, Default)]
pub struct Executor(Option<Arc<Owner>>);

/// Ends the thread, once its queue is empty, when the last clone is dropped.
struct Owner(Arc<Shared>);

struct Shared {
    limit: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Job, Vec<Promise>)>,
    /// Those in the queue, and the one that is running.
    in_flight: usize,
    error: Option<Status>,
    cancellation: Cancellation,
    closed: bool,
}

impl Executor {
    /// Runs each op on the thread that asks for it. This is the default.
    pub fn synchronous() -> Self {
        Self(None)
    }

    /// Queues ops. With `limit` of them in flight, the next waits for room.
    pub fn asynchronous(limit: usize) -> Result<Self> {
        ensure!(limit > 0, "an executor needs room for at least one op");
        let shared = Arc::new(Shared { limit, state: Mutex::default(), changed: Condvar::new() });
        let server = shared.clone();
        std::thread::Builder::new().name("tenon-executor".into()).spawn(move || server.serve())?;
        Ok(Self(Some(Arc::new(Owner(shared)))))
    }

    /// Whether ops return before they have run.
    pub fn is_asynchronous(&self) -> bool {
        self.0.is_some()
    }

    /// How many ops have been queued and have not finished.
    pub fn in_flight(&self) -> usize {
        self.shared().map_or(0, |shared| lock(&shared.state).in_flight)
    }

    /// Waits for every op so far, and reports the first that failed.
    pub fn wait(&self) -> Result<()> {
        let error = self
            .shared()
            .and_then(|shared| shared.until(|state| state.in_flight == 0).error.clone());
        error.map_or(Ok(()), Err)
    }

    /// Fails the ops in flight with `Cancelled`. A function stops between two of its nodes.
    pub fn cancel(&self) {
        if let Some(shared) = self.shared() {
            let mut state = lock(&shared.state);
            state.error.get_or_insert_with(|| status!(Cancelled, "the executor was cancelled"));
            state.cancellation.cancel();
            shared.changed.notify_all();
        }
    }

    /// Waits for the ops in flight, and takes new ones again. The values that failed stay so.
    pub fn clear_error(&self) {
        if let Some(shared) = self.shared() {
            let mut state = shared.until(|state| state.in_flight == 0);
            (state.error, state.cancellation) = Default::default();
        }
    }

    pub(super) fn enqueue(&self, job: Job, promises: Vec<Promise>) -> Result<()> {
        let shared = self.shared().ok_or_else(|| status!(Internal, "the executor has no queue"))?;
        let mut state =
            shared.until(|state| state.in_flight < shared.limit || state.error.is_some());
        state.error.clone().map_or(Ok(()), Err)?;
        state.in_flight += 1;
        state.queue.push_back((job, promises));
        shared.changed.notify_all();
        Ok(())
    }

    fn shared(&self) -> Option<&Shared> {
        self.0.as_ref().map(|owner| &*owner.0)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn until(&self, condition: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_while(lock(&self.state), |state| !condition(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        loop {
            let mut state = self.until(|state| state.closed || !state.queue.is_empty());
            let Some((job, promises)) = state.queue.pop_front() else { return };
            let (earlier, cancellation) = (state.error.clone(), state.cancellation.clone());
            drop(state);
            let outcome = earlier.map_or_else(|| job(&cancellation), Err);
            // Recorded first, so that whoever sees a value fail finds the executor failed too.
            let mut state = lock(&self.state);
            state.error = state.error.take().or(outcome.as_ref().err().cloned());
            for (index, promise) in promises.iter().enumerate() {
                promise.get_or_init(|| {
                    outcome.as_ref().map(|all| all[index].clone()).map_err(Clone::clone)
                });
            }
            state.in_flight -= 1;
            self.changed.notify_all();
        }
    }
}
