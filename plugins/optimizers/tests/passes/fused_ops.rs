//! Each fused op's kernel and shape function against its expansion.

use tenon_abi::Node;
use tenon_formats::graph::GraphFile;
use tenon_runtime::{Options, Passes, Phase, Session};

use crate::harness::{RUNTIME, Trial, difference};

const ACTIVATIONS: [&str; 10] = [
    "Identity",
    "Relu",
    "Relu6",
    "LeakyRelu",
    "Sigmoid",
    "Tanh",
    "Silu",
    "HardSwish",
    "Gelu",
    "GeluTanh",
];

const WINDOWS: [&str; 3] = [
    "strides=[1, 1, 1, 1], padding='SAME'",
    "strides=[1, 2, 2, 1], padding='EXPLICIT', explicit_paddings=[0, 0, 0, 1, 2, 1, 0, 0]",
    "strides=[1, 1, 1, 1], padding='VALID', dilations=[1, 2, 3, 1]",
];

fn compare(call: &str) {
    let trial = Trial::new(&RUNTIME, &format!("return {call}"), "none");
    let fused = trial.callable.run(&trial.inputs).unwrap_or_else(|error| panic!("{call}: {error}"));
    let snapshot = |phase| trial.callable.snapshot(phase, None).unwrap();

    let expanded = snapshot(Phase::Standard).function;
    let is_fused = |node: &Node| node.op().starts_with("_Tenon");
    assert!(!expanded.nodes().iter().any(is_fused), "{call} did not expand");
    let mut options = Options::default();
    options.passes = Passes::none();
    let session = Session::new(&RUNTIME, GraphFile::default(), &options);
    let want = session.compile(expanded).unwrap().run(&trial.inputs);

    let imported = snapshot(Phase::Imported);
    let position = imported.function.nodes().iter().position(is_fused).unwrap();
    assert_eq!(imported.outputs[position][0].shape, fused[0].shape().into(), "{call}");
    assert_eq!(difference(&Ok(fused), &want), None, "{call}");
}

#[test]
fn activations() {
    for name in ACTIVATIONS {
        let attrs = format!("activation='{name}', alpha=0.3");
        compare(&format!("_TenonActivation(Mul(arg[3, 19], 8.0), {attrs})"));
        compare(&format!("_TenonDense(arg[5, 9], rand[9, 17], rand[17], {attrs})"));
    }
}

#[test]
fn dense() {
    compare("_TenonDense(arg[4], rand[4, 3], rand[3])");
    compare("_TenonDense(arg[2, 3, 4], arg[4, 3], arg[3], arg[2, 3, 3], activation='Relu')");
    compare("_TenonDense(arg[1, 4], rand[4, 3], rand[3], arg[2, 5, 3])");
    compare(
        "_TenonDense(arg[2, 4], rand[3, 4], rand[3], transpose_b=true, scales=[0.5, -2.0, 3.5])",
    );
    compare("_TenonDense(arg[0, 4], rand[4, 3], rand[3], scales=[0.5, -2.0, 3.5])");
}

#[test]
fn convolutions() {
    for window in WINDOWS {
        let (x, attrs) = ("arg[2, 7, 8, 3]", format!("{window}, activation='Silu'"));
        compare(&format!(
            "_TenonConv2D({x}, rand[3, 3, 3, 2], rand[2], scales=[0.5, -2.5], {attrs})"
        ));
        compare(&format!("_TenonConv2D({x}, rand[1, 2, 3, 5], rand[5], arg[2, 1, 1, 5], {attrs})"));
        compare(&format!("_TenonDepthwiseConv2D({x}, rand[3, 3, 3, 2], rand[6], {attrs})"));
        compare(&format!(
            "_TenonExpandDepthwise({x}, rand[1, 1, 3, 18], rand[18], rand[3, 3, 18, 1], rand[18],
                expand_activation='Relu6', {attrs})"
        ));
    }
}

#[test]
fn layer_norm() {
    compare("_TenonLayerNorm(arg[2, 3, 21], rand[21], rand[21], epsilon=0.01)");
}

#[test]
fn attention() {
    let operands = "arg[1, 3, 2, 4], arg[1, 5, 2, 4], arg[1, 5, 2, 6], scale=0.7";
    for (rest, masks, gates) in
        [("", 0, 0), ("arg[5],", 1, 0), ("arg[4, 1, 1, 5], arg[3, 5],", 1, 1)]
    {
        compare(&format!(
            "_TenonAttention({operands}, {rest} num_masks={masks}, num_gates={gates})"
        ));
    }
}

#[test]
fn elementwise() {
    compare(
        "_TenonElementwise(arg[2, 1, 5], arg[3, 1], 2.0,
            ops=[Sub, Gelu, Mul, SquaredDifference], operands=[0, 1, 3, -1, 4, 2, 5, 3])",
    );
}

#[test]
fn recurrence() {
    compare(
        "_TenonRecurrence(arg[4, 2, 10], rand[5, 10], arg[2, 5], arg[2, 5], results=[7, 6],
            ops=[Sigmoid, Mul, AddV2, Tanh], operands=[0, -1, 4, 3, 5, 1, 6, -1])",
    );
}
