//! Triangular factorisations, and the solvers, inverses and determinants that follow from them.

use num_traits::Float;
use tenon_abi::{Registrar, Result, Tensor, ensure};

use super::dense::{Dense, Field, add_rows, each};
use super::triangular::Solver;
use super::{matrices, svd};
use crate::numeric::{Cx, Gemm, Number, Walk, add_scaled, compute, dispatch, dot, kernels, scalar};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Cholesky", |node| {
        let gemm = Gemm::of(node)?;
        compute(
            move |cx, [x]| dispatch!(inexact, x.dtype(), T => cholesky_factors::<T>(Solver { cx, gemm }, &x)),
        )
    });
    kernels(registrar, "Lu", |_| {
        compute(|cx, [x]| dispatch!(inexact, x.dtype(), T => lu_factors::<T>(cx, &x)))
    });
    kernels(registrar, "MatrixDeterminant", |_| {
        compute(|cx, [x]| dispatch!(inexact, x.dtype(), T => determinants::<T>(cx, &x, false)))
    });
    kernels(registrar, "LogMatrixDeterminant", |_| {
        compute(|cx, [x]| dispatch!(inexact, x.dtype(), T => determinants::<T>(cx, &x, true)))
    });
    kernels(registrar, "MatrixInverse", |node| {
        let (gemm, is_adjoint) = (Gemm::of(node)?, node.attr("adjoint")?);
        compute(
            move |cx, [x]| dispatch!(inexact, x.dtype(), T => inverses::<T>(Solver { cx, gemm }, &x, is_adjoint)),
        )
    });
    kernels(registrar, "MatrixSolve MatrixTriangularSolve MatrixSolveLs", |node| {
        let method = match (node.attr("lower"), node.attr("fast")) {
            (Ok(is_lower), _) => Method::Triangular { is_lower },
            (_, Ok(true)) => Method::NormalEquations,
            (_, Ok(false)) => Method::SmallestNorm,
            _ => Method::Lu,
        };
        let (gemm, is_adjoint) = (Gemm::of(node)?, node.attr("adjoint").unwrap_or(false));
        compute(move |cx, inputs: [Tensor; 3]| {
            let solver = Solver { cx, gemm };
            dispatch!(inexact, inputs[0].dtype(), T => solutions::<T>(solver, &inputs, method, is_adjoint))
        })
    });
}

/// The batch dimensions and the order of square matrices, and the cost of factorising one.
pub fn squares(x: &Tensor) -> Result<(&[usize], usize, usize)> {
    let (batch, rows, columns) = matrices(x)?;
    ensure!(rows == columns, "the matrices must be square, not {rows} by {columns}");
    Ok((batch, rows, rows.saturating_pow(3)))
}

fn read<T: Field>(x: &Tensor, index: usize, is_adjoint: bool) -> Result<Dense<T>> {
    Dense::read(x, index).map(|matrix| if is_adjoint { matrix.adjoint() } else { matrix })
}

fn cholesky_factors<T: Field>(solver: Solver, x: &Tensor) -> Result<[Tensor; 1]> {
    let (batch, n, cost) = squares(x)?;
    let failure =
        || Dense::from_fn(n, n, |row, column| T::of(if column <= row { f64::NAN } else { 0.0 }));
    each::<T, 1>(solver.cx, batch, [&[n, n]], cost, &|index| {
        Ok([solver.cholesky(&Dense::read(x, index)?)?.unwrap_or_else(failure).data])
    })
}

/// A factorisation with partial pivoting.
struct Lu<T> {
    /// `L` below the diagonal, and `U` from it.
    factors: Dense<T>,
    /// The row of the matrix that each row of `LU` is.
    order: Vec<usize>,
    /// The determinant of that permutation.
    sign: T,
}

impl<T: Field> Lu<T> {
    /// Columns are eliminated a panel at a time, so that the rest is updated by long products.
    fn of(mut a: Dense<T>) -> Self {
        const PANEL: usize = 16;
        let n = a.rows;
        let (mut order, mut sign): (Vec<usize>, _) = ((0..n).collect(), T::ONE);
        for start in (0..n).step_by(PANEL) {
            let end = n.min(start + PANEL);
            let mut panel = Dense::from_fn(end - start, n, |column, row| a[row][start + column]);
            for k in start..end {
                let sizes = panel[k - start].iter().map(|x| x.abs()).enumerate().skip(k);
                let pivot = sizes.reduce(|best, next| if next.1 > best.1 { next } else { best });
                if let Some((pivot, _)) = pivot.filter(|&(pivot, _)| pivot != k) {
                    panel.data.chunks_mut(n).for_each(|column| column.swap(k, pivot));
                    a.swap_rows(k, pivot);
                    order.swap(k, pivot);
                    sign = -sign;
                }
                let (column, later) = panel.data[(k - start) * n..].split_at_mut(n);
                let (pivot, below) = (column[k], &mut column[k + 1..]);
                if pivot != T::ZERO {
                    below.iter_mut().for_each(|x| *x = x.over(pivot));
                }
                for column in later.chunks_mut(n) {
                    let factor = -column[k];
                    add_scaled(&mut column[k + 1..], factor, below);
                }
            }
            for row in start..n {
                let (above, rest) = a.data.split_at_mut(row * n);
                let (factors, sums) = rest[start..n].split_at_mut(end - start);
                factors
                    .iter_mut()
                    .enumerate()
                    .for_each(|(column, x)| *x = panel.data[column * n + row]);
                if row > start {
                    add_rows(
                        sums,
                        &factors[..row.min(end) - start],
                        -T::ONE,
                        &above[start * n + end..],
                        n,
                    );
                }
            }
        }
        Self { factors: a, order, sign }
    }

