use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tenon_abi::{DType, Function, Node, PartialShape, Tensor};
use tenon_runtime::{Callable, Options, Session};

use crate::recorder::{compiled, runtime, warnings};
use crate::sketch::{Sketch, chain, define, floats, reason, run, session};

/// Checks that a function gives the CPU's answers on the compiling device, for each set of inputs.
fn agrees(build: impl Fn(&Session) -> Function, runs: &[Vec<Tensor>]) -> Callable {
    let [plain, clustered] = ["cpu", "recorder"].map(|device| {
        let session = session(&runtime(), device, "none");
        session.compile(build(&session)).unwrap()
    });
    for inputs in runs {
        assert_eq!(clustered.run(inputs).unwrap(), plain.run(inputs).unwrap());
    }
    assert_eq!(warnings(), [""; 0]);
    clustered
}

#[test]
fn a_declined_node_splits_what_would_make_a_cycle() {
    let build = |_: &Session| {
        let mut sketch = Sketch::default();
        let x = sketch.arg(DType::F32);
        let (a, late) = (sketch.op("Abs", &[x]), sketch.op("Neg", &[x]));
        let sine = sketch.op("Sin", &[a]);
        let sum = sketch.op("AddN", &[a, sine, late]);
        sketch.returning(&[sum])
    };
    let callable = agrees(build, &[vec![floats(3)]]);
    assert_eq!(compiled(), ["Abs", "Neg AddN"]);
    assert_eq!(reason(&callable, &[floats(3)], "Sin"), "RECORDER declined it: it has no sine");
    assert!(reason(&callable, &[floats(3)], "Neg").starts_with("it is part of cluster_"));
}

#[test]
fn each_shape_is_compiled_once_while_the_cache_holds_it() {
    let runtime = runtime();
    runtime.set("jit.cache_size", "2").unwrap();
    let callable = session(&runtime, "recorder", "none").compile(chain("Abs")).unwrap();
    let compiles = [1, 2, 1, 3, 1, 2].map(|len| (run(&callable, len), compiled().len()).1);
    assert_eq!(compiles, [1, 1, 0, 1, 0, 1]);
}

#[test]
fn a_fed_shape_is_compiled_in() {
    let build = |_: &Session| {
        let mut sketch = Sketch::default();
        let (x, shape) = (sketch.arg(DType::F32), sketch.arg(DType::I32));
        let y = sketch.op("Reshape", &[x, shape]);
        sketch.returning(&[y])
    };
    let runs = [[2, 3], [3, 2], [2, 3]].map(|shape| vec![floats(6), Tensor::vector(&shape)]);
    agrees(build, &runs);
    assert_eq!(compiled(), ["Reshape"; 2]);
}

#[test]
fn shape_arithmetic_stays_inside_but_a_shape_from_data_is_cut_off() {
    let build = |from_data: bool| {
        let mut sketch = Sketch::default();
        let x = sketch.arg(DType::F32);
        let (x, axis) = (sketch.op("Abs", &[x]), sketch.constant(Tensor::scalar(0)));
        let count = match from_data {
            true => {
                sketch.add(Node::new("ArgMin", &[x, axis]).with_attr("output_type", DType::I32))
            }
            false => sketch.op("Size", &[x]),
        };
        let counts = sketch.op("Pack", &[count]);
        let y = sketch.op("Tile", &[x, counts]);
        sketch.returning(&[y])
    };
    agrees(|_| build(false), &[vec![floats(3)]]);
    assert_eq!(compiled(), ["Abs Size Pack Tile"]);
    agrees(|_| build(true), &[vec![floats(3)]]);
    assert_eq!(compiled(), ["Abs ArgMin", "Pack Tile"]);
}

#[test]
fn side_effects_keep_their_order() {
    let build = |_: &Session| {
        let mut sketch = Sketch::default();
        let x = sketch.arg(DType::F32);
        let typed = |op, inputs: &[_]| Node::new(op, inputs).with_attr("dtype", DType::F32);
        let handle =
            sketch.add(typed("VarHandleOp", &[]).with_attr("shape", PartialShape::default()));
        let before = sketch.op("Abs", &[x]);
        let write = sketch.add(typed("AssignVariableOp", &[handle, before]));
        let waiting = sketch.add(Node::new("Neg", &[before]).with_controls([write.node]));
        let read = sketch.add(typed("ReadVariableOp", &[handle]).with_controls([waiting.node]));
        let y = sketch.op("Mul", &[waiting, read]);
        sketch.returning(&[y])
    };
    agrees(build, &[vec![floats(3)], vec![floats(2)]]);
    assert_eq!(compiled()[..3], ["Abs", "Neg", "Mul"]);
}

