//! Singular value decomposition.
//!
//! Singular vectors are defined only up to a sign. Small real matrices get TensorFlow's, because
//! they take the same two-sided Jacobi rotations; others are bidiagonalised, which is quicker.

use tenon_abi::{Registrar, Result, Tensor};

use super::dense::{Dense, Field, add_rows, each};
use super::householder::{Qr, Reflection, undone};
use super::matrices;
use crate::numeric::{Cx, Ordered, compute, dispatch, kernels, vectorised};

/// From this many columns on, TensorFlow leaves Jacobi's method too.
const SMALL: usize = 16;
/// Either method needs far fewer sweeps for each singular value.
const MAX_SWEEPS: usize = 75;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Svd", |node| {
        let (has_vectors, is_full) = (node.attr("compute_uv")?, node.attr("full_matrices")?);
        compute(
            move |cx, [x]| dispatch!(inexact, x.dtype(), T => factors::<T>(cx, &x, has_vectors, is_full)),
        )
    });
}

fn factors<T: Field>(cx: &Cx, x: &Tensor, has_vectors: bool, is_full: bool) -> Result<[Tensor; 3]> {
    let (batch, rows, columns) = matrices(x)?;
    let rank = rows.min(columns);
    let counts = if is_full { [rows, columns] } else { [rank; 2] }
        .map(|count| count * usize::from(has_vectors));
    let cost = (rows * columns).saturating_mul(16 * rank);
    let [s, u, v] =
        each(cx, batch, [&[rank], &[rows, counts[0]], &[columns, counts[1]]], cost, &|index| {
            let Svd { values, left, right } = Svd::of(&Dense::<T>::read(x, index)?, counts);
            Ok([
                values.into_iter().map(T::of).collect(),
                left.transposed().data,
                right.transposed().data,
            ])
        })?;
    let nothing = || Tensor::zeros(T::DTYPE, &[]);
    Ok(if has_vectors { [s, u, v] } else { [s, nothing()?, nothing()?] })
}

/// The matrix that gives the shortest least-squares solutions.
pub fn pseudoinverse<T: Field>(a: &Dense<T>) -> Dense<T> {
    let rank = a.rows.min(a.columns);
    let Svd { values, left, right } = Svd::of(a, [rank; 2]);
    let noise = values.first().unwrap_or(&0.0) * epsilon::<T>() * rank as f64;
    let inverse = |k: usize| T::of(if values[k] <= noise { 0.0 } else { 1.0 / values[k] });
    Dense::from_fn(a.columns, rank, |row, k| right[k][row] * inverse(k)).times(&left.conjugated())
}

pub fn epsilon<T: Field>() -> f64 {
    <T::Real as num_traits::Float>::epsilon().double()
}

/// The singular values, and the singular vectors as rows. There may be no vectors.
struct Svd<T> {
    values: Vec<f64>,
    left: Dense<T>,
    right: Dense<T>,
}

/// The cosine and sine of a rotation that takes `(x, y)` to `(cx + sy, cy - sx)`.
#[derive(Clone, Copy)]
pub struct Turn(f64, f64);

impl Turn {
    /// The turn that takes `(x, y)` onto the first axis, and where it lands.
    pub fn onto_axis(x: f64, y: f64) -> (Self, f64) {
        let length = (x * x + y * y).sqrt();
        (if length == 0.0 { Self(1.0, 0.0) } else { Self(x / length, y / length) }, length)
    }

    pub fn of(self, x: f64, y: f64) -> (f64, f64) {
        (self.0 * x + self.1 * y, self.0 * y - self.1 * x)
    }

    pub fn rows<T: Field>(self, matrix: &mut Dense<T>, first: usize, second: usize) {
        if matrix.rows == 0 {
            return;
        }
        let ([xs, ys], cos, sin) = (matrix.pair(first, second), T::of(self.0), T::of(self.1));
        vectorised(
            #[inline(always)]
            || {
                for (x, y) in xs.iter_mut().zip(ys) {
                    (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x);
                }
            },
        );
    }
}

impl<T: Field> Svd<T> {
    /// `counts` are how many left and right vectors are wanted: none, the rank, or all.
    fn of(a: &Dense<T>, counts: [usize; 2]) -> Self {
        let is_small = a.columns < SMALL && !T::DTYPE.is_complex();
        if a.rows >= a.columns {
            return Self::of_tall(a, counts, is_small.then_some(false));
        }
        let Self { values, left, right } =
            Self::of_tall(&a.adjoint(), [counts[1], counts[0]], is_small.then_some(true));
        Self { values, left: right, right: left }
    }

