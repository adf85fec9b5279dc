//! Writes graphs that stock TensorFlow runs: a GraphDef that holds its weights, or a SavedModel.

mod saved_model;

use tenon_abi::{DType, Function, Node, Output, Result, TensorInfo, bail, ensure};
use tenon_formats::proto::{FunctionDef, FunctionDefLibrary, GraphDef, NodeDef, VersionDef};

pub use self::saved_model::save_model;
use crate::encode::{Names, encode_function, is_table, node_def};
use crate::{Runtime, Session, Snapshot};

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
    refuse_tables(&snapshot.function)?;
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

fn refuse_tables(function: &Function) -> Result<()> {
    match function.nodes().iter().find(|node| is_table(node)) {
        Some(table) => bail!(
            InvalidArgument,
            "the table {} is filled when the model is loaded, which a frozen graph cannot do; run \
             the model as it is, or feed what follows the lookup",
            table.name()
        ),
        None => Ok(()),
    }
}

/// A function for a file, which nothing initializes.
fn function_def(runtime: &Runtime, name: &str, function: &Function) -> Result<FunctionDef> {
    refuse_tables(function)?;
    encode_function(runtime, name, function)
}
