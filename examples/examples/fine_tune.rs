//! Teaches the example model, which TensorFlow trained, to read mirrored digits as well.

use std::process::ExitCode;

use tenon::eager::{Context, ContextOptions, Tape, Value};
use tenon::train::{Method, Optimizer, save_model};
use tenon::{Result, Tensor};
use tenon_examples::digits::{Digits, cross_entropy, path};

/// The model was trained on the rows before this one.
const FIRST_HELD_OUT: i32 = 1500;

fn mirrored(images: &Value) -> Result<Value> {
    images.apply("ReverseV2", &[&images.context().constant(Tensor::vector(&[2]))])
}

fn fine_tune([folder]: [String; 1]) -> Result<()> {
    let model = tenon::load(&path("saved_model"))?;
    let context = Context::with_session(model.session(), &ContextOptions::default())?;
    let (serve, variables) = context.import_signature(model.signature(None)?.1)?;
    // The outputs are `digit` and `probabilities`, in order of name.
    let probabilities = |images: &Value| serve.call(&[images]).map(|mut outputs| outputs.remove(1));

    let weights: Vec<_> =
        variables.iter().filter(|variable| variable.dtype().is_float()).cloned().collect();
    let optimizer = Optimizer::new(Method::adam(3e-3), &weights)?;
    let step = context.function(|batch| {
        let tape = Tape::new();
        let loss =
            |images: &Value| cross_entropy(&(probabilities(images)? + 1e-9)?.log()?, &batch[1]);
        let loss = (loss(&batch[0])? + loss(&mirrored(&batch[0])?)?)?;
        optimizer.minimize(tape, &loss).map(|()| Vec::new())
    });

    let digits = Digits::load(&context)?;
    let held_out = digits.rows(&Vec::from_iter(FIRST_HELD_OUT..Digits::COUNT))?;
    for epoch in 0..=10 {
        for rows in Vec::from_iter(0..FIRST_HELD_OUT).chunks(50).filter(|_| epoch > 0) {
            let batch = digits.rows(rows)?;
            step.call(&[&batch.images, &batch.labels])?;
        }
        let percent =
            |images: &Value| held_out.accuracy(&probabilities(images)?).map(|share| 100.0 * share);
        let (plain, mirror) = (percent(&held_out.images)?, percent(&mirrored(&held_out.images)?)?);
        println!("epoch {epoch:2}: held out {plain:.1}% right, mirrored {mirror:.1}%");
    }
    save_model(&folder, &serve, &["image"], &["digit", "probabilities"], &variables)?;
    println!("Wrote {folder}");
    Ok(())
}

fn main() -> ExitCode {
    tenon_examples::run("fine_tune FOLDER", fine_tune)
}
