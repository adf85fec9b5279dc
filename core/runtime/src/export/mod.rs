//! Writes a graph as a GraphDef that holds its weights, and that stock TensorFlow runs.

mod saved_model;

use std::collections::HashSet;
use std::sync::Arc;

use tenon_abi::{DType, Effect, Function, Node, Output, Result, TensorInfo, bail, ensure, status};
use tenon_formats::convert::{attr_to_proto, dtype_to_proto};
use tenon_formats::proto::op_def::ArgDef;
use tenon_formats::proto::{FunctionDef, FunctionDefLibrary, GraphDef, NodeDef, OpDef, VersionDef};

pub use self::saved_model::save_model;
use crate::{OpSchema, Runtime, Session, Snapshot};

/// Older graphs are read by other rules, such as that a placeholder of rank 0 takes any shape.
const OLDEST_PRODUCER: i32 = 27;

/// A graph, and the nodes that its inputs and outputs became.
#[non_exhaustive]
pub struct Frozen {
    /// The graph.
    pub graph: GraphDef,
    /// The name of each input's placeholder.
    pub inputs: Vec<String>,
    /// The name of each output's node.
    pub outputs: Vec<String>,
}

/// Freezes a snapshot of [`Phase::Standard`](crate::Phase). `inputs` and `outputs` are the names
/// wished for, one for each of its own.
pub fn freeze(
    session: &Session,
    snapshot: &Snapshot,
    inputs: &[&str],
    outputs: &[&str],
) -> Result<Frozen> {
    let (runtime, nodes) = (session.runtime(), snapshot.function.nodes());
    let count = |marker| nodes.iter().filter(|node| node.op() == marker).count();
    let counts = (count("_Arg"), count("_Retval"));
    ensure!(
        counts == (inputs.len(), outputs.len()),
        "the graph has {} inputs and {} outputs to name",
        counts.0,
        counts.1
    );
    let mut names = Names::default();
    let mut claim = |wishes: &[&str]| -> Vec<String> {
        wishes.iter().map(|wish| names.claim(wish.strip_suffix(":0").unwrap_or(wish))).collect()
    };
    let (inputs, outputs) = (claim(inputs), claim(outputs));
    let name = |node: &Node| match node.op() {
        "_Arg" => Ok(inputs[node.attr::<usize>("index")?].clone()),
        "_Retval" => Ok(outputs[node.attr::<usize>("index")?].clone()),
        _ => Ok(names.claim(node.name())),
    };
    let ids: Vec<String> = nodes.iter().map(name).collect::<Result<_>>()?;
    let effects = nodes.iter().filter(|node| node.op() == "_Effects").flat_map(Node::controls);

    let mut defs = Vec::new();
    for ((node, infos), name) in nodes.iter().zip(&snapshot.outputs).zip(&ids) {
        let edge = |input: &Output| format!("{}:{}", ids[input.node.index()], input.index);
        let mut edges: Vec<String> = node.inputs().iter().map(edge).collect();
        let waits =
            node.controls().iter().chain(effects.clone().filter(|_| node.op() == "_Retval"));
        edges.extend(waits.map(|id| format!("^{}", ids[id.index()])));
        let node = match (node.op(), &infos[..]) {
            ("_Effects", _) => continue,
            ("_Arg", [info]) => Node::new("Placeholder", &[])
                .with_attr("dtype", info.dtype)
                .with_attr("shape", info.shape.clone()),
            ("_Retval", _) => identity(node.attr("T")?),
            ("VarHandleOp", [handle]) => {
                edges.splice(..0, variable(runtime, node, handle, &mut names, &mut defs)?);
                identity(DType::RESOURCE)
            }
            _ => node.clone(),
        };
        defs.push(node_def(runtime, &node, name, edges)?);
    }

    let function = |name: &String| function_def(runtime, name, &*session.function(name)?);
    let called = session.functions_called_by(&snapshot.function)?;
    let function = called.iter().map(function).collect::<Result<_>>()?;
    let producer = session.graph().producer.max(OLDEST_PRODUCER);
    let graph = GraphDef {
        node: defs,
        library: Some(FunctionDefLibrary { function, ..Default::default() }),
        versions: Some(VersionDef { producer, ..Default::default() }),
        ..Default::default()
    };
    Ok(Frozen { graph, inputs, outputs })
}

fn definition(runtime: &Runtime, node: &Node) -> Result<Arc<OpSchema>> {
    let op = node.op();
    runtime
        .op(op)
        .ok_or_else(|| status!(NotFound, "no plugin defines {op}: load one with --plugin"))
}

fn identity(dtype: DType) -> Node {
    Node::new("Identity", &[]).with_attr("T", dtype)
}

