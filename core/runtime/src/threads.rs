//! The thread pool: it wakes in microseconds during a run, and sleeps between runs.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tenon_abi::{Result, Status, Task};

use crate::lock;

/// How long a worker looks for work before it sleeps: longer than the serial gaps in a run.
const PATIENCE: Duration = Duration::from_millis(2);
/// Spins between offers of the core to another thread.
const SPINS: usize = 400;

pub struct ThreadPool {
    shared: Arc<Shared>,
    /// Started by the first parallel loop.
    workers: OnceLock<Vec<Thread>>,
}

/// On a cache line of its own.
#[repr(align(128))]
#[derive(Default)]
struct Alone<T>(T);

#[derive(Default)]
struct Shared {
    posting: Alone<Posting>,
    /// The next task of each thread's share.
    cursors: Vec<Alone<AtomicUsize>>,
    /// Workers that may be touching the job.
    inside: Alone<AtomicUsize>,
    busy: Alone<AtomicBool>,
    sleepers: AtomicUsize,
    stopping: AtomicBool,
    error: Mutex<Option<Status>>,
}

#[derive(Default)]
struct Posting {
    /// Odd while a job is open.
    epoch: AtomicUsize,
    job: UnsafeCell<Option<(*const dyn Task, usize)>>,
}

// SAFETY: `job` is written only by the holder of `busy`, while no job is open and no worker is
// inside; workers read it only while inside an open job; and tasks are `Sync`.
unsafe impl Sync for Posting {}
// SAFETY: as above.
unsafe impl Send for Posting {}

impl ThreadPool {
    pub fn new(threads: usize) -> Self {
        let cursors = (0..threads).map(|_| Alone::default()).collect();
        Self { shared: Arc::new(Shared { cursors, ..Shared::default() }), workers: OnceLock::new() }
    }

    pub fn threads(&self) -> usize {
        self.shared.cursors.len()
    }

    /// Runs every task, on this thread alone if another run has the pool.
    pub fn run(&self, count: usize, task: &dyn Task) -> Result<()> {
        let shared = &*self.shared;
        if count <= 1 || self.threads() == 1 || shared.busy.0.swap(true, Acquire) {
            return (0..count).try_for_each(|index| task.run(index, 0));
        }
        let workers = self.workers.get_or_init(|| self.start_workers());
        for (thread, cursor) in shared.cursors.iter().enumerate() {
            cursor.0.store(shared.share_start(thread, count), Relaxed);
        }
        // SAFETY: this thread holds `busy`. The task's lifetime can be erased because `Closing`
        // waits, even during a panic, until no worker can reach it.
        unsafe {
            let erased = std::mem::transmute::<&dyn Task, &'static dyn Task>(task);
            *shared.posting.0.job.get() = Some((erased, count));
        }
        shared.posting.0.epoch.fetch_add(1, SeqCst);
        let mut error = None;
        let closing = Closing { shared, error: &mut error };
        if shared.sleepers.load(SeqCst) > 0 {
            workers.iter().for_each(Thread::unpark);
        }
        shared.work(0, task, count);
        drop(closing);
        error.map_or(Ok(()), Err)
    }

    /// A worker that the system refuses to start is not missed: the others take its share.
    fn start_workers(&self) -> Vec<Thread> {
        let start = |worker| {
            let shared = Arc::clone(&self.shared);
            let builder = thread::Builder::new().name(format!("tenon-{worker}"));
            Some(builder.spawn(move || shared.serve(worker)).ok()?.thread().clone())
        };
        (1..self.threads()).filter_map(start).collect()
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.workers.get().into_iter().flatten().for_each(Thread::unpark);
    }
}

/// Closes the open job when dropped.
struct Closing<'a> {
    shared: &'a Shared,
    error: &'a mut Option<Status>,
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let shared = self.shared;
        shared.posting.0.epoch.fetch_add(1, SeqCst);
        while !spin_until(|| shared.inside.0.load(SeqCst) == 0) {
            thread::yield_now();
        }
        *self.error = lock(&shared.error).take();
        shared.busy.0.store(false, Release);
    }
}

fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        let met = condition();
        if !met {
            std::hint::spin_loop();
        }
        met
    })
}

impl Shared {
    fn share_start(&self, thread: usize, count: usize) -> usize {
        let threads = self.cursors.len();
        count / threads * thread + (count % threads).min(thread)
    }

    /// Runs this thread's share, and then what is left of the others'.
    fn work(&self, worker: usize, task: &dyn Task, count: usize) {
        for owner in (worker..self.cursors.len()).chain(0..worker) {
            let (cursor, end) = (&self.cursors[owner].0, self.share_start(owner + 1, count));
            while cursor.load(Relaxed) < end {
                let index = cursor.fetch_add(1, Relaxed);
                if index < end
                    && let Err(error) = task.run(index, worker)
                {
                    lock(&self.error).get_or_insert(error);
                    return;
                }
            }
        }
    }

    fn serve(&self, worker: usize) {
        let Posting { epoch, job } = &self.posting.0;
        let mut seen = 0;
        while self.await_epoch_after(seen) {
            seen = epoch.load(SeqCst);
            if seen % 2 == 1 {
                self.inside.0.fetch_add(1, SeqCst);
                // SAFETY: the job was still open after this worker came inside, so its poster is
                // waiting, and the task is alive.
                unsafe {
                    if epoch.load(SeqCst) == seen
                        && let Some((task, count)) = *job.get()
                    {
                        self.work(worker, &*task, count);
                    }
                }
                self.inside.0.fetch_sub(1, SeqCst);
            }
        }
    }

    /// False when the pool is gone.
    fn await_epoch_after(&self, seen: usize) -> bool {
        let changed = || self.posting.0.epoch.load(SeqCst) != seen;
        let mut idle_since = None;
        while !spin_until(changed) {
            if self.stopping.load(SeqCst) {
                return false;
            }
            if idle_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                thread::yield_now();
                continue;
            }
            self.sleepers.fetch_add(1, SeqCst);
            if !changed() {
                thread::park();
            }
            self.sleepers.fetch_sub(1, SeqCst);
        }
        true
    }
}
