//! Batch normalisation and local response normalisation, with their gradients.

use tenon_abi::{Prepare, Registrar, Result, Tensor, ensure};

use super::Channels;
use crate::math::same_shapes;
use crate::numeric::elementary::pow;
use crate::numeric::{Cx, Loop, add_scaled, compute, dims, kernels, map, map1, map2, map3, rows};
use crate::reduce::sum;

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
        let (count, epsilon) = (self.population(&x)?, self.epsilon);
        let spread = |what, vector: &Tensor| self.channels.spread(what, vector, &x);
        let mean = if self.is_training { self.totals(cx, &x, count)? } else { old_mean.clone() };
        let centred = map2(cx, [&x, &spread("the mean", &mean)?], |x: f32, mean| x - mean)?;
        let variance = match self.is_training {
            true => self.totals(cx, &map1(cx, &centred, |x: f32| x * x)?, count)?,
            false => old_variance.clone(),
        };
        let parts = [&spread("the scale", &scale)?, &spread("the variance", &variance)?];
        let gain =
            map2(cx, parts, move |scale: f32, variance| scale / (variance + epsilon).sqrt())?;
        let parts = [&centred, &gain, &spread("the offset", &offset)?];
        let y = map3(cx, parts, |x: f32, gain, offset| x * gain + offset)?;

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
        let normal = map3(cx, [&x, &mean, &inverse], |x: f32, mean, inverse| (x - mean) * inverse)?;
        let d_scale = self.totals(cx, &map2(cx, [&dy, &normal], |dy: f32, x| dy * x)?, 1.0)?;
        let d_offset = self.totals(cx, &dy, 1.0)?;
        let mut d_normal = dy;
        if self.is_training {
            // The batch's own statistics depend on each element too.
            let parts = [&normal, &spread("a sum", &d_scale)?, &spread("a sum", &d_offset)?];
            let drift = map3(cx, parts, move |x: f32, scale, offset| (x * scale + offset) / count)?;
            d_normal = map2(cx, [&d_normal, &drift], |dy: f32, drift| dy - drift)?;
        }
        let parts = [&d_normal, &spread("the scale", &scale)?, &inverse];
        let dx = map3(cx, parts, |d: f32, scale, inverse| d * scale * inverse)?;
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
        rows(cx, x.shape(), depth, depth.saturating_mul(radius + 1), |pixel, sums: &mut [f32]| {
            let values = &values[pixel * depth..][..depth];
            sums.fill(base);
            add_scaled(sums, factor, values);
            for distance in 1..=radius {
                add_scaled(sums, factor, &values[distance..]);
                add_scaled(&mut sums[distance..], factor, values);
            }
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
