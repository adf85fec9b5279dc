//! Trains a small convolutional network on the digits, and saves it with its held-out rows.

use std::process::ExitCode;

use indicatif::ProgressBar;
use tenon::eager::{Context, ContextOptions, Tape, Value, Variable};
use tenon::train::{Method, Optimizer, save_model};
use tenon::{DType, Dim, Node, Result, Tensor};
use tenon_examples::digits::{Digits, cross_entropy};

const EPOCHS: usize = 20;
const BATCH: usize = 32;
/// The shape of each layer's weights: two convolutions and two dense layers.
const LAYERS: [&[i32]; 4] = [&[3, 3, 1, 32], &[3, 3, 32, 64], &[4 * 4 * 64, 128], &[128, 10]];

/// Each layer's weights, drawn as He et al. do, and then its bias.
fn initial_variables(context: &Context) -> Result<Vec<Variable>> {
    let mut variables = Vec::new();
    for (layer, shape) in (0..).zip(LAYERS) {
        let (inputs, outputs) = shape.split_at(shape.len() - 1);
        let seed = context.constant(Tensor::vector(&[1, layer]));
        let noise =
            context.constant(Tensor::vector(shape)).apply("StatelessRandomNormal", &[&seed])?;
        let scale = (2.0 / f64::from(inputs.iter().product::<i32>())).sqrt();
        variables.push(Variable::new(&format!("layer{layer}/weights"), &(noise * scale)?)?);
        let bias = context.constant(Tensor::zeros(DType::F32, &[outputs[0] as usize])?);
        variables.push(Variable::new(&format!("layer{layer}/bias"), &bias)?);
    }
    Ok(variables)
}

fn scores(variables: &[Variable], images: &Value) -> Result<Value> {
    let context = images.context();
    let window = |op, stride: i64| {
        Node::new(op, &[])
            .with_attr("strides", vec![1, stride, stride, 1])
            .with_attr("padding", "SAME")
    };
    let layer = |index: usize, op: &Node, x: &Value| {
        context
            .op(op, &[x, &variables[2 * index].read()?])?
            .bias_add(&variables[2 * index + 1].read()?)
    };
    let (convolve, multiply) = (window("Conv2D", 1), Node::new("MatMul", &[]));
    let x = (images / 16.0)?.reshape(&[-1, 8, 8, 1])?;
    let x = layer(1, &convolve, &layer(0, &convolve, &x)?.relu()?)?.relu()?;
    let x = context.op(&window("MaxPool", 2).with_attr("ksize", vec![1i64, 2, 2, 1]), &[&x])?;
    layer(3, &multiply, &layer(2, &multiply, &x.reshape(&[-1, LAYERS[2][0]])?)?.relu()?)
}

fn train([folder]: [String; 1]) -> Result<()> {
    let context = Context::new(tenon::runtime()?, &ContextOptions::default())?;
    let digits = Digits::load(&context)?;
    let (held_out, mut rows): (Vec<i32>, Vec<i32>) =
        (0..Digits::COUNT).partition(|row| row % 5 == 0);
    let held_out = digits.rows(&held_out)?;

    let variables = initial_variables(&context)?;
    let optimizer = Optimizer::new(Method::adam(1e-3), &variables)?;
    let step = context.function(|batch| {
        let tape = Tape::new();
        let loss = cross_entropy(&scores(&variables, &batch[0])?, &batch[1])?;
        optimizer.minimize(tape, &loss)?;
        Ok(vec![loss])
    });
    let images = [Dim::UNKNOWN, 8usize.into(), 8usize.into()].into_iter().collect();
    let predict =
        context.trace(&[(DType::F32, images)], |x| Ok(vec![scores(&variables, &x[0])?]))?;

    let batches = rows.len().div_ceil(BATCH);
    let progress = ProgressBar::new((EPOCHS * batches) as u64);
    for epoch in 1..=EPOCHS {
        // A different order in each epoch, and the same in each run.
        rows.sort_by_key(|&row| {
            (row as u32 + 1).wrapping_mul(0x9e37_79b9u32.wrapping_mul(2 * epoch as u32 + 1))
        });
        let mut loss = 0.0;
        for rows in rows.chunks(BATCH) {
            let batch = digits.rows(rows)?;
            loss += step.call(&[&batch.images, &batch.labels])?[0].item::<f32>()? / batches as f32;
            progress.inc(1);
        }
        let accuracy = 100.0 * held_out.accuracy(&predict.call(&[&held_out.images])?[0])?;
        progress
            .suspend(|| println!("epoch {epoch:2}: loss {loss:.4}, held out {accuracy:.1}% right"));
    }
    progress.finish_and_clear();

    save_model(&format!("{folder}/saved_model"), &predict, &["image"], &["scores"], &variables)?;
    tenon::write_npy(&format!("{folder}/x.npy"), &held_out.images.tensor()?)?;
    tenon::write_npy(&format!("{folder}/y.npy"), &held_out.labels.tensor()?)?;
    println!("Wrote {folder}/saved_model, x.npy and y.npy");
    Ok(())
}

fn main() -> ExitCode {
    tenon_examples::run("train FOLDER", train)
}
