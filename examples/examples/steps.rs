//! Trains any classifier on one batch, and prints its losses and the time of a step as JSON.
//!
//! FOLDER holds `saved_model`, `labels.npy` and `inputs/NAME.npy`. `benches/training.py` writes
//! those, and compares the result with TensorFlow's.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tenon::eager::{Context, ContextOptions, Tape, Value};
use tenon::train::{Method, Optimizer, save_checkpoint};
use tenon::{Result, Tensor};
use tenon_examples::digits::cross_entropy;

const STEPS: usize = 10;

/// The median time of `work`, over a second or five runs.
fn median_seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64())
}

fn steps([folder]: [String; 1]) -> Result<()> {
    let model = tenon::load(&format!("{folder}/saved_model"))?;
    let context = Context::with_session(model.session(), &ContextOptions::default())?;
    let (_, signature) = model.signature(None)?;
    let (logits, mut variables) = context.import_signature(signature)?;
    variables.retain(|variable| variable.dtype().is_float());
    let read = |name: &str| Ok(context.constant(tenon::read_npy(&format!("{folder}/{name}.npy"))?));
    let inputs = signature.inputs.keys().map(|name| read(&format!("inputs/{name}")));
    let batch: Vec<Value> = [read("labels")].into_iter().chain(inputs).collect::<Result<_>>()?;

    let optimizer = Optimizer::new(Method::adam(1e-4), &variables)?;
    let step = context.function(|batch| {
        let tape = Tape::new();
        let loss = cross_entropy(&logits.call(&Vec::from_iter(&batch[1..]))?[0], &batch[0])?;
        optimizer.minimize(tape, &loss)?;
        Ok(vec![loss])
    });
    let step = || step.call(&Vec::from_iter(&batch))?[0].item::<f32>();
    let losses: Vec<f32> = (0..STEPS).map(|_| step()).collect::<Result<_>>()?;
    save_checkpoint(&format!("{folder}/checkpoints"), &variables)?;
    let step_ms = 1e3 * median_seconds(|| step().map(drop))?;

    let one = context.constant(Tensor::scalar(1f32));
    let op_us =
        1e3 * median_seconds(|| (0..1000).try_for_each(|_| black_box(&one + &one).map(drop)))?;
    println!(r#"{{"losses": {losses:?}, "step_ms": {step_ms}, "scalar_op_us": {op_us}}}"#);
    Ok(())
}

fn main() -> ExitCode {
    tenon_examples::run("steps FOLDER", steps)
}
