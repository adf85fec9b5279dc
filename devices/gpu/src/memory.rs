//! Buffers that are used again, so that a steady run asks the driver for none.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tenon_abi::{Result, bail};
use wgpu::BufferUsages;

use crate::driver::Driver;
use crate::lock;

/// Every buffer is a multiple of this, so that whole vectors can be bound.
const GRAIN: u64 = 256;
/// Sizes are rounded up to this many steps between one power of two and the next.
const STEPS: u64 = 8;
/// A buffer that no one takes in this many runs goes back to the driver.
const IDLE_RUNS: u64 = 64;

/// A buffer on loan from a pool.
///
/// It can be lent again as soon as it is dropped, even with queued work still to use it: whatever
/// its next holder queues comes later.
pub struct Memory {
    pub buffer: wgpu::Buffer,
    /// A copy that the host can read, if one was queued ahead of a download.
    pub prefetched: Mutex<Option<Box<Memory>>>,
    len: usize,
    pool: Arc<Pool>,
}

impl Memory {
    /// The bytes that were asked for. The buffer may be longer.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_from(&self, pool: &Arc<Pool>) -> bool {
        Arc::ptr_eq(&self.pool, pool)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut stock = lock(&self.pool.stock);
        let idle = Idle { buffer: self.buffer.clone(), since: stock.runs };
        stock.idle.entry(self.buffer.size()).or_default().push(idle);
    }
}

pub struct Pool {
    driver: Arc<Driver>,
    usage: BufferUsages,
    budget: u64,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// By size.
    idle: BTreeMap<u64, Vec<Idle>>,
    /// The bytes of all buffers, idle or lent.
    total: u64,
    runs: u64,
}

struct Idle {
    buffer: wgpu::Buffer,
    since: u64,
}

impl Pool {
    /// Buffers for shaders, of at most `budget` bytes in all.
    pub fn for_tensors(driver: &Arc<Driver>, budget: u64) -> Arc<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        Arc::new(Self { driver: driver.clone(), usage, budget, stock: Mutex::default() })
    }

    /// Buffers that the host can read.
    pub fn for_downloads(driver: &Arc<Driver>) -> Arc<Self> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        Arc::new(Self { driver: driver.clone(), usage, budget: u64::MAX, stock: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, len: usize) -> Result<Memory> {
        let size = self.size_for(len as u64)?;
        let mut stock = lock(&self.stock);
        let buffer = match stock.idle.get_mut(&size).and_then(Vec::pop) {
            Some(idle) => idle.buffer,
            None if stock.total + size > self.budget => bail!(
                ResourceExhausted,
                "the GPU is out of memory: {len} more bytes would pass gpu.megabytes={}; raise \
                 that, or use a smaller batch",
                self.budget >> 20
            ),
            None => {
                let buffer = self.driver.buffer(size, self.usage)?;
                stock.total += size;
                buffer
            }
        };
        Ok(Memory { buffer, prefetched: Mutex::default(), len, pool: self.clone() })
    }

    /// The most bytes that one buffer can have.
    pub fn largest(&self) -> u64 {
        self.driver.limits.max_buffer_size / GRAIN * GRAIN
    }

    fn size_for(&self, len: u64) -> Result<u64> {
        let largest = self.largest();
        if len > largest {
            bail!(
                ResourceExhausted,
                "{len} bytes are more than the GPU's largest buffer, of {largest}: use a smaller \
                 batch, or the CPU"
            );
        }
        let step = ((1 << len.max(1).ilog2()) / STEPS).max(GRAIN);
        Ok(len.max(1).next_multiple_of(step).min(largest))
    }

    /// Counts a run, and frees the buffers that recent runs did without.
    pub fn end_run(&self) {
        let mut stock = lock(&self.stock);
        stock.runs += 1;
        let oldest = stock.runs.saturating_sub(IDLE_RUNS);
        stock.free_idle_before(oldest);
    }

    /// Frees every buffer that is not lent.
    pub fn clear(&self) {
        lock(&self.stock).free_idle_before(u64::MAX);
    }
}

impl Stock {
    fn free_idle_before(&mut self, run: u64) {
        self.idle.retain(|size, buffers| {
            let stale = buffers.partition_point(|idle| idle.since < run);
            buffers.drain(..stale);
            self.total -= size * stale as u64;
            !buffers.is_empty()
        });
    }
}
