//! Convolution, pooling and dilation: the ops that slide a window.

use tenon_abi::{Dim, DimOp, Infer, PartialShape, Registrar, Result, ensure};
use tenon_geometry::Window;

use super::{FORMAT, UP_TO_SINGLE};
use crate::define::{FLOAT, REAL, define, unchanged};
use crate::dims;
use crate::rules::shaped_by;

const FLOAT_OR_INT: &str = "T: {half, bfloat16, float, double, int32}";
const PADDING: &str = "padding: {'SAME', 'VALID'}";
const EXPLICIT: &str = "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []";
const STRIDES: &str = "strides: list(int)";
const CUDNN: &str = "use_cudnn_on_gpu: bool = true";
const DILATIONS: &str = "dilations: list(int) = [1, 1, 1, 1]";
const STRIDES_3D: &str = "strides: list(int) >= 5; padding: {'SAME', 'VALID'}";
const FORMAT_3D: &str = "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'";
const DILATIONS_3D: &str = "dilations: list(int) = [1, 1, 1, 1, 1]";
const POOL: &str = "ksize: list(int) >= 4; strides: list(int) >= 4";
const POOL_3D: &str = "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {'SAME', 'VALID'}";
const POOLED: &str =
    "T: {half, bfloat16, float, double, int32, int64, uint8, int16, int8, uint16, qint8} = float";
const POOL_FORMAT: &str = "data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'";
const WITH_BATCH: &str = "include_batch_in_index: bool = false";
const RATES: &str = "strides: list(int) >= 4; rates: list(int) >= 4";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of_window;
        Conv2D "(input: T, filter: T) -> (output: T)"
            [FLOAT_OR_INT, STRIDES, CUDNN, EXPLICIT, FORMAT, DILATIONS] => |op| convolution(op, 2);
        Conv2DBackpropInput "(input_sizes: int32, filter: T, out_backprop: T) -> (output: T)"
            [FLOAT_OR_INT, STRIDES, CUDNN, EXPLICIT, FORMAT, DILATIONS] => transposed;
        Conv2DBackpropFilter "(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)"
            [FLOAT, STRIDES, CUDNN, EXPLICIT, FORMAT, DILATIONS] => |op| shaped_by(op, 1);
        Conv3D "(input: T, filter: T) -> (output: T)"
            [FLOAT, STRIDES_3D, FORMAT_3D, DILATIONS_3D] => |op| convolution(op, 3);
        Conv3DBackpropInput "(input: T, filter: T, out_backprop: T) -> (output: T)"
            ["T: {half, float, double}", STRIDES_3D, DILATIONS_3D] => unchanged;
        Conv3DBackpropFilter "(input: T, filter: T, out_backprop: T) -> (output: T)"
            ["T: {half, float, double}", STRIDES_3D, DILATIONS_3D] => |op| op.same_shape_as(1);
        Conv3DBackpropInputV2 "(input_sizes: Tshape, filter: T, out_backprop: T) -> (output: T)"
            [FLOAT, STRIDES_3D, FORMAT_3D, DILATIONS_3D, "Tshape: {int32, int64} = int32"]
            => |op| shaped_by(op, 0);
        Conv3DBackpropFilterV2 "(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)"
            [FLOAT, STRIDES_3D, FORMAT_3D, DILATIONS_3D] => |op| shaped_by(op, 1);
        DepthwiseConv2dNative "(input: T, filter: T) -> (output: T)"
            [FLOAT, STRIDES, EXPLICIT, FORMAT, DILATIONS] => depthwise;
        DepthwiseConv2dNativeBackpropInput
            "(input_sizes: int32, filter: T, out_backprop: T) -> (output: T)"
            [FLOAT, STRIDES, EXPLICIT, FORMAT, DILATIONS] => |op| shaped_by(op, 0);
        DepthwiseConv2dNativeBackpropFilter
            "(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)"
            [FLOAT, STRIDES, EXPLICIT, FORMAT, DILATIONS] => |op| shaped_by(op, 1);

        AvgPool "(value: T) -> (output: T)" [POOL, PADDING, FORMAT, FLOAT] => |op| pool(op, 2);
        AvgPoolGrad "(orig_input_shape: int32, grad: T) -> (output: T)"
            [POOL, PADDING, FORMAT, FLOAT] => |op| shaped_by(op, 0);
        AvgPool3D "(input: T) -> (output: T)" [POOL_3D, FORMAT_3D, FLOAT] => |op| pool(op, 3);
        AvgPool3DGrad "(orig_input_shape: int32, grad: T) -> (output: T)"
            [POOL_3D, FORMAT_3D, FLOAT] => |op| shaped_by(op, 0);
        MaxPool "(input: T) -> (output: T)"
            [POOLED, POOL, EXPLICIT, POOL_FORMAT] => |op| pool(op, 2);
        MaxPoolV2 "(input: T, ksize: int32, strides: int32) -> (output: T)"
            [POOLED, PADDING, POOL_FORMAT] => pool_by_inputs;
        MaxPoolGrad "(orig_input: T, orig_output: T, grad: T) -> (output: T)"
            [POOL, EXPLICIT, FORMAT, "T: realnumbertype = float"] => unchanged;
        MaxPoolGradV2
            "(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) -> (output: T)"
            [PADDING, FORMAT, "T: realnumbertype = float"] => unchanged;
        MaxPool3D "(input: T) -> (output: T)"
            [POOL_3D, FORMAT_3D, UP_TO_SINGLE] => |op| pool(op, 3);
        MaxPool3DGrad "(orig_input: TInput, orig_output: TInput, grad: T) -> (output: T)"
            [POOL_3D, FORMAT_3D, "T: {half, bfloat16, float} = float",
             "TInput: {half, bfloat16, float} = float"] => unchanged;
        MaxPoolGradGrad "(orig_input: T, orig_output: T, grad: T) -> (output: T)"
            [POOL, PADDING, FORMAT, REAL] => |op| op.same_shape_as(1);
        MaxPoolGradGradV2
            "(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) -> (output: T)"
            [PADDING, FORMAT, REAL] => |op| op.same_shape_as(1);
        MaxPool3DGradGrad "(orig_input: T, orig_output: T, grad: T) -> (output: T)"
            [POOL_3D, FORMAT_3D, REAL] => |op| op.same_shape_as(1);
        MaxPoolWithArgmax "(input: T) -> (output: T, argmax: Targmax)"
            [POOL, "Targmax: {int32, int64} = int64", PADDING, WITH_BATCH, REAL]
            => |op| pool(op, 2);
        MaxPoolGradWithArgmax "(input: T, grad: T, argmax: Targmax) -> (output: T)"
            [POOL, PADDING, WITH_BATCH, "Targmax: {int32, int64}", REAL] => unchanged;

        Dilation2D "(input: T, filter: T) -> (output: T)" [REAL, RATES, PADDING] => dilation;
        Dilation2DBackpropInput "(input: T, filter: T, out_backprop: T) -> (in_backprop: T)"
            [REAL, RATES, PADDING] => unchanged;
        Dilation2DBackpropFilter "(input: T, filter: T, out_backprop: T) -> (filter_backprop: T)"
            [REAL, RATES, PADDING] => |op| op.same_shape_as(1);
    }
}

