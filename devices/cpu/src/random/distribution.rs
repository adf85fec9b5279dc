//! From random words to numbers.

use std::f64::consts::TAU;

use tenon_abi::{DType, Element, Result, Tensor, bail, ensure};

use super::philox::Philox;
use super::{RESERVED, words};
use crate::numeric::elementary::{exp, ln, sin_cos};
use crate::numeric::{Cx, Real, dims, dispatch, filled, map1, rows, vectorised, wide};

/// How many numbers are made at a time.
const RUN: usize = 256;

#[derive(Clone, Copy)]
pub enum Distribution {
    /// From zero up to one.
    Uniform,
    Normal,
    /// Normal, but within two deviations.
    Truncated,
    /// Integers from one bound up to another.
    Between,
    /// Any integers of the type.
    Bits,
}

impl Distribution {
    /// Numbers that become those of `dtype` when they are cast to it.
    pub fn draw(
        self,
        cx: &Cx,
        philox: Philox,
        dtype: DType,
        shape: &[usize],
        bounds: &[Tensor],
    ) -> Result<Tensor> {
        match self {
            Self::Uniform if dtype.size() == 2 => {
                let steps = if dtype == DType::F16 { 1024 } else { 128 };
                convert(cx, philox, shape, &|words, numbers: &mut [f32]| {
                    for (number, word) in numbers.iter_mut().zip(words) {
                        *number = (word & (steps - 1)) as f32 / steps as f32;
                    }
                })
            }
            Self::Uniform => {
                dispatch!(floats, dtype, T => convert(cx, philox, shape, &uniforms::<T>))
            }
            Self::Normal => {
                dispatch!(floats, wide(dtype), T => convert(cx, philox, shape, &normals::<T>))
            }
            Self::Truncated => {
                dispatch!(floats, wide(dtype), T => truncated::<T>(cx, philox, shape))
            }
            Self::Between => {
                let [low, high] = [&bounds[0], &bounds[1]];
                dims::<0>("minval", low).and(dims::<0>("maxval", high))?;
                let (low, high) = (words(low)?[0], words(high)?[0]);
                let rises =
                    if dtype == DType::U64 { low < high } else { (low as i64) < high as i64 };
                ensure!(rises || shape.contains(&0), "minval must be below maxval");
                integers(cx, philox, dtype, shape, low, high.wrapping_sub(low))
            }
            Self::Bits => integers(cx, philox, dtype, shape, 0, 0),
        }
    }
}

/// Makes each number from as many bits as it has.
fn convert<T: Element>(
    cx: &Cx,
    philox: Philox,
    shape: &[usize],
    numbers: &(dyn Fn(&[u32], &mut [T]) + Sync),
) -> Result<Tensor> {
    let width = size_of::<T>() / 4;
    rows(cx, shape, RUN, 8 * RUN, |run, to| {
        let mut blocks = [[0; 4]; RUN / 2];
        let blocks = &mut blocks[..(to.len() * width).div_ceil(4)];
        for (block, index) in blocks.iter_mut().zip(run * RUN * width / 4..) {
            *block = philox.skipped(index as u64).block();
        }
        numbers(blocks.as_flattened(), to);
    })
}

/// A `span` of zero leaves the bits as they are.
fn integers(
    cx: &Cx,
    philox: Philox,
    dtype: DType,
    shape: &[usize],
    low: u64,
    span: u64,
) -> Result<Tensor> {
    let drawn = match dtype.size() {
        4 => convert(cx, philox, shape, &|words, numbers: &mut [u32]| {
            for (number, &word) in numbers.iter_mut().zip(words) {
                *number = word.checked_rem(span as u32).unwrap_or(word).wrapping_add(low as u32);
            }
        }),
        _ => convert(cx, philox, shape, &|words, numbers: &mut [u64]| {
            for (number, &[first, second]) in numbers.iter_mut().zip(words.as_chunks().0) {
                let bits = u64::from(second) << 32 | u64::from(first);
                *number = bits.checked_rem(span).unwrap_or(bits).wrapping_add(low);
            }
        }),
    };
    drawn?.bitcast(dtype, shape)
}

