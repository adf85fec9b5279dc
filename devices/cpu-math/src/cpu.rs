//! What a computation runs on: an instruction set, threads and scratch memory.

use std::ops::Range;

use crate::buffer::checked_product;
use crate::{Isa, OutOfMemory, Scratch};

/// A pool of threads.
///
/// # Safety
/// Kernels write through raw pointers on the strength of these promises: `parallel_for` calls
/// `work(task, worker)` once for each task and returns only when all calls have; `worker` is below
/// `threads()`, which never changes; calls that overlap in time have different workers.
pub unsafe trait Threads {
    /// How many workers there are, the calling thread included.
    fn threads(&self) -> usize;
    /// Runs the tasks `0..tasks`. Kernels are fastest if each worker starts on the same contiguous
    /// share of them every time.
    fn parallel_for(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync));
    /// Whether scratch memory may grow to so many bytes.
    fn has_room(&self, _bytes: usize) -> bool {
        true
    }
}

/// The calling thread alone.
pub struct OneThread;

// SAFETY: one worker runs each task in turn.
unsafe impl Threads for OneThread {
    fn threads(&self) -> usize {
        1
    }

    fn parallel_for(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        (0..tasks).for_each(|task| work(task, 0));
    }
}

/// The means of computing; every operation of this crate is a method of it or takes it.
pub struct Cpu<'a> {
    pub(crate) team: Team<'a>,
    scratch: &'a mut Scratch,
}

impl<'a> Cpu<'a> {
    /// Computes with `isa` on `threads`. Weights that were packed earlier keep the instruction set
    /// that they were packed for.
    pub fn new(isa: Isa, threads: &'a dyn Threads, scratch: &'a mut Scratch) -> Self {
        Cpu { team: Team { isa, pool: threads }, scratch }
    }

    /// `len` floats with stale contents.
    pub(crate) fn scratch(&mut self, len: usize) -> Result<&mut [f32], OutOfMemory> {
        let bytes = checked_product([len, size_of::<f32>()])?;
        if bytes > self.scratch.bytes() && !self.team.pool.has_room(bytes) {
            return Err(OutOfMemory);
        }
        self.scratch.floats(len)
    }

    /// The team, and `len` floats of scratch for each of its workers.
    pub(crate) fn with_shares(&mut self, len: usize) -> Result<(Team<'a>, Shares), OutOfMemory> {
        let stride = checked_product([len])?.next_multiple_of(LINE_FLOATS);
        let team = self.team;
        let all = self.scratch(checked_product([stride, team.threads()])?)?;
        Ok((team, Shares { start: Shared::new(all), stride }))
    }
}

/// The floats in a cache line.
pub(crate) const LINE_FLOATS: usize = 16;

/// A task takes at least about this many cycles, or waking a thread for it would not pay.
const CYCLES_PER_TASK: usize = 6_000;

#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub(crate) isa: Isa,
    pool: &'a dyn Threads,
}

impl Team<'_> {
    pub(crate) fn alone(isa: Isa) -> Team<'static> {
        Team { isa, pool: &OneThread }
    }

    pub(crate) fn using(self, isa: Isa) -> Self {
        Team { isa, ..self }
    }

    pub(crate) fn threads(self) -> usize {
        self.pool.threads()
    }

    /// How many threads deserve a part in a job of about `cycles`.
    pub(crate) fn threads_for(self, cycles: usize) -> usize {
        match cycles / CYCLES_PER_TASK {
            0 | 1 => 1,
            tasks => tasks.min(self.threads()),
        }
    }

    pub(crate) fn run(self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        match tasks {
            0 => {}
            1 => work(0, 0),
            _ => self.pool.parallel_for(tasks, work),
        }
    }

    /// Runs `work(items, worker)` over ranges that cover `0..items`, a job of about `cycles`.
    pub(crate) fn split(
        self,
        items: usize,
        cycles: usize,
        work: &(dyn Fn(Range<usize>, usize) + Sync),
    ) {
        let threads = self.threads_for(cycles);
        // Several tasks each let a thread that is ahead help one that is behind.
        let each =
            if threads == 1 { 1 } else { (cycles / (8 * CYCLES_PER_TASK * threads)).clamp(1, 4) };
        let tasks = items.min(threads * each);
        self.run(tasks, &|task, worker| work(part(items, tasks, task), worker));
    }
}

/// Part `index` of `0..len` cut into `parts` nearly equal ranges.
pub(crate) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let (size, longer) = (len / parts, len % parts);
    // The longer parts are spread out, so that any run of parts is as long as any other.
    let start = |index: usize| index * size + index * longer / parts;
    start(index)..start(index + 1)
}

/// Like [`part`], cutting only at multiples of `unit`.
pub(crate) fn aligned_part(len: usize, unit: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let units = part(len.div_ceil(unit), parts, index);
    (units.start * unit).min(len)..(units.end * unit).min(len)
}

/// A pointer that tasks share, each writing a part of its own or only reading.
#[derive(Clone, Copy)]
pub(crate) struct Shared(*mut f32);

// SAFETY: it is only an address; each use of it is unsafe and must keep tasks apart.
unsafe impl Sync for Shared {}

impl Shared {
    pub(crate) fn new(floats: &mut [f32]) -> Self {
        Shared(floats.as_mut_ptr())
    }

    /// A pointer that must not be written through.
    pub(crate) fn read_only(floats: &[f32]) -> Self {
        Shared(floats.as_ptr().cast_mut())
    }

    pub(crate) fn offset(self, floats: usize) -> Self {
        Shared(self.at(floats))
    }

    pub(crate) fn at(self, floats: usize) -> *mut f32 {
        self.0.wrapping_add(floats)
    }

    /// # Safety
    /// The floats must be in bounds and used by nothing else while the slice lives.
    pub(crate) unsafe fn slice<'a>(self, start: usize, len: usize) -> &'a mut [f32] {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts_mut(self.at(start), len) }
    }
}

/// Scratch memory for each worker.
#[derive(Clone, Copy)]
pub(crate) struct Shares {
    start: Shared,
    stride: usize,
}

impl Shares {
    pub(crate) fn of(self, worker: usize) -> Shared {
        self.start.offset(worker * self.stride)
    }
}
