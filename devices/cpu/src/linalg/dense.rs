//! One matrix of a batch, as factorisations work on it.

use std::ops::{Index, IndexMut, Range};

use num_complex::ComplexFloat;
use tenon_abi::{Result, Shape, Tensor};

use super::matrices;
use crate::numeric::{Cx, Matrix, Number, Real, add_scaled, filled, fusing, in_blocks};
use crate::{args, copy};

/// A real or complex floating-point type.
pub trait Field: Number + ComplexFloat<Real: Real> + From<<Self as ComplexFloat>::Real> {
    /// The number with this real part.
    fn real(part: Self::Real) -> Self {
        <Self as From<Self::Real>>::from(part)
    }

    /// The number of size one in the same direction, or one for zero.
    fn phase(self) -> Self {
        if self == Self::ZERO { Self::ONE } else { self.over(Self::real(self.abs())) }
    }
}

impl<T: Number + ComplexFloat<Real: Real> + From<<T as ComplexFloat>::Real>> Field for T {}

/// A row-major matrix. Indexing gives a row.
#[derive(Clone)]
pub struct Dense<T> {
    pub rows: usize,
    pub columns: usize,
    pub data: Vec<T>,
}

impl<T> Index<usize> for Dense<T> {
    type Output = [T];
    #[inline]
    fn index(&self, row: usize) -> &[T] {
        &self.data[row * self.columns..][..self.columns]
    }
}

impl<T> IndexMut<usize> for Dense<T> {
    #[inline]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.data[row * self.columns..][..self.columns]
    }
}

impl<T: Field> Dense<T> {
    /// The `index`th matrix of a batch.
    pub fn read(x: &Tensor, index: usize) -> Result<Self> {
        let (_, rows, columns) = matrices(x)?;
        Ok(Self {
            rows,
            columns,
            data: x.as_slice()?[index * rows * columns..][..rows * columns].to_vec(),
        })
    }

    pub fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> T) -> Self {
        let mut data = Vec::with_capacity(rows * columns);
        for row in 0..rows {
            data.extend((0..columns).map(|column| element(row, column)));
        }
        Self { rows, columns, data }
    }

    pub fn identity(rows: usize, columns: usize) -> Self {
        Self::from_fn(rows, columns, |row, column| if row == column { T::ONE } else { T::ZERO })
    }

    pub fn transposed(&self) -> Self {
        // Bands of rows are read together, so that each cache line is fetched once.
        const BAND: usize = 8;
        let (rows, columns, mut data) = (self.columns, self.rows, vec![T::ZERO; self.data.len()]);
        for first in (0..columns).step_by(BAND) {
            for (row, to) in data.chunks_exact_mut(columns).enumerate() {
                for (column, to) in (first..).zip(&mut to[first..columns.min(first + BAND)]) {
                    *to = self.data[column * rows + row];
                }
            }
        }
        Self { rows, columns, data }
    }

    /// A view of a part that is not empty.
    pub fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Matrix<'_, T> {
        let data = &self.data[rows.start * self.columns + columns.start..];
        Matrix::strided(data, rows.len(), columns.len(), self.columns)
    }

    pub fn conjugated(mut self) -> Self {
        self.data.iter_mut().for_each(|x| *x = x.conj());
        self
    }

    pub fn adjoint(&self) -> Self {
        self.transposed().conjugated()
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::from_fn(self.rows, other.columns, |_, _| T::ZERO);
        for row in 0..self.rows {
            add_rows(&mut product[row], &self[row], T::ONE, &other.data, other.columns);
        }
        product
    }

    /// Two different rows.
    pub fn pair(&mut self, first: usize, second: usize) -> [&mut [T]; 2] {
        let width = self.columns;
        let (low, high) = self.data.split_at_mut(first.max(second) * width);
        let (low, high) = (&mut low[first.min(second) * width..][..width], &mut high[..width]);
        if first < second { [low, high] } else { [high, low] }
    }

    pub fn swap_rows(&mut self, first: usize, second: usize) {
        if first != second {
            let [first, second] = self.pair(first, second);
            first.swap_with_slice(second);
        }
    }
}

/// So many sums stay in registers while [`add_rows`] adds to them.
pub const STRIP: usize = 64;

/// Adds to `sums` each of some rows, `stride` apart, times its factor and `sign`.
pub fn add_rows<T: Number>(sums: &mut [T], factors: &[T], sign: T, rows: &[T], stride: usize) {
    let len = sums.len();
    let row = |index: usize| &rows[index * stride..][..len];
    if let [sum] = sums {
        let terms = factors.iter().zip(rows.iter().step_by(stride));
        *sum = sum.plus(sign.times(terms.fold(T::ZERO, |sum, (&a, &b)| sum.plus(a.times(b)))));
        return;
    }
    if let Ok(strip) = <&mut [T; STRIP]>::try_from(&mut *sums) {
        let mut totals = *strip;
        *strip = fusing(
            #[inline(always)]
            move |fuser| {
                for (&factor, row) in factors.iter().zip(rows.chunks(stride)) {
                    let (factor, row) = (sign.times(factor), &row[..STRIP]);
                    for at in 0..STRIP {
                        totals[at] = fuser.mul_add(factor, row[at], totals[at]);
                    }
                }
                totals
            },
        );
        return;
    }
    // Four rows at a time spare most of the loads and stores of the sums.
    let (fours, rest) = factors.as_chunks::<4>();
    fusing(
        #[inline(always)]
        |fuser| {
            let sums = &mut sums[..len];
            for (index, four) in fours.iter().enumerate() {
                let [a, b, c, d] = [
                    sign.times(four[0]),
                    sign.times(four[1]),
                    sign.times(four[2]),
                    sign.times(four[3]),
                ];
                let (w, x, y, z) =
                    (row(4 * index), row(4 * index + 1), row(4 * index + 2), row(4 * index + 3));
                for at in 0..len {
                    let first = fuser.mul_add(a, w[at], fuser.mul_add(b, x[at], sums[at]));
                    sums[at] = fuser.mul_add(c, y[at], fuser.mul_add(d, z[at], first));
                }
            }
        },
    );
    for (index, &factor) in (4 * fours.len()..).zip(rest) {
        add_scaled(sums, sign.times(factor), row(index));
    }
}

/// Computes each item of a batch, in parallel. `solve` gives the elements of an item's outputs,
/// which have these shapes, and takes about `cost` additions.
pub fn each<T: Field, const N: usize>(
    cx: &Cx,
    batch: &[usize],
    shapes: [&[usize]; N],
    cost: usize,
    solve: &(dyn Fn(usize) -> Result<[Vec<T>; N]> + Sync),
) -> Result<[Tensor; N]> {
    let mut width = 0_usize;
    for shape in shapes {
        width = width.saturating_add(Shape::count(shape)?);
    }
    let packed = filled(cx, &[Shape::count(batch)?, width], |packed: &mut [T]| {
        in_blocks(cx, packed, width, cost.saturating_add(64), &|first, items| {
            for (mut item, index) in items.chunks_mut(width).zip(first..) {
                for part in solve(index)? {
                    let (own, rest) = item.split_at_mut(part.len());
                    own.copy_from_slice(&part);
                    item = rest;
                }
            }
            Ok(())
        })
    })?;
    let (mut outputs, mut start) = (std::array::from_fn(|_| Tensor::default()), 0);
    for (output, shape) in outputs.iter_mut().zip(shapes) {
        let len = Shape::count(shape)?;
        *output =
            copy::narrow(cx, &packed, 1, start, len)?.reshaped(&args::joined(&[batch, shape]))?;
        start += len;
    }
    Ok(outputs)
}
