//! `run` and `bench`, on good input.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use tenon_abi::{Bytes, Tensor};
use tenon_formats::npy;

use crate::builds::built_in;
use crate::command::{Desk, checkout, copy_tree, read_npy};
use crate::graphs::{constant, echo, float, node, placeholder, unary};

#[test]
fn the_example_model_gives_tensorflows_answer() {
    let desk = Desk::new();
    for flags in ["", "--optimizers none", "--optimizers -remapping", "--threads 1"] {
        assert_eq!(desk.reads_the_digit("digits", flags).stderr, "");
    }
    desk.tenon("run digits --input digit.npy")
        .prints(&["digit: int64[1]\n  [8]\n", "probabilities: float32[1, 10]\n  ["]);
}

#[test]
fn a_model_is_found_by_its_file_its_versions_or_a_uri() {
    let desk = Desk::new();
    copy_tree(&desk.path("digits"), &desk.path("served/10"));
    desk.write("served/9/saved_model.pb", "an old one");
    let uri = format!("file://{}", desk.path("digits").display());
    for model in ["digits/saved_model.pb", "digits/", "served", &uri] {
        desk.reads_the_digit(model, "");
    }
}

#[test]
fn the_built_in_plugins_work_as_shared_libraries() {
    let (mut desk, mut flags) = (Desk::new(), "--without-plugin all".to_owned());
    for name in ["cpu", "ops", "data", "optimizers", "local"] {
        desk = desk.with_library(name, &built_in(name));
        flags += &format!(" --plugin {name}");
    }
    desk.reads_the_digit("digits", &flags);
    let run = |flags| desk.tenon(&format!("run digits --input digit.npy --explain --json {flags}"));
    assert_eq!(run(flags.as_str()).json(), run("").json());
}

#[test]
fn a_large_output_is_summarised() {
    let desk = Desk::new();
    let images = format!("image={}", checkout("examples/digits/images.npy"));
    let ran = desk.tenon_with("run digits --output digit --input", &[&images]);
    ran.prints(&[
        "digit: int64[1797]\n  [0, 1, 2, 3, 4, 5, 6, 7, ...]\n  min 0, mean 4.",
        "at [9]",
    ]);
}

#[test]
fn wide_numbers_keep_their_digits() {
    let summarises = |dtype, tensor: Tensor, line| {
        let desk = Desk::with_graph(&echo(dtype, &[-1]));
        desk.write("x.npy", npy::write(&tensor).unwrap());
        desk.tenon("run graph.pbtxt --input x.npy").prints(&[line]);
    };
    let line = "min 16777217, mean 16777217.0, max 16777217 at [0]";
    summarises("INT32", Tensor::vector(&[16_777_217; 65]), line);
    summarises("DOUBLE", Tensor::vector(&[1e-300; 65]), "min 1e-300, mean ");
    let desk = Desk::with_graph(&echo("INT64", &[]));
    let ran = desk.tenon("run graph.pbtxt --json --input x=+9007199254740993");
    assert_eq!(ran.values("y"), json!(9_007_199_254_740_993_i64));
}

#[test]
fn numbers_come_inline_or_in_files_and_are_converted() {
    let desk = Desk::with_graph(&echo("INT32", &[-1]));
    desk.write("wide.npy", npy::write(&Tensor::vector(&[1i64, -2])).unwrap());
    desk.write("windows.json", "\u{feff}[1,\r\n -2]\r\n");
    for input in ["x=[1, -2]", "x:0=[1.0, -2]", "[1,-2]", "x=wide.npy", "x=windows.json"] {
        let ran = desk.tenon_with("run graph.pbtxt --json --input", &[input]);
        assert_eq!(ran.values("y"), json!([1, -2]), "{input}");
    }
    let ran = Desk::with_graph(&echo("FLOAT", &[-1]))
        .tenon("run graph.pbtxt --json --input [NaN,-Infinity]");
    assert_eq!(ran.values("y"), json!(["nan", "-inf"]));
    let desk = Desk::with_graph(&echo("FLOAT", &[]));
    for (input, value) in [("x=-0.1", json!(-0.1)), ("x=NaN", json!("nan")), ("x=.5", json!(0.5))] {
        assert_eq!(desk.tenon_with("run graph.pbtxt --json --input", &[input]).values("y"), value);
    }
}

#[test]
fn an_npz_file_feeds_inputs_by_name() {
    let archive = checkout("frontends/cli/tests/fixtures/a-and-b.npz");
    let inputs = ["a", "b"].map(|name| placeholder(name, "FLOAT", &[2]));
    let desk = Desk::with_graph(&[inputs.concat(), float("y", "Sub", &["a", "b"])]);
    let whole = desk.tenon_with("run graph.pbtxt --json --input", &[&archive]);
    assert_eq!(whole.values("y"), json!([-9.0, -18.0]));
    let one = format!("b={archive}");
    let part = desk.tenon_with("run graph.pbtxt --json --input a=[0,0] --input", &[&one]);
    assert_eq!(part.values("y"), json!([-10.0, -20.0]));
}