/// A variable that the passes left, as one in a loop is, gets its value at the start of each run.
/// Returns the edges from its handle and from that assignment.
fn variable(
    runtime: &Runtime,
    node: &Node,
    handle: &TensorInfo,
    names: &mut Names,
    defs: &mut Vec<NodeDef>,
) -> Result<[String; 2]> {
    let Some(value) = handle.held().and_then(TensorInfo::constant) else {
        bail!(
            FailedPrecondition,
            "the variable {} cannot be frozen, as runs change it or it has no value; choose outputs \
             that only read variables",
            node.name()
        );
    };
    let [storage, constant, assign] =
        ["storage", "value", "assign"].map(|part| names.claim(&format!("{}/{part}", node.name())));
    let typed = |op| Node::new(op, &[]).with_attr("dtype", value.dtype());
    let shape = tenon_abi::PartialShape::from(value.shape());
    let own = typed("VarHandleOp").with_attr("shape", shape).with_attr("shared_name", &*storage);
    let operands = vec![storage.clone(), constant.clone()];
    defs.push(node_def(runtime, &own, &storage, Vec::new())?);
    defs.push(node_def(runtime, &Node::constant(value.clone()), &constant, Vec::new())?);
    defs.push(node_def(runtime, &typed("AssignVariableOp"), &assign, operands)?);
    Ok([storage, format!("^{assign}")])
}

fn node_def(runtime: &Runtime, node: &Node, name: &str, input: Vec<String>) -> Result<NodeDef> {
    let (op, schema) = (node.op(), definition(runtime, node)?);
    let mut args = schema.inputs.iter().chain(&schema.outputs);
    ensure!(
        !op.starts_with('_') && !args.any(|arg| arg.is_ref),
        "the {op} of {name} cannot be written to a frozen graph; run the model as it is"
    );
    ensure!(
        !(op.contains("HashTable") && node.inputs().is_empty()),
        "the table {name} is filled when the model is loaded, which a frozen graph cannot do; run \
         the model as it is, or feed what follows the lookup"
    );
    // The others are hints about a graph that is no more.

    let attrs = node.attrs.iter().filter(|(attr, _)| schema.attr(attr).is_some());
    let attr = attrs.map(|(attr, value)| (attr.to_owned(), attr_to_proto(value))).collect();
    Ok(NodeDef { name: name.into(), op: op.into(), input, attr, ..Default::default() })
}

fn function_def(runtime: &Runtime, name: &str, function: &Function) -> Result<FunctionDef> {
    let (nodes, mut names) = (function.nodes(), Names::default());
    // Arguments must be in lower case, so a prefix in capitals keeps all other names off theirs.
    let id = |node: &Node| match node.op() {
        "_Arg" => Ok(format!("input_{}", node.attr::<usize>("index")?)),
        "_Retval" => Ok(format!("output_{}", node.attr::<usize>("index")?)),
        _ => Ok(names.claim(&format!("F/{}", node.name()))),
    };
    let ids: Vec<String> = nodes.iter().map(id).collect::<Result<_>>()?;
    let edge = |input: &Output| {
        let (node, id) = (&nodes[input.node.index()], &ids[input.node.index()]);
        if node.op() == "_Arg" {
            return Ok(id.clone());
        }
        let schema = definition(runtime, node)?;
        let outputs = OpSchema::spread(&schema.outputs, node)?;
        let absent = || status!(InvalidArgument, "{name} reads an output that {id} lacks");
        let (arg, _) = outputs.get(input.index as usize).ok_or_else(absent)?;
        let earlier = outputs[..input.index as usize].iter().filter(|(other, _)| other == arg);
        Ok(format!("{id}:{}:{}", arg.name, earlier.count()))
    };

    let (mut def, mut signature) = (FunctionDef::default(), OpDef::default());
    let mut markers = Vec::new();
    for (node, id) in nodes.iter().zip(&ids) {
        let mut edges: Vec<String> = node.inputs().iter().map(edge).collect::<Result<_>>()?;
        let waits = node.controls().iter().map(|id| &ids[id.index()]);
        match node.op() {
            "_Arg" => markers.push((node.attr::<usize>("index")?, node, id)),
            "_Retval" | "_Effects" => {
                let is_node = |id: &&String| id.starts_with("F/");
                def.control_ret.extend(waits.filter(is_node).map(|id| (id.clone(), id.clone())));
                if let Some(value) = edges.pop() {
                    def.ret.insert(id.clone(), value);
                    markers.push((node.attr("index")?, node, id));
                }
            }
            _ => {
                signature.is_stateful |= definition(runtime, node)?.effect != Effect::Pure;
                edges.extend(waits.map(|id| format!("^{id}")));
                def.node_def.push(node_def(runtime, node, id, edges)?);
            }
        }
    }
    markers.sort_by_key(|&(index, ..)| index);
    for (_, node, id) in markers {
        let arg = ArgDef {
            name: id.clone(),
            r#type: dtype_to_proto(node.attr("T")?),
            ..Default::default()
        };
        if node.op() == "_Arg" { &mut signature.input_arg } else { &mut signature.output_arg }
            .push(arg);
    }
    signature.name = name.into();
    signature.control_output = def.control_ret.keys().cloned().collect();
    Ok(FunctionDef { signature: Some(signature), ..def })
}

/// Hands out names that TensorFlow allows, each once.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn claim(&mut self, wish: &str) -> String {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_./-".contains(c);
        let mut name = wish.replace(|c| !is_allowed(c), "_");
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            name.insert_str(0, "node");
        }
        while !self.0.insert(name.clone()) {
            name = format!("{name}_{}", self.0.len());
        }
        name
    }
}
