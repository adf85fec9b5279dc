//! `tenon inspect`.

use std::collections::{BTreeMap, HashMap, HashSet};

use clap::{ArgGroup, Args};
use serde_json::{Map, Value, json};
use tenon_abi::{DType, Result, ensure};
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::NodeDef;
use tenon_formats::proto::attr_value::Value as AttrValue;
use tenon_formats::saved_model::TensorSpec;
use tenon_formats::{Located, locate};
use tenon_runtime::{Phase, Runtime, Signature};

use crate::draw;
use crate::job::{JobArgs, implied_signature, node_of};
use crate::table::{printable, table};
use crate::terminal::print;

/// The flags that mean nothing unless the model is loaded.
const LOADING: [&str; 7] =
    ["inputs", "outputs", "device", "no_fallback", "optimizers", "allow_read", "allow_write"];

#[derive(Args)]
#[command(group = ArgGroup::new("loading").multiple(true).args(LOADING).requires("view"))]
pub struct Inspect {
    #[command(flatten)]
    job: JobArgs,
    /// Draw the graph, in Graphviz's language
    #[arg(long, group = "view", conflicts_with = "json")]
    dot: bool,
    /// List the graph's nodes, with their shapes
    #[arg(long, group = "view", conflicts_with = "json")]
    nodes: bool,
    /// Draw or list the graph as it is after the passes, not before
    #[arg(long, requires = "view")]
    optimized: bool,
}

/// What a file says of one of its graphs.
struct Summary {
    tags: Vec<String>,
    /// A GraphDef's has no name.
    signatures: BTreeMap<String, Signature>,
    /// How many nodes of each op the signatures need.
    ops: BTreeMap<String, usize>,
    undefined: Vec<String>,
}

impl Inspect {
    pub fn execute(&self, runtime: &Runtime) -> Result<()> {
        if self.dot || self.nodes {
            let job = self.job.load(runtime)?;
            let phase = if self.optimized { Phase::Placed } else { Phase::Imported };
            let (_, snapshot) = job.snapshot(phase)?;
            let text = if self.dot {
                draw::dot(job.model.session(), &snapshot)?
            } else {
                draw::list(&snapshot)
            };
            return print(text);
        }
        self.job.limits.enforce();
        // The file is only read, so that a model that cannot be loaded can still be looked at.
        let (format, graphs) = match locate(&**runtime.files(), &self.job.model)? {
            Located::Graph(graph) => {
                let signatures = [(String::new(), implied_signature(runtime, &graph))].into();
                ("GraphDef", vec![(Vec::new(), signatures, graph)])
            }
            Located::SavedModel { meta_graphs, .. } => {
                let parts = meta_graphs.into_iter().map(|x| (x.tags, x.signatures, x.graph));
                ("SavedModel", parts.collect())
            }
            _ => tenon_abi::bail!(Unimplemented, "this kind of model cannot be inspected"),
        };
        let mut summaries = Vec::new();
        for (tags, mut signatures, graph) in graphs {
            signatures.retain(|name, _| self.job.signature.as_ref().is_none_or(|x| x == name));
            let is_wanted = self.job.signature.is_none() || !signatures.is_empty();
            if is_wanted && self.job.tags.iter().all(|tag| tags.contains(tag)) {
                let ops = needed_ops(&graph, &signatures)?;
                let undefined = ops.keys().filter(|op| runtime.op(op).is_none()).cloned().collect();
                summaries.push(Summary { tags, signatures, ops, undefined });
            }
        }
        ensure!(
            !summaries.is_empty(),
            "no graph has these tags and signature: leave them out to see all"
        );
        if self.job.json {
            let graphs: Vec<Value> = summaries.iter().map(Summary::to_json).collect();
            return print(json!({ "format": format, "graphs": graphs }));
        }
        print(summaries.iter().map(|graph| graph.to_text(format)).collect::<Vec<_>>().join("\n\n"))
    }
}

