//! Sixteen threads share one model, and run it on ever-changing batches. Every answer must be the
//! one that the row gives alone, and memory must stay flat.
//!
//! The arguments are the seconds to run, a model with one input, and a `.npy` of rows for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use tenon::{Model, Node, Tensor};
use tenon_benches::{Result, resident_mib};

const THREADS: usize = 16;
const MAX_BATCH: usize = 32;
/// How often memory is looked at.
const SAMPLES: u32 = 10;
/// How much it may grow after the first half, which fills the pools.
const MAX_GROWTH: f64 = 1.05;

struct Soak {
    model: Model,
    input: String,
    rows: Tensor,
    stop: AtomicBool,
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [seconds, model, rows] = &args[..] else {
        return Err("usage: tenon-bench-soak SECONDS MODEL ROWS.npy".into());
    };
    let interval = Duration::from_secs(seconds.parse()?) / SAMPLES;
    let (model, rows) = (tenon::load(model)?, tenon::read_npy(rows)?);
    let (input, spec) = model.signature(None)?.1.inputs.first_key_value().ok_or("no input")?;
    let cast = Node::new("Cast", &[]).with_attr("DstT", spec.dtype);
    let (input, rows) = (input.clone(), tenon::runtime()?.execute(&cast, &[rows])?.remove(0));
    let soak = Soak { model, input, rows, stop: AtomicBool::new(false) };
    let expected = (0..soak.rows.shape()[0]).map(|row| soak.run(row, 1));
    let expected = expected.collect::<Result<Vec<_>>>()?.concat();
    let (runs, memory) = thread::scope(|scope| {
        let (soak, expected) = (&soak, &expected);
        let work = |seed| scope.spawn(move || soak.work(seed, expected));
        let workers: Vec<_> = (0..THREADS).map(work).collect();
        let sample = |_| {
            thread::sleep(interval);
            resident_mib()
        };
        let memory: Result<Vec<f64>> = (0..SAMPLES).map(sample).collect();
        soak.stop.store(true, Ordering::Relaxed);
        let runs = workers.into_iter().map(|worker| worker.join().map_err(|_| "a panic")?);
        (runs.sum::<Result<usize>>(), memory)
    });
    let (runs, memory) = (runs?, memory?);
    println!("{runs} runs gave the right answers; resident MiB: {memory:.1?}");
    if memory[memory.len() - 1] > MAX_GROWTH * memory[memory.len() / 2] {
        return Err("memory grew".into());
    }
    Ok(())
}

impl Soak {
    /// The first output of floats, for `count` rows from `start` on.
    fn run(&self, start: usize, count: usize) -> Result<Vec<f32>> {
        let shape = [&[count], &self.rows.shape()[1..]].concat();
        let batch = self.rows.view(start * self.rows.len() / self.rows.shape()[0], &shape)?;
        let outputs = self.model.run(&[(&self.input, batch)])?;
        let floats = outputs.values().find_map(|output| output.as_slice().ok());
        Ok(floats.ok_or("no output of floats")?.to_vec())
    }

    /// Returns how many runs it made.
    fn work(&self, seed: usize, expected: &[f32]) -> Result<usize> {
        let (rows, mut runs) = (self.rows.shape()[0], 0);
        while !self.stop.load(Ordering::Relaxed) {
            let start = (seed + runs * 7919) % rows;
            let answer = self.run(start, (1 + (seed + runs * 13) % MAX_BATCH).min(rows - start))?;
            let mut pairs = answer.iter().zip(&expected[start * expected.len() / rows..]);
            if !pairs.all(|(got, want)| (got - want).abs() <= 1e-4 * (1.0 + want.abs())) {
                return Err(format!("the batch from row {start} has a wrong answer").into());
            }
            runs += 1;
        }
        Ok(runs)
    }
}
