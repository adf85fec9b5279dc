//! Batch normalisation and local response normalisation, with their gradients.

use tenon_abi::{Prepare, Registrar, Result, Tensor, ensure};

use super::Channels;
use crate::math::same_shapes;
use crate::numeric::elementary::pow;
use crate::numeric::{
    Cx, Loop, compute, dims, filled, in_blocks, kernels, map, map_many, map1, map2, map3,
};
use crate::reduce::sum;

/// How many channels have their windows summed at once.
const LANES: usize = 16;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", |node| {
        let (norm, factor) = (BatchNorm::of(node)?, node.attr("exponential_avg_factor")?);
        compute(move |cx, inputs| norm.forward(cx, inputs, factor))
    });
    kernels(registrar, "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", |node| {
        let norm = BatchNorm::of(node)?;
        compute(move |cx, inputs| norm.backward(cx, inputs))
    });
    kernels(registrar, "LRN", |node| {
        let norm = LocalNorm::of(node)?;
        compute(move |cx, [x]| Ok([norm.damp(cx, &x, &norm.energy(cx, &x)?)?]))
    });
    kernels(registrar, "LRNGrad", |node| {
        let norm = LocalNorm::of(node)?;
        compute(move |cx, inputs| Ok([norm.backward(cx, inputs)?]))
    });
}

struct BatchNorm {
    channels: Channels,
    epsilon: f32,
    is_training: bool,
}

impl BatchNorm {
    fn of(node: &Prepare) -> Result<Self> {
        let (epsilon, is_training) = (node.attr("epsilon")?, node.attr("is_training")?);
        Ok(Self { channels: Channels::of(node), epsilon, is_training })
    }

    /// How many elements each channel has.
    fn population(&self, x: &Tensor) -> Result<f32> {
        ensure!(
            matches!(x.rank(), 4 | 5),
            "the input must have rank 4 or 5, not the shape {:?}",
            x.shape()
        );
        Ok((x.len() / x.shape()[self.channels.axis(x)?].max(1)) as f32)
    }

    /// The sum of each channel, divided.
    fn totals(&self, cx: &Cx, x: &Tensor, divisor: f32) -> Result<Tensor> {
        let axis = self.channels.axis(x)?;
        let sums = sum(cx, x, &|other| other != axis)?.reshaped(&[x.shape()[axis]])?;
        map1(cx, &sums, move |sum: f32| sum / divisor)
    }

    fn forward(&self, cx: &Cx, inputs: [Tensor; 5], factor: f32) -> Result<[Tensor; 6]> {
        let [x, scale, offset, old_mean, old_variance] = inputs;
        dims::<1>("the mean", &old_mean).and(dims::<1>("the variance", &old_variance))?;
        let (count, epsilon) = (self.population(&x)?, self.epsilon);
        let spread = |what, vector: &Tensor| self.channels.spread(what, vector, &x);
        let mean = if self.is_training { self.totals(cx, &x, count)? } else { old_mean.clone() };
        let centre = spread("the mean", &mean)?;
        let square = |x: f32, mean: f32| (x - mean) * (x - mean);
        let variance = match self.is_training {
            true => self.totals(cx, &map2(cx, [&x, &centre], square)?, count)?,
            false => old_variance.clone(),
        };
        let parts = [&spread("the scale", &scale)?, &spread("the variance", &variance)?];
        let gain =
            map2(cx, parts, move |scale: f32, variance| scale / (variance + epsilon).sqrt())?;
        let parts = [&x, &centre, &gain, &spread("the offset", &offset)?];
        let y =
            map_many(cx, parts, |[x, mean, gain, offset]: [f32; 4]| (x - mean) * gain + offset)?;

        let running = |old: Tensor, new: &Tensor, correction: f32| match self.is_training {
            false => Ok(old),
            true if factor == 1.0 => map1(cx, new, move |new: f32| new * correction),
            true => spread("a running average", &old).and_then(|_| {
                map2(cx, [&old, new], move |old: f32, new| {
                    (1.0 - factor) * old + factor * correction * new
                })
            }),
        };
        let running_mean = running(old_mean, &mean, 1.0)?;
        let running_variance = running(old_variance, &variance, count / (count - 1.0).max(1.0))?;
        Ok([y, running_mean, running_variance, mean, variance, Tensor::scalar(0_f32)])
    }