/// The number from zero up to one whose mantissa is the first word, or for `f64` the first two.
#[inline(always)]
fn uniform<T: Real>(words: &[u32]) -> T {
    T::of(match T::IS_DOUBLE {
        true => {
            f64::from_bits(1023 << 52 | u64::from(words[0] & 0xf_ffff) << 32 | u64::from(words[1]))
                - 1.0
        }
        false => (f32::from_bits(127 << 23 | words[0] & 0x7f_ffff) - 1.0).into(),
    })
}

fn uniforms<T: Real>(words: &[u32], numbers: &mut [T]) {
    for (number, words) in numbers.iter_mut().zip(words.chunks_exact(size_of::<T>() / 4)) {
        *number = uniform(words);
    }
}

/// The Box-Muller transform, of at most [`RUN`] numbers.
fn normals<T: Real>(words: &[u32], numbers: &mut [T]) {
    let mut pairs = [[T::ZERO; 2]; RUN / 2];
    let pairs = &mut pairs[..numbers.len().div_ceil(2)];
    uniforms(words, pairs.as_flattened_mut());
    vectorised(
        #[inline(always)]
        || {
            for pair in pairs.iter_mut() {
                let radius = (ln(pair[0].larger(T::of(1e-7))) * T::of(-2.0)).sqrt();
                let (sin, cos) = sin_cos(T::of(TAU * pair[1].double()));
                *pair = [sin * radius, cos * radius];
            }
        },
    );
    numbers.copy_from_slice(&pairs.as_flattened()[..numbers.len()]);
}

/// Each block's worth of numbers has its own stretch of the stream, in which it tries until done.
fn truncated<T: Real>(cx: &Cx, philox: Philox, shape: &[usize]) -> Result<Tensor> {
    let group = 16 / size_of::<T>();
    rows(cx, shape, RUN, 16 * RUN, |run, numbers: &mut [T]| {
        // All the groups that are short try their next block together, which can be vectorised.
        let mut short: Vec<_> =
            (0..numbers.len()).step_by(group).map(|at| at..numbers.len().min(at + group)).collect();
        let (mut blocks, mut tries) = ([[0; 4]; RUN / 2], [T::ZERO; RUN]);
        for attempt in 0.. {
            for (block, places) in blocks.iter_mut().zip(&short) {
                let first = (run * RUN + places.start) / group * group;
                *block = philox.skipped(first as u64 * RESERVED / 4 + attempt).block();
            }
            normals(blocks.as_flattened(), &mut tries[..short.len() * group]);
            for (places, tries) in short.iter_mut().zip(tries.chunks(group)) {
                let kept = tries.iter().filter(|x| x.abs() < T::of(2.0));
                kept.zip(places).for_each(|(&number, place)| numbers[place] = number);
            }
            short.retain(|places| !places.is_empty());
            if short.is_empty() {
                break;
            }
        }
    })
}

/// Draws classes for each row of `f64` logits. Those that are not finite are never drawn.
pub fn classes(cx: &Cx, philox: Philox, logits: &Tensor, samples: usize) -> Result<Tensor> {
    let &[batch, classes] = logits.shape() else {
        bail!(InvalidArgument, "the logits must be a matrix")
    };
    let finite = map1(cx, logits, |x: f64| if x.is_finite() { x } else { f64::NEG_INFINITY })?;
    let largest = crate::reduce::Fold::<f64>::MAX.reduce(cx, &finite, &|axis| axis == 1)?;
    let weight = |x: f64, largest: f64| if x.is_finite() { exp(x - largest) } else { 0.0 };
    let weights = crate::numeric::map2(cx, [&finite, &largest], weight)?;
    let weights = weights.as_slice::<f64>()?;
    filled(cx, &[batch, samples], |drawn: &mut [i64]| {
        crate::numeric::by_rows(cx, drawn, samples, 2 * classes + 32 * samples, |row, drawn| {
            let mut total = 0.0;
            let running = |weight: &f64| {
                total += weight;
                total
            };
            let edges: Vec<f64> = weights[row * classes..][..classes].iter().map(running).collect();
            for (class, index) in drawn.iter_mut().zip(row * samples..) {
                let target = total
                    * uniform::<f64>(&philox.skipped(index as u64 / 2).block()[index % 2 * 2..]);
                *class = edges.partition_point(|&edge| edge <= target) as i64;
            }
        })
    })
}
