//! Aligned memory for packed weights and scratch.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// The memory that a computation needs could not be had.
#[derive(Debug, thiserror::Error)]
#[error("not enough memory for packed weights or intermediate results")]
pub struct OutOfMemory;

/// The product of sizes that are about to be allocated.
pub(crate) fn checked_product<const N: usize>(sizes: [usize; N]) -> Result<usize, OutOfMemory> {
    let product = sizes.into_iter().try_fold(1usize, usize::checked_mul);
    // The margin lets a few such products be added or rounded up without overflow.
    product.filter(|&product| product <= usize::MAX >> 8).ok_or(OutOfMemory)
}

enum Storage {
    Heap(Vec<f32>),
    /// Huge pages make first writes several times cheaper, and spare the TLB.
    Pages(MmapMut),
}

/// Floats that start on a cache line.
pub(crate) struct Buffer {
    storage: Storage,
    start: usize,
    len: usize,
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self, OutOfMemory> {
        let bytes = checked_product([len, size_of::<f32>()])?;
        if bytes < HUGE_PAGE {
            let floats = vec![0.0; len + LINE / size_of::<f32>()];
            let start = floats.as_ptr().align_offset(LINE);
            return Ok(Buffer { storage: Storage::Heap(floats), start, len });
        }
        let pages = MmapMut::map_anon(bytes + HUGE_PAGE).map_err(|_| OutOfMemory)?;
        let skipped = pages.as_ptr().align_offset(HUGE_PAGE);
        // A refusal only leaves small pages. The ragged end keeps them, to waste no memory.
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, skipped, bytes - bytes % HUGE_PAGE);
        Ok(Buffer { storage: Storage::Pages(pages), start: skipped / size_of::<f32>(), len })
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Buffer { storage: Storage::Heap(Vec::new()), start: 0, len: 0 }
    }
}

/// Equal in every bit.
impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.iter().map(|x| x.to_bits()).eq(other.iter().map(|x| x.to_bits()))
    }
}

impl Eq for Buffer {}

/// Reads only a sample, which is enough to tell weights apart.
impl Hash for Buffer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().step_by((self.len / 32) | 1).for_each(|x| x.to_bits().hash(state));
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        let all = match &self.storage {
            Storage::Heap(floats) => floats,
            // SAFETY: any four bytes are a float.
            Storage::Pages(pages) => unsafe { pages.align_to().1 },
        };
        &all[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        let all = match &mut self.storage {
            Storage::Heap(floats) => floats,
            // SAFETY: any four bytes are a float.
            Storage::Pages(pages) => unsafe { pages.align_to_mut().1 },
        };
        &mut all[self.start..][..self.len]
    }
}

/// Working memory that grows to the largest need. Keep one from call to call, and a steady run
/// allocates nothing.
#[derive(Default)]
pub struct Scratch(Buffer);

impl Scratch {
    /// How many bytes it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    pub(crate) fn floats(&mut self, len: usize) -> Result<&mut [f32], OutOfMemory> {
        if self.0.len() < len {
            self.0 = Buffer::default();
            self.0 = Buffer::zeroed(len)?;
        }
        Ok(&mut self.0[..len])
    }
}
