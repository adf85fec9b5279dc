//! `tenon run`.

use clap::Args;
use serde_json::{Map, Value, json};
use tenon_abi::{Result, Tensor};
use tenon_runtime::{Callable, NodeReport, Runtime};

use crate::job::{Fetch, Job, JobArgs};
use crate::outputs;
use crate::table::table;
use crate::terminal::print;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: JobArgs,
    /// Also tell each node's op, device and plugin, and why it is there
    #[arg(long)]
    explain: bool,
}

impl Run {
    pub fn execute(&self, runtime: &Runtime) -> Result<()> {
        let job = self.job.load(runtime)?;
        let callable = job.callable()?;
        let results = job.run(&callable)?;
        write_files(runtime, &job, &results)?;
        let results = job.fetches.iter().zip(&results);
        if self.job.json {
            let outputs = results.map(|(fetch, x)| Ok((fetch.name.clone(), describe(fetch, x)?)));
            let outputs = outputs.collect::<Result<Map<_, _>>>()?;
            return self.print_json(&job, &callable, json!({ "outputs": outputs }));
        }
        let summary = |(Fetch { name, file }, x): (&Fetch, &Tensor)| match file {
            Some(file) => Ok(format!("{}, written to {file}", outputs::title(name, x))),
            None => outputs::summary(name, x),
        };
        let summaries = results.map(summary).collect::<Result<Vec<_>>>()?;
        self.print_text(&job, &callable, &summaries.join("\n"))
    }

    /// Prints a result, with the explanation if that was asked for.
    pub fn print_json(&self, job: &Job, callable: &Callable, mut result: Value) -> Result<()> {
        if self.explain {
            let entry = |node| {
                let [name, op, device, plugin, reason] = row(node);
                json!({
                    "name": name, "op": op, "device": device, "plugin": plugin, "reason": reason,
                })
            };
            let nodes = callable.explain(&job.values())?;
            result["nodes"] = nodes.iter().map(entry).collect();
        }
        print(result)
    }

    /// As [`print_json`](Self::print_json).
    pub fn print_text(&self, job: &Job, callable: &Callable, result: &str) -> Result<()> {
        if self.explain {
            let nodes = callable.explain(&job.values())?;
            print(table(["node", "op", "device", "plugin", "why"], nodes.iter().map(row)) + "\n")?;
        }
        print(result)
    }
}

fn row(node: &NodeReport) -> [String; 5] {
    let device = match node.device.task {
        Some(_) => node.device.to_string(),
        None => format!("{}:{}", node.device.device_type, node.device.index),
    };
    [&node.name, &node.op, &device, &node.plugin, &node.reason].map(String::clone)
}

pub fn write_files(runtime: &Runtime, job: &Job, results: &[Tensor]) -> Result<()> {
    let files: &dyn tenon_abi::FileSystem = &**runtime.files();
    for (Fetch { name, file }, tensor) in job.fetches.iter().zip(results) {
        let Some(file) = file else { continue };
        let written = outputs::encode(tensor, file).and_then(|bytes| files.write(file, &bytes));
        written.map_err(|error| error.context(format_args!("the output {name}")))?;
    }
    Ok(())
}

fn describe(fetch: &Fetch, tensor: &Tensor) -> Result<Value> {
    let mut entry = json!({ "dtype": tensor.dtype().to_string(), "shape": tensor.shape() });
    match &fetch.file {
        Some(file) => entry["file"] = json!(file),
        None => entry["values"] = outputs::to_json(tensor)?,
    }
    Ok(entry)
}
