//! The one driver of reductions.

use tenon_abi::{DType, Element, Result, Shape, Tensor, bf16, f16};

use crate::numeric::{Cx, Number, Ordered, dispatch, filled, vectorised};

/// How many elements one task reduces. Partial results also keep long sums accurate.
const SLAB: usize = 32 * 1024;
/// How many independent results a loop along a run keeps, so that it can be vectorised.
const LANES: usize = 32;

/// An associative operation, as two inner loops.
#[derive(Clone, Copy)]
pub struct Fold<T> {
    /// The result for no elements.
    pub identity: T,
    /// Combines into each result a run of so many consecutive values.
    along: fn(&mut [T], &[T], usize),
    /// Combines into the results each row of values, the rows being so far apart.
    pub across: fn(&mut [T], &[T], usize),
}

macro_rules! fold {
    ($identity:expr, $combine:expr) => {
        Fold {
            identity: $identity,
            along: |results, values, len| along(results, values, len, $combine),
            across: |results, values, stride| across(results, values, stride, $combine),
        }
    };
}

impl<T: Number> Fold<T> {
    pub const SUM: Self = fold!(T::ZERO, T::plus);
    pub const PRODUCT: Self = fold!(T::ONE, T::times);
}

impl<T: Ordered> Fold<T> {
    pub const MAX: Self = fold!(T::BOTTOM, T::larger);
    pub const MIN: Self = fold!(T::TOP, T::smaller);
    /// As [`Fold::MAX`], passing over NaN.
    pub const MAX_NUMBER: Self =
        fold!(T::BOTTOM, |a: T, b: T| if (b > a) | a.is_unordered() { b } else { a });
    /// As [`Fold::MIN`], passing over NaN.
    pub const MIN_NUMBER: Self =
        fold!(T::TOP, |a: T, b: T| if (b < a) | a.is_unordered() { b } else { a });

    /// [`Fold::MAX`] or [`Fold::MIN`], starting from the furthest finite number of a type that may
    /// be narrower than `T`.
    pub fn bounded(is_max: bool, dtype: DType) -> Self {
        let bits = 8 * dtype.size() as i32;
        let symmetric = |highest: f64| (-highest, highest);
        let (lowest, highest) = match dtype {
            DType::F16 => symmetric(f16::MAX.into()),
            DType::BF16 => symmetric(bf16::MAX.into()),
            DType::F32 => symmetric(f32::MAX.into()),
            DType::F64 => symmetric(f64::MAX),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => (0.0, 2_f64.powi(bits) - 1.0),
            _ => (-2_f64.powi(bits - 1), 2_f64.powi(bits - 1) - 1.0),
        };
        let (fold, identity) = if is_max { (Self::MAX, lowest) } else { (Self::MIN, highest) };
        fold.starting_at(T::of(identity))
    }

    pub fn starting_at(self, identity: T) -> Self {
        Self { identity, ..self }
    }
}

impl Fold<bool> {
    pub const ALL: Self = fold!(true, |a, b| a & b);
    pub const ANY: Self = fold!(false, |a, b| a | b);
}

#[inline(always)]
fn along<T: Copy>(results: &mut [T], values: &[T], len: usize, combine: impl Fn(T, T) -> T) {
    vectorised(
        #[inline(always)]
        || {
            for (result, run) in results.iter_mut().zip(values.chunks(len)) {
                let (whole, rest) = run.as_chunks::<LANES>();
                if let Some((&(mut lanes), others)) = whole.split_first() {
                    for values in others {
                        for lane in 0..LANES {
                            lanes[lane] = combine(lanes[lane], values[lane]);
                        }
                    }
                    *result = lanes.into_iter().fold(*result, &combine);
                }
                *result = rest.iter().copied().fold(*result, &combine);
            }
        },
    );
}

#[inline(always)]
fn across<T: Copy>(results: &mut [T], values: &[T], stride: usize, combine: impl Fn(T, T) -> T) {
    vectorised(
        #[inline(always)]
        || {
            for row in values.chunks(stride) {
                for (result, &value) in results.iter_mut().zip(row) {
                    *result = combine(*result, value);
                }
            }
        },
    );
}

impl<T: Element + Copy> Fold<T> {
    /// Reduces the axes that `is_reduced` picks, leaving each with the size 1.
    pub fn reduce(
        &self,
        cx: &Cx,
        x: &Tensor,
        is_reduced: &dyn Fn(usize) -> bool,
    ) -> Result<Tensor> {
        let (mut x, mut shape) = (x.clone(), Shape::from(x.shape()));
        let mut end = shape.len();
        while let Some(last) = (0..end).rfind(|&axis| is_reduced(axis) && shape[axis] != 1) {
            let kept = (0..last).rfind(|&axis| !is_reduced(axis) && shape[axis] != 1);
            end = kept.map_or(0, |axis| axis + 1);
            let parts = [&shape[..end], &shape[end..=last], &shape[last + 1..]];
            x = self.middle(cx, x.as_slice()?, parts.map(|dims| dims.iter().product()))?;
            (end..=last).for_each(|axis| shape[axis] = 1);
        }
        x.reshaped(&shape)
    }

    /// Reduces the second of three dimensions: in slabs of rows, and then over the slabs.
    fn middle(&self, cx: &Cx, values: &[T], [outer, len, inner]: [usize; 3]) -> Result<Tensor> {
        let slab = (SLAB / inner.max(1)).max(64).min(len.max(1));
        let slabs = len.div_ceil(slab).max(1);
        let partial = filled(cx, &[outer, slabs, inner], |results: &mut [T]| {
            let task = (SLAB / slab).max(1).next_multiple_of(inner.min(512));
            cx.parallel_chunks(results, task, |mut start, mut results| {
                results.fill(self.identity);
                if inner == 1 && slabs == 1 && len > 0 {
                    (self.along)(results, &values[start * len..], len);
                    return Ok(());
                }
                while !results.is_empty() && len > 0 {
                    let (row, column) = (start / inner, start % inner);
                    let (first, base) = (row % slabs * slab, row / slabs * len);
                    let end = base + len.min(first + slab);
                    let values = &values[(base + first) * inner + column..end * inner];
                    let (run, rest) = results.split_at_mut(results.len().min(inner - column));
                    match inner {
                        1 => (self.along)(run, values, slab),
                        _ => (self.across)(run, values, inner),
                    }
                    (start, results) = (start + run.len(), rest);
                }
                Ok(())
            })
        })?;
        if slabs == 1 {
            Ok(partial)
        } else {
            self.middle(cx, partial.as_slice()?, [outer, slabs, inner])
        }
    }
}

/// The sum over some axes of a tensor of any wide type; see [`Fold::reduce`].
pub fn sum(cx: &Cx, x: &Tensor, is_reduced: &dyn Fn(usize) -> bool) -> Result<Tensor> {
    dispatch!(numbers, x.dtype(), T => Fold::<T>::SUM.reduce(cx, x, is_reduced))
}
