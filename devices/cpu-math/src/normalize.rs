//! Softmax and layer normalisation of rows.

use crate::Cpu;
use crate::cpu::Shared;
use crate::reduce::{Sum, reduce_row};
use crate::simd::{Vector, dispatch, for_vectors, functions};

impl Cpu<'_> {
    /// Writes the softmax of each row of `columns` values.
    ///
    /// # Panics
    /// If the slices differ in length or do not hold whole rows.
    pub fn softmax(&mut self, input: &[f32], columns: usize, output: &mut [f32]) {
        let isa = self.team.isa;
        self.for_rows(input, columns, output, &|input, output| {
            dispatch!(isa, V => for (from, to) in input.chunks_exact(columns).zip(output.chunks_exact_mut(columns)) {
                // SAFETY: both rows have `columns` floats.
                unsafe { softmax_row::<V>(from.as_ptr(), 1.0, [None; 2], to) };
            });
        });
    }

    /// Writes `(x - mean) / sqrt(variance + epsilon) * scale + offset` for each row, which is as long
    /// as `scale`.
    ///
    /// # Panics
    /// If the lengths do not agree.
    pub fn layer_norm(
        &mut self,
        input: &[f32],
        [scale, offset]: [&[f32]; 2],
        epsilon: f32,
        output: &mut [f32],
    ) {
        let (isa, columns) = (self.team.isa, scale.len());
        assert_eq!(offset.len(), columns);
        self.for_rows(input, columns, output, &|input, output| {
            dispatch!(isa, V => for (from, to) in input.chunks_exact(columns).zip(output.chunks_exact_mut(columns)) {
                // SAFETY: all four have `columns` floats.
                unsafe { layer_norm_row::<V>(from, [scale, offset], epsilon, to) };
            });
        });
    }

    fn for_rows(
        &mut self,
        input: &[f32],
        columns: usize,
        output: &mut [f32],
        work: &(dyn Fn(&[f32], &mut [f32]) + Sync),
    ) {
        assert!(
            input.len() == output.len() && input.len().is_multiple_of(columns),
            "the rows are whole"
        );
        if input.is_empty() {
            return;
        }
        let output = Shared::new(output);
        self.team.split(input.len() / columns, input.len(), &|rows, _| {
            let (start, len) = (rows.start * columns, rows.len() * columns);
            // SAFETY: each task has rows of its own.
            work(&input[start..][..len], unsafe { output.slice(start, len) });
        });
    }
}

/// Writes the softmax of `from * scale * gate + mask`.
///
/// # Safety
/// `from`, `gate` and `mask` must be as long as `to`; `from` may be `to`.
#[inline(always)]
pub(crate) unsafe fn softmax_row<V: Vector>(
    from: *const f32,
    scale: f32,
    [gate, mask]: [Option<*const f32>; 2],
    to: *mut [f32],
) {
    let (len, to) = (to.len(), to.cast::<f32>());
    let lowest = V::splat(f32::NEG_INFINITY);
    // SAFETY: as the caller promises.
    unsafe {
        let mut largest = lowest;
        for_vectors!(V, len, |at, count| {
            let mut x = V::load_first(from.add(at), count) * V::splat(scale);
            if let Some(gate) = gate {
                x = x * V::load_first(gate.add(at), count);
            }
            if let Some(mask) = mask {
                x = x + V::load_first(mask.add(at), count);
            }
            x.store_first(to.add(at), count);
            // A NaN that this loses still reaches the sum.
            largest = largest.at_least(x.first_or(count, lowest))
        });
        let largest = V::splat(largest.fold(
            #[inline(always)]
            |a, b| a.at_least(b),
        ));
        let mut total = 0.0;
        for start in (0..len).step_by(1024) {
            let (to, mut sum) = (to.add(start), V::zero());
            for_vectors!(V, 1024.min(len - start), |at, count| {
                let x = (V::load_first(to.add(at), count) - largest).first_or(count, lowest);
                // Powers this small would turn subnormal, and slow down whatever multiplies them.
                let x = V::select(x.less(V::splat(-75.0)), V::splat(-87.5), x);
                let power = functions::exp_in_range(x);
                power.store_first(to.add(at), count);
                sum = sum + power
            });
            total += sum.sum();
        }
        let factor = V::splat(1.0 / total);
        for_vectors!(V, len, |at, count| (V::load_first(to.add(at), count) * factor)
            .store_first(to.add(at), count));
    }
}

#[inline(always)]
unsafe fn layer_norm_row<V: Vector>(
    from: &[f32],
    [scale, offset]: [&[f32]; 2],
    epsilon: f32,
    to: &mut [f32],
) {
    let len = from.len();
    let mean = V::splat(reduce_row::<V, Sum>(from) / len as f32);
    let (from, to) = (from.as_ptr(), to.as_mut_ptr());
    // SAFETY: the caller vouches that all are of one length.
    unsafe {
        // Two sums take turns, so that neither waits for its last addition.
        let mut squares = (V::zero(), V::zero());
        for_vectors!(V, len, |at, count| {
            let centred = V::load_first(from.add(at), count).first_or(count, mean) - mean;
            squares = (squares.1, centred.mul_add(centred, squares.0))
        });
        let variance = (squares.0 + squares.1).sum() / len as f32;
        let factor = V::splat(1.0 / (variance + epsilon).sqrt());
        for_vectors!(V, len, |at, count| {
            let normal = (V::load_first(from.add(at), count) - mean) * factor;
            let (scale, offset) = (
                V::load_first(scale.as_ptr().add(at), count),
                V::load_first(offset.as_ptr().add(at), count),
            );
            normal.mul_add(scale, offset).store_first(to.add(at), count)
        });
    }
}
