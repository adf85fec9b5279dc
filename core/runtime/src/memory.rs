//! Host buffers that are used again, so that a steady run asks the system for none.

use std::sync::{Arc, Mutex, Weak};

use tenon_abi::{Buffer, DType, Recycler, Result, Tensor};

use crate::lock;

const SMALLEST: usize = 64;
/// Sizes are rounded up to this many steps between one power of two and the next.
const STEPS: usize = 4;
/// A request takes a free buffer up to this many steps larger, which is four times its size.
const SLACK: usize = 2 * STEPS;
/// Buffers that stay idle for this many runs are freed.
const IDLE_RUNS: usize = 200;

/// The free buffers of one run at a time. Whatever the shapes, it holds a few of each size.
#[derive(Default)]
pub struct BufferPool(Mutex<Bins>);

#[derive(Default)]
struct Bins {
    bins: Vec<Bin>,
    runs: usize,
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
    pub fn allocate(self: &Arc<Self>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        if !dtype.is_plain() {
            return Tensor::zeros(dtype, shape);
        }
        let (bin, size) = bin_for(Tensor::size_of(dtype, shape)?);
        let buffer = match self.take(bin) {
            Some(buffer) => buffer,
            None => Buffer::recyclable(size, Arc::downgrade(self) as Weak<dyn Recycler>)
                .map_err(|error| error.context(format_args!("{dtype}{shape:?}")))?,
        };
        let mut tensor = Tensor::from_buffer(dtype, shape, buffer, 0)?;
        if dtype == DType::BOOL {
            tensor.bytes_mut()?.fill(0);
        }
        Ok(tensor)
    }

    fn take(&self, first: usize) -> Option<Buffer> {
        let mut pool = lock(&self.0);
        let mut bins = pool.bins.get_mut(first..)?.iter_mut().take(SLACK + 1);
        let bin = bins.find(|bin| !bin.free.is_empty())?;
        bin.idle = bin.idle.min(bin.free.len() - 1);
        bin.free.pop()
    }

    /// Counts a run, and now and then frees the buffers that recent runs did without.
    pub fn end_run(&self) {
        let mut pool = lock(&self.0);
        pool.runs += 1;
        if pool.runs.is_multiple_of(IDLE_RUNS) {
            for bin in &mut pool.bins {
                bin.free.drain(..bin.idle).for_each(Buffer::discard);
                bin.idle = bin.free.len();
            }
        }
    }
}

impl Recycler for BufferPool {
    fn recycle(&self, buffer: Buffer) {
        let (bin, _) = bin_for(buffer.len());
        let mut pool = lock(&self.0);
        if pool.bins.len() <= bin {
            pool.bins.resize_with(bin + 1, Bin::default);
        }
        pool.bins[bin].free.push(buffer);
    }
}
