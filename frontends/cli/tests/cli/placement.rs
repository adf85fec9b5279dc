//! Placement, with the simulated accelerator and its two devices.

use serde_json::{Value, json};

use crate::builds::{example, faulty};
use crate::command::{Desk, assert_mentions};
use crate::graphs::{attr, constant, float, float_with, placeholder, unary};

const RUN: &str = "run graph.pbtxt --plugin sim.so --optimizers none --input x=[[-1,2]] --json";

fn desk(nodes: &[String]) -> Desk {
    let x = placeholder("x", "FLOAT", &[-1, 2]);
    Desk::with_graph(&[x, nodes.concat()]).with_library("sim.so", &example("sim"))
}

/// Each step of the run as `op@device`, and the values of `y`.
fn steps(desk: &Desk, flags: &str) -> (Vec<String>, Value) {
    let mut report = desk.tenon(&format!("{RUN} --explain {flags}")).json();
    let nodes = report["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|node| node["op"] != "Const" && node["op"] != "_Retval");
    let step = |node: &Value| format!("{}@{}", node["op"], node["device"]).replace('"', "");
    (nodes.map(step).collect(), report["outputs"]["y"]["values"].take())
}

#[test]
fn copies_are_made_only_at_boundaries() {
    let desk = desk(&[
        float("a", "Relu", &["x"]),
        float("b", "Mul", &["a", "x"]),
        float("c", "Neg", &["b"]),
        float("d", "Abs", &["c"]),
        float("y", "AddV2", &["d", "a"]),
    ]);
    let (steps, y) = steps(&desk, "--device sim:1");
    let want = "_Upload@SIM:1 Relu@SIM:1 Mul@SIM:1 _Download@SIM:1 Neg@CPU:0 Abs@CPU:0 \
                _Upload@SIM:1 AddV2@SIM:1 _Download@SIM:1";
    assert_eq!((steps.join(" ").as_str(), y), (want, json!([[0.0, 6.0]])));
    let log = desk.tenon(&format!("{RUN} --device /device:SIM:1 --verbose")).stderr;
    assert_eq!((log.matches("sim uploads").count(), log.matches("sim downloads").count()), (2, 2));
}

#[test]
fn requests_are_honoured_if_they_can_be_and_are_soft_if_not() {
    let desk = desk(&[
        float_with("a", "Relu", &["x"], "device: '/device:SIM:0'"),
        float_with("b", "Mul", &["a", "a"], "device: '/job:worker/task:0/device:SIM:1'"),
        float_with("c", "Neg", &["b"], "device: '/device:SIM:0'"),
        float_with("d", "Sub", &["c", "x"], "device: '/device:GPU:0'"),
        float_with("y", "AddV2", &["d", "d"], "device: '/device:SIM:7'"),
    ]);
    let (mut steps, y) = steps(&desk, "");
    steps.retain(|step| !step.starts_with('_'));
    assert_eq!(steps.join(" "), "Relu@SIM:0 Mul@SIM:1 Neg@CPU:0 Sub@CPU:0 AddV2@CPU:0");
    assert_eq!(y, json!([[2.0, -12.0]]));
    let text = desk.tenon(&RUN.replace("--json", "--explain")).succeeds().stdout;
    assert_mentions(&text, &["SIM has no kernel for it", "/device:GPU:0, which is not here"]);
}

#[test]
fn a_colocated_node_follows_its_leader() {
    let desk = desk(&[
        float_with("a", "Relu", &["x"], "device: '/device:SIM:1'"),
        float_with("y", "Mul", &["a", "a"], &attr("_class", "list { s: 'loc:@a' }")),
    ]);
    assert_eq!(steps(&desk, "").0.join(" "), "_Upload@SIM:1 Relu@SIM:1 Mul@SIM:1 _Download@SIM:1");
}

#[test]
fn devices_of_several_types_share_a_run() {
    let desk = desk(&[
        float_with("a", "Relu", &["x"], "device: '/device:FAULTY:0'"),
        float("y", "Sub", &["a", "x"]),
    ]);
    let desk = desk.with_library("faulty.so", &faulty());
    let (steps, y) = steps(&desk, "--plugin faulty.so --device sim");
    assert_mentions(&steps.join(" "), &["Relu@FAULTY:0", "Sub@SIM:0"]);
    assert_eq!(y, json!([[1.0, 0.0]]));
}

#[test]
fn the_highest_rank_that_accepts_a_node_wins() {
    let desk = Desk::with_graph(&unary("Softsign")).with_library("faulty.so", &faulty());
    let plugin = |flags: &str| {
        let line = "run graph.pbtxt --plugin faulty.so --input x=[1] --explain --json";
        let mut report = desk.tenon(&format!("{line} {flags}")).json();
        assert_eq!(report["outputs"]["y"]["values"], json!([0.5]));
        report["nodes"][0]["plugin"].take()
    };
    assert_eq!(plugin(""), "faulty");
    assert_eq!(plugin("--set faulty.fault=declines"), "cpu");
}

#[test]
fn weights_are_uploaded_once() {
    let desk = desk(&[
        constant("weights", "FLOAT", &[2, 5], "float_val: 1"),
        float("a", "MatMul", &["x", "weights"]),
        float("b", "MatMul", &["x", "weights"]),
        float("y", "AddV2", &["a", "b"]),
    ]);
    let line = RUN.replacen("run", "bench", 1) + " --device sim --runs 5 --verbose";
    let log = desk.tenon(&line).succeeds().stderr;
    assert!(log.matches("sim uploads 8 bytes").count() > 5, "{log}");
    assert_eq!(log.matches("sim uploads 40 bytes").count(), 1);
}

#[test]
fn no_fallback_lists_what_the_device_lacks_but_allows_shape_arithmetic() {
    let lacking = desk(&[float("a", "Neg", &["x"]), float("y", "Abs", &["a"])]);
    lacking.tenon(&format!("{RUN} --device sim --no-fallback")).is_refused(&["Neg", "Abs", "SIM"]);

    let int32 = crate::graphs::typed("T", "INT32");
    let reshaping = desk(&[
        float("a", "Relu", &["x"]),
        float("shape", "Shape", &["a"]),
        crate::graphs::node("same", "Maximum", &["shape", "shape"], &int32),
        float("y", "Reshape", &["a", "same"]),
    ]);
    let (steps, y) = steps(&reshaping, "--device sim --no-fallback");
    assert_mentions(&steps.join(" "), &["Maximum@CPU:0", "Reshape@SIM:0"]);
    assert_eq!(y, json!([[0.0, 2.0]]));
}

#[test]
fn a_device_that_is_absent_or_full_is_refused() {
    let desk = desk(&[float("y", "Relu", &["x"])]);
    desk.tenon(&format!("{RUN} --device sim:2")).is_refused(&["SIM:2", "found 2"]);
    desk.tenon(&format!("{RUN} --device sim:2 --set sim.devices=3")).succeeds();
    desk.tenon(&format!("{RUN} --device sim --set sim.megabytes=0")).is_refused(&["sim.megabytes"]);
}