#[test]
fn a_branch_not_taken_does_not_kill_its_neighbours() {
    let build = |_: &Session| {
        let mut sketch = Sketch::default();
        let (x, choice) = (sketch.arg(DType::F32), sketch.arg(DType::BOOL));
        let switch = sketch.op("Switch", &[x, choice]).node;
        let shared = sketch.op("Abs", &[x]);
        let sum = sketch.op("AddV2", &[switch.output(0), shared]);
        let product = sketch.op("Mul", &[switch.output(1), shared]);
        let merged = sketch.op("Merge", &[sum, product]);
        sketch.returning(&[merged, shared])
    };
    agrees(build, &[false, true].map(|choice| vec![floats(3), Tensor::scalar(choice)]));
    assert_eq!(compiled(), ["Abs", "AddV2", "Mul"]);
}

/// Three times, applies `op` to x, or with `Tile` repeats it as often as the counter says.
fn repeat(session: &Session, op: &str) -> Function {
    let with_args = || {
        let mut sketch = Sketch::default();
        let args = (sketch.arg(DType::I32), sketch.arg(DType::F32));
        (sketch, args)
    };
    let (mut cond, (i, _)) = with_args();
    let end = cond.constant(Tensor::scalar(4));
    let goes_on = cond.op("Less", &[i, end]);
    let (mut body, (i, x)) = with_args();
    let (one, counts) = (body.constant(Tensor::scalar(1)), body.op("Pack", &[i]));
    let y = body.op(op, &[x, counts][..1 + usize::from(op == "Tile")]);
    let next = [body.op("AddV2", &[i, one]), body.op("Neg", &[y])];
    let mut sketch = Sketch::default();
    let start = [sketch.constant(Tensor::scalar(1)), sketch.arg(DType::F32)];
    let node = Node::new("While", &start)
        .with_attr("cond", define(session, cond.returning(&[goes_on])))
        .with_attr("body", define(session, body.returning(&next)));
    let result = sketch.add(node).node.output(1);
    sketch.returning(&[result])
}

#[test]
fn a_loop_is_compiled_whole_or_else_in_parts() {
    agrees(|session| repeat(session, "Cos"), &[vec![floats(3)]]);
    assert_eq!(compiled(), ["While"]);
    for (op, why) in [("Sin", "it has no sine"), ("Tile", "a value that the loop changes")] {
        let callable = agrees(|session| repeat(session, op), &[vec![floats(3)]]);
        assert!(compiled().iter().any(|ops| ops.ends_with("Neg")));
        assert!(reason(&callable, &[floats(3)], "While").contains(why));
    }
}

#[test]
fn a_function_gets_the_value_of_a_variable_that_the_run_only_reads() {
    let session = session(&runtime(), "recorder", "none");
    let typed = |op, inputs: &[_]| Node::new(op, inputs).with_attr("dtype", DType::F32);
    let variable = typed("VarHandleOp", &[])
        .with_attr("shape", PartialShape::default())
        .with_attr("shared_name", "v");
    let mut assign = Sketch::default();
    let inputs = [assign.add(variable.clone()), assign.arg(DType::F32)];
    let write = assign.add(typed("AssignVariableOp", &inputs));
    assign.add(Node::new("_Effects", &[]).with_controls([write.node]));
    session.compile(assign.returning(&[])).unwrap().run(&[floats(3)]).unwrap();

    let mut body = Sketch::default();
    let (handle, last) = (body.arg(DType::RESOURCE), body.constant(Tensor::scalar(1)));
    let reads = [
        body.add(typed("ReadVariableOp", &[handle])),
        body.add(typed("ResourceGather", &[handle, last])),
    ];
    let product = body.op("Mul", &reads);
    let mut sketch = Sketch::default();
    let call = Node::new("StatefulPartitionedCall", &[sketch.add(variable)])
        .with_attr("f", define(&session, body.returning(&[product])))
        .with_attr("Tout", vec![DType::F32]);
    let y = sketch.add(call);
    let y = session.compile(sketch.returning(&[y])).unwrap().run(&[]).unwrap();
    assert_eq!(y, [Tensor::vector(&[0.125f32, 0.0625, -0.0])]);
    assert_eq!(compiled(), ["StatefulPartitionedCall"]);
}

