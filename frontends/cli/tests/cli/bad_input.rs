//! Bad input gets exit status 1 and one line that names the cause; wrong usage gets 2.

use std::fs;

use crate::command::{Desk, assert_mentions};
use crate::graphs::{constant, echo, float, float_with, node, placeholder, typed, unary};

#[test]
fn wrong_names_shapes_and_types() {
    let desk = Desk::new();
    desk.write("cut.npy", &fs::read(desk.path("digit.npy")).unwrap()[..200]);
    desk.write("photo.png", [0x89, b'P', b'N', b'G']);
    let cases: [(&str, &[&str]); 17] = [
        ("--input picture=digit.npy", &["no input \"picture\"", "inputs are: image"]),
        ("--input digit.npy --output answer", &["\"answer\"", "digit, probabilities"]),
        ("--input digit.npy --signature other", &["\"other\"", "serving_default"]),
        ("--input digit.npy --tags train", &["train", "--tags serve"]),
        ("--input digit.npy --input image=digit.npy", &["image is given twice"]),
        ("", &["missing", "--input image=", "float32[?, 8, 8]"]),
        ("--input image=[[1,2]]", &["image", "[?, 8, 8]", "[1, 2]"]),
        ("--input image=[[1,2],[3]]", &["image", "ragged"]),
        ("--input image=[\"eight\"]", &["image", "float32"]),
        ("--input image=absent.npy", &["image", "absent.npy"]),
        ("--input image=cut.npy", &["cut.npy", "truncated"]),
        ("--input image=photo.png", &["photo.png", "numpy.save"]),
        ("--input digit.npy --output digit=no/where.npy", &["digit", "no/where.npy"]),
        ("--input digit.npy --output digit=digit.csv", &["digit.csv", ".npy or .json"]),
        ("--input digit.npy --output y.npy", &["digit, probabilities", "--output NAME=y.npy"]),
        ("--input digit.npy --device gpu:0", &["GPU", "--plugin"]),
        ("--input digit.npy --optimizers +magic", &["\"magic\"", "remapping"]),
    ];
    for (flags, says) in cases {
        desk.tenon(&format!("run digits {flags}")).is_refused(says);
    }
    desk.tenon("optimize digits -o x.pb --output digit=x.npy").is_refused(&["just --output digit"]);
    desk.tenon("run digits --set no.such=1").is_refused(&["no.such"]);
    desk.tenon("run digits --without-plugin gpu").is_refused(&["gpu", "cpu, data"]);
}

#[test]
fn numbers_that_would_change_are_not_converted() {
    let desk = Desk::with_graph(&echo("INT32", &[-1]));
    desk.tenon("run graph.pbtxt --input x=[2.5]").is_refused(&["2.5", "int32"]);
    desk.tenon("run graph.pbtxt --input x=[3000000000]").is_refused(&["3000000000", "int32"]);
}

