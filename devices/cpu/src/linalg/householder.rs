//! QR factorisation by reflections, with the signs that TensorFlow chooses.

use num_traits::Float;
use tenon_abi::{Registrar, Result, Tensor};

use super::dense::{Dense, Field, each};
use super::matrices;
use crate::numeric::{Cx, Number, add_scaled, compute, dispatch, dot, kernels};

/// So many reflections are applied together, while they and a column are in the cache.
const PANEL: usize = 32;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Qr", |node| {
        let is_full = node.attr("full_matrices")?;
        compute(move |cx, [x]| dispatch!(inexact, x.dtype(), T => factors::<T>(cx, &x, is_full)))
    });
}

fn factors<T: Field>(cx: &Cx, x: &Tensor, is_full: bool) -> Result<[Tensor; 2]> {
    let (batch, rows, columns) = matrices(x)?;
    let inner = if is_full { rows } else { rows.min(columns) };
    let cost = (rows * columns).saturating_mul(inner);
    each(cx, batch, [&[rows, inner], &[inner, columns]], cost, &|index| {
        let qr = Qr::of(&Dense::<T>::read(x, index)?, false);
        Ok([qr.q_columns(inner).transposed().data, qr.r(inner).data])
    })
}

/// `I - weight * v v*`, where `v` is 1 and then the tail.
pub struct Reflection<T> {
    pub weight: T,
    pub vector: Vec<T>,
}

impl<T: Field> Reflection<T> {
    /// The reflection that leaves of `x` only a real first element, and that element.
    pub fn flattening(x: &[T]) -> (Self, T::Real) {
        let (head, tail) = (x[0], dot(&x[1..], &x[1..]).re());
        let mut vector = x.to_vec();
        let tiny = T::Real::min_positive_value();
        if tail <= tiny && head.im() * head.im() <= tiny {
            return (Self { weight: T::ZERO, vector }, head.re());
        }
        let length = Float::sqrt((head * head.conj()).re() + tail);
        let image = if head.re() >= Number::ZERO { -length } else { length };
        let scale = T::ONE.over(head - T::real(image));
        vector.iter_mut().for_each(|x| *x = *x * scale);
        vector[0] = T::ONE;
        (Self { weight: (T::real(image) - head).over(T::real(image)).conj(), vector }, image)
    }

    /// Applies it, or its adjoint, to the end of a column.
    pub fn apply(&self, column: &mut [T], is_adjoint: bool) {
        if self.weight != T::ZERO {
            let (start, weight) = (column.len() - self.vector.len(), self.weight);
            let factor = dot(&self.vector, &column[start..])
                * if is_adjoint { weight.conj() } else { weight };
            add_scaled(&mut column[start..], -factor, &self.vector);
        }
    }
}

/// The first `count` columns, as rows, of the unitary matrix that undoes some reflections.
pub fn undone<T: Field>(reflections: &[Reflection<T>], count: usize, len: usize) -> Dense<T> {
    let mut columns = Dense::identity(count, len);
    for panel in reflections.chunks(PANEL).rev() {
        for column in 0..count {
            let reaches = |reflection: &&Reflection<T>| column + reflection.vector.len() >= len;
            for reflection in panel.iter().rev().filter(reaches) {
                reflection.apply(&mut columns[column], true);
            }
        }
    }
    columns
}

pub struct Qr<T> {
    /// The columns of `R`, above stale numbers.
    columns: Dense<T>,
    reflections: Vec<Reflection<T>>,
    /// The column of the matrix that each column of `QR` is.
    pub order: Vec<usize>,
}

impl<T: Field> Qr<T> {
    /// With `pivots`, the longest column that is left always goes next.
    pub fn of(a: &Dense<T>, pivots: bool) -> Self {
        let (mut columns, mut order): (_, Vec<usize>) = (a.transposed(), (0..a.columns).collect());
        let (mut reflections, mut applied) = (Vec::<Reflection<T>>::new(), 0);
        let rank = a.rows.min(a.columns);
        for k in 0..rank {
            if pivots {
                let lengths =
                    (k..a.columns).map(|j| (j, dot(&columns[j][k..], &columns[j][k..]).re()));
                let longest =
                    lengths.reduce(|best, next| if next.1 > best.1 { next } else { best });
                let longest = longest.map_or(k, |(column, _)| column);
                columns.swap_rows(k, longest);
                order.swap(k, longest);
            }
            reflections[applied..].iter().for_each(|earlier| earlier.apply(&mut columns[k], false));
            let (reflection, diagonal) = Reflection::flattening(&columns[k][k..]);
            columns[k][k] = T::real(diagonal);
            reflections.push(reflection);
            if pivots || k + 1 == rank || k + 1 == applied + PANEL {
                for later in k + 1..a.columns {
                    reflections[applied..]
                        .iter()
                        .for_each(|each| each.apply(&mut columns[later], false));
                }
                applied = k + 1;
            }
        }
        Self { columns, reflections, order }
    }

    /// The first `count` columns of `Q`, as rows.
    pub fn q_columns(&self, count: usize) -> Dense<T> {
        undone(&self.reflections, count, self.columns.columns)
    }

    /// The first `count` rows of `R`.
    pub fn r(&self, count: usize) -> Dense<T> {
        let element = |row, column| if row <= column { self.columns[column][row] } else { T::ZERO };
        Dense::from_fn(count, self.columns.rows, element)
    }
}
