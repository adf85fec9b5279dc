//! Writes nodes and functions as TensorFlow's messages.

mod portable;

use std::collections::HashSet;
use std::sync::Arc;

use tenon_abi::{Effect, Function, Node, Output, Result, ensure, status};
use tenon_formats::convert::{attr_to_proto, dtype_to_proto};
use tenon_formats::proto::op_def::ArgDef;
use tenon_formats::proto::{FunctionDef, NodeDef, OpDef};

pub use self::portable::{portable_functions, with_callees_renamed, with_shared_name};
use crate::{OpSchema, Runtime};

fn definition(runtime: &Runtime, node: &Node) -> Result<Arc<OpSchema>> {
    let op = node.op();
    runtime
        .op(op)
        .ok_or_else(|| status!(NotFound, "no plugin defines {op}: load one with --plugin"))
}

pub fn node_def(runtime: &Runtime, node: &Node, name: &str, input: Vec<String>) -> Result<NodeDef> {
    let (op, schema) = (node.op(), definition(runtime, node)?);
    let mut args = schema.inputs.iter().chain(&schema.outputs);
    ensure!(
        !op.starts_with('_') && !args.any(|arg| arg.is_ref),
        "the {op} of {name} cannot be written to a frozen graph; run the model as it is"
    );
    // The others are hints about a graph that is no more.
    let attrs = node.attrs.iter().filter(|(attr, _)| schema.attr(attr).is_some());
    let attr = attrs.map(|(attr, value)| (attr.to_owned(), attr_to_proto(value))).collect();
    Ok(NodeDef { name: name.into(), op: op.into(), input, attr, ..Default::default() })
}

/// Whether a node stands for a lookup table that is found by name.
pub fn is_table(node: &Node) -> bool {
    node.op().contains("HashTable") && node.inputs().is_empty()
}

pub fn encode_function(runtime: &Runtime, name: &str, function: &Function) -> Result<FunctionDef> {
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
pub struct Names(HashSet<String>);

impl Names {
    pub fn claim(&mut self, wish: &str) -> String {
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
