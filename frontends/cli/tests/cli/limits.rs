//! What docs/limits.md says, in a process that the system gives little memory and time.

use std::process::Command;

use crate::command::{Desk, Ran};
use crate::graphs::{attr, constant, float, float_with, node, placeholder, typed};

/// Runs a graph with 512 MiB of memory and 20 seconds of processor time.
fn capped(nodes: &[String], flags: &[&str]) -> Ran {
    let desk = Desk::with_graph(nodes);
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -d 524288 && ulimit -t 20 && exec \"$@\"", "sh"]);
    shell.args([env!("CARGO_BIN_EXE_tenon"), "run", "graph.pbtxt", "--threads=2", "--output=y"]);
    shell.args(flags).current_dir(desk.path("")).env("HOME", desk.path(""));
    Ran::of(shell)
}

fn one() -> String {
    constant("one", "FLOAT", &[], "float_val: 1")
}

/// `name` is `size` ones.
fn ones(name: &str, size: i64) -> [String; 3] {
    let fill = float_with(name, "Fill", &["size", "one"], &typed("index_type", "INT64"));
    [one(), constant("size", "INT64", &[1], &format!("int64_val: {size}")), fill]
}

/// The fields of a call, from one float to one float.
fn call_of(function: &str) -> String {
    let floats = "list { type: DT_FLOAT }";
    attr("Tin", floats)
        + &attr("Tout", floats)
        + &attr("f", &format!("func {{ name: {function:?} }}"))
}

/// A library in which `f0` calls `f1` `calls` times over, and so on down to `depth`.
fn library(depth: usize, calls: usize) -> String {
    let function = |level: usize| {
        let calls = if level == depth { 0 } else { calls };
        let value = |at: usize| if at == 0 { "x".into() } else { format!("c{at}:output:0") };
        let fields = call_of(&format!("f{}", level + 1));
        let call = |at| node(&format!("c{}", at + 1), "PartitionedCall", &[&value(at)], &fields);
        let body = (0..calls).map(call).collect::<String>().replace("node {", "node_def {");
        let args = "input_arg { name: 'x' type: DT_FLOAT } output_arg { name: 'y' type: DT_FLOAT }";
        let result = format!("ret {{ key: 'y' value: {:?} }}", value(calls));
        format!("function {{ signature {{ name: 'f{level}' {args} }} {body} {result} }}")
    };
    format!("library {{ {} }}", (0..=depth).map(function).collect::<String>())
}

fn calls(depth: usize, calls: usize) -> Ran {
    capped(
        &[one(), node("y", "PartitionedCall", &["one"], &call_of("f0")), library(depth, calls)],
        &[],
    )
}

#[test]
fn call_depth() {
    calls(60, 1).prints(&["y: float32"]);
    calls(65, 1).is_refused(&["more than 64 deep"]);
}

#[test]
fn graph_size() {
    calls(40, 2).is_refused(&["over 2000000 nodes"]);
    let unpack =
        |count: i64| float_with("y", "Unpack", &["one"], &attr("num", &format!("i: {count}")));
    capped(&[one(), unpack(2_000_000_000)], &[]).is_refused(&["65536"]);
}

#[test]
fn nesting_in_a_file() {
    let nested = "func { attr { key: 'f' value { ".repeat(100_000) + &"} } } ".repeat(100_000);
    capped(&[node("y", "NoOp", &[], &attr("f", &nested))], &[]).is_refused(&["nest"]);
}

#[test]
fn rank() {
    capped(&[constant("y", "FLOAT", &[1; 254], "")], &[]).prints(&["y: float32"]);
    capped(&[constant("y", "FLOAT", &[1; 255], "")], &[]).is_refused(&["254"]);
}

#[test]
fn tensor_bytes() {
    capped(&ones("y", 1 << 40), &[]).is_refused(&["too large"]);
    capped(&[constant("y", "FLOAT", &[1 << 31], "float_val: 1")], &[]).is_refused(&["2147483648"]);
}

#[test]
fn a_large_constant_is_not_folded() {
    let y = node("y", "Size", &["large"], &typed("T", "FLOAT"));
    capped(&[&ones("large", 1 << 30)[..], &[y]].concat(), &[]).prints(&["1073741824"]);
}

#[test]
fn decoded_image_size() {
    // A bitmap's header, for 30,000 by 30,000 pixels of three bytes.
    let fields = [0, 0, 54, 40, 30_000, 30_000, 1 | 24 << 16, 0, 0, 0, 0, 0, 0_u32];
    let header = fields.iter().flat_map(|field| field.to_le_bytes());
    let escaped: String = header.map(|byte| format!("\\{byte:03o}")).collect();
    let file = constant("file", "STRING", &[], &format!("string_val: 'BM{escaped}'"));
    capped(&[file, node("y", "DecodeImage", &["file"], "")], &[]).is_refused(&["30000"]);
}

/// A TF1 loop that never ends, and applies `op` to its value and that value again.
fn endless(start: String, dtype: &str, op: &str, fields: &str) -> Vec<String> {
    let of = |name, op, inputs: &[&str], fields: &str| {
        node(name, op, inputs, &(typed("T", dtype) + fields))
    };
    let always = constant("always", "BOOL", &[], "bool_val: true").replace("[]", "['^merge']");
    vec![
        start,
        of("enter", "Enter", &["start"], &attr("frame_name", "s: 'loop'")),
        of("merge", "Merge", &["enter", "next"], &attr("N", "i: 2")),
        always,
        of("switch", "Switch", &["merge", "always"], ""),
        of("step", op, &["switch:1", "switch:1"], fields),
        of("next", "NextIteration", &["step"], ""),
        of("y", "Exit", &["switch"], ""),
    ]
}

#[test]
fn a_timeout_stops_a_loop() {
    let nodes = endless(constant("start", "FLOAT", &[], ""), "FLOAT", "AddV2", "");
    capped(&nodes, &["--timeout=0.5"]).is_refused(&["--timeout"]);
    let quick = [placeholder("x", "FLOAT", &[]), float("y", "Neg", &["x"])];
    capped(&quick, &["--input=x=2", "--timeout=600", "--max-memory=256M"]).prints(&["-2"]);
}

#[test]
fn a_memory_limit_stops_a_greedy_model() {
    capped(&ones("y", 1 << 26), &["--max-memory=200M"]).is_refused(&["\"y\"", "--max-memory"]);
    // Each tensor is one string, whose bytes the kernel takes for itself.
    let doubling =
        endless(constant("start", "STRING", &[], "string_val: 'a'"), "STRING", "Add", "");
    let desk = Desk::with_graph(&doubling);
    desk.tenon("run graph.pbtxt --output y --max-memory 100M").is_refused(&["--max-memory"]);
}
