//! Resampling by any weights, one axis after the other, and `ScaleAndTranslate`.

use std::f32::consts::PI;

use tenon_abi::{DType, Registrar, Result, Tensor, bail, ensure};

use super::{afford_taps, images, size_of};
use crate::numeric::{
    Cx, Number, add_scaled, cast, compute, dims, dispatch, filled, in_blocks, kernels,
};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "ScaleAndTranslate", |node| {
        let (filter, antialias) =
            (Filter::named(&node.attr::<String>("kernel_type")?)?, node.attr("antialias")?);
        compute(move |cx, [x, size, scales, shifts]| {
            let ([_, height, width, _], size) = (images(&x)?, size_of("size", &size)?);
            ensure!(
                scales.shape() == [2] && shifts.shape() == [2],
                "scale and translation must each be two numbers"
            );
            let (scales, shifts) = (scales.as_slice::<f32>()?, shifts.as_slice::<f32>()?);
            ensure!(
                scales.iter().all(|&scale| scale > 0.0),
                "the scale must be positive, not {scales:?}"
            );
            let taps = |axis: usize| {
                let tap = |index| {
                    filter.taps([height, width][axis], index, scales[axis], shifts[axis], antialias)
                };
                (0..size[axis]).map(tap).collect()
            };
            Ok([resample(cx, &cast(cx, &x, DType::F32)?, size, &taps)?])
        })
    });
}

/// For each position along an output's axis, the input's positions that it adds up, and their weights.
pub struct Taps(Vec<Vec<(usize, f32)>>);

impl FromIterator<Vec<(usize, f32)>> for Taps {
    fn from_iter<I: IntoIterator<Item = Vec<(usize, f32)>>>(taps: I) -> Self {
        Self(taps.into_iter().collect())
    }
}

impl Taps {
    /// The taps of the gradient, for an input of this size.
    pub fn transposed(&self, input: usize) -> Self {
        let mut transposed = vec![Vec::new(); input];
        for (output, taps) in self.0.iter().enumerate() {
            taps.iter().for_each(|&(source, weight)| transposed[source].push((output, weight)));
        }
        Self(transposed)
    }
}

/// Scales weights to add up to one, unless they are next to nothing.
pub fn normalise(mut taps: Vec<(usize, f32)>) -> Vec<(usize, f32)> {
    let total: f32 = taps.iter().map(|tap| tap.1).sum();
    if total.abs() >= 1000.0 * f32::MIN_POSITIVE {
        taps.iter_mut().for_each(|tap| tap.1 *= 1.0 / total);
    }
    taps
}

/// Resamples images to a height and width. `taps` is asked for axes 0 and 1, if there is any work.
pub fn resample(
    cx: &Cx,
    x: &Tensor,
    size: [usize; 2],
    taps: &dyn Fn(usize) -> Taps,
) -> Result<Tensor> {
    fn typed<T: Number>(
        cx: &Cx,
        x: &Tensor,
        [rows, columns]: [usize; 2],
        taps: &dyn Fn(usize) -> Taps,
    ) -> Result<Tensor> {
        let ([batch, height, width, depth], pixels) = (dims("the images", x)?, x.as_slice::<T>()?);
        filled(cx, &[batch, rows, columns, depth], |y: &mut [T]| {
            afford_taps(cx, [rows, columns])?;
            let (Taps(down), Taps(across), line) = (taps(0), taps(1), width * depth);
            in_blocks(cx, y, columns * depth, 4 * (line + columns * depth), &|first, block| {
                let mut mixed = vec![T::ZERO; line];
                for (y, row) in block.chunks_mut(columns * depth).zip(first..) {
                    mixed.fill(T::ZERO);
                    for &(source, weight) in &down[row % rows] {
                        add_scaled(
                            &mut mixed,
                            T::of(weight.into()),
                            &pixels[(row / rows * height + source) * line..],
                        );
                    }
                    match depth {
                        1 => mix_across::<T, 1>(&mixed, &across, 1, y),
                        _ if depth % 4 == 0 => mix_across::<T, 4>(&mixed, &across, depth, y),
                        _ if depth % 3 == 0 => mix_across::<T, 3>(&mixed, &across, depth, y),
                        _ => mix_across::<T, 1>(&mixed, &across, depth, y),
                    }
                }
                Ok(())
            })
        })
    }
    dispatch!(ordered, x.dtype(), T => typed::<T>(cx, x, size, taps))
}

/// Mixes the pixels of one row, `N` channels at a time.
fn mix_across<T: Number, const N: usize>(
    line: &[T],
    across: &[Vec<(usize, f32)>],
    depth: usize,
    row: &mut [T],
) {
    let (line, groups) = (line.as_chunks::<N>().0, depth / N);
    for (pixel, taps) in row.as_chunks_mut::<N>().0.chunks_exact_mut(groups).zip(across) {
        for (group, channels) in pixel.iter_mut().enumerate() {
            let mut sums = [T::ZERO; N];
            for &(source, weight) in taps {
                for (sum, &value) in sums.iter_mut().zip(&line[source * groups + group]) {
                    *sum = sum.plus(T::of(weight.into()).times(value));
                }
            }
            *channels = sums;
        }
    }
}

/// A sampling kernel: how far it reaches, and its weight at a distance within that.
#[derive(Clone, Copy)]
struct Filter {
    radius: f32,
    weight: fn(f32, f32) -> f32,
}

impl Filter {
    fn named(name: &str) -> Result<Self> {
        let lanczos = |x: f32, radius: f32| match x <= 1e-3 {
            true => 1.0,
            false => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
        };
        let (radius, weight): (f32, fn(f32, f32) -> f32) = match &name.to_lowercase()[..] {
            "lanczos1" => (1.0, lanczos),
            "lanczos3" => (3.0, lanczos),
            "lanczos5" => (5.0, lanczos),
            "gaussian" => (1.5, |x, _| (-2.0 * x * x).exp()),
            "box" => (1.0, |x, _| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) }),
            "triangle" => (1.0, |x, _| 1.0 - x),
            "keyscubic" => (2.0, |x, _| match x < 1.0 {
                true => (1.5 * x - 2.5) * x * x + 1.0,
                false => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            }),
            "mitchellcubic" => (2.0, |x, _| match x < 1.0 {
                true => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
                false => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
            }),
            _ => bail!(
                InvalidArgument,
                "{name:?} is no kernel_type; try triangle, keyscubic or lanczos3"
            ),
        };
        Ok(Self { radius, weight })
    }

    /// With `antialias`, the kernel widens as the image shrinks.
    fn taps(
        self,
        len: usize,
        index: usize,
        scale: f32,
        shift: f32,
        antialias: bool,
    ) -> Vec<(usize, f32)> {
        let step = 1.0 / scale;
        let (centre, spread) = (
            (index as f32 + 0.5) * step - step * shift,
            if antialias { step.max(1.0) } else { 1.0 },
        );
        if !(0.0..=len as f32).contains(&centre) {
            return Vec::new();
        }
        let reach = self.radius * spread;
        let [first, last] = [(centre - reach - 0.5).ceil(), centre + reach - 0.5]
            .map(|at| (at as usize).min(len - 1));
        let tap = |source: usize| {
            let distance = ((source as f32 + 0.5 - centre) * (1.0 / spread)).abs();
            (
                source,
                if distance < self.radius { (self.weight)(distance, self.radius) } else { 0.0 },
            )
        };
        normalise((first..=last).map(tap).collect())
    }
}
