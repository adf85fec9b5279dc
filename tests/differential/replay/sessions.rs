//! State that ops keep from one run of a session to the next, whatever each run fetches.

use tenon_abi::Tensor;
use tenon_formats::graph::GraphFile;
use tenon_runtime::{Options, Session};

use crate::tools::RUNTIME;

/// `attrs` are pairs of a name and a value in text format.
fn node(name: &str, op: &str, inputs: &[&str], attrs: &[(&str, &str)]) -> String {
    let attr = |(key, value): &(&str, &str)| format!("attr {{ key: '{key}' value {{ {value} }} }}");
    let attrs = String::from_iter(attrs.iter().map(attr));
    format!("node {{ name: '{name}' op: '{op}' input: {inputs:?} {attrs} }}")
}

const INT: &str = "type: DT_INT32";

/// A session of these nodes, and of `x`, an `int32` to feed.
fn session(nodes: &[String]) -> Session {
    let text = nodes.concat() + &node("x", "Placeholder", &[], &[("dtype", INT)]);
    Session::new(&RUNTIME, GraphFile::parse(text.into()).unwrap(), &Options::default())
}

#[test]
fn a_seeded_node_has_one_stream_for_the_session() {
    let attrs = [("T", INT), ("dtype", "type: DT_FLOAT"), ("seed", "i: 1"), ("seed2", "i: 2")];
    let nodes = ["a", "twin"].map(|name| node(name, "RandomUniform", &["x"], &attrs));
    let draw = |session: &Session, fetches: &[&str]| {
        session.run(&[("x", Tensor::vector(&[3]))], fetches, &[]).unwrap()
    };
    let (steady, varied) = (session(&nodes), session(&nodes));
    let [first, second, third] = [(); 3].map(|()| draw(&steady, &["a"]).remove(0));
    assert_ne!(first, second);
    assert_eq!(draw(&varied, &["a"])[0], first);
    assert_eq!(draw(&varied, &["a", "twin"]), [second, first]);
    assert_eq!(draw(&varied, &["a"])[0], third);
}

#[test]
fn a_queue_is_filled_by_one_run_and_emptied_by_another() {
    let types = "list { type: DT_INT32 }";
    let session = session(&[
        node("queue", "FIFOQueue", &[], &[("component_types", types)]),
        node("put", "QueueEnqueue", &["queue", "x"], &[("Tcomponents", types)]),
        node("take", "QueueDequeue", &["queue"], &[("component_types", types)]),
    ]);
    for value in [4, 5] {
        session.run(&[("x", Tensor::scalar(value))], &[], &["put"]).unwrap();
    }
    for value in [4, 5] {
        assert_eq!(session.run(&[], &["take"], &[]).unwrap(), [Tensor::scalar(value)]);
    }
}

#[test]
fn each_run_has_arrays_of_its_own_in_the_old_versions() {
    for version in ["", "V2"] {
        let op = |name: &str| format!("TensorArray{name}{version}");
        let zero = [("dtype", "type: DT_FLOAT"), ("value", "tensor { dtype: DT_FLOAT }")];
        let growing = [("dtype", INT), ("dynamic_size", "b: true")];
        let session = session(&[
            node("flow", "Const", &[], &zero),
            node("array", &op(""), &["x"], &growing),
            node("other", &op(""), &["x"], &growing),
            node("write", &op("Write"), &["array", "x", "x", "flow"], &[("T", INT)]),
            node("size", &op("Size"), &["other", "write"], &[]),
            node("read", &op("Read"), &["array", "x", "write", "^size"], &[("dtype", INT)]),
        ]);
        for x in [2, 2, 3].map(Tensor::scalar) {
            let results = session.run(&[("x", x.clone())], &["read", "size"], &[]).unwrap();
            assert_eq!(results, [x.clone(), x]);
        }
    }
}
