//! The eigenvalues and eigenvectors of self-adjoint matrices. Reflections make a matrix
//! tridiagonal, and shifted QR steps then make it diagonal.

use tenon_abi::{Registrar, Result, Tensor, bail, ensure};

use super::dense::{Dense, Field, each};
use super::householder::{Reflection, undone};
use super::solve::squares;
use super::svd::{Turn, epsilon};
use crate::numeric::{Cx, Ordered, add_scaled, compute, dispatch, dot, kernels};

/// An eigenvalue takes about two steps.
const MAX_STEPS: usize = 30;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "SelfAdjointEigV2", |node| {
        let has_vectors = node.attr("compute_v")?;
        compute(
            move |cx, [x]| dispatch!(inexact, x.dtype(), T => factors::<T>(cx, &x, has_vectors)),
        )
    });
}

fn factors<T: Field>(cx: &Cx, x: &Tensor, has_vectors: bool) -> Result<[Tensor; 2]> {
    let (batch, n, cost) = squares(x)?;
    let count = if has_vectors { n } else { 0 };
    let [values, vectors] = each(cx, batch, [&[n], &[n, count]], cost, &|index| {
        let given = Dense::<T>::read(x, index)?;
        // Only the lower triangle counts.
        let mut a = Dense::from_fn(n, n, |row, column| match row.cmp(&column) {
            std::cmp::Ordering::Less => given[column][row].conj(),
            std::cmp::Ordering::Equal => T::real(given[row][row].re()),
            std::cmp::Ordering::Greater => given[row][column],
        });
        let scale = a.data.iter().fold(0.0, |scale: f64, x| scale.larger(x.abs().double()));
        ensure!(scale.is_finite(), "the matrix must not hold NaN or an infinity");
        let divisor = T::of(if scale > 0.0 { scale } else { 1.0 });
        a.data.iter_mut().for_each(|x| *x = x.over(divisor));

        let (mut values, mut beside, reflections) = tridiagonal(a);
        let mut vectors = undone(&reflections, count, n);
        diagonalise(&mut values, &mut beside, &mut vectors)?;
        let mut order = Vec::from_iter(0..n);
        order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
        Ok([
            order.iter().map(|&k| T::of(values[k] * scale)).collect(),
            Dense::from_fn(n, count, |row, k| vectors[order[k]][row]).data,
        ])
    })?;
    Ok([values, if has_vectors { vectors } else { Tensor::zeros(T::DTYPE, &[])? }])
}

/// The diagonal and what lies beside it, once the reflections have been applied to both sides.
fn tridiagonal<T: Field>(mut a: Dense<T>) -> (Vec<f64>, Vec<f64>, Vec<Reflection<T>>) {
    let (n, mut beside, mut reflections) = (a.rows, Vec::new(), Vec::new());
    let conjugates = |x: &[T]| Vec::from_iter(x.iter().map(|x| x.conj()));
    for first in 1..n {
        let (reflection, value) = Reflection::flattening(&conjugates(&a[first - 1][first..]));
        let (v, weight) = (&reflection.vector, reflection.weight);
        // The rest of the matrix loses `v q* + q v*`.
        let v_bar = conjugates(v);
        let mut q =
            Vec::from_iter((first..n).map(|row| weight.conj() * dot(&v_bar, &a[row][first..])));
        let share = weight * dot(v, &q) * T::of(-0.5);
        add_scaled(&mut q, share, v);
        let q_bar = conjugates(&q);
        for (row, (&v, &q)) in (first..n).zip(v.iter().zip(&q)) {
            add_scaled(&mut a[row][first..], -v, &q_bar);
            add_scaled(&mut a[row][first..], -q, &v_bar);
        }
        beside.push(value.double());
        reflections.push(reflection);
    }
    ((0..n).map(|k| a[k][k].re().double()).collect(), beside, reflections)
}

/// Turns a tridiagonal matrix, and the rows of `vectors`, until nothing lies beside the diagonal.
fn diagonalise<T: Field>(d: &mut [f64], beside: &mut [f64], vectors: &mut Dense<T>) -> Result<()> {
    for _ in 0..=MAX_STEPS * d.len() {
        for (k, x) in beside.iter_mut().enumerate() {
            if (*x / epsilon::<T>()).powi(2) <= d[k].abs() + d[k + 1].abs() {
                *x = 0.0;
            }
        }
        let Some(end) = beside.iter().rposition(|&x| x != 0.0).map(|k| k + 1) else {
            return Ok(());
        };
        let start = beside[..end].iter().rposition(|&x| x == 0.0).map_or(0, |k| k + 1);
        // Wilkinson's shift: the nearer eigenvalue of the last two rows.
        let (gap, coupling) = ((d[end - 1] - d[end]) / 2.0, beside[end - 1]);
        let shift = d[end] - coupling * (coupling / (gap + gap.hypot(coupling).copysign(gap)));
        let (mut x, mut bulge) = (d[start] - shift, beside[start]);
        for k in start..end {
            let (turn, length) = Turn::onto_axis(x, bulge);
            if k > start {
                beside[k - 1] = length;
            }
            let (left, right) = (turn.of(d[k], beside[k]), turn.of(beside[k], d[k + 1]));
            (d[k], beside[k]) = turn.of(left.0, right.0);
            (x, d[k + 1]) = (beside[k], turn.of(left.1, right.1).1);
            if k + 1 < end {
                (bulge, beside[k + 1]) = turn.of(0.0, beside[k + 1]);
            }
            turn.rows(vectors, k, k + 1);
        }
    }
    bail!(InvalidArgument, "the eigenvalues of this matrix do not converge")
}
