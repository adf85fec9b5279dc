//! Triangular systems and Cholesky's factorisation, which leave most of their work to products.

use num_traits::Float;
use tenon_abi::{Result, Tensor};

use super::dense::{Dense, Field, STRIP, add_rows};
use crate::numeric::{Cx, Gemm, Matrix, Number, add_scaled, filled};

/// So many rows are solved one by one, once a product has taken all earlier rows out of them.
const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub struct Solver<'a> {
    pub cx: &'a Cx<'a>,
    pub gemm: Gemm,
}

impl Solver<'_> {
    fn product<T: Field>(self, operands: [Matrix<T>; 2], shape: [usize; 2]) -> Result<Tensor> {
        filled(self.cx, &shape, |product| self.gemm.multiply(self.cx, operands, product))
    }

    /// Overwrites `b` with the solution of `a x = b`, reading one triangle of `a`.
    pub fn substitute<T: Field>(
        self,
        a: &Dense<T>,
        b: &mut Dense<T>,
        is_lower: bool,
        has_unit_diagonal: bool,
    ) -> Result<()> {
        let (n, width) = (a.rows, b.columns);
        if n <= BLOCK || width == 0 {
            substitute_rows(a, b, is_lower, has_unit_diagonal);
            return Ok(());
        }
        for done in (0..n).step_by(BLOCK) {
            let len = BLOCK.min(n - done);
            let (first, known) =
                if is_lower { (done, 0..done) } else { (n - done - len, n - done..n) };
            let own = first * width..(first + len) * width;
            let mut block = Dense { rows: len, columns: width, data: b.data[own.clone()].to_vec() };
            if done > 0 {
                let operands = [a.part(first..first + len, known.clone()), b.part(known, 0..width)];
                add_scaled(
                    &mut block.data,
                    -T::ONE,
                    self.product(operands, [len, width])?.as_slice()?,
                );
            }
            let corner = Dense::from_fn(len, len, |row, column| a[first + row][first + column]);
            substitute_rows(&corner, &mut block, is_lower, has_unit_diagonal);
            b.data[own].copy_from_slice(&block.data);
        }
        Ok(())
    }

    /// The lower factor, from the lower triangle, unless the matrix is not positive definite.
    pub fn cholesky<T: Field>(self, a: &Dense<T>) -> Result<Option<Dense<T>>> {
        // This builds the factor's transpose, whose rows are the long runs.
        let (mut a, n, mut factors) = (a.transposed(), a.rows, Vec::new());
        for k in 0..n {
            let first = k - k % BLOCK;
            if k == first && k > 0 {
                let len = BLOCK.min(n - k);
                let above = Dense::from_fn(k, len, |row, column| a[row][k + column].conj());
                let operands = [above.part(0..k, 0..len).transposed(true), a.part(0..k, k..n)];
                let product = self.product(operands, [len, n - k])?;
                for (row, terms) in (k..).zip(product.as_slice()?.chunks(n - k)) {
                    add_scaled(&mut a[row][k..], -T::ONE, terms);
                }
            }
            factors.clear();
            factors.extend((first..k).map(|above| a[above][k].conj()));
            let (done, rest) = a.data.split_at_mut(k * n);
            let (zeros, row) = rest[..n].split_at_mut(k);
            add_rows(row, &factors, -T::ONE, done.get(first * n + k..).unwrap_or_default(), n);
            let pivot = row[0].re();
            if pivot <= Number::ZERO {
                return Ok(None);
            }
            let root = T::real(Float::sqrt(pivot));
            row.iter_mut().for_each(|x| *x = *x / root);
            row[0] = root;
            zeros.fill(T::ZERO);
        }
        Ok(Some(a.transposed()))
    }
}

/// [`Solver::substitute`] for one block.
fn substitute_rows<T: Field>(
    a: &Dense<T>,
    b: &mut Dense<T>,
    is_lower: bool,
    has_unit_diagonal: bool,
) {
    let (n, width) = (a.rows, b.columns);
    if width > STRIP {
        // A strip of columns stays in the cache from its first row to its last.
        for start in (0..width).step_by(STRIP) {
            let columns = start..width.min(start + STRIP);
            let data = (0..n).map(|row| &b[row][columns.clone()]).collect::<Vec<_>>().concat();
            let mut strip = Dense { rows: n, columns: columns.len(), data };
            substitute_rows(a, &mut strip, is_lower, has_unit_diagonal);
            (0..n).for_each(|row| b[row][columns.clone()].copy_from_slice(&strip[row]));
        }
        return;
    }
    for step in 0..n {
        let row = if is_lower { step } else { n - 1 - step };
        let (above, rest) = b.data.split_at_mut(row * width);
        let (own, below) = rest.split_at_mut(width);
        let (factors, known) =
            if is_lower { (&a[row][..row], above) } else { (&a[row][row + 1..], below) };
        add_rows(own, factors, -T::ONE, known, width);
        if !has_unit_diagonal {
            let pivot = a[row][row];
            own.iter_mut().for_each(|x| *x = x.over(pivot));
        }
    }
}