    /// `jacobi` is set for that method, and then says whether the matrix was transposed.
    fn of_tall(a: &Dense<T>, counts: [usize; 2], jacobi: Option<bool>) -> Self {
        let scale = a.data.iter().fold(0.0, |scale: f64, x| scale.larger(x.abs().double()));
        if !scale.is_finite() {
            let unknown = |count, len| Dense::from_fn(count, len, |_, _| T::of(f64::NAN));
            let (left, right) = (unknown(counts[0], a.rows), unknown(counts[1], a.columns));
            return Self { values: vec![f64::NAN; a.columns], left, right };
        }
        let divisor = T::of(if scale > 0.0 { scale } else { 1.0 });
        let a = Dense::from_fn(a.rows, a.columns, |row, column| a[row][column].over(divisor));
        let mut svd = match jacobi {
            Some(is_transposed) => Self::by_jacobi(a, counts, is_transposed),
            None => Self::by_bidiagonal(&a, counts),
        };
        svd.sort(jacobi == Some(true));
        svd.values.iter_mut().for_each(|value| *value *= scale);
        svd
    }

    /// Makes the values positive, by turning vectors of one side around, and then descending.
    fn sort(&mut self, flips_right: bool) {
        let Self { values, left, right } = self;
        let flipped = if flips_right { &mut *right } else { &mut *left };
        for (k, value) in values.iter_mut().enumerate() {
            if *value < 0.0 && flipped.rows > 0 {
                flipped[k].iter_mut().for_each(|x| *x = -*x);
            }
            *value = value.abs();
        }
        for k in 0..values.len() {
            let largest = (k..values.len())
                .fold(k, |best, j| if values[j] > values[best] { j } else { best });
            values.swap(k, largest);
            for vectors in [&mut *left, &mut *right].into_iter().filter(|vectors| vectors.rows > 0)
            {
                vectors.swap_rows(k, largest);
            }
        }
    }

    fn by_jacobi(a: Dense<T>, counts: [usize; 2], is_transposed: bool) -> Self {
        let n = a.columns;
        let (square, mut left, mut right) = if a.rows == n {
            (a, Dense::identity(counts[0], n), Dense::identity(counts[1], n))
        } else {
            let qr = Qr::of(&a, true);
            let permutation =
                Dense::from_fn(counts[1], n, |k, row| T::of(f64::from(qr.order[k] == row)));
            (qr.r(n), qr.q_columns(counts[0]), permutation)
        };
        let element = |row: usize, column: usize| square[row][column].re().double();
        let mut w =
            Dense::from_fn(n, n, |i, j| if is_transposed { element(j, i) } else { element(i, j) });
        let (of_rows, of_columns) =
            if is_transposed { (&mut right, &mut left) } else { (&mut left, &mut right) };
        let mut largest = (0..n).fold(0.0, |largest, k| w[k][k].abs().max(largest));
        for _ in 0..MAX_SWEEPS {
            let mut is_diagonal = true;
            for (p, q) in (1..n).flat_map(|p| (0..p).map(move |q| (p, q))) {
                if w[p][q].abs().max(w[q][p].abs()) <= 2.0 * epsilon::<T>() * largest {
                    continue;
                }
                is_diagonal = false;
                let (row_turn, column_turn) = diagonalising([w[p][p], w[p][q], w[q][p], w[q][q]]);
                row_turn.rows(&mut w, p, q);
                for row in w.data.chunks_mut(n) {
                    (row[p], row[q]) = column_turn.of(row[p], row[q]);
                }
                row_turn.rows(of_rows, p, q);
                column_turn.rows(of_columns, p, q);
                largest = largest.max(w[p][p].abs()).max(w[q][q].abs());
            }
            if is_diagonal {
                break;
            }
        }
        Self { values: (0..n).map(|k| w[k][k]).collect(), left, right }
    }

