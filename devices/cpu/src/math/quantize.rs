//! Rounding floats to the values that a quantized model could hold.

use tenon_abi::{DType, Prepare, Registrar, Result, Tensor, ensure};

use crate::numeric::{
    Compute, Cx, Real, cast, compute, dispatch, integer, kernels, map_many, map2, map3, rows,
    vectorised,
};
use crate::reduce::{Fold, sum};

pub fn register(registrar: &mut Registrar) {
    let forward =
        "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel";
    kernels(registrar, forward, |node| {
        let quantizer = Quantizer::of(node)?;
        compute(move |cx, [x, min, max]| Ok([quantizer.apply(cx, &x, &min, &max)?]))
    });
    let backward: Vec<String> = forward.split(' ').map(|op| format!("{op}Gradient")).collect();
    kernels(registrar, &backward.join(" "), |node| {
        let quantizer = Quantizer::of(node)?;
        compute(move |cx, inputs| quantizer.gradients(cx, inputs))
    });
    let round_trips = "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4";
    kernels(registrar, round_trips, round_trip);
    kernels(registrar, "Dequantize", dequantize);
}

/// The attributes of a `FakeQuant` op.
struct Quantizer {
    /// The lowest and highest integers.
    levels: [f32; 2],
    /// The range, for the ops that have it as attributes.
    range: Option<[f32; 2]>,
    is_per_channel: bool,
}

/// Evenly spaced values, one of which is zero.
#[derive(Clone, Copy)]
struct Grid {
    low: f32,
    high: f32,
    step: f32,
    per_unit: f32,
}

impl Quantizer {
    fn of(node: &Prepare) -> Result<Self> {
        let bits: i64 = node.attr("num_bits")?;
        ensure!((2..=16).contains(&bits), "num_bits must be between 2 and 16, not {bits}");
        let lowest = if node.attr("narrow_range")? { 1.0 } else { 0.0 };
        let range = node.attr("min").and_then(|min| Ok([min, node.attr("max")?])).ok();
        ensure!(range.is_none_or(|[min, max]: [f32; 2]| min < max), "min must be below max");
        let is_per_channel = node.node.op().contains("PerChannel");
        Ok(Self { levels: [lowest, ((1 << bits) - 1) as f32], range, is_per_channel })
    }

    /// The grid of each channel. A range from zero to zero has none.
    fn grids(&self, x: &Tensor, min: &Tensor, max: &Tensor) -> Result<Vec<Option<Grid>>> {
        let [lowest, highest] = self.levels;
        let grid = |min: f32, max: f32| {
            let step = (max - min) / (highest - lowest);
            let zero = (lowest - min / step).clamp(lowest, highest).round();
            let (low, high) = ((lowest - zero) * step, (highest - zero) * step);
            let per_unit = (highest - lowest) / (max - min);
            (min != 0.0 || max != 0.0).then_some(Grid { low, high, step, per_unit })
        };
        if let Some([min, max]) = self.range {
            return Ok(vec![grid(min, max)]);
        }
        ensure!(x.rank() > 0 || !self.is_per_channel, "a scalar has no channels");
        let shape = &x.shape()[x.rank() - usize::from(self.is_per_channel)..];
        ensure!(
            min.shape() == shape && max.shape() == shape,
            "min and max need the shape {shape:?}"
        );
        let ranges = min.as_slice::<f32>()?.iter().zip(max.as_slice::<f32>()?);
        Ok(ranges.map(|(&min, &max)| grid(min, max)).collect())
    }

