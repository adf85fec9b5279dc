//! Ops: the gradient function against central differences.

use tenon_abi::{DType, Effect, Result, Tensor, bail, ensure};
use tenon_runtime::eager::{Context, ContextOptions, Tape, Value};
use tenon_runtime::{OpSchema, Runtime};

use crate::cases::Case;
use crate::kernels::does_not_count;

/// Ops whose gradient TensorFlow defines as something other than their derivative, or only for
/// inputs of a special form.
const BY_CONVENTION: [&str; 6] = [
    "ClipByValue",
    "DynamicStitch",
    "FakeQuant",
    "ParallelDynamicStitch",
    "QuantizeAndDequantize",
    "SoftmaxCrossEntropyWithLogits",
];
/// Beside a larger sum, such as one with the lowest float in it, a step would be lost in rounding.
const LARGEST_SUM: f64 = 1e6;

pub fn applies_to(op: &OpSchema) -> bool {
    op.effect == Effect::Pure
        && !op.inputs.is_empty()
        && !BY_CONVENTION.iter().any(|name| op.name.starts_with(name))
}

/// Compares, for each real input, the slope of a weighted sum of the first output along one
/// direction. A case does not count where the op has no gradient, or is not smooth.
pub fn judge(runtime: &Runtime, case: &Case) -> Result<()> {
    let is_real = |dtype| matches!(dtype, DType::F32 | DType::F64);
    if !case.output_types.first().is_some_and(|&dtype| is_real(dtype)) {
        bail!(Unimplemented, "its first output is neither float32 nor float64");
    }
    let context = Context::new(runtime, &ContextOptions::default())?;
    // Drawn inputs have ties and zeros, where many ops have a kink.
    let jitter = |(seed, input): (usize, &Tensor)| match context.constant(input.clone()) {
        input if is_real(input.dtype()) => moved(&input, seed + 10, 0.05),
        input => Ok(input),
    };
    let inputs: Vec<Value> = case.inputs.iter().enumerate().map(jitter).collect::<Result<_>>()?;
    let loss =
        |inputs: &[Value]| weighted_sum(&context.op(&case.node, &Vec::from_iter(inputs))?, 1);
    let positions: Vec<usize> =
        (0..inputs.len()).filter(|&at| is_real(inputs[at].dtype())).collect();
    let sources: Vec<&Value> = positions.iter().map(|&at| &inputs[at]).collect();
    let tape = Tape::watching_only(&sources);
    let total = loss(&inputs).map_err(does_not_count)?;
    let gradients = tape.gradient(&total, &sources).map_err(does_not_count)?;

    let is_narrow =
        sources.iter().map(|x| x.dtype()).chain([case.output_types[0]]).any(|t| t == DType::F32);
    let (step, tolerance) = if is_narrow { (2e-3, 2e-2) } else { (1e-6, 1e-4) };
    let (here, mut compared) = (total.item::<f64>()?, false);
    for (at, gradient) in positions.into_iter().zip(gradients) {
        let Some(gradient) = gradient else { continue };
        let (shape, expected) = (gradient.shape()?, inputs[at].shape()?);
        ensure!(shape == expected, "the gradient for input {at} is {shape:?}, not {expected:?}");
        let slope = |step: f64| {
            let mut inputs = inputs.clone();
            inputs[at] = moved(&inputs[at], 2, step)?;
            Ok((loss(&inputs).map_err(does_not_count)?.item::<f64>()? - here) / step)
        };
        let [ahead, behind, far_ahead, far_behind]: [Result<f64>; 4] =
            [1.0, -1.0, 3.0, -3.0].map(|by| slope(by * step));
        let slopes = [ahead?, behind?, far_ahead?, far_behind?];
        let (central, claimed) =
            ((slopes[0] + slopes[1]) / 2.0, weighted_sum(&gradient, 2)?.item::<f64>()?);
        let allowed = tolerance * (1.0 + central.abs());
        if here.abs() < LARGEST_SUM
            && slopes.iter().all(|slope| (slope - central).abs() <= allowed / 4.0)
        {
            ensure!(
                (claimed - central).abs() <= allowed,
                "the slope for input {at} is {central}, not {claimed}"
            );
            compared = true;
        }
    }
    if !compared {
        bail!(Unimplemented, "it is not differentiable, or not smooth at these inputs");
    }
    Ok(())
}

/// Irregular numbers between -1 and 1 in a value's shape, the same for the same seed.
fn pattern(like: &Value, seed: usize) -> Result<Value> {
    let shape = like.shape()?;
    let number = |index: usize| ((index + 1) as f64 * (seed as f64 + 0.37)).powi(2).sin();
    let numbers: Vec<f64> = (0..shape.iter().product()).map(number).collect();
    Ok(like.context().constant(Tensor::from_slice(&shape, &numbers)?))
}

fn moved(value: &Value, seed: usize, by: f64) -> Result<Value> {
    value + (pattern(value, seed)? * by)?.cast(value.dtype())?
}

fn weighted_sum(value: &Value, seed: usize) -> Result<Value> {
    (value.cast(DType::F64)? * pattern(value, seed)?)?.reshape(&[-1])?.sum(&[0])
}
