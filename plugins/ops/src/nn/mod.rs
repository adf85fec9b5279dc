//! The layers of neural networks.

mod gradient;
mod window;

use tenon_abi::{Dim, Infer, Registrar, Result};

use crate::define::{FLOAT, NUMBER, REAL, define, unchanged};
use crate::dims;

const FORMAT: &str = "data_format: {'NHWC', 'NCHW'} = 'NHWC'";
const ANY_FORMAT: &str = "data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC'";
const LEAKY: &str = "alpha: float = 0.2; T: {half, bfloat16, float, double} = float";
const UP_TO_SINGLE: &str = "T: {half, bfloat16, float}";
const EPSILON: &str = "epsilon: float = 0.0001";
const AVERAGE: &str = "exponential_avg_factor: float = 1";
const TRAINING: &str = "is_training: bool = true";
const LRN: &str = "depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5;
    T: {half, bfloat16, float} = float";
const FORGETFUL: &str = "forget_bias: float = 1; cell_clip: float = 3";
const PEEPHOLE: &str = "use_peephole: bool = false; T: {half, float}";

pub fn register(registrar: &mut Registrar) {
    window::register(registrar);
    define! { registrar, gradient::of;
        Relu "(features: T) -> (activations: T)" ["T: {realnumbertype, qint8}"] => unchanged;
        Relu6 "(features: T) -> (activations: T)" [REAL] => unchanged;
        LeakyRelu "(features: T) -> (activations: T)" [LEAKY] => unchanged;
        Elu | Selu | Softplus | Softsign "(features: T) -> (activations: T)" [FLOAT] => unchanged;
        ReluGrad | Relu6Grad "(gradients: T, features: T) -> (backprops: T)" [REAL] => unchanged;
        LeakyReluGrad "(gradients: T, features: T) -> (backprops: T)" [LEAKY] => unchanged;
        EluGrad | SeluGrad "(gradients: T, outputs: T) -> (backprops: T)" [FLOAT] => unchanged;
        SoftplusGrad | SoftsignGrad "(gradients: T, features: T) -> (backprops: T)"
            [FLOAT] => unchanged;

        BiasAdd "(value: T, bias: T) -> (output: T)" [NUMBER, FORMAT] => bias_add;
        BiasAddV1 "(value: T, bias: T) -> (output: T)" [NUMBER] => bias_add;
        BiasAddGrad "(out_backprop: T) -> (output: T)"
            [NUMBER, FORMAT] => |op| op.set_shape(0, [channels(op)]);

        Softmax "(logits: T) -> (softmax: T)" [FLOAT] => unchanged;
        LogSoftmax "(logits: T) -> (logsoftmax: T)" [FLOAT] => unchanged;
        SoftmaxCrossEntropyWithLogits "(features: T, labels: T) -> (loss: T, backprop: T)"
            [FLOAT] => cross_entropy;
        SparseSoftmaxCrossEntropyWithLogits
            "(features: T, labels: Tlabels) -> (loss: T, backprop: T)"
            [FLOAT, "Tlabels: {int32, int64} = int64"] => |op| losses(op, &dims::ranked::<2>(op, 0)?);
        L2Loss "(t: T) -> (output: T)" [FLOAT] => |op| op.scalars();

        FusedBatchNorm "(x: T, scale: T, offset: T, mean: T, variance: T)
            -> (y: T, batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T)"
            ["T: {float}", EPSILON, AVERAGE, FORMAT, TRAINING] => |op| per_channel(op, 4);
        FusedBatchNormV2 "(x: T, scale: U, offset: U, mean: U, variance: U)
            -> (y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U)"
            [UP_TO_SINGLE, "U: {float}", EPSILON, AVERAGE, FORMAT, TRAINING]
            => |op| per_channel(op, 4);
        FusedBatchNormV3 "(x: T, scale: U, offset: U, mean: U, variance: U)
            -> (y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U,
                reserve_space_3: U)"
            [UP_TO_SINGLE, "U: {bfloat16, float}", EPSILON, AVERAGE, ANY_FORMAT, TRAINING]
            => |op| per_channel(op, 4);
        FusedBatchNormGrad "(y_backprop: T, x: T, scale: T, reserve_space_1: T, reserve_space_2: T)
            -> (x_backprop: T, scale_backprop: T, offset_backprop: T, reserve_space_3: T,
                reserve_space_4: T)"
            ["T: {float}", EPSILON, FORMAT, TRAINING] => |op| per_channel(op, 2);
        FusedBatchNormGradV2
            "(y_backprop: T, x: T, scale: float, reserve_space_1: U, reserve_space_2: U)
             -> (x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_3: U,
                 reserve_space_4: U)"
            [UP_TO_SINGLE, "U: {float}", EPSILON, FORMAT, TRAINING] => |op| per_channel(op, 2);
        FusedBatchNormGradV3
            "(y_backprop: T, x: T, scale: float, reserve_space_1: U, reserve_space_2: U,
              reserve_space_3: U)
             -> (x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_4: U,
                 reserve_space_5: U)"
            [UP_TO_SINGLE, "U: {float}", EPSILON, ANY_FORMAT, TRAINING] => |op| per_channel(op, 2);
        LRN "(input: T) -> (output: T)" [LRN] => unchanged;
        LRNGrad "(input_grads: T, input_image: T, output_image: T) -> (output: T)"
            [LRN] => unchanged;

        LSTMBlockCell "(x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
            -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T)" [FORGETFUL, PEEPHOLE] => cell;
        BlockLSTM
            "(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
             -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T)" [FORGETFUL, PEEPHOLE] => sequence;
        BlockLSTMV2
            "(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
             -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T)"
            ["cell_clip: float = 0", PEEPHOLE] => sequence;
        GRUBlockCell "(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T)
            -> (r: T, u: T, c: T, h: T)" ["T: {float}"] => cell;
    }
}