    fn apply(&self, cx: &Cx, x: &Tensor, min: &Tensor, max: &Tensor) -> Result<Tensor> {
        let (grids, values) = (self.grids(x, min, max)?, x.as_slice::<f32>()?);
        // TensorFlow divides in one of the three ops, and multiplies in the others.
        let divides = self.range.is_none() && !self.is_per_channel;
        let (lows, highs) =
            (field(&grids, 0.0, |grid| grid.low), field(&grids, 0.0, |grid| grid.high));
        let steps = field(&grids, 0.0, |grid| grid.step);
        let scales =
            field(&grids, 1.0, if divides { |grid| grid.step } else { |grid| grid.per_unit });
        let zeros = field(&grids, 0.0, |grid| (-grid.low * grid.per_unit + 0.5).floor());
        // The fields repeat to the length of a run, so that the loop has no channels to track.
        let width = 1024_usize.next_multiple_of(grids.len().max(1));
        let fields = [lows, highs, steps, scales, zeros]
            .map(|field| field.repeat(width / field.len().max(1)));
        rows(cx, x.shape(), width, 2 * width, |row, to: &mut [f32]| {
            let (len, x) = (to.len(), &values[row * width..][..to.len()]);
            let [lows, highs, steps, scales, zeros] = &fields;
            vectorised(
                #[inline(always)]
                move || {
                    let (lows, highs, steps) = (&lows[..len], &highs[..len], &steps[..len]);
                    let (scales, zeros, x, to) =
                        (&scales[..len], &zeros[..len], &x[..len], &mut to[..len]);
                    for at in 0..len {
                        let (x, low, high, scale) = (x[at], lows[at], highs[at], scales[at]);
                        let x = if x > high { high } else { x };
                        let shifted = if x < low { low } else { x } - low;
                        let level = if divides { shifted / scale } else { shifted * scale };
                        to[at] = (level - zeros[at] + 0.5).floor() * steps[at];
                    }
                },
            );
        })
    }

    /// Gradients pass inside the range; outside it they go to the nearer bound.
    fn gradients(&self, cx: &Cx, [dy, x, min, max]: [Tensor; 4]) -> Result<[Tensor; 3]> {
        super::same_shapes(&[&dy, &x])?;
        let grids = self.grids(&x, &min, &max)?;
        let low =
            Tensor::from_slice(min.shape(), &field(&grids, f32::NEG_INFINITY, |grid| grid.low))?;
        let high =
            Tensor::from_slice(min.shape(), &field(&grids, f32::INFINITY, |grid| grid.high))?;
        let inside =
            map3(cx, [&x, &low, &high], |x: f32, low, high| f32::from((x >= low) & (x <= high)))?;
        let beyond = |a: &Tensor, b: &Tensor| {
            let terms = map3(cx, [&dy, a, b], |dy: f32, a, b| dy * f32::from(a < b))?;
            sum(cx, &terms, &|axis| axis + min.rank() < x.rank())?.reshaped(min.shape())
        };
        Ok([
            map2(cx, [&dy, &inside], |dy: f32, inside| dy * inside)?,
            beyond(&x, &low)?,
            beyond(&high, &x)?,
        ])
    }
}

/// A number of each channel's grid, or `absent` for a channel that has none.
fn field(grids: &[Option<Grid>], absent: f32, of: fn(&Grid) -> f32) -> Vec<f32> {
    grids.iter().map(|grid| grid.as_ref().map_or(absent, of)).collect()
}

/// The axis along which the ranges differ, if they do.
fn channel_axis(node: &Prepare) -> Result<Option<usize>> {
    (node.attr::<i64>("axis")? != -1).then(|| node.attr("axis")).transpose()
}

/// The shape of the ranges, and that in which they broadcast over `x`.
fn channel_shapes(x: &Tensor, axis: Option<usize>) -> Result<(&[usize], Vec<usize>)> {
    let Some(axis) = axis else { return Ok((&[], Vec::new())) };
    ensure!(axis < x.rank(), "axis {axis} is out of range for rank {}", x.rank());
    let mut spread = vec![1; x.rank() - axis];
    spread[0] = x.shape()[axis];
    Ok((&x.shape()[axis..=axis], spread))
}

fn dequantize(node: &Prepare) -> Result<Compute> {
    let (dtype, mode, axis) =
        (node.inputs[0].dtype, node.attr::<String>("mode")?, channel_axis(node)?);
    let steps = 2_f32.powi(8 * dtype.size() as i32);
    let lowest = if matches!(dtype, DType::QU8 | DType::QU16) { 0.0 } else { -steps / 2.0 };
    let (highest, narrow) = (lowest + steps - 1.0, f32::from(node.attr::<bool>("narrow_range")?));
    // An integer stands for `(integer + shift) * step + base`.
    let (is_scaled, is_rounded) = (mode == "SCALED", mode == "MIN_FIRST");
    let shift = if is_scaled { 0.0 } else { -lowest };
    let step = move |min: f32, max: f32| match is_scaled {
        true if lowest == 0.0 => max / highest,
        true => (min / (lowest + narrow)).max(max / highest),
        false => (max - min) / (steps - 1.0),
    };
    let base = move |min: f32, step: f32| match is_scaled {
        true => 0.0,
        false if is_rounded && step != 0.0 => (min / step).round() * step,
        false => min,
    };
    compute(move |cx, [x, min, max]| {
        let (shape, spread) = channel_shapes(&x, axis)?;
        let fit = [&min, &max].iter().all(|bound| bound.len() == shape.iter().product());
        ensure!(fit, "min_range and max_range must have the shape {shape:?}");
        let (min, max) = (min.reshaped(&spread)?, max.reshaped(&spread)?);
        let steps = map2(cx, [&min, &max], step)?;
        let parts = [&cast(cx, &x, DType::F32)?, &steps, &map2(cx, [&min, &steps], base)?];
        Ok([map3(cx, parts, move |x: f32, step, base| (x + shift) * step + base)?])
    })
}

