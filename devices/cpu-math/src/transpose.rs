//! Swapping the rows and columns of matrices.

use crate::Isa;
use crate::simd::{MAX_LANES, Vector, dispatch};

/// Writes the transpose of a matrix of `shape`. Each side is a pointer and a row stride.
///
/// # Safety
/// Both matrices must be valid, and apart.
pub(crate) unsafe fn transpose(
    isa: Isa,
    from: (*const f32, usize),
    shape: [usize; 2],
    to: (*mut f32, usize),
) {
    // SAFETY: as the caller promises.
    unsafe { dispatch!(isa, V => transpose_with::<V>(from, shape, to)) }
}

#[inline(always)]
unsafe fn transpose_with<V: Vector>(
    (from, from_stride): (*const f32, usize),
    [rows, columns]: [usize; 2],
    (to, to_stride): (*mut f32, usize),
) {
    for row in (0..rows).step_by(V::LANES) {
        for column in (0..columns).step_by(V::LANES) {
            let shape = [V::LANES.min(rows - row), V::LANES.min(columns - column)];
            // SAFETY: the block lies inside both matrices.
            unsafe {
                let from = (from.add(row * from_stride + column), from_stride);
                let to = (to.add(column * to_stride + row), to_stride);
                if shape == [V::LANES; 2] {
                    in_registers::<V>(from, [V::LANES; 2], to);
                } else {
                    in_registers::<V>(from, shape, to);
                }
            }
        }
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "a constant bound keeps the array in registers")]
unsafe fn in_registers<V: Vector>(
    (from, from_stride): (*const f32, usize),
    [rows, columns]: [usize; 2],
    (to, to_stride): (*mut f32, usize),
) {
    let mut block = [V::zero(); MAX_LANES];
    for row in 0..V::LANES {
        if row < rows {
            // SAFETY: the row is one of the block's.
            block[row] = unsafe { V::load_first(from.add(row * from_stride), columns) };
        }
    }
    // Each perfect shuffle moves one bit of an element's row number into its column number.
    for _ in 0..V::LANES.ilog2() {
        let before = block;
        for row in 0..V::LANES / 2 {
            (block[2 * row], block[2 * row + 1]) = before[row].zip(before[row + V::LANES / 2]);
        }
    }
    for column in 0..V::LANES {
        if column < columns {
            // SAFETY: the column is one of the block's.
            unsafe { block[column].store_first(to.add(column * to_stride), rows) };
        }
    }
}
