//! Host buffers that are used again, so that a steady run asks the system for none.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tenon_abi::{Buffer, DType, Recycler, Result, Tensor, status};

use crate::lock;

const SMALLEST: usize = 64;
/// Sizes are rounded up to this many steps between one power of two and the next.
const STEPS: usize = 4;
/// A request takes a free buffer up to this many steps larger, which is four times its size.
const SLACK: usize = 2 * STEPS;
/// Buffers that stay idle for this many runs are freed.
const IDLE_RUNS: usize = 200;
/// Where there are no runs, this many allocations count as one.
const ALLOCATIONS_PER_RUN: usize = 256;

/// The free buffers of one run at a time. Whatever the shapes, it holds a few of each size.
pub struct BufferPool(Arc<Store>);

/// What buffers come back to. It outlasts its pool until the last has, so that each counts till then.
struct Store {
    bins: Mutex<Bins>,
    budget: Arc<Budget>,
}

/// What the pools of one session may hold together.
pub struct Budget {
    limit: usize,
    spent: AtomicUsize,
    /// Those whose free buffers can be reclaimed. With no limit there is no need to know them.
    pools: Mutex<Vec<Weak<Store>>>,
}

impl Budget {
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            limit: limit.unwrap_or(usize::MAX),
            spent: AtomicUsize::new(0),
            pools: Mutex::default(),
        }
    }

    fn spend(&self, size: usize) -> Result<()> {
        self.try_spend(size).or_else(|_| {
            let pools = Vec::from_iter(lock(&self.pools).iter().filter_map(Weak::upgrade));
            pools.iter().for_each(|pool| pool.trim(&mut lock(&pool.bins), |bin| bin.free.len()));
            self.try_spend(size)
        })
    }

    fn try_spend(&self, size: usize) -> Result<()> {
        let add = |spent: usize| spent.checked_add(size).filter(|&total| total <= self.limit);
        let outcome = self.spent.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        outcome.map(drop).map_err(|spent| {
            status!(
                ResourceExhausted,
                "{size} bytes on top of {spent} pass the memory limit of {} (--max-memory)",
                self.limit
            )
        })
    }

    fn refund(&self, size: usize) {
        self.spent.fetch_sub(size, Ordering::Relaxed);
    }

    pub fn check_room(&self, size: usize) -> Result<()> {
        self.spend(size).map(|()| self.refund(size))
    }

    /// A tensor that no pool keeps track of, if there is room for it now.
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let size = Tensor::size_of(dtype, shape)?;
        self.check_room(size).map_err(|error| error.context(format_args!("{dtype}{shape:?}")))?;
        Tensor::zeros(dtype, shape)
    }
}

#[derive(Default)]
struct Bins {
    /// The bytes of the pool's buffers, free or not.
    held: usize,
    /// The store itself, once its pool is gone.
    orphan: Option<Arc<Store>>,
    bins: Vec<Bin>,
    runs: usize,
    /// The allocations so far, in a pool that no run ends.
    allocations: Option<usize>,
}

#[derive(Default)]
struct Bin {
    /// The last is the one most likely to be in cache.
    free: Vec<Buffer>,
    /// The fewest that were free at any time since the last trim.
    idle: usize,
}

/// The index and size of the smallest bin that holds `size` bytes.
fn bin_for(size: usize) -> (usize, usize) {
    if size <= SMALLEST {
        return (0, SMALLEST);
    }
    let octave = (size - 1).ilog2();
    let step = (1 << octave) / STEPS;
    let steps = size.div_ceil(step);
    ((octave - SMALLEST.ilog2()) as usize * STEPS + steps - STEPS, steps.saturating_mul(step))
}

impl BufferPool {
    pub fn new(budget: &Arc<Budget>) -> Arc<Self> {
        let store = Arc::new(Store { bins: Mutex::default(), budget: budget.clone() });
        if budget.limit != usize::MAX {
            let mut pools = lock(&budget.pools);
            pools.retain(|pool| pool.strong_count() > 0);
            pools.push(Arc::downgrade(&store));
        }
        Arc::new(Self(store))
    }

