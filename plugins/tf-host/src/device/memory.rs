//! A device's memory.
//!
//! The host may drop memory that queued work still uses. Later work on the same stream can safely
//! have it, so it is kept for that, and goes back to the plugin only after a wait.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use tenon_abi::{Result, ensure, status};

use super::Queue;
use super::tables::SP_DeviceMemoryBase;
use crate::lock;

/// Sizes are rounded up to this, as in TensorFlow, whose kernels may count on it.
const GRAIN: usize = 256;
/// With more than this idle, a request that none of it suits frees it all.
const MAX_IDLE: usize = 256 << 20;

/// The blocks that no tensor has, by size.
#[derive(Default)]
pub struct Idle {
    blocks: BTreeMap<usize, Vec<SP_DeviceMemoryBase>>,
    bytes: usize,
}

impl Idle {
    /// The smallest block that is large enough, unless it is over twice that.
    fn take(&mut self, least: usize) -> Option<(usize, SP_DeviceMemoryBase)> {
        let mut sizes = self.blocks.range_mut(least..=least.saturating_mul(2));
        let (size, block) = sizes.find_map(|(&size, blocks)| Some((size, blocks.pop()?)))?;
        self.bytes -= size;
        Some((size, block))
    }
}

pub struct Memory {
    queue: Arc<Queue>,
    block: SP_DeviceMemoryBase,
    size: usize,
}

impl Memory {
    pub(super) fn allocate(queue: &Arc<Queue>, wanted: usize) -> Result<Self> {
        let exhausted = || status!(ResourceExhausted, "the device has no room for {wanted} bytes");
        let size = wanted.max(1).checked_next_multiple_of(GRAIN).ok_or_else(exhausted)?;
        let memory = |(size, block)| Self { queue: queue.clone(), block, size };
        let fresh = || {
            let mut block = SP_DeviceMemoryBase::NULL;
            (queue.executor.allocate)(queue.device, size as u64, 0, &mut block);
            (!block.opaque.0.is_null()).then_some((size, block))
        };
        let (reused, is_hoarding) = {
            let mut idle = lock(&queue.idle);
            (idle.take(size), idle.bytes > MAX_IDLE)
        };
        if let Some(found) = reused.or_else(|| (!is_hoarding).then(fresh)?) {
            return Ok(memory(found));
        }
        free_idle(queue)?;
        fresh().map(memory).ok_or_else(exhausted)
    }

    /// What `TF_TensorData` gives.
    pub fn address(&self) -> *mut c_void {
        self.block.opaque.0
    }

    pub(super) fn is_on(&self, queue: &Queue) -> bool {
        std::ptr::eq(&*self.queue, queue)
    }

    /// The block, for a copy of its first `size` bytes.
    pub(super) fn first(&self, size: usize) -> Result<SP_DeviceMemoryBase> {
        ensure!(size <= self.size, "cannot copy {size} bytes with a block of {}", self.size);
        Ok(self.block)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut idle = lock(&self.queue.idle);
        idle.blocks.entry(self.size).or_default().push(self.block);
        idle.bytes += self.size;
    }
}

fn free_idle(queue: &Queue) -> Result<()> {
    let idle = std::mem::take(&mut *lock(&queue.idle));
    // Even a failed stream has stopped working.
    let outcome = queue.wait();
    for mut block in idle.blocks.into_values().flatten() {
        (queue.executor.deallocate)(queue.device, &mut block);
    }
    outcome
}
