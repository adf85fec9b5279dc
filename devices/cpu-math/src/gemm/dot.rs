//! Products whose vectors lie along the depth: for few columns, or for a transposed right operand
//! that too few rows would read to repay packing it.

use std::ops::Range;

use super::product::{Product, Slab};
use crate::simd::{Vector, dispatch, for_vectors};

impl Product {
    /// # Safety
    /// As for [`Product::run_part`].
    pub(super) unsafe fn dot_products(
        &self,
        slab: &Slab,
        left_rows: &[usize],
        out_rows: &[usize],
        columns: Range<usize>,
    ) {
        let packing = self.right.packing;
        // SAFETY: as the caller promises.
        unsafe {
            dispatch!(packing.isa, V => self.dot_tiles::<V>(slab, [left_rows, out_rows], columns.clone()));
            if slab.depth.end == packing.depth {
                self.activate(self.target.activation, out_rows, columns);
            }
        }
    }

    #[inline(always)]
    unsafe fn dot_tiles<V: Vector>(&self, slab: &Slab, rows: [&[usize]; 2], columns: Range<usize>) {
        let mut column = columns.start;
        while column < columns.end {
            // SAFETY: as for `dot_products`; no tile is wider than the columns that remain.
            column += unsafe {
                match (rows[0].len(), columns.end - column) {
                    (1 | 2, 4..) => self.dot_columns::<V, 1, 4>(slab, rows, column),
                    (1 | 2, _) => self.dot_columns::<V, 1, 1>(slab, rows, column),
                    (_, 4..) if const { V::PANEL_VECTORS >= 4 } => {
                        self.dot_columns::<V, 4, 4>(slab, rows, column)
                    }
                    (_, 2..) => self.dot_columns::<V, 4, 2>(slab, rows, column),
                    _ => self.dot_columns::<V, 8, 1>(slab, rows, column),
                }
            };
        }
    }

    /// Computes `COLUMNS` columns of all the rows, and returns that number.
    #[inline(always)]
    unsafe fn dot_columns<V: Vector, const ROWS: usize, const COLUMNS: usize>(
        &self,
        slab: &Slab,
        [left_rows, out_rows]: [&[usize]; 2],
        column: usize,
    ) -> usize {
        let target = self.target.skip_columns(column);
        let (first, last) = (slab.depth.start == 0, slab.depth.end == self.right.packing.depth);
        let addend = if first { target.residual } else { Some(target.data) };
        let mut bias = [0.0; COLUMNS];
        if let Some(values) = target.bias.filter(|_| last) {
            // SAFETY: there is a bias for each column.
            bias = unsafe { *values.at(0).cast() };
        }
        for (left_rows, out_rows) in left_rows.chunks(ROWS).zip(out_rows.chunks(ROWS)) {
            // A tile that lacks rows repeats its last one.
            let starts = std::array::from_fn(|row| left_rows[row.min(left_rows.len() - 1)]);
            // SAFETY: as for `dot_products`.
            unsafe {
                let sums = totals(self.dot_sums::<V, ROWS, COLUMNS>(slab, starts, column));
                for (&row, sums) in out_rows.iter().zip(sums) {
                    let before: [f32; COLUMNS] =
                        addend.map_or([0.0; COLUMNS], |addend| *addend.at(row).cast());
                    let result: [f32; COLUMNS] =
                        std::array::from_fn(|c| sums[c] + before[c] + bias[c]);
                    *target.data.at(row).cast() = result;
                }
            }
        }
        COLUMNS
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
    unsafe fn dot_sums<V: Vector, const ROWS: usize, const COLUMNS: usize>(
        &self,
        slab: &Slab,
        starts: [usize; ROWS],
        column: usize,
    ) -> [[V; COLUMNS]; ROWS] {
        let (depth, len) = (self.right.packing.depth, slab.within.len());
        let mut right = self.right.data.at(column * depth + slab.depth.start);
        let mut sums = [[V::zero(); COLUMNS]; ROWS];
        for &segment in slab.segments {
            let left = self.left.data.at(segment + slab.within.start);
            // SAFETY: as for `dot_products`; every load is within the segment.
            unsafe {
                for_vectors!(V, len, |at, count| {
                    let mut weights = [V::zero(); COLUMNS];
                    for c in 0..COLUMNS {
                        weights[c] = V::load_first(right.add(c * depth + at), count);
                    }
                    for row in 0..ROWS {
                        let values = V::load_first(left.add(starts[row] + at), count);
                        for c in 0..COLUMNS {
                            sums[row][c] = values.mul_add(weights[c], sums[row][c]);
                        }
                    }
                });
            }
            right = right.wrapping_add(len);
        }
        sums
    }
}

/// The sum of each vector's lanes. There are a power of two of them, and at most `V::LANES` are
/// summed together, for little more than the price of one.
#[inline(always)]
fn totals<V: Vector, const ROWS: usize, const COLUMNS: usize>(
    mut sums: [[V; COLUMNS]; ROWS],
) -> [[f32; COLUMNS]; ROWS] {
    let mut totals = [[0.0; COLUMNS]; ROWS];
    let count = V::LANES.min(ROWS * COLUMNS);
    for start in (0..ROWS * COLUMNS).step_by(count) {
        let vectors = &mut sums.as_flattened_mut()[start..][..count];
        // Each round halves the vectors; then lane `i` holds a part of vector `i % count`.
        halve::<V, 8>(vectors);
        halve::<V, 4>(vectors);
        halve::<V, 2>(vectors);
        halve::<V, 1>(vectors);
        let lanes = vectors[0].lanes();
        for part in 0..V::LANES / count {
            for index in 0..count {
                totals.as_flattened_mut()[start + index] += lanes[part * count + index];
            }
        }
    }
    totals
}

#[inline(always)]
fn halve<V: Vector, const HALF: usize>(vectors: &mut [V]) {
    if HALF < vectors.len() {
        for index in 0..HALF {
            let (low, high) = vectors[index].zip(vectors[index + HALF]);
            vectors[index] = low + high;
        }
    }
}