    /// A pool for ops that run one by one.
    pub fn without_runs(budget: &Arc<Budget>) -> Arc<Self> {
        let pool = Self::new(budget);
        lock(&pool.0.bins).allocations = Some(0);
        pool
    }

    pub fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        if !dtype.is_plain() {
            return self.0.budget.zeros(dtype, shape);
        }
        let (bin, size) = bin_for(Tensor::size_of(dtype, shape)?);
        let buffer = match self.0.take(bin) {
            Some(buffer) => buffer,
            None => self.0.grow(size).map_err(|e| e.context(format_args!("{dtype}{shape:?}")))?,
        };
        let mut tensor = Tensor::from_buffer(dtype, shape, buffer, 0)?;
        if dtype == DType::BOOL {
            tensor.bytes_mut()?.fill(0);
        }
        Ok(tensor)
    }

    /// Counts a run, and now and then frees the buffers that recent runs did without.
    pub fn end_run(&self) {
        self.0.end_run(&mut lock(&self.0.bins));
    }
}

impl Store {
    #[cold]
    fn grow(self: &Arc<Self>, size: usize) -> Result<Buffer> {
        self.budget.spend(size)?;
        let buffer = Buffer::recyclable(size, Arc::downgrade(self) as Weak<dyn Recycler>)
            .inspect_err(|_| self.budget.refund(size))?;
        lock(&self.bins).held += size;
        Ok(buffer)
    }

    fn end_run(&self, pool: &mut Bins) {
        pool.runs += 1;
        if pool.runs.is_multiple_of(IDLE_RUNS) {
            self.trim(pool, |bin| bin.idle);
        }
    }

    /// Frees the oldest `count(bin)` of each bin's free buffers.
    fn trim(&self, pool: &mut Bins, count: fn(&Bin) -> usize) {
        for bin in &mut pool.bins {
            for buffer in bin.free.drain(..count(bin)) {
                pool.held -= buffer.len();
                self.budget.refund(buffer.len());
                buffer.discard();
            }
            bin.idle = bin.free.len();
        }
    }

    fn take(&self, first: usize) -> Option<Buffer> {
        let mut pool = lock(&self.bins);
        if let Some(allocations) = &mut pool.allocations {
            *allocations += 1;
            if allocations.is_multiple_of(ALLOCATIONS_PER_RUN) {
                self.end_run(&mut pool);
            }
        }
        let mut bins = pool.bins.get_mut(first..)?.iter_mut().take(SLACK + 1);
        let bin = bins.find(|bin| !bin.free.is_empty())?;
        bin.idle = bin.idle.min(bin.free.len() - 1);
        bin.free.pop()
    }
}

impl Drop for BufferPool {
    fn drop(&mut self) {
        let mut pool = lock(&self.0.bins);
        self.0.trim(&mut pool, |bin| bin.free.len());
        pool.orphan = (pool.held > 0).then(|| self.0.clone());
    }
}

impl Recycler for Store {
    fn recycle(&self, buffer: Buffer) {
        let (bin, _) = bin_for(buffer.len());
        let mut pool = lock(&self.bins);
        if pool.bins.len() <= bin {
            pool.bins.resize_with(bin + 1, Bin::default);
        }
        pool.bins[bin].free.push(buffer);
        if pool.orphan.is_some() {
            self.trim(&mut pool, |bin| bin.free.len());
            let is_done = pool.held == 0;
            pool.orphan.take_if(|_| is_done);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_without_runs_frees_what_it_has_long_done_without() {
        let budget = Arc::new(Budget::new(None));
        let pool = BufferPool::without_runs(&budget);
        pool.allocate(DType::U8, &[1 << 20]).unwrap();
        for _ in 0..2 * IDLE_RUNS * ALLOCATIONS_PER_RUN {
            pool.allocate(DType::U8, &[1]).unwrap();
        }
        assert_eq!(budget.spent.load(Ordering::Relaxed), SMALLEST);
    }
}
