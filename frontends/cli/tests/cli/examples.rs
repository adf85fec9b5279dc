//! The plugins in examples/plugins, built outside the workspace.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::builds::example;
use crate::command::{Desk, checkout};

fn desk(name: &str) -> Desk {
    let desk = Desk::new().with_library("plugin.so", &example(name));
    if let Ok(graph) = fs::read(checkout(&format!("examples/plugins/{name}/graph.pbtxt"))) {
        desk.write("graph.pbtxt", graph);
    }
    desk
}

/// Checks the plugin, and returns how many checks passed.
#[track_caller]
fn check(desk: &Desk, flags: &str) -> u64 {
    desk.tenon(&format!("plugin check plugin.so --json {flags}")).json()["passed"].as_u64().unwrap()
}

#[test]
fn the_accelerator_runs_the_example_model_beside_the_cpu() {
    let desk = desk("sim");
    desk.reads_the_digit("digits", "--plugin plugin.so --device sim --optimizers none");
    desk.reads_the_digit("digits", "--plugin plugin.so --device sim --no-fallback");
    let line = "run digits --input digit.npy --plugin plugin.so --device sim --explain --json";
    let report = desk.tenon(line).json();
    assert_eq!(report["outputs"]["digit"]["values"], json!([8]));
    let nodes = report["nodes"].as_array().unwrap();
    for (op, plugin) in
        [("Conv2D", "sim"), ("MatMul", "sim"), ("Softmax", "sim"), ("ArgMax", "cpu")]
    {
        assert_eq!(nodes.iter().find(|node| node["op"] == op).unwrap()["plugin"], plugin);
    }
    assert!(check(&desk, "") > 50);
}

#[test]
fn a_model_runs_straight_from_a_zip_archive() {
    let desk = desk("zip");
    let mut archive = zip::ZipWriter::new(fs::File::create(desk.path("model.zip")).unwrap());
    let variables =
        ["index", "data-00000-of-00001"].map(|x| format!("digits/variables/variables.{x}"));
    for name in ["digits/saved_model.pb", &variables[0], &variables[1]] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&fs::read(desk.path(name)).unwrap()).unwrap();
    }
    archive.finish().unwrap();
    fs::remove_dir_all(desk.path("digits")).unwrap();
    let absolute = format!("zip://{}/digits", desk.path("model.zip").display());
    for uri in ["zip://model.zip/digits", &absolute] {
        desk.reads_the_digit(uri, "--plugin plugin.so");
    }
    assert!(check(&desk, "--root zip://model.zip/") > check(&desk, ""));
    desk.write("cut.zip", &fs::read(desk.path("model.zip")).unwrap()[..1000]);
    desk.tenon("run zip://cut.zip/digits --plugin plugin.so")
        .is_refused(&["cannot read the archive"]);
}

#[test]
fn the_optimizer_merges_an_adapter_into_its_layer() {
    let desk = desk("lora");
    let products = |flags: &str| {
        let line = "run graph.pbtxt --input x=[[1,0,2]] --plugin plugin.so --explain --json";
        let report = desk.tenon(&format!("{line} {flags}")).json();
        assert_eq!(report["outputs"]["y"]["values"], json!([[10.0, -5.0]]));
        let is_product = |op: &str| op == "MatMul" || op == "_TenonDense";
        let nodes = report["nodes"].as_array().unwrap().iter();
        nodes.filter(|node| node["op"].as_str().is_some_and(is_product)).count()
    };
    assert_eq!((products("--optimizers -merge-lora"), products("")), (3, 1));
    assert_eq!(check(&desk, ""), 4);
}

#[test]
fn a_graph_uses_the_custom_op_and_its_shape_function() {
    let desk = desk("box-iou");
    let line = "run graph.pbtxt --input boxes=[[0,0,2,1],[2,2,4,4]] --json";
    desk.tenon(line).is_refused(&["BoxIou"]);
    let run = |flags| desk.tenon(&format!("{line} --plugin plugin.so {flags}"));
    assert_eq!(run("--output overlap").values("overlap"), json!([[0.5, 0.0], [0.0, 1.0]]));
    assert_eq!(run("").values("best"), json!([0, 1]));
    desk.tenon("inspect graph.pbtxt --nodes --plugin plugin.so").prints(&["float32[s0,2]"]);
    assert!(check(&desk, "") >= 8);
}
