//! Recipes for the ops that networks are made of: products, windows and normalisation.

use super::Recipe;
use super::sketch::Sketch;

pub fn recipe(op: &str) -> Option<Recipe> {
    Some(match op {
        "MatMul" => |s| matmul(s, &[], &[]),
        "BatchMatMul" => |s| {
            let batch = [s.dim(3), s.dim(3)];
            matmul(s, &batch, &batch);
        },
        "BatchMatMulV2" | "BatchMatMulV3" => |s| {
            let batch = [s.dim(3), s.dim(3)];
            let (left, right) = (s.part_of(&batch), s.part_of(&batch));
            matmul(s, &left, &right);
        },
        "Einsum" => einsum,
        "BiasAdd" | "BiasAddV1" => |s| {
            let shape = s.any(2, 4);
            s.data(&[shape[if channels_first(s) { 1 } else { shape.len() - 1 }]]);
        },
        "Conv2D" => |s| _ = convolution(s, 2),
        "Conv3D" => |s| _ = convolution(s, 3),
        "Conv2DBackpropInput" => transposed_convolution,
        "DepthwiseConv2dNative" => |s| _ = depthwise(s),
        "MaxPool" | "AvgPool" | "MaxPoolWithArgmax" => |s| pool(s, 2),
        "MaxPool3D" | "AvgPool3D" => |s| pool(s, 3),
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => |s| {
            let channels = s.dim(17);
            image(s, 2, channels);
            (0..3).for_each(|_| s.data(&[channels]));
            s.numbers(&[channels], (0..channels).map(|index| 0.5 + index as f64 / 8.0));
        },
        "SparseSoftmaxCrossEntropyWithLogits" => |s| {
            let shape = s.any(2, 2);
            s.indices(&shape[..1], shape[1]);
        },
        "ResizeBilinear" | "ResizeNearestNeighbor" | "ResizeBicubic" | "ResizeArea" => |s| {
            let (channels, size) = (s.dim(4), [s.between(1, 9), s.between(1, 9)]);
            image(s, 2, channels);
            s.sizes(&size);
        },
        "_TenonDense" => dense,
        "_TenonConv2D" => |s| {
            let channels = convolution(s, 2);
            epilogue(s, &[channels]);
        },
        "_TenonDepthwiseConv2D" => |s| {
            let channels = depthwise(s);
            s.data(&[channels]);
        },
        "_TenonExpandDepthwise" => |s| {
            let (narrow, wide) = (s.dim(9), s.dim(33));
            image(s, 2, narrow);
            let taps = window(s, 2, true);
            let shapes: [&[usize]; 4] =
                [&[1, 1, narrow, wide], &[wide], &[taps[0], taps[1], wide, 1], &[wide]];
            shapes.into_iter().for_each(|shape| s.data(shape));
        },
        "_TenonLayerNorm" => |s| {
            let shape = s.any(1, 3);
            (0..2).for_each(|_| s.data(&shape[shape.len() - 1..]));
            s.set("epsilon", 1e-3);
        },
        "_TenonAttention" => attention,
        "_TenonElementwise" => elementwise,
        _ => return None,
    })
}

fn matrix(rows: usize, columns: usize, transposed: bool) -> [usize; 2] {
    if transposed { [columns, rows] } else { [rows, columns] }
}

fn matmul(s: &mut Sketch, left_batch: &[usize], right_batch: &[usize]) {
    let (rows, depth, columns) = (s.dim(17), s.dim(33), s.dim(33));
    let left = matrix(rows, depth, s.flag("transpose_a") || s.flag("adj_x"));
    let right = matrix(depth, columns, s.flag("transpose_b") || s.flag("adj_y"));
    s.data(&[left_batch, &left].concat());
    s.data(&[right_batch, &right].concat());
}

fn einsum(s: &mut Sketch) {
    let equation = s.pick(&["ab,bc->ac", "abc,cde->abde", "aecd,abcd->acbe", "abc->ca", "ab,b->"]);
    let sizes: Vec<usize> = (0..5).map(|_| s.dim(5)).collect();
    let operands: Vec<&str> = equation.split([',', '-']).filter(|x| !x.starts_with('>')).collect();
    for letters in &operands {
        s.data(&letters.bytes().map(|x| sizes[usize::from(x - b'a')]).collect::<Vec<_>>());
    }
    s.set("equation", equation);
    s.set("N", operands.len() as i64);
}

fn channels_first(s: &Sketch) -> bool {
    s.text("data_format").starts_with("NC")
}

/// One number for each axis of an image, in the order of the node's `data_format`.
fn laid_out(s: &Sketch, batch: usize, spatial: &[usize], channels: usize) -> Vec<usize> {
    match channels_first(s) {
        true => [&[batch, channels], spatial].concat(),
        false => [&[batch], spatial, &[channels]].concat(),
    }
}

fn image(s: &mut Sketch, rank: usize, channels: usize) {
    let spatial: Vec<usize> = (0..rank).map(|_| s.between(3, 15 - 3 * rank)).collect();
    let batch = s.dim(3);
    s.data(&laid_out(s, batch, &spatial, channels));
}

