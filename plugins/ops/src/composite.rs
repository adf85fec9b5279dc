//! Ops that old exports and TensorFlow's graph tools write, and that are a few other ops in one.

use tenon_abi::{DType, Dim, Expand, Infer, Node, Output, Registrar, Result, Tensor, ensure};

use crate::define::{FLOAT, NUMBER, op, unchanged};
use crate::dims::merge;

type Outputs = Result<Vec<Output>>;

const PADDED: &str =
    "mode: {'REFLECT', 'SYMMETRIC'}; strides: list(int); padding: {'SAME', 'VALID'}";

pub fn register(registrar: &mut Registrar) {
    let images = |op: &mut Infer| op.set_shape(0, [Dim::UNKNOWN; 4]);
    let ops = [
        op(
            "BatchNormWithGlobalNormalization",
            "(t: T, m: T, v: T, beta: T, gamma: T) -> (result: T)",
            &[NUMBER, "variance_epsilon: float; scale_after_normalization: bool"],
            unchanged,
        )
        .expansion(batch_norm),
        op(
            "FusedPadConv2D",
            "(input: T, paddings: int32, filter: T) -> (output: T)",
            &[FLOAT, PADDED],
            images,
        )
        .expansion(|op| pad_and_convolve(op, op.node.inputs()[0])),
        op(
            "FusedResizeAndPadConv2D",
            "(input: T, size: int32, paddings: int32, filter: T) -> (output: T)",
            &["T: {half, float, double}; resize_align_corners: bool = false", PADDED],
            images,
        )
        .expansion(resize_pad_and_convolve),
        op(
            "SparseMatMul",
            "(a: Ta, b: Tb) -> (product: float)",
            &[
                "transpose_a: bool = false; transpose_b: bool = false",
                "a_is_sparse: bool = false; b_is_sparse: bool = false",
                "Ta: {float, bfloat16} = float; Tb: {float, bfloat16} = float",
            ],
            crate::linalg::matmul,
        )
        .expansion(sparse_matmul),
    ];
    ops.into_iter().for_each(|op| registrar.op(op));
}

/// Adds an op that has those of the expanded node's attributes that are named.
fn call(op: &mut Expand, name: &str, inputs: &[Output], attrs: &[&str]) -> Output {
    let mut node = Node::new(name, inputs);
    for (attr, value) in op.node.attrs.iter().filter(|(attr, _)| attrs.contains(attr)) {
        node.attrs.set(attr, value.clone());
    }
    op.patch.add(node)
}

fn cast(op: &mut Expand, x: Output, dtype: DType) -> Output {
    op.patch.add(Node::new("Cast", &[x]).with_attr("DstT", dtype))
}

fn batch_norm(op: &mut Expand) -> Outputs {
    let mut channels = Dim::UNKNOWN;
    for (input, rank) in op.inputs.iter().zip([4, 1, 1, 1, 1]) {
        if let Some(dims) = input.shape.dims() {
            ensure!(dims.len() == rank, "the input must have rank 4, and the others be vectors");
            channels = merge(channels, dims[rank - 1])?;
        }
    }
    let [x, mean, variance, beta, gamma] = [0, 1, 2, 3, 4].map(|input| op.node.inputs()[input]);
    let epsilon = op.patch.constant(Tensor::scalar(op.node.attr::<f32>("variance_epsilon")?));
    let epsilon = cast(op, epsilon, op.inputs[0].dtype);
    let variance = call(op, "AddV2", &[variance, epsilon], &[]);
    let mut gain = call(op, "Rsqrt", &[variance], &[]);
    if op.node.attr("scale_after_normalization")? {
        gain = call(op, "Mul", &[gain, gamma], &[]);
    }
    let centred = call(op, "Sub", &[x, mean], &[]);
    let scaled = call(op, "Mul", &[centred, gain], &[]);
    Ok(vec![call(op, "BiasAdd", &[scaled, beta], &[])])
}

fn resize_pad_and_convolve(op: &mut Expand) -> Outputs {
    let aligned: bool = op.node.attr("resize_align_corners")?;
    let resize = Node::new("ResizeBilinear", &op.node.inputs()[..2]);
    let resized = op.patch.add(resize.with_attr("align_corners", aligned));
    let resized = cast(op, resized, op.inputs[0].dtype);
    pad_and_convolve(op, resized)
}

/// The paddings and the filter are the last two inputs.
fn pad_and_convolve(op: &mut Expand, x: Output) -> Outputs {
    let rest = &op.node.inputs()[op.inputs.len() - 2..];
    let padded = call(op, "MirrorPad", &[x, rest[0]], &["mode"]);
    Ok(vec![call(op, "Conv2D", &[padded, rest[1]], &["strides", "padding"])])
}

/// Both operands are dense tensors; that they hold many zeros is only a hint.
fn sparse_matmul(op: &mut Expand) -> Outputs {
    let operands = [0, 1].map(|input| cast(op, op.node.inputs()[input], DType::F32));
    Ok(vec![call(op, "MatMul", &operands, &["transpose_a", "transpose_b"])])
}
