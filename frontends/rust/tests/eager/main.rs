//! Eager execution, gradients, tracing and custom devices.

mod contexts;
mod custom;
mod dlpack;
mod executors;
mod gradients;
mod parallel;
mod plugins;
mod tracing;
mod training;

use tenon::eager::{Context, ContextOptions, Value};
use tenon::{Result, Tensor};

fn context_with(cpus: usize) -> Context {
    let mut options = ContextOptions::default();
    options.cpus = cpus;
    Context::new(tenon::runtime().unwrap(), &options).unwrap()
}

fn vector(context: &Context, values: &[f32]) -> Value {
    context.constant(Tensor::vector(values))
}

fn device(value: &Value) -> String {
    value.device().unwrap().to_string()
}

#[track_caller]
fn assert_values(value: &Value, expected: &[f32]) {
    let tensor = value.tensor().unwrap();
    let got = tensor.as_slice::<f32>().unwrap();
    let close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(1.0);
    assert!(
        got.len() == expected.len() && got.iter().zip(expected).all(close),
        "{got:?} is not {expected:?}"
    );
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error with {words:?}") };
    assert!(words.iter().all(|word| error.message().contains(word)), "{words:?} not in: {error}");
}

/// A function that ends only if `x` is negative or it is cancelled.
fn endless(x: &[Value]) -> Result<Vec<Value>> {
    let zero = x[0].zeros_like()?;
    x[0].context().while_loop(&[&x[0]], |x| x[0].greater(&zero), |x| Ok(vec![x[0].abs()?]))
}