/// The axis of the first input that holds its channels.
fn channel_axis(op: &Infer) -> Option<usize> {
    let rank = op.dims(0)?.len();
    let channels_first = op.attr("data_format").is_ok_and(|name: String| name.starts_with("NC"));
    (rank >= 2).then(|| if channels_first { 1 } else { rank - 1 })
}

fn channels(op: &Infer) -> Dim {
    op.dims(0).zip(channel_axis(op)).map_or(Dim::UNKNOWN, |(dims, axis)| dims[axis])
}

fn bias_add(op: &mut Infer) -> Result<()> {
    let (Some(dims), Some(axis)) = (op.dims(0), channel_axis(op)) else { return Ok(()) };
    let mut dims = dims.to_vec();
    dims[axis] = dims::merge(dims[axis], dims::ranked::<1>(op, 1)?[0])?;
    op.set_shape(0, dims)
}

/// An output like the first input, and then `count` with one value for each channel.
fn per_channel(op: &mut Infer, count: usize) -> Result<()> {
    unchanged(op)?;
    (1..=count).try_for_each(|output| op.set_shape(output, [channels(op)]))
}

fn cross_entropy(op: &mut Infer) -> Result<()> {
    let (Some(features), Some(labels)) = (op.dims(0), op.dims(1)) else { return Ok(()) };
    losses(op, &dims::broadcast(op, features, labels)?)
}

fn losses(op: &mut Infer, logits: &[Dim]) -> Result<()> {
    op.set_shape(0, logits.iter().copied().take(1))?;
    op.set_shape(1, logits.iter().copied())
}

fn cell(op: &mut Infer) -> Result<()> {
    let state = dims::ranked::<2>(op, 1)?;
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, state))
}

fn sequence(op: &mut Infer) -> Result<()> {
    let ([steps, batch, _], [_, units]) = (dims::ranked(op, 1)?, dims::ranked(op, 2)?);
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, [steps, batch, units]))
}
