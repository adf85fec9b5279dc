//! The fused ops, written in standard ones.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tenon_abi::{Expand, Node, Output, Result, Tensor, bail, ensure, status};

type Outputs = Result<Vec<Output>>;

/// The most steps that a recurrence is unrolled to, and the most values that one step may compute.
const MAX_UNROLLED: usize = 4096;
const MAX_STEP_VALUES: usize = 64;

pub(super) fn activation(op: &mut Expand) -> Outputs {
    Ok(vec![activate(op, &op.node.attr::<String>("activation")?, op.node.inputs()[0])?])
}

pub(super) fn dense(op: &mut Expand) -> Outputs {
    let (x, transposed) = (op.node.inputs()[0], op.node.attr::<bool>("transpose_b")?);
    let weights = scaled_weights(op, transposed)?;
    let matmul = |x| Node::new("MatMul", &[x, weights]).with_attr("transpose_b", transposed);
    let product = match op.inputs[0].shape.rank() {
        Some(1) => {
            let axis = op.patch.constant(Tensor::scalar(0));
            let row = call(op, "ExpandDims", &[x, axis]);
            let row = op.patch.add(matmul(row));
            Node::new("Squeeze", &[row]).with_attr("squeeze_dims", vec![0i64])
        }
        Some(2) => matmul(x),
        _ => Node::new("BatchMatMulV2", &[x, weights]).with_attr("adj_y", transposed),
    };
    epilogue(op, product, 2)
}

pub(super) fn conv(op: &mut Expand) -> Outputs {
    let filter = scaled_weights(op, false)?;
    epilogue(op, windowed(op, "Conv2D", &[op.node.inputs()[0], filter]), 2)
}

pub(super) fn depthwise(op: &mut Expand) -> Outputs {
    epilogue(op, windowed(op, "DepthwiseConv2dNative", &op.node.inputs()[..2]), 2)
}

pub(super) fn expand_depthwise(op: &mut Expand) -> Outputs {
    let inputs = op.node.inputs();
    let pointwise = Node::new("Conv2D", &inputs[..2]).with_attr("strides", vec![1i64; 4]);
    let wide = op.patch.add(pointwise.with_attr("padding", "VALID"));
    let wide = call(op, "AddV2", &[wide, inputs[2]]);
    let wide = activate(op, &op.node.attr::<String>("expand_activation")?, wide)?;
    epilogue(op, windowed(op, "DepthwiseConv2dNative", &[wide, inputs[3]]), 4)
}

pub(super) fn layer_norm(op: &mut Expand) -> Outputs {
    let inputs = op.node.inputs();
    let last_axis = op.patch.constant(Tensor::vector(&[-1]));
    let mean = |x| Node::new("Mean", &[x, last_axis]).with_attr("keep_dims", true);
    let centre = op.patch.add(mean(inputs[0]));
    let centred = call(op, "Sub", &[inputs[0], centre]);
    let squares = call(op, "Square", &[centred]);
    let variance = op.patch.add(mean(squares));
    let variance = with_number(op, "AddV2", variance, op.node.attr("epsilon")?);
    let inverse = call(op, "Rsqrt", &[variance]);
    let normal = call(op, "Mul", &[centred, inverse]);
    let scaled = call(op, "Mul", &[normal, inputs[1]]);
    Ok(vec![call(op, "AddV2", &[scaled, inputs[2]])])
}

pub(super) fn attention(op: &mut Expand) -> Outputs {
    let inputs = op.node.inputs();
    let (masks, gates) = inputs[3..].split_at(op.node.attr("num_masks")?);
    let swap = op.patch.constant(Tensor::vector(&[0, 2, 1, 3]));
    let [query, key, value] = [0, 1, 2].map(|input| call(op, "Transpose", &[inputs[input], swap]));
    let scores = op.patch.add(Node::new("BatchMatMulV2", &[query, key]).with_attr("adj_y", true));
    let scores = with_number(op, "Mul", scores, op.node.attr("scale")?);
    let scores = gates.iter().fold(scores, |scores, &gate| call(op, "Mul", &[scores, gate]));
    let scores = masks.iter().fold(scores, |scores, &mask| call(op, "AddV2", &[scores, mask]));
    let weights = call(op, "Softmax", &[scores]);
    let mixed = call(op, "BatchMatMulV2", &[weights, value]);
    Ok(vec![call(op, "Transpose", &[mixed, swap])])
}

pub(super) fn elementwise(op: &mut Expand) -> Outputs {
    Ok(run_program(op, op.node.inputs().to_vec())?.pop().into_iter().collect())
}