/// An input's dimensions, which must be `rank` many.
fn of_rank(op: &Infer, input: usize, rank: usize) -> Result<Vec<Dim>> {
    let dims = op.dims(input).map_or_else(|| vec![Dim::UNKNOWN; rank], <[Dim]>::to_vec);
    ensure!(dims.len() == rank, "input {input} must have rank {rank}, but its shape is {dims:?}");
    Ok(dims)
}

/// Shapes every output as the windows over the first input. It keeps its channels by default.
fn slide(op: &mut Infer, window: &Window, taps: &[Dim], channels: Option<Dim>) -> Result<()> {
    let input = of_rank(op, 0, window.rank())?;
    let (batch, sizes, depth) = window.split("the input", &input)?;
    let counts = window.slides.iter().zip(sizes).zip(taps);
    let counts = counts.map(|((&slide, &size), &taps)| dims::window_count(op, slide, size, taps));
    let shape = window.join(batch, counts.collect::<Result<Vec<_>>>()?, channels.unwrap_or(depth));
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, shape.iter().copied()))
}

fn convolution(op: &mut Infer, spatial_rank: usize) -> Result<()> {
    let filter = of_rank(op, 1, spatial_rank + 2)?;
    slide(op, &Window::of(op.node, spatial_rank)?, &filter, filter.last().copied())
}

fn depthwise(op: &mut Infer) -> Result<()> {
    let [height, width, depth, multiplier] = dims::ranked(op, 1)?;
    let channels = op.combine(DimOp::Mul, depth, multiplier);
    slide(op, &Window::of(op.node, 2)?, &[height, width], Some(channels))
}

fn dilation(op: &mut Infer) -> Result<()> {
    slide(op, &Window::of(op.node, 2)?, &dims::ranked::<3>(op, 1)?, None)
}

fn pool(op: &mut Infer, spatial_rank: usize) -> Result<()> {
    pool_with(op, &Window::of(op.node, spatial_rank)?, &op.attr::<Vec<i64>>("ksize")?)
}

fn pool_by_inputs(op: &mut Infer) -> Result<()> {
    let (Some(sizes), Some(strides)) = (op.integers(1), op.integers(2)) else {
        op.outputs[0].shape = PartialShape::of_rank(4);
        return Ok(());
    };
    pool_with(op, &Window::with_strides(op.node, 2, &strides)?, &sizes)
}

fn pool_with(op: &mut Infer, window: &Window, sizes: &[i64]) -> Result<()> {
    // As in TensorFlow, a graph can hold such a window, which only the kernel refuses.
    if let (2.., _, _) | (_, _, 2..) = window.split("ksize", sizes)? {
        op.outputs[0].shape = PartialShape::of_rank(window.rank());
        return Ok(());
    }
    let taps: Vec<Dim> = window.spatial_sizes("ksize", sizes)?.into_iter().map(Dim::from).collect();
    slide(op, window, &taps, None)
}

/// `input_sizes` is a whole shape, or only a height and a width.
fn transposed(op: &mut Infer) -> Result<()> {
    let window = Window::of(op.node, 2)?;
    let (batch, ..) = window.split("out_backprop", &dims::ranked::<4>(op, 2)?)?;
    let [_, _, depth, _] = dims::ranked(op, 1)?;
    let sizes = dims::spelled(op, 0).unwrap_or_else(|| vec![Dim::UNKNOWN; 4]);
    if sizes.len() == 2 {
        return op.set_shape(0, window.join(batch, sizes, depth));
    }
    let (given, spatial, depth) = window.split("input_sizes", &sizes)?;
    op.set_shape(0, window.join(dims::merge(batch, given)?, spatial.iter().copied(), depth))
}
