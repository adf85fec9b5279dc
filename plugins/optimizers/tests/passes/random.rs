//! No pass changes a random graph's results, its side effects, or whether an assertion fails.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::harness::{RUNTIME, Trial, difference};

const FUNCTIONS: &str = "
    layer { return Relu(BatchMatMulV2(arg[], rand[3, 3])) }
    bump { h = handle[]; x = arg[]; await AssignAddVariableOp(h, [1.0, 0.5, 2.0]); return Neg(x) }
    peek { h = handle[]; return Mul(arg[], ReadVariableOp(h, dtype=float32)) }
    cond { i = int[]; x = arg[]; y = arg[]; return Less(i, 2) }
    body { i = int[]; x = arg[]; y = arg[]; return AddV2(i, 1), AddV2(x, Tanh(y)), y }";

/// Every value has the shape [2, 3, 3]. `A` and `B` are earlier ones, and `#` is a new name.
const PURE: &[&str] = &[
    "Identity(A)",
    "IdentityN(A, B):1",
    "Neg(A)",
    "Relu(A)",
    "Tanh(A)",
    "Log(A)",
    "AddV2(A, B)",
    "AddV2(A, 0.0)",
    "Sub(A, B)",
    "Sub(rand[3], A)",
    "Mul(A, B)",
    "Mul(A, 1.0)",
    "Mul(A, 0.0)",
    "Mul(rand[3], A)",
    "Mul(A, rand[3, 1])",
    "Mul(A, Sigmoid(A))",
    "Mul(A, Sigmoid(B))",
    "RealDiv(A, pos[1, 1, 3])",
    "Pow(Tanh(A), 3.0)",
    "BiasAdd(A, rand[3])",
    "rand[2, 3, 3]",
    "Fill(Shape(A), 0.5)",
    "Reshape(A, Shape(B))",
    "Mul(A, Cast(Rank(B), DstT=float32))",
    "Transpose(A, [0, 2, 1])",
    "Transpose(Tanh(Transpose(A, [2, 0, 1])), [1, 0, 2])",
    "AddV2(B, Mean(A, [1], keep_dims=true))",
    "AddV2(B, ExpandDims(StridedSlice(A, [0, -1], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2), 1))",
    "BatchMatMulV2(A, rand[3, 3])",
    "BatchMatMulV2(Tanh(A), B)",
    "Reshape(MatMul(Reshape(A, [-1, 3]), rand[3, 3]), Shape(B))",
    "BatchMatMulV2(Softmax(AddV2(BatchMatMulV2(Tanh(A), x0, adj_y=true), x1)), B)",
    "Squeeze(Conv2D(ExpandDims(A, 1), rand[1, 3, 3, 3], strides=[1, 1, 1, 1], padding='SAME'), squeeze_dims=[1])",
    "Mul(# := Sub(A, Mean(A, -1, keep_dims=true)), Rsqrt(AddV2(Mean(Square(#), -1, keep_dims=true), 0.5)))",
    "PartitionedCall(A, f=layer, Tout=[float32])",
    "If(FLAG, A, then_branch=layer, else_branch=layer, Tout=[float32])",
    "While(0, A, B, cond=cond, body=body):1",
    "Merge(Neg(# := Switch(A, FLAG)), Mul(Exp(Tanh(#:1)), Identity(2.0, ^Identity(#:1))))",
    "Merge(Fill(Shape(# := Switch(A, FLAG)), 1.0), AddV2(#:1, B))",
    "Identity(A, ^B)",
    "Neg(A, ^NoOp(^B))",
    "Identity(A, ^Assert(true, B))",
    "AddV2(A, Identity(1.0, ^Assert(SAFE, B)))",
    "EnsureShape(A, shape=[2, ?, 3])",
];

/// These come after `S`, the last one that touched the variable, so that no graph has a race.
const STATEFUL: &[&str] = &[
    "Mul(A, ReadVariableOp(v, dtype=float32, ^S))",
    "Identity(A, ^AssignAddVariableOp(v, rand[3], ^S))",
    "Fill(Shape(Identity(A, ^AssignVariableOp(v, Tanh(Sum(S, [0, 1]))))), 1.0)",
    "Identity(A, ^AssignSubVariableOp(v, Cast(Shape(S), DstT=float32)))",
    "StatefulPartitionedCall(v, A, f=bump, Tout=[float32], ^S)",
    "StatefulPartitionedCall(v, S, f=peek, Tout=[float32])",
    "If(FLAG, v, A, then_branch=bump, else_branch=peek, Tout=[float32], ^NoOp(^S))",
];

const FLAGS: [&str; 4] = ["true", "false", "yes", "no"];

/// A template, how far back `A` and `B` are, and a choice of flag.
type Step = (usize, usize, usize, usize);

fn write(steps: &[Step], fetches_state: bool) -> String {
    let mut text =
        format!("{FUNCTIONS}\nx0 = arg[?2, 3, 3]; x1 = arg[?2, ?3, 3]; yes = yes[]; no = no[];\n");
    let mut state = "x0".to_owned();
    for (index, &(template, a, b, flag)) in (2_usize..).zip(steps) {
        let [a, b] = [a, b].map(|back| format!("x{}", index.saturating_sub(1 + back)));
        let form = PURE.get(template).unwrap_or_else(|| &STATEFUL[template - PURE.len()]);
        let mut value = String::new();
        for word in form.split_inclusive(|c: char| !c.is_alphanumeric() && c != '#') {
            let (word, end) = word.split_at(word.len() - 1);
            value += match word {
                "A" => &a,
                "B" => &b,
                "S" => &state,
                "FLAG" => FLAGS[flag % FLAGS.len()],
                "SAFE" => ["no", "yes", "yes"][flag % 3],
                _ => word,
            };
            value += end;
        }
        text += &format!("x{index} = {};\n", value.replace('#', &format!("t{index}")));
        if template >= PURE.len() {
            state = format!("x{index}");
        }
    }
    let last = steps.len() + 1;
    text + &format!("return x{last}, x{}", last / 2)
        + &if fetches_state { format!(", {state}") } else { String::new() }
}

fn passes() -> impl Strategy<Value = String> {
    let names = RUNTIME.passes().into_iter().map(|pass| pass.def.name.to_string());
    let alone_or_without = names.flat_map(|name| [format!("none,+{name}"), format!("-{name}")]);
    prop_oneof![Just(String::new()), prop::sample::select(alone_or_without.collect::<Vec<_>>())]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn passes_change_no_outcome(
        steps in prop::collection::vec((0..PURE.len() + STATEFUL.len(), 0..2_usize, 0..5_usize, 0..12_usize), 1..14),
        fetches_state: bool,
        passes in passes(),
    ) {
        let text = write(&steps, fetches_state);
        let trial = Trial::new(&RUNTIME, &text, &passes);
        let want = Trial::new(&RUNTIME, &text, "none").run();
        let is_assertion = |error: &tenon_abi::Status| error.message().contains("assertion failed");
        prop_assert!(want.as_ref().err().is_none_or(is_assertion), "{text}\n{want:?}");
        prop_assert_eq!(trial.optimized().err(), None, "{}", text);
        prop_assert_eq!(difference(&trial.run(), &want), None, "{}", text);
    }
}
