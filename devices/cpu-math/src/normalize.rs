//! Layer normalisation.

use crate::Cpu;
use crate::cpu::Shared;
use crate::reduce::{Sum, reduce_row};
use crate::simd::{Vector, dispatch, for_vectors};

impl Cpu<'_> {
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

    pub(crate) fn for_rows(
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
