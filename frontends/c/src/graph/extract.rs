//! Makes a function of part of a graph, with the names that TensorFlow gives its nodes and edges.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{c_int, c_void};
use std::hash::{DefaultHasher, Hasher};
use std::ptr;

use tenon_abi::{DType, NodeId, Output, Result, ensure, status};
use tenon_c_types::{StatusOut, Text, guard, slice};
use tenon_formats::convert::dtype_to_proto;
use tenon_formats::proto::attr_value::{ListValue, Value};
use tenon_formats::proto::function_def::ArgAttrs;
use tenon_formats::proto::op_def::{ArgDef, AttrDef};
use tenon_formats::proto::{AttrValue, FunctionDef, Message, NodeDef, OpDef};

use super::function::TF_Function;
use super::handles::{Operation, TF_Graph, TF_Output};
use super::signature::attr;
use super::store::{Entry, Graph};

/// What goes into a function.
#[derive(Default)]
pub(super) struct Outline<'a> {
    pub name: &'a str,
    pub append_hash: bool,
    pub description: &'a str,
    /// `None` for all nodes but those of the inputs.
    pub body: Option<Vec<NodeId>>,
    pub inputs: Vec<Output>,
    pub outputs: Vec<Output>,
    /// One for each output, or none at all.
    pub output_names: Vec<&'a str>,
    pub effects: Vec<NodeId>,
    /// One for each effect, or none at all.
    pub effect_names: Vec<&'a str>,
}

/// Hands out names, each once: `x`, and then `x_0`, `x_1` and so on.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn claim(&mut self, wish: &str) -> String {
        let mut name = wish.to_owned();
        while self.0.contains_key(&name) {
            let suffix = self.0.entry(wish.to_owned()).or_default();
            name = format!("{wish}_{suffix}");
            *suffix += 1;
        }
        self.0.insert(name.clone(), 0);
        name
    }

    /// Arguments and results are in lower case, and start with a letter.
    fn claim_for_arg(&mut self, node: &str) -> String {
        let name = node.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        self.claim(if name.is_empty() { "unknown" } else { name })
    }
}

struct Extraction<'a> {
    graph: &'a Graph,
    outline: &'a Outline<'a>,
    signature: OpDef,
    def: FunctionDef,
    names: Names,
    /// What the function calls each node and each value of the graph that it has.
    nodes: HashMap<NodeId, String>,
    values: HashMap<Output, String>,
}

impl Graph {
    pub(super) fn extract(&self, outline: &Outline) -> Result<FunctionDef> {
        let (signature, def, names, nodes, values) = Default::default();
        let extraction = Extraction { graph: self, outline, signature, def, names, nodes, values };
        extraction.run().map_err(|error| error.context(format_args!("function '{}'", outline.name)))
    }
}