/// Sets how a window moves, and returns its size.
fn window(s: &mut Sketch, rank: usize, square_strides: bool) -> Vec<usize> {
    let (side, is_square) = (s.pick(&[1, 3, 3]), !s.one_in(3));
    let taps = (0..rank).map(|_| if is_square { side } else { s.between(1, 3) }).collect();
    let stride = s.between(1, 2);
    let strides: Vec<_> =
        (0..rank).map(|_| if square_strides { stride } else { s.pick(&[1, 1, 2]) }).collect();
    let dilation = if strides.iter().all(|&x| x == 1) && s.one_in(4) { 2 } else { 1 };
    s.set_sizes("strides", &laid_out(s, 1, &strides, 1));
    s.set_sizes("dilations", &laid_out(s, 1, &vec![dilation; rank], 1));
    let mut paddings = Vec::new();
    if s.text("padding") == "EXPLICIT" {
        for most in laid_out(s, 0, &vec![1; rank], 0) {
            paddings.extend([s.between(0, most), s.between(0, most)]);
        }
    }
    s.set_sizes("explicit_paddings", &paddings);
    taps
}

/// Adds an image and a filter, and returns the number of output channels.
fn convolution(s: &mut Sketch, rank: usize) -> usize {
    let (depth, channels) = (s.dim(17).max(1), s.dim(17));
    image(s, rank, depth);
    let taps = window(s, rank, false);
    s.data(&[&taps[..], &[depth, channels]].concat());
    channels
}

fn depthwise(s: &mut Sketch) -> usize {
    let (depth, multiplier) = (s.dim(33).max(1), s.pick(&[1, 1, 2]));
    image(s, 2, depth);
    let taps = window(s, 2, true);
    s.data(&[taps[0], taps[1], depth, multiplier]);
    depth * multiplier
}

fn transposed_convolution(s: &mut Sketch) {
    s.set("padding", "SAME");
    let taps = window(s, 2, false);
    let (batch, depth, channels) = (s.dim(3), s.dim(9), s.dim(9));
    let (strides, size) = (s.node.attr("strides").unwrap_or_default(), s.between(2, 7));
    let strides: Vec<usize> = strides;
    s.sizes(&laid_out(s, batch, &[size, size + 1], depth));
    s.data(&[taps[0], taps[1], depth, channels]);
    let full = laid_out(s, batch, &[size, size + 1], channels);
    s.data(&full.iter().zip(strides).map(|(size, by)| size.div_ceil(by)).collect::<Vec<_>>());
}

fn pool(s: &mut Sketch, rank: usize) {
    let channels = s.dim(17);
    image(s, rank, channels);
    let taps = window(s, rank, false);
    s.set_sizes("ksize", &laid_out(s, 1, &taps, 1));
}

fn dense(s: &mut Sketch) {
    let (depth, channels) = (s.dim(33), s.dim(33));
    let rows: Vec<usize> = (0..s.between(1, 2)).map(|_| s.dim(7)).collect();
    s.data(&[&rows[..], &[depth]].concat());
    s.data(&matrix(depth, channels, s.flag("transpose_b")));
    epilogue(s, &[&rows[..], &[channels]].concat());
}

/// Adds the bias, and maybe scales and a residual of this shape.
fn epilogue(s: &mut Sketch, residual: &[usize]) {
    let channels = residual[residual.len() - 1];
    s.data(&[channels]);
    (0..s.count("num_residuals", 0, 1)).for_each(|_| s.data(residual));
    let scaled = if s.one_in(2) { channels } else { 0 };
    s.set("scales", (0..scaled).map(|index| 1.5 - index as f32 / 8.0).collect::<Vec<_>>());
}

fn attention(s: &mut Sketch) {
    let (batch, heads, queries, keys, depth) = (s.dim(2), s.dim(3), s.dim(9), s.dim(17), s.dim(17));
    [queries, keys, keys].into_iter().for_each(|count| s.data(&[batch, count, heads, depth]));
    let masks = s.count("num_masks", 0, 1);
    for _ in 0..masks + s.count("num_gates", 0, masks) {
        s.broadcasting_to(&[batch, heads, queries, keys]);
    }
    s.set("scale", 0.25);
}

fn elementwise(s: &mut Sketch) {
    let (shape, inputs) = (s.any(0, 4), s.count("N", 1, 3));
    (1..inputs).for_each(|_| s.broadcasting_to(&shape));
    let (mut ops, mut operands) = (Vec::new(), Vec::new());
    // Each step reads the one before, and the first ones read each input, so that all are used.
    for step in 0..inputs + s.between(0, 2) {
        let last = if step == 0 { 0 } else { inputs + step - 1 };
        if step < inputs {
            ops.push(s.pick(&["AddV2", "Sub", "Mul", "Maximum", "SquaredDifference"]));
            operands.extend([last as i64, step as i64]);
        } else {
            ops.push(s.pick(&["Neg", "Abs", "Square", "Erf", "Relu", "Sigmoid", "Tanh", "Gelu"]));
            operands.extend([last as i64, -1]);
        }
    }
    s.set("ops", ops);
    s.set("operands", operands);
}