    fn by_bidiagonal(a: &Dense<T>, counts: [usize; 2]) -> Self {
        let (rows, n, mut columns) = (a.rows, a.columns, a.transposed());
        let (mut of_left, mut of_right, mut diagonal, mut above) = (vec![], vec![], vec![], vec![]);
        for k in 0..n {
            let (reflection, value) = Reflection::flattening(&columns[k][k..]);
            (k + 1..n).for_each(|later| reflection.apply(&mut columns[later], false));
            of_left.push(reflection);
            diagonal.push(value.double());
            if k + 1 == n {
                break;
            }
            let row: Vec<T> = (k + 1..n).map(|column| columns[column][k].conj()).collect();
            let (reflection, value) = Reflection::flattening(&row);
            let (mut sums, corner) = (vec![T::ZERO; rows - k - 1], (k + 1) * rows + k + 1);
            add_rows(
                &mut sums,
                &reflection.vector,
                reflection.weight.conj(),
                &columns.data[corner..],
                rows,
            );
            for (column, v) in columns.data[corner..].chunks_mut(rows).zip(&reflection.vector) {
                crate::numeric::add_scaled(column, -v.conj(), &sums);
            }
            of_right.push(reflection);
            above.push(value.double());
        }
        let (left, right) = (undone(&of_left, counts[0], rows), undone(&of_right, counts[1], n));
        let mut svd = Self { values: diagonal, left, right };
        svd.chase(&mut above);
        svd
    }

    /// Turns a bidiagonal matrix, whose diagonal is the values, until nothing is left above them.
    fn chase(&mut self, above: &mut [f64]) {
        let Self { values: d, left, right } = self;
        let noise =
            d.iter().chain(&*above).fold(0.0, |size, x| x.abs().max(size)) * epsilon::<T>() / 4.0;
        for _ in 0..MAX_SWEEPS * d.len() {
            let Some(end) = above.iter().rposition(|x| x.abs() > noise).map(|k| k + 1) else {
                return;
            };
            let start = above[..end].iter().rposition(|x| x.abs() <= noise).map_or(0, |k| k + 1);
            if let Some(zero) = (start..end).find(|&k| d[k].abs() <= noise) {
                // A zero on the diagonal lets the rest of its row be turned away.
                let mut stray = std::mem::take(&mut above[zero]);
                for k in zero + 1..=end {
                    let turn;
                    (turn, d[k]) = Turn::onto_axis(d[k], stray);
                    turn.rows(left, k, zero);
                    if k < end {
                        (above[k], stray) = turn.of(above[k], 0.0);
                    }
                }
                continue;
            }
            // Wilkinson's shift: the nearer eigenvalue of the last two columns' Gram matrix.
            let earlier = if end - 1 > start { above[end - 2] } else { 0.0 };
            let (last, coupling) =
                (d[end].powi(2) + above[end - 1].powi(2), d[end - 1] * above[end - 1]);
            let gap = (d[end - 1].powi(2) + earlier * earlier - last) / 2.0;
            let shift = last - coupling * coupling / (gap + gap.hypot(coupling).copysign(gap));
            let (mut x, mut bulge) = (d[start] * d[start] - shift, d[start] * above[start]);
            for k in start..end {
                let (turn, length) = Turn::onto_axis(x, bulge);
                if k > start {
                    above[k - 1] = length;
                }
                (x, above[k]) = turn.of(d[k], above[k]);
                (bulge, d[k + 1]) = turn.of(0.0, d[k + 1]);
                turn.rows(right, k, k + 1);
                let (turn, length) = Turn::onto_axis(x, bulge);
                d[k] = length;
                (above[k], d[k + 1]) = turn.of(above[k], d[k + 1]);
                x = above[k];
                if k + 1 < end {
                    (bulge, above[k + 1]) = turn.of(0.0, above[k + 1]);
                }
                turn.rows(left, k, k + 1);
            }
        }
    }
}

/// The turns of the rows and of the columns that make a 2 by 2 matrix diagonal.
fn diagonalising([a, b, c, d]: [f64; 4]) -> (Turn, Turn) {
    // The first makes it symmetric.
    let first = match (a + d) / (c - b) {
        ratio if ratio.is_finite() => Turn::onto_axis(ratio, 1.0).0,
        _ => Turn(1.0, 0.0),
    };
    let ((x, _), (y, z)) = (first.of(a, c), first.of(b, d));
    let ratio = (x - z) / (2.0 * y.abs());
    let root = ratio.hypot(1.0);
    let tangent = if y == 0.0 {
        0.0
    } else {
        y.signum() / if ratio > 0.0 { ratio + root } else { ratio - root }
    };
    let second = Turn::onto_axis(1.0, tangent).0;
    let (cos, sin) = Turn(first.0, -first.1).of(second.0, second.1);
    (Turn(cos, sin), second)
}