#[test]
fn a_string_input_takes_text_or_a_files_bytes() {
    let desk = Desk::with_graph(&echo("STRING", &[-1]));
    desk.write("photo.jpg", [0xFF, 0xD8, 0]);
    desk.write("words.npy", npy::write(&Tensor::vector(&[Bytes::from("é")])).unwrap());
    for (input, value) in [
        ("x=a = b, naïvely", json!(["a = b, naïvely"])),
        ("x=", json!([""])),
        ("x=42", json!(["42"])),
        ("x=digits", json!(["digits"])),
        ("x=[CLS] hello", json!(["[CLS] hello"])),
        ("x=see nowhere://x for more", json!(["see nowhere://x for more"])),
        (r#"x=["one", "two"]"#, json!(["one", "two"])),
        (r#"x="photo.jpg""#, json!(["photo.jpg"])),
        ("x=photo.jpg", json!([{ "b64": "/9gA" }])),
        ("x=words.npy", json!(["é"])),
    ] {
        assert_eq!(desk.tenon_with("run graph.pbtxt --json --input", &[input]).values("y"), value);
    }
    desk.tenon("run graph.pbtxt --input x=naïve").prints(&["y: string[1]\n  [\"naïve\"]"]);
    desk.tenon("run graph.pbtxt --input x=photo.jpg --output y=copy.jpg").succeeds();
    assert_eq!(fs::read(desk.path("copy.jpg")).unwrap(), [0xFF, 0xD8, 0]);
    desk.tenon("run graph.pbtxt --input x=foto.jpg").is_refused(&["foto.jpg", "double quotes"]);
}

#[test]
fn a_fed_tensor_cuts_off_what_is_above_it() {
    let [x, y] = unary("NoSuchOp");
    let desk = Desk::with_graph(&[x, y, float("z", "Neg", &["y"])]);
    desk.tenon("run graph.pbtxt --input y:0=[1]").is_refused(&["y:0", ".npy"]);
    desk.write("y.npy", npy::write(&Tensor::vector(&[1f32])).unwrap());
    desk.tenon("run graph.pbtxt --input y:0=y.npy --output z:0=z.npy --output z=z.json").succeeds();
    assert_eq!(read_npy(desk.path("z.npy")), Tensor::vector(&[-1f32]));
    assert_eq!(fs::read_to_string(desk.path("z.json")).unwrap(), "[-1.0]\n");
}

#[test]
fn a_model_touches_only_the_files_that_it_is_allowed() {
    let name = |node, file| constant(node, "STRING", &[], &format!("string_val: {file:?}"));
    let desk = Desk::with_graph(&[
        name("source", "in/secret"),
        name("target", "out/copy"),
        node("read", "ReadFile", &["source"], ""),
        node("write", "WriteFile", &["target", "read"], ""),
        node("y", "Identity", &["read", "^write"], &crate::graphs::typed("T", "STRING")),
    ]);
    desk.write("in/secret", "hush");
    fs::create_dir(desk.path("out")).unwrap();
    desk.tenon("run graph.pbtxt").is_refused(&["in/secret", "--allow-read"]);
    desk.tenon("run graph.pbtxt --allow-read in").is_refused(&["WriteFile", "--allow-write"]);
    assert!(!desk.path("out/copy").exists());
    desk.tenon("run graph.pbtxt --allow-read in --allow-write out").prints(&["\"hush\""]);
    assert_eq!(fs::read(desk.path("out/copy")).unwrap(), b"hush");
}

#[test]
fn bench_times_runs_and_profiles_them() {
    let desk = Desk::new();
    let report = desk.tenon("bench digits --input digit.npy --runs 3 --json").json();
    assert_eq!(report["runs"], 3);
    assert!(report["median_ms"].as_f64() >= report["min_ms"].as_f64().filter(|&ms| ms > 0.0));
    let nodes = report["by_node"].as_array().unwrap();
    let pool = nodes.iter().find(|node| node["op"] == "MaxPool").unwrap();
    assert_eq!(pool["input_shapes"], json!([[1, 8, 8, 16]]));
    assert_eq!(pool["output_shapes"], json!([[1, 4, 4, 16]]));
    let ran = desk.tenon("bench digits --runs 1").prints(&["median", "[1,8,8,16] -> [1,4,4,16]"]);
    assert!(ran.stderr.contains("image is zeros of float32[1, 8, 8]"), "{}", ran.stderr);
}

#[test]
fn a_closed_stdout_is_no_error() {
    let (desk, (reader, writer)) = (Desk::new(), std::io::pipe().unwrap());
    drop(reader);
    let mut command = desk.command(&["run", "digits", "--input", "digit.npy"]);
    let output = command.stdout(Stdio::from(writer)).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
