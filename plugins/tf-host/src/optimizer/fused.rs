//! The fused ops of TensorFlow's own optimizers, which a plugin's optimizer may look up or emit.
//!
//! Each is written in standard ops, so it runs whether or not the plugin has a kernel for it.

use tenon_abi::{Expand, Node, Op, Output, Registrar, Result, bail, ensure, status};

const FLOATS: &str = "T: {half, bfloat16, float, double}";
const FORMAT: &str = "data_format: {'NHWC', 'NCHW'} = 'NHWC'";
const EPILOGUE: &str = "num_args: int >= 0; fused_ops: list(string) = []; \
                        epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2";
const WINDOW: &str = "strides: list(int); dilations: list(int) = [1, 1, 1, 1]; \
                      padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []";

pub fn register(registrar: &mut Registrar) {
    const TRANSPOSES: &[&str] = &["transpose_a", "transpose_b"];
    const GEOMETRY: &[&str] =
        &["strides", "dilations", "padding", "explicit_paddings", "data_format"];
    let product = Op::new("_FusedMatMul(a: T, b: T, args: num_args * T) -> (product: T)")
        .attrs("transpose_a: bool = false; transpose_b: bool = false")
        .expansion(|op| with_epilogue(op, "MatMul", TRANSPOSES));
    let convolution = Op::new(
        "_FusedConv2D(input: T, filter: T, args: TArgs, host_args: num_host_args * float)
         -> (output: T)",
    )
    .attrs("TArgs: list(type) >= 1; num_host_args: int >= 0 = 0; use_cudnn_on_gpu: bool = true")
    .attrs("filter_format: {'HWIO'} = 'HWIO'")
    .expansion(|op| with_epilogue(op, "Conv2D", GEOMETRY));
    let depthwise = Op::new(
        "_FusedDepthwiseConv2dNative(input: T, filter: T, args: num_args * T) -> (output: T)",
    )
    .expansion(|op| with_epilogue(op, "DepthwiseConv2dNative", GEOMETRY));
    let [convolution, depthwise] =
        [convolution, depthwise].map(|op| op.attrs(WINDOW).attrs(FORMAT));
    for op in [product, convolution, depthwise] {
        registrar.op(op.attrs(FLOATS).attrs(EPILOGUE));
    }

    let normalization = Op::new(
        "_FusedBatchNormEx(x: T, scale: U, offset: U, mean: U, variance: U,
                           side_input: num_side_inputs * T)
         -> (y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U,
             reserve_space_3: U)",
    )
    .attrs("T: {half, bfloat16, float}; U: {float}; epsilon: float = 0.0001")
    .attrs("exponential_avg_factor: float = 1; num_side_inputs: int >= 0 = 0")
    .attrs("activation_mode: string = 'Identity'; is_training: bool = true");
    registrar.op(normalization.attrs(FORMAT).expansion(normalized));
}

/// A node of `op`, with those of the attributes named that `model` has.
fn like(model: &Node, op: &str, inputs: &[Output], attrs: &[&str]) -> Node {
    let shared = attrs.iter().filter_map(|&name| Some((name, model.attrs.find(name)?.clone())));
    shared.fold(Node::new(op, inputs), |node, (name, value)| node.with_attr(name, value))
}

/// `main` on the first two inputs, and then each of the `fused_ops` with its share of the others.
fn with_epilogue(op: &mut Expand, main: &str, attrs: &[&str]) -> Result<Vec<Output>> {
    let (node, (operands, mut args)) = (op.node, op.node.inputs().split_at(2));
    let mut value = op.patch.add(like(node, main, operands, attrs));
    for step in node.attr::<Vec<String>>("fused_ops")? {
        let mut with = |count| {
            let too_few = || status!(InvalidArgument, "it has too few args for its {step}");
            args.split_off(..count).map(|args| [&[value], args].concat()).ok_or_else(too_few)
        };
        value = op.patch.add(match step.as_str() {
            "BiasAdd" => like(node, "BiasAdd", &with(1)?, &["data_format"]),
            "Add" => Node::new("AddV2", &with(1)?),
            "FusedBatchNorm" => {
                like(node, "FusedBatchNorm", &with(4)?, &["epsilon", "data_format"])
                    .with_attr("is_training", false)
            }
            name => activation(node, name, value)?,
        });
    }
    ensure!(args.is_empty(), "it has more args than its fused_ops take");
    Ok(vec![value])
}

fn activation(model: &Node, name: &str, x: Output) -> Result<Node> {
    Ok(match name {
        "Identity" | "Relu" | "Relu6" | "Elu" | "Tanh" | "Sigmoid" => Node::new(name, &[x]),
        "LeakyRelu" => {
            Node::new(name, &[x]).with_attr("alpha", model.attr::<f32>("leakyrelu_alpha")?)
        }
        _ => bail!(Unimplemented, "Tenon cannot run it with {name} fused in"),
    })
}

fn normalized(op: &mut Expand) -> Result<Vec<Output>> {
    let (node, (operands, sides)) = (op.node, op.node.inputs().split_at(5));
    let attrs = ["epsilon", "exponential_avg_factor", "data_format", "is_training"];
    let plain = op.patch.add_node(like(node, "FusedBatchNormV3", operands, &attrs));
    let add = |sum, &side: &Output| op.patch.add(Node::new("AddV2", &[sum, side]));
    let sum = sides.iter().fold(plain.output(0), add);
    let y = op.patch.add(activation(node, &node.attr::<String>("activation_mode")?, sum)?);
    Ok([y].into_iter().chain((1..6).map(|index| plain.output(index))).collect())
}
