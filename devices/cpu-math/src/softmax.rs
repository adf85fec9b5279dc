//! Softmax, in two halves that attention puts a product between.
//!
//! Each pass goes over a block of rows, so that the slow steps at the end of one row overlap with
//! the next row's work.

use std::f32::consts::LOG2_E;

use crate::activation::Runs;
use crate::simd::{Vector, dispatch, for_vectors};
use crate::{Cpu, Isa};

/// The most rows in a block.
pub(crate) const BLOCK_ROWS: usize = 36;
/// Long rows are summed this many values at a time, which keeps rounding errors small.
const CHUNK: usize = 2048;
/// Smaller powers of two count as zero: they would turn subnormal, which is slow to compute with.
const LEAST_EXPONENT: f32 = -108.0;

impl Cpu<'_> {
    /// Writes the softmax of each row of `columns` values.
    ///
    /// # Panics
    /// If the slices differ in length or do not hold whole rows.
    pub fn softmax(&mut self, input: &[f32], columns: usize, output: &mut [f32]) {
        let isa = self.team.isa;
        self.for_rows(input, columns, output, &|input, output| {
            let block = (CHUNK / columns).clamp(1, BLOCK_ROWS) * columns;
            for (from, to) in input.chunks(block).zip(output.chunks_mut(block)) {
                let rows = Runs { count: from.len() / columns, len: columns, stride: columns };
                let logits = Logits { values: from.as_ptr(), scale: 1.0, gate: None, mask: None };
                // SAFETY: both slices hold the rows.
                unsafe {
                    let sums = exponentiate(isa, &logits, to.as_mut_ptr(), rows);
                    normalize(isa, to.as_mut_ptr(), rows, &sums);
                }
            }
        });
    }
}

/// `values * scale * gate + mask`. The last two come with the step from one row to the next.
pub(crate) struct Logits {
    pub(crate) values: *const f32,
    pub(crate) scale: f32,
    pub(crate) gate: Option<(*const f32, usize)>,
    pub(crate) mask: Option<(*const f32, usize)>,
}

/// Writes `exp(logit - the row's largest)`, and returns each row's sum.
///
/// # Safety
/// The logits and `to` must hold the rows; `to` may be where the logits' values are.
pub(crate) unsafe fn exponentiate(
    isa: Isa,
    logits: &Logits,
    to: *mut f32,
    rows: Runs,
) -> [f32; BLOCK_ROWS] {
    let mut results = [0.0; BLOCK_ROWS];
    let per_row = &mut results[..rows.count];
    // SAFETY: as the caller promises.
    unsafe {
        dispatch!(isa, V => {
            for (row, largest) in per_row.iter_mut().enumerate() {
                *largest = write_logits::<V>(logits, row, to, rows);
            }
            for (row, result) in per_row.iter_mut().enumerate() {
                *result = write_powers::<V>(to.add(row * rows.stride), rows.len, *result);
            }
        });
    }
    results
}

/// Divides each row by its sum.
///
/// # Safety
/// `data` must hold the rows.
pub(crate) unsafe fn normalize(isa: Isa, data: *mut f32, rows: Runs, sums: &[f32]) {
    // SAFETY: as the caller promises.
    unsafe {
        dispatch!(isa, V => for (row, sum) in sums[..rows.count].iter().enumerate() {
            let (row, factor) = (data.add(row * rows.stride), V::splat(1.0 / sum));
            for_vectors!(V, rows.len, |at, count| {
                (V::load_first(row.add(at), count) * factor).store_first(row.add(at), count)
            });
        });
    }
}

/// Returns the row's largest logit. A NaN may be overlooked, since it reaches the sum anyway.
#[inline(always)]
unsafe fn write_logits<V: Vector>(logits: &Logits, row: usize, to: *mut f32, rows: Runs) -> f32 {
    let Logits { values, scale, gate, mask } = *logits;
    let lowest = V::splat(f32::NEG_INFINITY);
    // Two maxima take turns, so that neither waits for its last step.
    let mut largest = (lowest, lowest);
    // SAFETY: as for `exponentiate`.
    unsafe {
        let (from, to) = (values.add(row * rows.stride), to.add(row * rows.stride));
        for_vectors!(V, rows.len, |at, count| {
            let mut x = V::load_first(from.add(at), count) * V::splat(scale);
            if let Some((gate, stride)) = gate {
                x = x * V::load_first(gate.add(row * stride + at), count);
            }
            if let Some((mask, stride)) = mask {
                x = x + V::load_first(mask.add(row * stride + at), count);
            }
            x.store_first(to.add(at), count);
            largest = (largest.1, largest.0.at_least(x.first_or(count, lowest)))
        });
    }
    largest.0.at_least(largest.1).fold(
        #[inline(always)]
        |a, b| a.at_least(b),
    )
}

#[inline(always)]
unsafe fn write_powers<V: Vector>(row: *mut f32, len: usize, largest: f32) -> f32 {
    let (least, mut total, mut start) = (V::splat(LEAST_EXPONENT), V::zero(), 0);
    while start < len {
        let mut sum = V::zero();
        // SAFETY: as for `exponentiate`.
        unsafe {
            let chunk = row.add(start);
            for_vectors!(V, CHUNK.min(len - start), |at, count| {
                let x =
                    (V::load_first(chunk.add(at), count) - V::splat(largest)) * V::splat(LOG2_E);
                let power = V::select(x.less(least), V::zero(), x.at_least(least).exp2());
                power.store_first(chunk.add(at), count);
                sum = sum + power.first_or(count, V::zero())
            });
        }
        (total, start) = (total + sum, start + CHUNK);
    }
    total.sum()
}