    fn backward(
        &self,
        cx: &Cx,
        [dy, x, scale, mean, variance]: [Tensor; 5],
    ) -> Result<[Tensor; 5]> {
        same_shapes(&[&dy, &x])?;
        let (count, epsilon) = (self.population(&x)?, self.epsilon);
        let spread = |what, vector: &Tensor| self.channels.spread(what, vector, &x);
        let inverse = map1(cx, &variance, move |variance: f32| 1.0 / (variance + epsilon).sqrt())?;
        let (mean, inverse) = (spread("the mean", &mean)?, spread("the variance", &inverse)?);
        let normal = |[dy, x, mean, inverse]: [f32; 4]| dy * ((x - mean) * inverse);
        let d_scale = self.totals(cx, &map_many(cx, [&dy, &x, &mean, &inverse], normal)?, 1.0)?;
        let d_offset = self.totals(cx, &dy, 1.0)?;
        let gain = map2(cx, [&spread("the scale", &scale)?, &inverse], |a: f32, b| a * b)?;
        let dx = if self.is_training {
            // The batch's own statistics depend on each element too.
            let parts = [&spread("a sum", &d_scale)?, &inverse];
            let slope = map2(cx, parts, move |sum: f32, inverse| sum * inverse / count)?;
            let drift = map1(cx, &spread("a sum", &d_offset)?, move |sum: f32| sum / count)?;
            let parts = [&dy, &x, &mean, &slope, &drift, &gain];
            map_many(cx, parts, |[dy, x, mean, slope, drift, gain]: [f32; 6]| {
                (dy - ((x - mean) * slope + drift)) * gain
            })?
        } else {
            map2(cx, [&dy, &gain], |dy: f32, gain| dy * gain)?
        };
        let nothing = Tensor::vector::<f32>(&[]);
        Ok([dx, d_scale, d_offset, nothing.clone(), nothing])
    }
}

#[derive(Clone, Copy)]
struct LocalNorm {
    radius: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

impl LocalNorm {
    fn of(node: &Prepare) -> Result<Self> {
        let (bias, alpha, beta) = (node.attr("bias")?, node.attr("alpha")?, node.attr("beta")?);
        Ok(Self { radius: node.attr("depth_radius")?, bias, alpha, beta })
    }

    /// `base` plus `factor` times the sum over each channel's neighbours.
    fn neighbours(self, cx: &Cx, x: &Tensor, base: f32, factor: f32) -> Result<Tensor> {
        let ([.., depth], values) = (dims::<4>("the input", x)?, x.as_slice::<f32>()?);
        let radius = self.radius.min(depth);
        let (stride, window) = (depth + radius, 2 * radius + 1);
        filled(cx, x.shape(), |sums: &mut [f32]| {
            in_blocks(cx, sums, depth, depth.saturating_mul(radius + 1), &|first, sums| {
                // With zeros between the pixels, every window is whole and is summed in registers.
                let mut padded = vec![0.0; sums.len() / depth * stride + window + LANES];
                let pixels = values[first * depth..][..sums.len()].chunks(depth);
                for (room, pixel) in padded[radius..].chunks_mut(stride).zip(pixels) {
                    room[..depth].copy_from_slice(pixel);
                }
                for (pixel, sums) in sums.chunks_mut(depth).enumerate() {
                    for (chunk, sums) in sums.chunks_mut(LANES).enumerate() {
                        let mut totals = [0.0; LANES];
                        let taps = padded[pixel * stride + chunk * LANES..].windows(LANES);
                        for tap in taps.take(window) {
                            totals.iter_mut().zip(tap).for_each(|(total, value)| *total += value);
                        }
                        let scaled = totals.map(|total| base + factor * total);
                        sums.copy_from_slice(&scaled[..sums.len()]);
                    }
                }
                Ok(())
            })
        })
    }

    fn energy(self, cx: &Cx, x: &Tensor) -> Result<Tensor> {
        self.neighbours(cx, &map1(cx, x, |x: f32| x * x)?, self.bias, self.alpha)
    }

    /// `x / energy^beta`
    fn damp(self, cx: &Cx, x: &Tensor, energy: &Tensor) -> Result<Tensor> {
        if self.beta == 0.5 {
            return map2(cx, [x, energy], |x: f32, energy| x / energy.sqrt());
        } else if self.beta == 0.75 {
            return map2(cx, [x, energy], |x: f32, energy| {
                x / (energy.sqrt() * energy.sqrt().sqrt())
            });
        }
        let power = Loop::binary(pow).or_where_nan(f64::powf).costing(16);
        let powers = map(cx, &power, &[energy, &Tensor::scalar(-self.beta)], x.dtype())?;
        map2(cx, [x, &powers], |x: f32, power| x * power)
    }

    fn backward(self, cx: &Cx, [dy, x, y]: [Tensor; 3]) -> Result<Tensor> {
        same_shapes(&[&dy, &x]).and(same_shapes(&[&dy, &y]))?;
        let energy = self.energy(cx, &x)?;
        let shares = map3(cx, [&dy, &y, &energy], |dy: f32, y, energy| dy * y / energy)?;
        let shared = self.neighbours(cx, &shares, 0.0, -2.0 * self.alpha * self.beta)?;
        map3(cx, [&self.damp(cx, &dy, &energy)?, &x, &shared], |own: f32, x, shared| {
            own + x * shared
        })
    }
}
