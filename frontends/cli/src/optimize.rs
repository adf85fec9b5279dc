//! `tenon optimize`.

use clap::Args;
use serde_json::{Map, json};
use tenon_abi::{FileSystem, Result, ensure};
use tenon_formats::proto::Message;
use tenon_runtime::{PassReport, Phase, Runtime, export};

use crate::job::JobArgs;
use crate::names::has_ending;
use crate::table::table;
use crate::terminal::print;

#[derive(Args)]
pub struct Optimize {
    #[command(flatten)]
    job: JobArgs,
    /// Where to write the frozen graph, a binary GraphDef
    #[arg(short, long, value_name = "FILE")]
    out: String,
}

impl Optimize {
    pub fn execute(&self, runtime: &Runtime) -> Result<()> {
        let out = &self.out;
        ensure!(
            !has_ending(out, "pbtxt onnx tflite h5 keras"),
            "{out}: the graph is written as a binary GraphDef; name it .pb"
        );
        let job = self.job.load(runtime)?;
        let (inputs, snapshot) = job.snapshot(Phase::Standard)?;
        let outputs: Vec<&str> = job.fetches.iter().map(|fetch| fetch.name.as_str()).collect();
        let frozen = export::freeze(job.model.session(), &snapshot, &inputs, &outputs)?;
        let size = frozen.graph.encoded_len();
        ensure!(
            size <= i32::MAX as usize,
            "frozen, it takes {size} bytes, and a GraphDef holds 2 GiB"
        );
        (&**runtime.files() as &dyn FileSystem).write(out, &frozen.graph.encode_to_vec())?;

        let milliseconds = |pass: &PassReport| pass.duration.as_secs_f64() * 1e3;
        let failure = |pass: &PassReport| pass.failure.as_ref().map(ToString::to_string);
        let nodes = frozen.graph.node.len();
        let sides = [("input", &inputs, &frozen.inputs), ("output", &outputs, &frozen.outputs)];
        if self.job.json {
            let pass = |pass: &PassReport| {
                json!({
                    "name": pass.name, "nodes_before": pass.nodes_before,
                    "nodes_after": pass.nodes_after, "patches": pass.patches,
                    "ms": milliseconds(pass), "failure": failure(pass),
                })
            };
            let [inputs, outputs] = sides.map(|(_, names, nodes)| {
                let entry =
                    |(&name, node)| (String::from(name), json!({ "tensor": format!("{node}:0") }));
                names.iter().zip(nodes).map(entry).collect::<Map<_, _>>()
            });
            return print(json!({
                "passes": Vec::from_iter(snapshot.passes.iter().map(pass)),
                "file": out, "nodes": nodes, "bytes": size, "inputs": inputs, "outputs": outputs,
            }));
        }
        let passes = snapshot.passes.iter().map(|pass| {
            let [before, after, patches] =
                [pass.nodes_before, pass.nodes_after, pass.patches].map(|count| count.to_string());
            let undone = failure(pass).map(|why| format!("undone: {why}")).unwrap_or_default();
            [
                pass.name.clone(),
                before,
                after,
                patches,
                format!("{:.1}", milliseconds(pass)),
                undone,
            ]
        });
        let tensors = sides.into_iter().flat_map(|(side, names, nodes)| {
            let row =
                move |(&name, node)| [format!("  {side}"), String::from(name), format!("{node}:0")];
            names.iter().zip(nodes).map(row)
        });
        print(format_args!(
            "{}\n\nWrote {out}: {nodes} nodes, {size} bytes\n{}",
            table(["pass", ">nodes", ">after", ">patches", ">ms", ""], passes),
            table([""; 3], tensors)
        ))
    }
}
