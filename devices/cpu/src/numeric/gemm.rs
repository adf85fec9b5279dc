//! Matrix products of any wide type. Those of `f32` go to the tuned library.

use tenon_abi::{DType, Prepare, Result};

use super::lanes::{bytes, bytes_mut, typed, typed_mut};
use super::{Cx, Lane, Number, fusing, in_blocks};
use crate::backend::Backend;

/// A view of a matrix whose rows or columns are contiguous.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    data: &'a [T],
    rows: usize,
    columns: usize,
    stride: usize,
    is_transposed: bool,
}

impl<'a, T: Lane> Matrix<'a, T> {
    /// The row-major matrix at the start of `data`.
    pub fn new(data: &'a [T], rows: usize, columns: usize) -> Self {
        Self::strided(data, rows, columns, columns)
    }

    /// As [`Matrix::new`], with rows `stride` elements apart.
    pub fn strided(data: &'a [T], rows: usize, columns: usize, stride: usize) -> Self {
        Self { data, rows, columns, stride, is_transposed: false }
    }

    /// Its transpose, if `transpose` is set.
    pub fn transposed(self, transpose: bool) -> Self {
        let Self { rows, columns, is_transposed, .. } = self;
        let flipped = Self { rows: columns, columns: rows, is_transposed: !is_transposed, ..self };
        if transpose { flipped } else { self }
    }

    /// The same view for the tuned library, if `T` is `f32`.
    fn tuned(self) -> tenon_cpu_math::Matrix<'a> {
        let Self { data, rows, columns, stride, .. } = self.transposed(self.is_transposed);
        tenon_cpu_math::Matrix::strided(typed(bytes(data)), rows, columns, stride)
            .t_if(self.is_transposed)
    }

    /// The distances between rows and between columns.
    fn steps(&self) -> [usize; 2] {
        if self.is_transposed { [1, self.stride] } else { [self.stride, 1] }
    }
}

/// The operands of each of some products, which are all of one shape.
type Operands<'a, 'm, T> = &'a (dyn Fn(usize) -> [Matrix<'m, T>; 2] + Sync);

/// Multiplies matrices, with the instruction set that the kernel was prepared for.
#[derive(Clone, Copy)]
pub struct Gemm(pub Backend);

impl Gemm {
    pub fn of(node: &Prepare) -> Result<Self> {
        Backend::of(&**node).map(Self)
    }

    /// Sets `product` to `a` times `b`.
    pub fn multiply<T: Number>(
        self,
        cx: &Cx,
        operands: [Matrix<T>; 2],
        product: &mut [T],
    ) -> Result<()> {
        self.multiply_batch(cx, &|_| operands, product)
    }

    /// Fills `products` with those of `operands(0)`, `operands(1)` and so on.
    pub fn multiply_batch<T: Number>(
        self,
        cx: &Cx,
        operands: Operands<T>,
        products: &mut [T],
    ) -> Result<()> {
        if products.is_empty() {
            return Ok(());
        }
        let [a, b] = operands(0);
        let size = a.rows * b.columns;
        let count = products.len() / size;
        if a.columns == 0 {
            products.fill(T::ZERO);
            Ok(())
        } else if T::TYPE == DType::F32 {
            let operands = |index| operands(index).map(Matrix::tuned);
            self.0.run(cx, |cpu| cpu.matmul_batch(count, &operands, typed_mut(bytes_mut(products))))
        } else if a.rows <= BAND || count >= 4 * cx.threads() {
            in_blocks(cx, products, size, size.saturating_mul(a.columns), &|first, block| {
                let mut each = block.chunks_mut(size).zip(first..);
                each.try_for_each(|(product, index)| band(operands(index), 0, product))
            })
        } else {
            products.chunks_mut(size).enumerate().try_for_each(|(index, product)| {
                let multiply =
                    |start, rows: &mut [T]| band(operands(index), start / b.columns, rows);
                cx.parallel_chunks(product, BAND * b.columns, multiply)
            })
        }
    }
}

/// The rows of a product that one task computes.
const BAND: usize = 96;
/// The rows and columns of the sums that stay in registers.
const TILE: [usize; 2] = [4, 8];
/// How many terms are added to a tile at a time.
const DEPTH: usize = 256;

/// Computes the rows of a product from `first` on.
fn band<T: Number>([a, b]: [Matrix<T>; 2], first: usize, product: &mut [T]) -> Result<()> {
    let (rows, columns) = (product.len() / b.columns, b.columns);
    product.fill(T::ZERO);
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for start in (0..a.columns).step_by(DEPTH) {
        let terms = start..a.columns.min(start + DEPTH);
        for top in (0..rows).step_by(BAND) {
            left.clear();
            for row in (top..rows.min(top + BAND)).step_by(TILE[0]) {
                pack(a, first + row, terms.clone(), &mut left);
            }
            for column in (0..columns).step_by(TILE[1]) {
                right.clear();
                pack(b.transposed(true), column, terms.clone(), &mut right);
                for (panel, row) in left.chunks(terms.len()).zip((top..).step_by(TILE[0])) {
                    let below = product[row * columns..].chunks_mut(columns);
                    for (to, sums) in below.zip(tile(panel, &right)) {
                        to[column..].iter_mut().zip(sums).for_each(|(to, sum)| *to = to.plus(sum));
                    }
                }
            }
        }
    }
    Ok(())
}

/// Appends `N` rows from `top`, column by column. Rows past the end are zeros.
fn pack<T: Number, const N: usize>(
    matrix: Matrix<T>,
    top: usize,
    columns: std::ops::Range<usize>,
    packed: &mut Vec<[T; N]>,
) {
    let ([down, across], rows) = (matrix.steps(), N.min(matrix.rows - top));
    packed.extend(columns.map(|column| {
        let mut lanes = [T::ZERO; N];
        let from = &matrix.data[top * down + column * across..];
        match from.first_chunk() {
            Some(whole) if down == 1 && rows == N => lanes = *whole,
            _ => (0..rows).for_each(|row| lanes[row] = from[row * down]),
        }
        lanes
    }));
}

fn tile<T: Number>(left: &[[T; TILE[0]]], right: &[[T; TILE[1]]]) -> [[T; TILE[1]]; TILE[0]] {
    fusing(
        #[inline(always)]
        |fuser| {
            let mut sums = [[T::ZERO; TILE[1]]; TILE[0]];
            for (left, right) in left.iter().zip(right) {
                for (sums, &left) in sums.iter_mut().zip(left) {
                    for (sum, &right) in sums.iter_mut().zip(right) {
                        *sum = fuser.mul_add(left, right, *sum);
                    }
                }
            }
            sums
        },
    )
}
