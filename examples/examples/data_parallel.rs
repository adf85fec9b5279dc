//! Trains a network on the digits, with each batch shared among the workers of a cluster.
//!
//! If a worker dies, start another in its place: training goes on from the last checkpoint. With
//! `local` for the cluster, this process does all the work, and comes to the same weights.

use std::process::ExitCode;

use tenon::eager::{Context, ContextOptions, Tape, Value, Variable};
use tenon::train::{Method, Optimizer, restore_checkpoint, save_checkpoint};
use tenon::{Cluster, Code, Result, Tensor};
use tenon_examples::digits::{Digits, cross_entropy};
use tenon_remote as _;

const STEPS: i32 = 1000;
const CHECKPOINT_EVERY: i32 = 50;
/// It divides evenly among one to six workers.
const BATCH: i32 = 60;
const LAYERS: [[i32; 2]; 2] = [[64, 32], [32, 10]];
const REPLICAS: &str = "parallel:0";

/// Each layer's weights, with a copy on every replica.
fn initial_weights(context: &Context) -> Result<Vec<Variable>> {
    let layer = |(layer, shape): (i32, [i32; 2])| {
        let [shape, seed] = [shape, [1, layer]].map(|pair| context.constant(Tensor::vector(&pair)));
        let noise = (shape.apply("StatelessRandomNormal", &[&seed])? * 0.2)?;
        Variable::new(&format!("layer{layer}"), &noise.to_device(REPLICAS)?)
    };
    (0..).zip(LAYERS).map(layer).collect()
}

fn scores(weights: &[Variable], images: &Value) -> Result<Value> {
    let pixels = (images / 16.0)?.reshape(&[-1, 64])?;
    pixels.matmul(&weights[0].read()?)?.tanh()?.matmul(&weights[1].read()?)
}

/// The step's batch, with a share on each replica.
fn batch(digits: &Digits, step: i32, replicas: usize) -> Result<[Value; 2]> {
    let rows = Vec::from_iter((0..BATCH).map(|row| (step * BATCH + row) * 7 % Digits::COUNT));
    let shares = rows.chunks(rows.len().div_ceil(replicas)).map(|rows| digits.rows(rows));
    let shares: Vec<Digits> = shares.collect::<Result<_>>()?;
    let pack = |part: fn(&Digits) -> &Value| {
        digits.images.context().pack(REPLICAS, &Vec::from_iter(shares.iter().map(part)))
    };
    Ok([pack(|share| &share.images)?, pack(|share| &share.labels)?])
}

/// Trains from the last checkpoint, if there is one, to the end.
fn resume(context: &Context, digits: &Digits, replicas: usize, folder: &str) -> Result<()> {
    let weights = initial_weights(context)?;
    let optimizer = Optimizer::new(Method::momentum(0.05, 0.9), &weights)?;
    let done = Variable::new("done", &context.constant(Tensor::scalar(0)))?;
    let state = [optimizer.state(), vec![done.clone()]].concat();
    restore_checkpoint(folder, &state)?;

    // Each worker runs these two whole, and only the gradients pass between them.
    let gradients = context.function(|batch| {
        let tape = Tape::new();
        let loss = cross_entropy(&scores(&weights, &batch[0])?, &batch[1])?;
        let gradients = optimizer.gradients(tape, &(loss / replicas as f64)?)?;
        Ok(gradients.into_iter().flatten().collect())
    });
    let descend = context.function(|gradients| {
        optimizer.apply(&Vec::from_iter(gradients.iter().cloned().map(Some)))?;
        Ok(Vec::new())
    });
    for step in done.read()?.item::<i32>()? + 1..=STEPS {
        let [images, labels] = batch(digits, step, replicas)?;
        let shares = gradients.call(&[&images, &labels])?;
        let sums = shares.iter().map(|share| share.apply("AllReduce", &[]));
        descend.call(&Vec::from_iter(&sums.collect::<Result<Vec<_>>>()?))?;
        if step % CHECKPOINT_EVERY == 0 {
            done.assign(&context.constant(Tensor::scalar(step)))?;
            save_checkpoint(folder, &state)?;
            println!("checkpoint at step {step}");
        }
    }
    let accuracy = 100.0 * digits.accuracy(&scores(&weights, &digits.images)?)?;
    println!("{accuracy:.1}% right");
    Ok(())
}

fn train([cluster, folder]: [String; 2]) -> Result<()> {
    let cluster = if cluster == "local" { Cluster::default() } else { cluster.parse()? };
    let context = Context::new(tenon::runtime()?, &ContextOptions::default())?;
    context.set_cluster(&cluster)?;
    let mut devices = Vec::from_iter(cluster.tasks.keys().map(ToString::to_string));
    devices.extend(devices.is_empty().then(|| "cpu:0".to_owned()));
    context.create_device(REPLICAS, &Vec::from_iter(devices.iter().map(String::as_str)))?;

    let digits = Digits::load(&context)?;
    loop {
        match resume(&context, &digits, devices.len(), &folder) {
            Err(error) if error.code() == Code::Unavailable => println!("interrupted: {error}"),
            outcome => return outcome,
        }
        while let Err(error) = context.update_cluster(&cluster) {
            println!("waiting: {error}");
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }
}

fn main() -> ExitCode {
    tenon_examples::run("data_parallel local|worker=HOST:PORT,HOST:PORT FOLDER", train)
}
