//! What `tests/differential` cannot check: whole models, files, and inputs of some size.

mod examples;
mod files;
mod greedy;
mod large;
mod models;

use tenon_abi::{Bytes, Node, Result, Tensor};
use tenon_runtime::Runtime;
use {tenon_cpu as _, tenon_data as _, tenon_local as _, tenon_ops as _};

fn runtime() -> &'static Runtime {
    static RUNTIME: std::sync::OnceLock<Runtime> = std::sync::OnceLock::new();
    RUNTIME.get_or_init(|| Runtime::builder().threads(3).build().unwrap())
}

fn op(name: &str) -> Node {
    Node::new(name, &[])
}

fn run(node: Node, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    runtime().execute(&node, inputs)
}

fn string(text: impl Into<Vec<u8>>) -> Tensor {
    Tensor::scalar(Bytes::from(text.into()))
}

fn strings(texts: &[&str]) -> Tensor {
    Tensor::vector(&texts.iter().map(|&text| Bytes::from(text)).collect::<Vec<_>>())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

#[track_caller]
fn assert_close(got: &[f32], wanted: &[f32]) {
    assert_eq!(got.len(), wanted.len());
    for (index, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        assert!(
            (got - wanted).abs() <= 1e-5 * (1.0 + wanted.abs()),
            "{got} for {wanted} at {index}"
        );
    }
}
