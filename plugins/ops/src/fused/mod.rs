//! Tenon's fused ops, which the `remapping` pass puts in the place of several standard ones.
//!
//! Each is defined by its expansion: a device needs no kernel for it, a kernel is tested against
//! it, and a graph can be written back for stock TensorFlow. All are `float32` and NHWC.

mod expand;
mod shapes;

use tenon_abi::{Op, Registrar};

const ACTIVATIONS: &str = "{'Identity', 'Relu', 'Relu6', 'LeakyRelu', 'Sigmoid', 'Tanh', 'Silu', \
                           'HardSwish', 'Gelu', 'GeluTanh'} = 'Identity'";

const WINDOW: &str = "strides: list(int); dilations: list(int) = [1, 1, 1, 1]; \
                      padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []";

/// The result is `activation(product * scales + bias + residual)`. There is a scale for each output
/// channel, or none: a kernel applies them as it packs, so that the weights are copied only once.
const EPILOGUE: &str = "num_residuals: int >= 0 = 0; scales: list(float) = []";

fn activated(signature: &str) -> Op {
    Op::new(signature).attrs(&format!("activation: {ACTIVATIONS}; alpha: float = 0.2"))
}

pub(crate) fn register(registrar: &mut Registrar) {
    let ops = [
        activated("_TenonActivation(x: float) -> (y: float)")
            .shape(|op| op.same_shape_as(0))
            .expansion(expand::activation),
        activated(
            "_TenonDense(x: float, weights: float, bias: float, residual: num_residuals * float) \
             -> (y: float)",
        )
        .attrs(EPILOGUE)
        .attrs("transpose_b: bool = false")
        .shape(shapes::dense)
        .expansion(expand::dense),
        activated(
            "_TenonConv2D(input: float, filter: float, bias: float, \
             residual: num_residuals * float) -> (output: float)",
        )
        .attrs(EPILOGUE)
        .attrs(WINDOW)
        .shape(shapes::conv)
        .expansion(expand::conv),
        activated(
            "_TenonDepthwiseConv2D(input: float, filter: float, bias: float) -> (output: float)",
        )
        .attrs(WINDOW)
        .shape(|op| shapes::depthwise(op, 1))
        .expansion(expand::depthwise),
        // A 1x1 convolution, and the depthwise one that the window's attributes describe.
        activated(
            "_TenonExpandDepthwise(input: float, expand_filter: float, expand_bias: float, \
             depthwise_filter: float, depthwise_bias: float) -> (output: float)",
        )
        .attrs(&format!("expand_activation: {ACTIVATIONS}"))
        .attrs(WINDOW)
        .shape(|op| shapes::depthwise(op, 3))
        .expansion(expand::expand_depthwise),
        // Over the last axis.
        Op::new("_TenonLayerNorm(x: float, scale: float, offset: float) -> (y: float)")
            .attrs("epsilon: float")
            .shape(|op| op.same_shape_as(0))
            .expansion(expand::layer_norm),
        // `softmax(query . key * scale * gate + mask) . value`. The three and the result are
        // [batch, position, head, depth]; masks and gates broadcast with [batch, head, query, key].
        Op::new(
            "_TenonAttention(query: float, key: float, value: float, mask: num_masks * float, \
             gate: num_gates * float) -> (output: float)",
        )
        .attrs("num_masks: int >= 0 = 0; num_gates: int >= 0 = 0; scale: float = 1")
        .shape(shapes::attention)
        .expansion(expand::attention),
        // A program of ops and activations. Each has two operands, the second -1 if it takes one:
        // value i < N is input i, and value N + j is the result of op j. The last is the output.
        Op::new("_TenonElementwise(inputs: N * float) -> (output: float)")
            .attrs("N: int >= 1; ops: list(string) >= 1; operands: list(int)")
            .shape(shapes::elementwise)
            .expansion(expand::elementwise),
        // A recurrent layer over `steps` [time, batch, G * units], with states [batch, units]. Each
        // step runs a program as above, whose first values are the G parts of
        // `steps[t] + state 0 * weights` and then the states; `results` are the next states.
        // `sequence` is state 0 after each step.
        Op::new(
            "_TenonRecurrence(steps: float, weights: float, initial: S * float) \
             -> (sequence: float, last: S * float)",
        )
        .attrs("S: int >= 1; ops: list(string); operands: list(int); results: list(int)")
        .shape(shapes::recurrence)
        .expansion(expand::recurrence),
    ];
    ops.into_iter().for_each(|op| registrar.op(op));
}