/// Walks back from the signatures' outputs, and through the functions that are called on the way.
fn needed_ops(
    graph: &GraphFile,
    signatures: &BTreeMap<String, Signature>,
) -> Result<BTreeMap<String, usize>> {
    let mut unseen: HashMap<&str, &NodeDef> = graph.nodes.iter().map(|x| (&*x.name, x)).collect();
    let outputs = signatures.values().flat_map(|signature| signature.outputs.values());
    let mut edges: Vec<&str> = outputs.map(|spec| spec.tensor.as_str()).collect();
    let mut nodes = Vec::new();
    while let Some(edge) = edges.pop() {
        let Some(node) = unseen.remove(node_of(edge)) else { continue };
        edges.extend(node.input.iter().map(String::as_str));
        nodes.push(node.clone());
    }
    let (mut ops, mut called) = (BTreeMap::new(), HashSet::new());
    while let Some(node) = nodes.pop() {
        let functions = node.attr.values().flat_map(|attr| match &attr.value {
            Some(AttrValue::Func(function)) => std::slice::from_ref(function),
            Some(AttrValue::List(list)) => &list.func,
            _ => &[],
        });
        for name in functions.map(|function| &function.name).chain([&node.op]) {
            if called.insert(name.clone()) {
                nodes.extend(graph.library.get(name)?.into_iter().flat_map(|body| body.node_def));
            }
        }
        if !graph.library.contains(&node.op) {
            *ops.entry(node.op).or_default() += 1;
        }
    }
    Ok(ops)
}

impl Summary {
    fn to_json(&self) -> Value {
        let specs = |specs: &BTreeMap<String, TensorSpec>| -> Map<_, _> {
            let entry = |TensorSpec { tensor, dtype, shape, .. }: &TensorSpec| {
                let dims = shape.dims().map(|dims| Vec::from_iter(dims.iter().map(|x| x.value())));
                let dtype = (*dtype != DType::INVALID).then(|| dtype.to_string());
                json!({ "tensor": tensor, "dtype": dtype, "shape": dims })
            };
            specs.iter().map(|(name, spec)| (name.clone(), entry(spec))).collect()
        };
        let signature =
            |x: &Signature| json!({ "inputs": specs(&x.inputs), "outputs": specs(&x.outputs) });
        let signatures: Map<_, _> =
            self.signatures.iter().map(|(k, x)| (k.clone(), signature(x))).collect();
        json!({
            "tags": self.tags, "signatures": signatures,
            "ops": self.ops, "undefined_ops": self.undefined,
        })
    }

    fn to_text(&self, format: &str) -> String {
        let tags = if self.tags.is_empty() {
            "".into()
        } else {
            format!(", tags {}", self.tags.join(","))
        };
        let mut parts = vec![printable(&format!("{format}{tags}"))];
        for (name, signature) in &self.signatures {
            let sides = [("  input", &signature.inputs), ("  output", &signature.outputs)];
            let rows = sides.into_iter().flat_map(|(side, specs)| {
                specs.iter().map(move |(name, TensorSpec { tensor, dtype, shape, .. })| {
                    let kind = if *dtype == DType::INVALID {
                        "".into()
                    } else {
                        format!("{dtype}{shape:?}")
                    };
                    [side.to_owned(), name.clone(), kind, tensor.clone()]
                })
            });
            let title = if name.is_empty() { "placeholders and results" } else { "signature" };
            parts.push(format!(
                "{}\n{}",
                printable(&format!("{title} {name}")).trim(),
                table([""; 4], rows)
            ));
        }
        let rows = self.ops.iter().map(|(op, count)| {
            let note = if self.undefined.contains(op) { "no plugin defines it" } else { "" };
            [count.to_string(), op.clone(), note.to_owned()]
        });
        parts.push(table([">nodes", "op", ""], rows));
        parts.join("\n\n")
    }
}
