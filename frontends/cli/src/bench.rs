//! `tenon bench`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;
use tenon_abi::{Result, Tensor};
use tenon_runtime::{Callable, NodeTiming, Runtime};

use crate::job::Job;
use crate::run::{Run, write_files};
use crate::table::table;
use crate::terminal::say;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    run: Run,
    /// How many runs to time [default: a second's worth, and at least 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    runs: Option<u32>,
    /// How many of the slowest nodes to list
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
}

/// A node's share of a run.
struct Cost {
    timing: NodeTiming,
    ms: f64,
}

impl Bench {
    pub fn execute(&self, runtime: &Runtime) -> Result<()> {
        let start = Instant::now();
        let mut job = self.run.job.load(runtime)?;
        let load_ms = milliseconds(start.elapsed());
        feed_zeros(&mut job)?;
        let (callable, inputs, start) = (job.callable()?, job.values(), Instant::now());
        let results = job.run(&callable)?;
        let first_run_ms = milliseconds(start.elapsed());
        write_files(runtime, &job, &results)?;
        drop(results);

        let time = || {
            let start = Instant::now();
            callable.run(&inputs)?;
            Ok(milliseconds(start.elapsed()))
        };
        repeat(1, Duration::from_millis(100), time)?;
        let mut times = match self.runs {
            Some(runs) => repeat(runs as usize, Duration::ZERO, time)?,
            None => repeat(10, Duration::from_secs(1), time)?,
        };
        times.sort_by(f64::total_cmp);
        let [min, median, p90] = [0, 5, 9].map(|tenths| times[times.len() * tenths / 10]);
        let nodes = profile(&callable, &inputs, times.len().min(5))?;
        let (runs, threads, ops) = (times.len(), runtime.threads(), by_op(&nodes));

        if self.run.job.json {
            let op = |(op, count, ms): &_| json!({ "op": op, "nodes": count, "ms": ms });
            let node = |Cost { timing, ms }: &Cost| {
                let NodeTiming { node, calls, input_shapes, output_shapes, .. } = timing;
                json!({
                    "name": node.name, "op": node.op, "calls": calls, "ms": ms,
                    "input_shapes": input_shapes, "output_shapes": output_shapes,
                })
            };
            let result = json!({
                "median_ms": median, "min_ms": min, "p90_ms": p90, "runs": runs,
                "threads": threads, "load_ms": load_ms, "first_run_ms": first_run_ms,
                "by_op": Vec::from_iter(ops.iter().map(op)),
                "by_node": Vec::from_iter(nodes.iter().map(node)),
            });
            return self.run.print_json(&job, &callable, result);
        }
        let total: f64 = nodes.iter().map(|cost| cost.ms).sum();
        let cost = |ms: f64| (format!("{ms:.3}"), format!("{:.1}%", 100.0 * ms / total.max(1e-12)));
        let op_rows = ops.iter().map(|&(op, count, ms)| {
            let (ms, share) = cost(ms);
            [ms, share, count.to_string(), op.to_owned()]
        });
        let node_rows = nodes.iter().take(self.top).map(|Cost { timing, ms }| {
            let (ms, share) = cost(*ms);
            [ms, share, timing.node.op.clone(), shapes(timing), timing.node.name.clone()]
        });
        let result = format!(
            "median {median:.3} ms (min {min:.3}, 90% under {p90:.3}); runs {runs}, threads {threads}\n\
             load {load_ms:.1} ms, first run {first_run_ms:.1} ms\n\n{}\n\n{}",
            table([">ms", ">share", ">nodes", "op"], op_rows),
            table([">ms", ">share", "op", "shapes", "node"], node_rows),
        );
        self.run.print_text(&job, &callable, &result)
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// With no `--input` at all, makes each input of zeros, with 1 for every unknown dimension.
fn feed_zeros(job: &mut Job) -> Result<()> {
    let mut zeros = Vec::new();
    for (name, spec) in job.unfed().into_iter().filter(|_| job.feeds.is_empty()) {
        let Some(dims) = spec.shape.dims() else { continue };
        let shape: Vec<usize> = dims.iter().map(|dim| dim.size().unwrap_or(1)).collect();
        say("note", format_args!("no --input, so {name} is zeros of {}{shape:?}", spec.dtype));
        zeros.push((name.clone(), Tensor::zeros(spec.dtype, &shape)?));
    }
    job.feeds.extend(zeros);
    Ok(())
}

/// Measures at least `count` times, and for at least `duration`.
fn repeat<T>(count: usize, duration: Duration, measure: impl Fn() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < count || start.elapsed() < duration {
        samples.push(measure()?);
    }
    Ok(samples)
}

/// Each node's median over a few runs, the slowest first.
fn profile(callable: &Callable, inputs: &[Tensor], runs: usize) -> Result<Vec<Cost>> {
    let profiles = repeat(runs, Duration::ZERO, || callable.profile(inputs))?;
    let cost = |(index, timing): (usize, &NodeTiming)| {
        // A branch on a random number makes runs differ.
        let same = profiles
            .iter()
            .filter_map(|run| run.get(index))
            .filter(|x| x.node.name == timing.node.name);
        let mut times: Vec<Duration> = same.map(|timing| timing.duration).collect();
        times.sort();
        Cost { timing: timing.clone(), ms: milliseconds(times[times.len() / 2]) }
    };
    let mut costs: Vec<Cost> = profiles[0].iter().enumerate().map(cost).collect();
    costs.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    Ok(costs)
}

/// Each op with its number of nodes and their time, the slowest first.
fn by_op(nodes: &[Cost]) -> Vec<(&str, usize, f64)> {
    let mut ops: BTreeMap<&str, (usize, f64)> = BTreeMap::new();
    for Cost { timing, ms } in nodes {
        let (count, total) = ops.entry(&timing.node.op).or_default();
        (*count, *total) = (*count + 1, *total + ms);
    }
    let mut ops: Vec<_> = ops.into_iter().map(|(op, (count, ms))| (op, count, ms)).collect();
    ops.sort_by(|a, b| b.2.total_cmp(&a.2));
    ops
}

fn shapes(timing: &NodeTiming) -> String {
    let list = |shapes: &[Vec<usize>]| {
        let shapes = shapes.iter().map(|shape| format!("{shape:?}").replace(' ', ""));
        shapes.collect::<Vec<_>>().join(" ")
    };
    format!("{} -> {}", list(&timing.input_shapes), list(&timing.output_shapes))
}
