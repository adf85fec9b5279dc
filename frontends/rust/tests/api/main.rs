//! The Rust API, from loading a model to its answers.

mod graphs;
mod layers;
mod models;
#[cfg(feature = "network")]
mod secrets;
mod threads;

use tenon::{Model, Options, Passes, Result, Tensor};

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The default options, and the same with no graph passes.
fn both_options() -> [Options; 2] {
    let mut plain = Options::default();
    plain.passes = Passes::none();
    [Options::default(), plain]
}

fn load(name: &str, options: &Options) -> Model {
    Model::load(tenon::runtime().unwrap(), &fixture(name), options).unwrap()
}

fn rows(values: &[f32]) -> Tensor {
    Tensor::from_slice(&[values.len() / 2, 2], values).unwrap()
}

#[track_caller]
fn assert_close(got: &Tensor, expected: &Tensor) {
    assert_eq!(got.shape(), expected.shape());
    let pairs = got.as_slice::<f32>().unwrap().iter().zip(expected.as_slice::<f32>().unwrap());
    assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() < 1e-5), "{got:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error with {words:?}") };
    assert!(words.iter().all(|word| error.message().contains(word)), "{words:?} not in: {error}");
}