/// An expansion cannot define a loop's functions, so this one is unrolled.
pub(super) fn recurrence(op: &mut Expand) -> Outputs {
    let size = |input: usize, axis: usize| op.inputs[input].shape.dims()?.get(axis)?.size();
    let (Some(length @ 1..=MAX_UNROLLED), Some(units @ 1..), Some(columns)) =
        (size(0, 0), size(1, 0), size(1, 1))
    else {
        bail!(Unimplemented, "it expands only for known weights and 1 to {MAX_UNROLLED} steps");
    };
    let (inputs, gates) = (op.node.inputs(), columns / units);
    let results: Vec<usize> = op.node.attr("results")?;
    let values = gates + results.len() + op.node.attr::<Vec<String>>("ops")?.len();
    ensure!(values <= MAX_STEP_VALUES, "a step has over {MAX_STEP_VALUES} gates, states and ops");
    ensure!(results.len() == inputs.len() - 2, "each state needs one result");
    let steps =
        op.patch.add_node(Node::new("Unpack", &inputs[..1]).with_attr("num", length as i64));
    let axis = op.patch.constant(Tensor::scalar(1));
    let (mut states, mut sequence) = (inputs[2..].to_vec(), Vec::new());
    for step in 0..length {
        let product = call(op, "MatMul", &[states[0], inputs[1]]);
        let sum = call(op, "AddV2", &[steps.output(step), product]);
        let split = Node::new("Split", &[axis, sum]).with_attr("num_split", gates as i64);
        let split = op.patch.add_node(split);
        let values =
            run_program(op, (0..gates).map(|gate| split.output(gate)).chain(states).collect())?;
        let next: Option<_> = results.iter().map(|&result| values.get(result).copied()).collect();
        states = next.ok_or_else(|| status!(InvalidArgument, "a result is no value"))?;
        sequence.push(states[0]);
    }
    Ok([call(op, "Pack", &sequence)].into_iter().chain(states).collect())
}

/// Appends to `values` the result of each of the node's `ops`.
fn run_program(op: &mut Expand, mut values: Vec<Output>) -> Outputs {
    let (names, operands): (Vec<String>, Vec<i64>) =
        (op.node.attr("ops")?, op.node.attr("operands")?);
    ensure!(operands.len() == 2 * names.len(), "each op needs two operands");
    for (name, pair) in names.iter().zip(operands.chunks(2)) {
        let value = |index: i64| {
            let value = usize::try_from(index).ok().and_then(|index| values.get(index).copied());
            value.ok_or_else(|| status!(InvalidArgument, "{name} reads the unknown value {index}"))
        };
        let result = match pair[1] {
            -1 => activate(op, name, value(pair[0])?)?,
            second => call(op, name, &[value(pair[0])?, value(second)?]),
        };
        values.push(result);
    }
    Ok(values)
}

fn call(op: &mut Expand, name: &str, inputs: &[Output]) -> Output {
    op.patch.add(Node::new(name, inputs))
}

fn with_number(op: &mut Expand, name: &str, x: Output, number: f32) -> Output {
    let number = op.patch.constant(Tensor::scalar(number));
    call(op, name, &[x, number])
}

/// A convolution with the fused node's strides, dilations and padding.
fn windowed(op: &Expand, name: &str, inputs: &[Output]) -> Node {
    let mut node = Node::new(name, inputs);
    for (attr, value) in op.node.attrs.iter() {
        if matches!(attr, "strides" | "dilations" | "padding" | "explicit_paddings") {
            node.attrs.set(attr, value.clone());
        }
    }
    node
}

/// The weights times the `scales`. Output channels are the last axis, or the first of two.
fn scaled_weights(op: &mut Expand, transposed: bool) -> Result<Output> {
    let (weights, scales) = (op.node.inputs()[1], op.node.attr::<Vec<f32>>("scales")?);
    if scales.is_empty() {
        return Ok(weights);
    }
    let shape = if transposed { &[scales.len(), 1][..] } else { &[scales.len()] };
    let scales = op.patch.constant(Tensor::from_slice(shape, &scales)?);
    Ok(call(op, "Mul", &[weights, scales]))
}

/// Adds to `product` the inputs from `bias` on, and applies the activation.
fn epilogue(op: &mut Expand, product: Node, bias: usize) -> Outputs {
    let product = op.patch.add(product);
    let terms = &op.node.inputs()[bias..];
    let sum = terms.iter().fold(product, |sum, &term| call(op, "AddV2", &[sum, term]));
    Ok(vec![activate(op, &op.node.attr::<String>("activation")?, sum)?])
}

/// Applies an activation, or any op of one input.
fn activate(op: &mut Expand, name: &str, x: Output) -> Result<Output> {
    let gate = match name {
        "Identity" => return Ok(x),
        "LeakyRelu" => {
            let alpha: f32 = op.node.attr("alpha")?;
            return Ok(op.patch.add(Node::new(name, &[x]).with_attr("alpha", alpha)));
        }
        "Silu" => call(op, "Sigmoid", &[x]),
        "HardSwish" => {
            let shifted = with_number(op, "AddV2", x, 3.0);
            let clipped = call(op, "Relu6", &[shifted]);
            with_number(op, "RealDiv", clipped, 6.0)
        }
        "Gelu" => {
            let scaled = with_number(op, "Mul", x, -FRAC_1_SQRT_2);
            let tail = call(op, "Erfc", &[scaled]);
            with_number(op, "Mul", tail, 0.5)
        }
        "GeluTanh" => {
            let square = call(op, "Square", &[x]);
            let cube = call(op, "Mul", &[square, x]);
            let cube = with_number(op, "Mul", cube, 0.044715);
            let sum = call(op, "AddV2", &[x, cube]);
            let scaled = with_number(op, "Mul", sum, FRAC_2_PI.sqrt());
            let tanh = call(op, "Tanh", &[scaled]);
            let shifted = with_number(op, "AddV2", tanh, 1.0);
            with_number(op, "Mul", shifted, 0.5)
        }
        _ => return Ok(call(op, name, &[x])),
    };
    Ok(call(op, "Mul", &[x, gate]))
}
