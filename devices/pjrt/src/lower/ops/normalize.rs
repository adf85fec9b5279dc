//! Batch normalisation and local response normalisation.

use tenon_abi::{Result, ensure};

use super::{all_axes_but, channel_axis};
use crate::hlo::{Reach, Value};
use crate::lower::Op;
use crate::lower::rules::Lower::{Many, One};
use crate::lower::rules::{FLOATS, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", Many(batch_norm).on(FLOATS));
    let gradients = "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3";
    rules.add(gradients, Many(batch_norm_gradient).on(FLOATS).alike(2));
    rules.add("LRN", One(local_norm).on(FLOATS));
}

/// The channels of an op's first input.
struct Channels {
    axis: usize,
    rank: usize,
    count: usize,
    /// How many elements each has.
    population: f64,
}

impl Channels {
    fn of(op: &Op) -> Result<Self> {
        let (axis, shape) = (channel_axis(op)?, op[0].shape());
        ensure!(matches!(shape.len(), 4 | 5), "the input must have rank 4 or 5, not {shape:?}");
        let population = (op[0].len() / shape[axis].max(1)) as f64;
        Ok(Self { axis, rank: shape.len(), count: shape[axis], population })
    }

    fn spread<'p>(&self, vector: Value<'p>) -> Result<Value<'p>> {
        let (shape, count) = (vector.shape(), self.count);
        ensure!(*shape == [count], "expected a number for each of {count} channels, not {shape:?}");
        Ok(vector.along(self.axis, self.rank))
    }

    fn totals<'p>(&self, x: Value<'p>) -> Value<'p> {
        x.sum(&all_axes_but(self.axis, self.rank))
    }
}

fn batch_norm<'p>(op: &Op<'p>) -> Result<Vec<Value<'p>>> {
    let (channels, is_training) = (Channels::of(op)?, op.attr("is_training")?);
    ensure!(op.inputs[1..].iter().all(|input| input.rank() == 1), "the parameters must be vectors");
    let (x, count) = (op[0], channels.population);
    let mean = if is_training { channels.totals(x) / count } else { op[3] };
    let centred = x - channels.spread(mean)?;
    let variance = if is_training { channels.totals(centred * centred) / count } else { op[4] };
    let spread = (channels.spread(variance)? + op.number("epsilon")?).rsqrt();
    let y = centred * (channels.spread(op[1])? * spread) + channels.spread(op[2])?;

    let factor = op.number("exponential_avg_factor")?;
    let running = |old: Value<'p>, new: Value<'p>| match is_training {
        false => Ok(old),
        true if factor == 1.0 => Ok(new),
        true => channels.spread(old).map(|_| old * (1.0 - factor) + new * factor),
    };
    let unbiased = variance * (count / (count - 1.0).max(1.0));
    Ok(vec![y, running(op[3], mean)?, running(op[4], unbiased)?, mean, variance, x.like(0.0)])
}

fn batch_norm_gradient<'p>(op: &Op<'p>) -> Result<Vec<Value<'p>>> {
    let (channels, dy) = (Channels::of(op)?, op[0]);
    let inverse = (channels.spread(op[4])? + op.number("epsilon")?).rsqrt();
    let normal = (op[1] - channels.spread(op[3])?) * inverse;
    let (d_scale, d_offset) = (channels.totals(dy * normal), channels.totals(dy));
    let mut d_normal = dy;
    if op.attr("is_training")? {
        // The batch's own statistics depend on each element too.
        let drift = normal * channels.spread(d_scale)? + channels.spread(d_offset)?;
        d_normal = dy - drift / channels.population;
    }
    let nothing = op.program.zeros(dy.dtype(), &[0]);
    Ok(vec![d_normal * channels.spread(op[2])? * inverse, d_scale, d_offset, nothing, nothing])
}

fn local_norm<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, [.., depth]) = (op[0], op.dims::<4>(0)?);
    let radius = op.attr::<usize>("depth_radius")?.min(depth);
    let mut window = [Reach::POINT; 4];
    window[3] = Reach { taps: 2 * radius + 1, stride: 1, padding: [radius; 2] };
    let energy = (x * x).reduce_window(&window, x.like(0.0), |a, b| a + b);
    Ok(x * (energy * op.number("alpha")? + op.number("bias")?).pow(-op.number("beta")?))
}
