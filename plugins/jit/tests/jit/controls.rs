use tenon_abi::{DType, Node, Tensor};
use tenon_runtime::{Callable, Runtime};

use crate::recorder::{compiled, runtime, warnings, without_compiler};
use crate::sketch::{Sketch, chain, define, floats, reason, run, session};

const FOUR: &str = "Abs Cos Neg Exp";

fn with(settings: &[(&str, &str)]) -> Runtime {
    let runtime = runtime();
    for (key, value) in [("cpu_global_jit", "true"), ("lazy", "false")].iter().chain(settings) {
        runtime.set(&format!("jit.{key}"), value).unwrap();
    }
    runtime
}

/// What one run on the CPU compiles.
fn compiles(runtime: &Runtime, passes: &str, ops: &str) -> Vec<String> {
    run(&session(runtime, "cpu", passes).compile(chain(ops)).unwrap(), 3);
    compiled()
}

#[test]
fn the_auto_mode_beats_the_sessions_level() {
    for (auto, level, compiles_it) in [
        ("0", "-auto_clustering", false),
        ("0", "+auto_clustering", true),
        ("1", "-auto_clustering", true),
        ("-1", "+auto_clustering", false),
    ] {
        let seen = compiles(&with(&[("auto", auto)]), level, FOUR);
        assert_eq!(seen, Vec::from_iter(compiles_it.then_some(FOUR)), "{auto} {level}");
    }
}

#[test]
fn the_cpus_nodes_are_taken_only_if_that_is_asked_for() {
    let runtime = with(&[("cpu_global_jit", "false")]);
    assert_eq!(compiles(&runtime, "+auto_clustering", FOUR), [""; 0]);
}

#[test]
fn a_small_cluster_is_left_uncompiled() {
    let ops = "Abs Cos Sin Abs Cos Neg Exp";
    assert_eq!(compiles(&with(&[]), "+auto_clustering", ops), [FOUR]);
    let runtime = with(&[("min_cluster_size", "2")]);
    assert_eq!(compiles(&runtime, "+auto_clustering", ops), ["Abs Cos", FOUR]);
    let callable = session(&runtime, "cpu", "+auto_clustering").compile(chain("Abs")).unwrap();
    assert!(reason(&callable, &[floats(1)], "Abs").contains("jit.min_cluster_size"));
}

#[test]
fn lazy_compilation_waits_until_a_shape_recurs() {
    let session = session(&with(&[("lazy", "true")]), "cpu", "+auto_clustering");
    let callable = session.compile(chain(FOUR)).unwrap();
    let runs = [1, 2, 1, 1].map(|len| (run(&callable, len), compiled().len()));
    assert_eq!(runs.each_ref().map(|run| run.1), [0, 0, 1, 0]);
    assert_eq!(runs[0].0, runs[2].0);
}

#[test]
fn constant_folding_can_be_turned_off() {
    for (folds, expected) in [("true", "Mul"), ("false", "Sqrt Mul")] {
        let mut sketch = Sketch::default();
        let (x, nine) = (sketch.arg(DType::F32), sketch.constant(Tensor::scalar(9f32)));
        let three = sketch.op("Sqrt", &[nine]);
        let y = sketch.op("Mul", &[x, three]);
        let session = session(&with(&[("constant_folding", folds)]), "recorder", "none");
        let callable = session.compile(sketch.returning(&[y])).unwrap();
        assert_eq!(run(&callable, 1), [Tensor::vector(&[-1.5f32])]);
        assert_eq!(compiled(), [expected]);
    }
}

/// `Exp` of a call of `ops` that is marked `jit_compile=True`.
fn marked(runtime: &Runtime, passes: &str, ops: &str) -> Callable {
    let (session, mut sketch) = (session(runtime, "cpu", passes), Sketch::default());
    let call = Node::new("PartitionedCall", &[sketch.arg(DType::F32)])
        .with_attr("f", define(&session, chain(ops)))
        .with_attr("Tout", vec![DType::F32])
        .with_attr("_XlaMustCompile", true);
    let y = sketch.add(call);
    let y = sketch.op("Exp", &[y]);
    session.compile(sketch.returning(&[y])).unwrap()
}

#[test]
fn a_marked_function_is_compiled_and_nothing_else() {
    for (passes, ops, expected) in [
        ("+function_optimization", "Abs Cos", &["Abs Cos"][..]),
        ("none", "Abs Cos", &["PartitionedCall"]),
        ("none", "Abs Sin Cos", &["Abs", "Cos"]),
    ] {
        run(&marked(&runtime(), passes, ops), 2);
        assert_eq!(compiled(), expected);
    }
    assert_eq!(warnings(), [""; 0]);
}

#[test]
fn with_no_compiler_it_runs_uncompiled_and_says_so_once() {
    let runtime = without_compiler();
    for passes in ["+function_optimization", "none", "+auto_clustering"] {
        let y = marked(&runtime, passes, "Abs").run(&[Tensor::scalar(0f32)]).unwrap();
        assert_eq!(y, [Tensor::scalar(1f32)]);
    }
    let [warning] = &warnings()[..] else { panic!("expected one warning") };
    assert!(warning.contains("no compiler is loaded"));
}
