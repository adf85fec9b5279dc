//! `inspect` and `optimize`.

use serde_json::json;

use crate::command::Desk;
use crate::graphs::{float, node, placeholder, typed, unary};

#[test]
fn inspect_lists_signatures_and_the_ops_that_they_need() {
    let desk = Desk::new();
    desk.tenon("inspect digits").prints(&[
        "signature serving_default",
        "float32[?, 8, 8]",
        "Conv2D",
    ]);
    let graph = &desk.tenon("inspect digits --json").json()["graphs"][0];
    let image = &graph["signatures"]["serving_default"]["inputs"]["image"];
    assert_eq!((&image["dtype"], &image["shape"]), (&json!("float32"), &json!([null, 8, 8])));
    assert_eq!((&graph["ops"]["Conv2D"], &graph["ops"]["SaveV2"]), (&json!(2), &json!(null)));
}

#[test]
fn inspect_shows_a_graph_that_cannot_run() {
    let desk = Desk::with_graph(&unary("Frobnicate"));
    desk.tenon("inspect graph.pbtxt").prints(&["input   x", "output  y", "Frobnicate   no plugin"]);
}

#[test]
fn inspect_draws_the_graph_before_and_after_the_passes() {
    let desk = Desk::new();
    let before = desk.tenon("inspect digits --dot").prints(&["digraph", "cluster_0", "\"Conv2D"]);
    let after = desk.tenon("inspect digits --dot --optimized").prints(&["\"_TenonConv2D"]);
    assert!(after.stdout.matches("->").count() < before.stdout.matches("->").count());
    desk.tenon("inspect digits --nodes --optimized").prints(&["MaxPool", ",4,4,16]"]);
}

#[test]
fn names_stay_text_in_a_drawing() {
    let desk =
        Desk::with_graph(&[placeholder("x", "FLOAT", &[]), float("\"]; evil \\", "Neg", &["x"])]);
    desk.tenon("inspect graph.pbtxt --dot").prints(&[r#"[label="Neg\n\"]; evil \\"];"#]);
}

#[test]
fn optimize_writes_a_frozen_graph_in_standard_ops() {
    for flags in ["", "--optimizers none"] {
        let desk = Desk::new();
        let report = desk.tenon(&format!("optimize digits -o frozen.pb --json {flags}")).json();
        assert_eq!(report["inputs"], json!({ "image": { "tensor": "image:0" } }));
        std::fs::remove_dir_all(desk.path("digits")).unwrap();
        desk.reads_the_digit("frozen.pb", "");
        let ops = desk.tenon("inspect frozen.pb --json").json()["graphs"][0]["ops"].take();
        assert!(ops.as_object().unwrap().keys().all(|op| !op.starts_with('_')), "{ops}");
        assert_eq!(ops["ReadVariableOp"].is_null(), flags.is_empty(), "{ops}");
    }
    Desk::new()
        .tenon("optimize digits -o frozen.pb")
        .prints(&["constant_folding", "Wrote frozen.pb"]);
}

#[test]
fn optimize_refuses_what_a_frozen_graph_cannot_hold() {
    let types = typed("key_dtype", "STRING") + &typed("value_dtype", "INT64");
    let table =
        [node("words", "HashTableV2", &[], &types), node("y", "LookupTableSizeV2", &["words"], "")];
    let desk = Desk::with_graph(&table);
    desk.tenon("optimize graph.pbtxt -o frozen.pb").is_refused(&["table words", "frozen graph"]);
    assert!(!desk.path("frozen.pb").exists());
    let desk = Desk::with_graph(&unary("Frobnicate"));
    desk.tenon("optimize graph.pbtxt -o frozen.pb").is_refused(&["Frobnicate", "--plugin"]);
}