    fn pivots(&self) -> impl Iterator<Item = T> {
        (0..self.factors.rows).map(|k| self.factors[k][k])
    }

    fn invertible(self) -> Result<Self> {
        ensure!(self.pivots().all(|pivot| pivot != T::ZERO), "the matrix is not invertible");
        Ok(self)
    }

    fn solve(&self, solver: Solver, b: &Dense<T>) -> Result<Dense<T>> {
        let data = self.order.iter().map(|&row| &b[row]).collect::<Vec<_>>().concat();
        let mut x = Dense { data, ..*b };
        solver.substitute(&self.factors, &mut x, true, true)?;
        solver.substitute(&self.factors, &mut x, false, false)?;
        Ok(x)
    }
}

fn lu_factors<T: Field>(cx: &Cx, x: &Tensor) -> Result<[Tensor; 2]> {
    let (batch, n, cost) = squares(x)?;
    each(cx, batch, [&[n, n], &[n]], cost, &|index| {
        let lu = Lu::of(Dense::<T>::read(x, index)?).invertible()?;
        Ok([lu.factors.data, lu.order.iter().map(|&row| T::of(row as f64)).collect()])
    })
}

/// The determinants, or their signs; and the logarithms of their sizes.
fn determinants<T: Field>(cx: &Cx, x: &Tensor, only_signs: bool) -> Result<[Tensor; 2]> {
    let (batch, _, cost) = squares(x)?;
    each(cx, batch, [&[], &[]], cost, &|index| {
        let lu = Lu::of(Dense::<T>::read(x, index)?);
        let log = lu.pivots().fold(T::Real::ZERO, |sum, pivot| sum + Float::ln(pivot.abs()));
        let sign = lu.pivots().fold(lu.sign, |sign, pivot| sign * pivot.phase());
        let (sign, log) = match Float::is_finite(log) {
            true => (sign, log),
            false if log > Number::ZERO => (T::ZERO, log),
            false => (T::ZERO, Float::neg_infinity()),
        };
        Ok([
            vec![if only_signs { sign } else { sign * T::real(Float::exp(log)) }],
            vec![T::real(log)],
        ])
    })
}

fn inverses<T: Field>(solver: Solver, x: &Tensor, is_adjoint: bool) -> Result<[Tensor; 1]> {
    let (batch, n, cost) = squares(x)?;
    each::<T, 1>(solver.cx, batch, [&[n, n]], cost, &|index| {
        let lu = Lu::of(read(x, index, is_adjoint)?).invertible()?;
        Ok([lu.solve(solver, &Dense::identity(n, n))?.data])
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Lu,
    Triangular { is_lower: bool },
    NormalEquations,
    SmallestNorm,
}

fn solutions<T: Field>(
    solver: Solver,
    inputs: &[Tensor; 3],
    method: Method,
    is_adjoint: bool,
) -> Result<[Tensor; 1]> {
    let [matrix, rhs, ridge] = inputs;
    let ((left, rows, unknowns), (right, given, count)) = (matrices(matrix)?, matrices(rhs)?);
    ensure!(rows == given, "the matrix has {rows} rows, but the right-hand side {given}");
    let ridge = match method {
        Method::NormalEquations | Method::SmallestNorm => scalar("l2_regularizer", ridge)?,
        _ => squares(matrix).map(|_| 0.0)?,
    };
    ensure!(ridge >= 0.0, "l2_regularizer must not be negative");
    let broadcasts = matches!(method, Method::Triangular { .. });
    ensure!(broadcasts || left == right, "the batches {left:?} and {right:?} must be equal");
    let batch = tenon_geometry::broadcast(left, right)?;
    let cost = (rows * unknowns).saturating_mul(unknowns + count);
    each::<T, 1>(solver.cx, &batch, [&[unknowns, count]], cost, &|index| {
        let a = read(matrix, Walk::new(left, &batch).offset(index), is_adjoint)?;
        let mut b = Dense::read(rhs, Walk::new(right, &batch).offset(index))?;
        let x = match method {
            Method::Lu => Lu::of(a).invertible()?.solve(solver, &b)?,
            Method::Triangular { is_lower } => {
                solver.substitute(&a, &mut b, is_lower != is_adjoint, false)?;
                b
            }
            Method::NormalEquations if rows >= unknowns => {
                let adjoint = a.adjoint();
                solve_gram(solver, &adjoint, ridge, adjoint.times(&b))?
            }
            Method::NormalEquations => a.adjoint().times(&solve_gram(solver, &a, ridge, b)?),
            Method::SmallestNorm => svd::pseudoinverse(&a).times(&b),
        };
        Ok([x.data])
    })
}

/// Solves `(a a* + ridge) x = b`.
fn solve_gram<T: Field>(
    solver: Solver,
    a: &Dense<T>,
    ridge: f64,
    mut b: Dense<T>,
) -> Result<Dense<T>> {
    let element = |i, j| dot(&a[j], &a[i]) + T::of(if i == j { ridge } else { 0.0 });
    let Some(lower) = solver.cholesky(&Dense::from_fn(a.rows, a.rows, element))? else {
        tenon_abi::bail!(
            InvalidArgument,
            "the matrix lacks full rank; raise l2_regularizer or unset fast"
        );
    };
    solver.substitute(&lower, &mut b, true, false)?;
    solver.substitute(&lower.adjoint(), &mut b, false, false)?;
    Ok(b)
}