/// The attributes of a `QuantizeAndDequantize` op.
struct RoundTrip {
    is_signed: bool,
    is_narrow: bool,
    has_range: bool,
    rounds_up: bool,
    axis: Option<usize>,
}

fn round_trip(node: &Prepare) -> Result<Compute> {
    let bits: Option<i64> = node.attr("num_bits").ok();
    let trip = RoundTrip {
        is_signed: node.attr("signed_input")?,
        is_narrow: node.attr("narrow_range")?,
        has_range: node.attr("range_given")?,
        rounds_up: node.attr("round_mode").is_ok_and(|mode: String| mode == "HALF_UP"),
        axis: channel_axis(node)?,
    };
    compute(move |cx, [x, min, max, given_bits]| {
        let bits =
            bits.map_or_else(|| integer("num_bits", &given_bits), |bits| Ok(bits as usize))?;
        let limit = if trip.is_signed { 62 } else { 63 };
        ensure!((1..limit).contains(&bits), "num_bits must be positive and below {limit}");
        Ok([dispatch!(floats, x.dtype(), T => trip.apply::<T>(cx, &x, [&min, &max], bits))?])
    })
}

impl RoundTrip {
    fn apply<T: Real>(
        &self,
        cx: &Cx,
        x: &Tensor,
        given: [&Tensor; 2],
        bits: usize,
    ) -> Result<Tensor> {
        let (shape, spread) = channel_shapes(x, self.axis)?;
        let fit = !self.has_range || given.iter().all(|bound| bound.shape() == shape);
        ensure!(fit, "input_min and input_max must have the shape {shape:?}");
        if x.is_empty() {
            return Ok(x.clone());
        }
        let extreme = |fold: Fold<T>| fold.reduce(cx, x, &|axis| Some(axis) != self.axis);
        let [mins, maxes] = match self.has_range {
            true => given.map(Tensor::clone),
            false => [extreme(Fold::MIN_NUMBER)?, extreme(Fold::MAX_NUMBER)?],
        };
        let ranges = mins.as_slice::<T>()?.iter().zip(maxes.as_slice::<T>()?);
        let rise = !self.has_range || ranges.clone().all(|(min, max)| min <= max);
        ensure!(rise, "input_min must not exceed input_max");
        let scales: Vec<[T; 4]> = ranges.map(|(&min, &max)| self.scale((min, max), bits)).collect();
        let field = |index: usize| {
            Tensor::from_slice(&spread, &Vec::from_iter(scales.iter().map(|fields| fields[index])))
        };
        let Self { has_range, rounds_up, .. } = *self;
        let parts = [x, &field(0)?, &field(1)?, &field(2)?, &field(3)?];
        map_many(cx, parts, move |[x, min, max, scale, inverse]: [T; 5]| {
            let x = if has_range { x.smaller(max).larger(min) } else { x } * scale;
            inverse * if rounds_up { (x + T::of(0.5)).floor() } else { x.nearest() }
        })
    }

    /// The range widened to the proportions of the integers', the scale and its inverse.
    fn scale<T: Real>(&self, (min, max): (T, T), bits: usize) -> [T; 4] {
        let count = 2_f64.powi(bits as i32);
        let (lowest, highest) = match self.is_signed {
            true => (T::of(f64::from(self.is_narrow) - count / 2.0), T::of(count / 2.0 - 1.0)),
            false => (T::ZERO, T::of(count - 1.0)),
        };
        let fitting = |level: T, bound: T| match level * bound > T::ZERO {
            true => level / bound,
            false => T::max_value(),
        };
        let (from_min, from_max) = (fitting(lowest, min), fitting(highest, max));
        if from_min < from_max {
            [min, highest * (min / lowest), from_min, min / lowest]
        } else {
            [lowest * (max / highest), max, from_max, max / highest]
        }
    }
}