#[test]
fn missing_truncated_and_corrupt_models() {
    Desk::new().tenon("run absent").is_refused(&["absent", "no such file"]);
    let (index, data) = ("variables/variables.index", "variables/variables.data-00000-of-00001");
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let cut: Damage = |bytes| Some(bytes[..bytes.len() / 2].to_vec());
    let garble: Damage = |bytes| Some(bytes.iter().map(|byte| byte ^ 1).collect());
    for (file, damage, says) in [
        ("saved_model.pb", cut, "truncated"),
        ("saved_model.pb", |_| Some(Vec::new()), "empty"),
        ("saved_model.pb", |_| None, "saved_model.pb"),
        (index, cut, "truncated"),
        (index, |_| None, "variables.index"),
        (data, cut, "truncated"),
        (data, garble, "checksum"),
        (data, |_| None, "variables.data"),
    ] {
        let desk = Desk::new();
        let path = desk.path("digits").join(file);
        match damage(fs::read(&path).unwrap()) {
            Some(bytes) => fs::write(path, bytes).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
        desk.tenon("run digits --input digit.npy").is_refused(&[says]);
    }
}

#[test]
fn models_in_other_formats() {
    let desk = Desk::new();
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    let files: [(&str, &[u8], &str); 5] = [
        ("model.keras", b"PK\x03\x04\x14\0model.weights.h5", "a .keras file"),
        ("model.h5", b"\x89HDF\r\n\x1a\n\0\0\0\0", "HDF5"),
        ("model.tflite", b"\x1c\0\0\0TFL3\x14\0\x20\0", "Lite"),
        ("model.onnx", b"\x08\x07\x12\x07pytorch\x3a\x02\x12\0\x42\x02\x10\x0d", "ONNX"),
        ("model.pb", pointer, "git lfs pull"),
    ];
    for (name, bytes, says) in files {
        desk.write(name, bytes);
        desk.tenon(&format!("run {name}")).is_refused(&[name, says]);
    }
}

#[test]
fn all_ops_without_a_kernel_are_listed_at_once() {
    let [x, y] = unary("Frobnicate");
    let desk =
        Desk::with_graph(&[x, y, float("z", "Wibble", &["y"]), float("idle", "Unused", &["x"])]);
    let ran = desk.tenon("run graph.pbtxt --input x=[1] --output z");
    ran.is_refused(&["Frobnicate", "Wibble", "--plugin"]);
    assert!(!ran.stderr.contains("Unused"), "{}", ran.stderr);
}

#[test]
fn a_cycle() {
    let desk = Desk::with_graph(&[float("a", "Neg", &["b"]), float("b", "Neg", &["a"])]);
    desk.tenon("run graph.pbtxt --output a").is_refused(&["cycle"]);
}

#[test]
fn an_index_out_of_range() {
    let types = typed("Tparams", "FLOAT") + &typed("Tindices", "INT32");
    let desk = Desk::with_graph(&[
        constant("table", "FLOAT", &[3], "float_val: [1, 2, 3]"),
        placeholder("x", "INT32", &[-1]),
        node("lookup", "Gather", &["table", "x"], &types),
    ]);
    desk.tenon("run graph.pbtxt --input x=[0,7]").is_refused(&["lookup", "7", "3"]);
}

#[test]
fn a_tensor_too_large_to_allocate() {
    let desk = Desk::with_graph(&[
        placeholder("x", "INT64", &[-1]),
        constant("one", "FLOAT", &[], "float_val: 1"),
        float_with("ones", "Fill", &["x", "one"], &typed("index_type", "INT64")),
    ]);
    for shape in ["x=[1000000,1000000,1000]", "x=[4000000000,4000000000,4000000000]"] {
        desk.tenon_with("run graph.pbtxt --input", &[shape]).is_refused(&["ones", "too large"]);
    }
}

#[test]
fn wrong_usage() {
    let desk = Desk::new();
    let flags = ["--wat", "--threads 0", "--set key", "--optimizers fast", "--device a:b:c"];
    let lines = [
        "",
        "run",
        "bench digits --runs 0",
        "optimize digits",
        "plugin new toaster x",
        "inspect digits --device gpu",
        "plugin check cpu --timeout 0",
    ];
    for line in
        flags.map(|flag| format!("run digits {flag}")).into_iter().chain(lines.map(Into::into))
    {
        let ran = desk.tenon(&line);
        assert_eq!((ran.status, ran.stdout.as_str()), (Some(2), ""), "{line}");
    }
}

#[test]
fn wrong_usage_shows_the_right_one() {
    for (line, usage) in [
        ("run digits digit.npy", "--input <NAME=VALUE>"),
        ("plugin list", "tenon plugins [NAME]"),
        ("plugins install plugin.so", "tenon plugin <new|"),
    ] {
        assert_mentions(&Desk::new().tenon(line).stderr, &[usage]);
    }
}