#[test]
fn a_side_effect_inside_a_function_is_not_compiled() {
    let build = |session: &Session| {
        let mut body = Sketch::default();
        let (x, holds) = (body.arg(DType::F32), body.constant(Tensor::scalar(true)));
        let check = body.op("Assert", &[holds, x]);
        let y = body.add(Node::new("Neg", &[x]).with_controls([check.node]));
        let mut sketch = Sketch::default();
        let call = Node::new("StatefulPartitionedCall", &[sketch.arg(DType::F32)])
            .with_attr("f", define(session, body.returning(&[y])))
            .with_attr("Tout", vec![DType::F32]);
        let y = sketch.add(call);
        sketch.returning(&[y])
    };
    agrees(build, &[vec![floats(3)]]);
    assert_eq!(compiled(), ["Neg"]);
}

#[test]
fn a_list_never_crosses_the_edge_of_a_cluster() {
    let build = |op| {
        let mut sketch = Sketch::default();
        let (x, any) = (sketch.arg(DType::F32), sketch.constant(Tensor::scalar(-1)));
        let typed = |op, inputs: &[_]| Node::new(op, inputs).with_attr("element_dtype", DType::F32);
        let (list, zero) =
            (sketch.op("TensorListFromTensor", &[x, any]), sketch.constant(Tensor::scalar(0)));
        let item = sketch.add(typed("TensorListGetItem", &[list, zero, any]));
        let item = sketch.op(op, &[item]);
        let list = sketch.op("TensorListSetItem", &[list, zero, item]);
        let y = sketch.add(typed("TensorListStack", &[list, any]));
        sketch.returning(&[y])
    };
    agrees(|_| build("Cos"), &[vec![floats(3)]]);
    assert_eq!(compiled().len(), 1);
    let callable = agrees(|_| build("Sin"), &[vec![floats(3)]]);
    assert_eq!(compiled(), [""; 0]);
    assert!(reason(&callable, &[floats(3)], "TensorListStack").contains("outside its cluster"));
}

#[test]
fn a_cluster_that_fails_to_compile_runs_uncompiled_with_one_warning() {
    let runtime = runtime();
    let [plain, clustered] = ["cpu", "recorder"]
        .map(|device| session(&runtime, device, "none").compile(chain("Abs Tan")).unwrap());
    for len in [2, 2, 3] {
        assert_eq!(run(&clustered, len), run(&plain, len));
    }
    assert_eq!(compiled(), ["Abs Tan"; 2]);
    let [warning] = &warnings()[..] else { panic!("expected one warning") };
    assert!(warning.contains("runs uncompiled") && warning.contains("the tangent is broken"));
}

#[test]
fn without_fallback_what_is_not_compiled_is_refused() {
    let mut options = Options::default();
    (options.device, options.fallback) = ("recorder".parse().unwrap(), false);
    let session = Session::new(&runtime(), Default::default(), &options);
    for (ops, why) in [("Tan", "the tangent is broken"), ("Sin", "it has no sine")] {
        let error = session.compile(chain(ops)).unwrap().run(&[floats(2)]).unwrap_err().to_string();
        assert!(error.contains(why) && error.contains("fallback"), "{error}");
    }
}

#[test]
fn an_eager_op_is_compiled_by_itself() {
    let context = tenon_runtime::eager::Context::new(&runtime(), &Default::default()).unwrap();
    let node = Node::new("Neg", &[]).with_device("recorder:0");
    let y = context.op(&node, &[&context.constant(Tensor::scalar(2f32))]).unwrap();
    assert_eq!(y.tensor().unwrap(), Tensor::scalar(-2f32));
    assert_eq!(compiled(), ["Neg"]);
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(11), ..Config::default() })]

    #[test]
    fn random_graphs_give_the_cpus_answers(
        steps in prop::collection::vec((0..6usize, any::<[prop::sample::Index; 3]>()), 1..24),
    ) {
        let build = |_: &Session| {
            let mut sketch = Sketch::default();
            let mut values = vec![sketch.arg(DType::F32)];
            for (kind, picks) in &steps {
                let [a, b, c] = picks.map(|pick| *pick.get(&values));
                let node = match kind {
                    0 | 1 => Node::new("Sin", &[a]),
                    2 => Node::new("Cos", &[a]).with_controls([c.node]),
                    3 => Node::new("Reshape", &[a, sketch.op("Shape", &[b])]),
                    _ => Node::new("Sub", &[a, b]),
                };
                values.push(sketch.add(node));
            }
            sketch.returning(&[values[values.len() / 2], values[values.len() - 1]])
        };
        agrees(build, &[vec![floats(3)], vec![floats(5)]]);
    }
}