impl Extraction<'_> {
    fn run(mut self) -> Result<FunctionDef> {
        let (graph, outline) = (self.graph, self.outline);
        self.name_results()?;
        self.name_arguments()?;
        let body = self.body()?;
        body.iter().for_each(|&id| self.name_node(id));
        body.iter().try_for_each(|&id| self.add_node(&graph[id], id))?;
        for (arg, &output) in self.signature.output_arg.iter().zip(&outline.outputs) {
            self.def.ret.insert(arg.name.clone(), self.value(output)?);
        }
        for (position, &id) in outline.effects.iter().enumerate() {
            let node = &graph[id].def.name;
            ensure!(body.contains(&id), "the control output {node} is not in its body");
            let name = outline.effect_names.get(position).copied().unwrap_or(node);
            let repeated = self.def.control_ret.insert(name.to_owned(), self.nodes[&id].clone());
            ensure!(repeated.is_none(), "Repeated control output name: {name}");
        }
        let Self { mut signature, def, .. } = self;
        signature.control_output = def.control_ret.keys().cloned().collect();
        signature.description = outline.description.to_owned();
        signature.name = outline.name.to_owned();
        if outline.append_hash {
            let mut hasher = DefaultHasher::new();
            hasher.write(&signature.encode_to_vec());
            hasher.write(&def.encode_to_vec());
            signature.name += &format!("_{:016x}", hasher.finish());
        }
        Ok(FunctionDef { signature: Some(signature), ..def })
    }

    fn arg(&self, name: String, value: Output) -> Result<ArgDef> {
        let port = self.graph.port(value);
        ensure!(
            !port.is_ref,
            "{} has a ref type, which a function can neither take nor return",
            self.graph.label(value)
        );
        Ok(ArgDef { name, r#type: dtype_to_proto(port.dtype), ..ArgDef::default() })
    }

    fn name_results(&mut self) -> Result<()> {
        for (position, &output) in self.outline.outputs.iter().enumerate() {
            let name = match self.outline.output_names.get(position) {
                Some(&given) => {
                    let name = self.names.claim(given);
                    ensure!(
                        name == given,
                        "Cannot have duplicate output names. Name '{given}' appears more than once"
                    );
                    name
                }
                None => self.names.claim_for_arg(&self.graph[output.node].def.name),
            };
            self.signature.output_arg.push(self.arg(name, output)?);
        }
        Ok(())
    }

    fn name_arguments(&mut self) -> Result<()> {
        for (&input, position) in self.outline.inputs.iter().zip(0..) {
            let def = &self.graph[input.node].def;
            let name = self.names.claim_for_arg(&def.name);
            let repeated = self.values.insert(input, name.clone());
            ensure!(
                repeated.is_none(),
                "TF_Output {} appears more than once in the input list",
                self.graph.label(input)
            );
            self.nodes.insert(input.node, name.clone());
            self.signature.input_arg.push(self.arg(name, input)?);
            let attrs = arg_attrs(def, self.graph.port(input).dtype);
            if !attrs.attr.is_empty() {
                self.def.arg_attr.insert(position, attrs);
            }
        }
        Ok(())
    }

    fn body(&self) -> Result<Vec<NodeId>> {
        if let Some(body) = &self.outline.body {
            let mut seen = BTreeSet::new();
            return Ok(body.iter().copied().filter(|&id| seen.insert(id)).collect());
        }
        for input in &self.outline.inputs {
            let entry = &self.graph[input.node];
            ensure!(
                entry.outputs.len() == 1,
                "When `num_opers` is set to -1, nodes referenced in `inputs` must have a single output. Node {} has {} outputs.",
                entry.def.name,
                entry.outputs.len()
            );
        }
        Ok(self.graph.ids_from(0).filter(|id| !self.nodes.contains_key(id)).collect())
    }

    /// In a function an output is `node:output:index`, after the op's name for it.
    fn name_node(&mut self, id: NodeId) {
        let entry = &self.graph[id];
        let name = self.names.claim(&entry.def.name);
        for (index, port) in entry.outputs.iter().enumerate() {
            let first = entry.outputs.partition_point(|other| other.arg < port.arg);
            let edge =
                format!("{name}:{}:{}", entry.signature.output_arg[port.arg].name, index - first);
            self.values.entry(id.output(index)).or_insert(edge);
        }
        self.nodes.insert(id, name);
    }

    fn value(&self, value: Output) -> Result<String> {
        self.values.get(&value).cloned().ok_or_else(|| {
            let label = self.graph.label(value);
            status!(
                InvalidArgument,
                "'{label}' is not available: include it in the inputs, or its node in the body"
            )
        })
    }

    fn add_node(&mut self, entry: &Entry, id: NodeId) -> Result<()> {
        let control = |id: &NodeId| match self.nodes.get(id) {
            Some(name) => Ok(format!("^{name}")),
            None => Err(status!(
                InvalidArgument,
                "the source of its control edge from {} is not in the body",
                self.graph[*id].def.name
            )),
        };
        let mut controls = entry.controls.clone();
        controls.sort_by_key(|&id| &self.graph[id].def.name);
        let edges =
            entry.inputs.iter().map(|&input| self.value(input)).chain(controls.iter().map(control));
        let input = edges.collect::<Result<_>>().map_err(|error| error.context(entry.place()))?;
        self.def.node_def.push(NodeDef {
            name: self.nodes[&id].clone(),
            input,
            ..entry.def.clone()
        });
        self.signature.is_stateful |= entry.signature.is_stateful;

        // A placeholder among the node's attributes becomes an attribute of the function.
        for (name, value) in &entry.def.attr {
            let Some(Value::Placeholder(ours)) = &value.value else { continue };
            if self.signature.attr.iter().all(|attr| attr.name != *ours) {
                let declared = entry.signature.attr.iter().find(|attr| attr.name == *name);
                let unknown = || {
                    status!(
                        Unimplemented,
                        "the op of {} does not declare {name}, which holds a placeholder",
                        entry.place()
                    )
                };
                let r#type = declared.ok_or_else(unknown)?.r#type.clone();
                self.signature.attr.push(AttrDef {
                    name: ours.clone(),
                    r#type,
                    ..AttrDef::default()
                });
            }
        }
        Ok(())
    }
}

/// An argument keeps the hints on the node that it replaces, and that node's declared shape.
fn arg_attrs(def: &NodeDef, dtype: DType) -> ArgAttrs {
    let mut attrs = def.attr.clone();
    attrs.retain(|name, _| name.starts_with('_'));
    if let Some(Value::Shape(shape)) = attr(def, "shape").filter(|_| dtype != DType::RESOURCE) {
        let list = ListValue { shape: vec![shape.clone()], ..ListValue::default() };
        attrs.insert("_output_shapes".into(), AttrValue { value: Some(Value::List(list)) });
    }
    ArgAttrs { attr: attrs }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToFunctionWithControlOutputs(
    graph: &TF_Graph,
    name: Text,
    append_hash: u8,
    body_count: c_int,
    body: *const Option<Operation>,
    input_count: c_int,
    inputs: *const TF_Output,
    output_count: c_int,
    outputs: *const TF_Output,
    output_names: *const Text,
    effect_count: c_int,
    effects: *const Option<Operation>,
    effect_names: *const Text,
    _options: *const c_void,
    description: Text,
    status: StatusOut,
) -> Option<Box<TF_Function>> {
    fn texts<'a>(names: &[Text<'a>]) -> Result<Vec<&'a str>> {
        names.iter().map(|name| name.to_str()).collect()
    }
    guard(status, || {
        let graph = graph.lock();
        // SAFETY: by the header.
        let outline = unsafe {
            Outline {
                name: name.to_str()?,
                append_hash: append_hash != 0,
                description: description.to_str()?,
                body: (body_count != -1)
                    .then(|| graph.nodes(slice(body, body_count)))
                    .transpose()?,
                inputs: graph.values(slice(inputs, input_count))?,
                outputs: graph.values(slice(outputs, output_count))?,
                output_names: texts(slice(output_names, output_count))?,
                effects: graph.nodes(slice(effects, effect_count))?,
                effect_names: texts(slice(effect_names, effect_count))?,
            }
        };
        Ok(Some(Box::new(TF_Function::new(graph.extract(&outline)?)?)))
    })
}

#[unsafe(no_mangle)]
#[rustfmt::skip]
pub unsafe extern "C" fn TF_GraphToFunction(
    graph: &TF_Graph, name: Text, append_hash: u8,
    body_count: c_int, body: *const Option<Operation>,
    input_count: c_int, inputs: *const TF_Output,
    output_count: c_int, outputs: *const TF_Output, output_names: *const Text,
    options: *const c_void, description: Text, status: StatusOut,
) -> Option<Box<TF_Function>> {
    // SAFETY: it asks the same of its caller.
    unsafe {
        TF_GraphToFunctionWithControlOutputs(
            graph, name, append_hash, body_count, body, input_count, inputs, output_count, outputs,
            output_names, 0, ptr::null(), ptr::null(), options, description, status,
        )
    }
}
