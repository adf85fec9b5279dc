//! Turns the needed part of a GraphDef, or one of its functions, into a [`Function`].

mod node;
mod reference;

use std::collections::{BTreeSet, HashMap};

use tenon_abi::{
    DType, Effect, Function, Node, NodeId, Output, Result, Status, Tensor, bail, ensure, status,
};
use tenon_formats::convert::dtype_from_proto;
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::{FunctionDef, NodeDef};

pub use self::node::{call, convert};
pub use self::reference::Reference;
use crate::session::graph::{at_node, cycle_through, streams};
use crate::{OpSchema, Runtime, builtin, topology};

/// Where each node is in a list of them, by name.
pub type Index = HashMap<String, usize>;

pub fn index(nodes: &[NodeDef]) -> Result<Index> {
    let mut index = Index::with_capacity(nodes.len());
    for (position, node) in nodes.iter().enumerate() {
        let fresh = index.insert(node.name.clone(), position).is_none();
        ensure!(fresh, "the graph has two nodes named {:?}", node.name);
    }
    Ok(index)
}

/// The tensors that a run is given and asked for, and the nodes that it must run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub feeds: Vec<String>,
    pub fetches: Vec<String>,
    pub targets: Vec<String>,
    /// Nodes that have run already, so that nothing need wait for them.
    pub done: BTreeSet<String>,
}

/// Imports what a request needs. `presets` are tensors that always have the value given.
pub fn graph(
    runtime: &Runtime,
    (file, index): (&GraphFile, &Index),
    request: &Request,
    feed_types: &[DType],
    presets: &[(String, Tensor)],
) -> Result<Function> {
    let mut importer = Importer::new(runtime, file, &file.nodes, index);
    importer.done = Some(&request.done);
    for (name, value) in presets {
        importer.give(name, Node::constant(value.clone()));
    }
    for (position, (name, &dtype)) in request.feeds.iter().zip(feed_types).enumerate() {
        importer.give(name, builtin::arg(position, dtype));
    }
    importer.finish(&request.fetches, &request.targets)
}

/// Imports a function of the file's library.
pub fn function(runtime: &Runtime, file: &GraphFile, def: &FunctionDef) -> Result<Function> {
    let signature = def.signature.clone().unwrap_or_default();
    let import = || {
        let index = index(&def.node_def)?;
        let mut importer = Importer::new(runtime, file, &def.node_def, &index);
        for (position, arg) in signature.input_arg.iter().enumerate() {
            if arg.r#type == 0 {
                bail!(
                    Unimplemented,
                    "the type of {} is not fixed: export it with tf.function",
                    arg.name
                );
            }
            importer.give(&arg.name, builtin::arg(position, dtype_from_proto(arg.r#type)));
        }
        let result = |name: &String| {
            def.ret
                .get(name)
                .cloned()
                .ok_or_else(|| status!(InvalidArgument, "it does not return {name}"))
        };
        let results: Vec<_> =
            signature.output_arg.iter().map(|arg| result(&arg.name)).collect::<Result<_>>()?;
        let mut effects: Vec<String> = def.control_ret.values().cloned().collect();
        if effects.is_empty() {
            // Functions from before TensorFlow listed their side effects run all of them.
            let is_stateful =
                |node: &&NodeDef| runtime.op(&node.op).is_some_and(|op| has_side_effects(&op));
            effects.extend(def.node_def.iter().filter(is_stateful).map(|node| node.name.clone()));
        }
        importer.finish(&results, &effects)
    };
    import().map_err(|error: Status| error.context(format_args!("function {:?}", signature.name)))
}

fn has_side_effects(op: &OpSchema) -> bool {
    op.effect == Effect::Stateful && !builtin::is_dataflow(&Node::new(&op.name, &[]))
}

struct Importer<'a> {
    runtime: &'a Runtime,
    file: &'a GraphFile,
    defs: &'a [NodeDef],
    index: &'a Index,
    /// Tensors that come from outside, by node name and output.
    given: HashMap<(&'a str, usize), Output>,
    done: Option<&'a BTreeSet<String>>,
    nodes: Vec<Node>,
    /// By position in `defs`.
    imported: HashMap<usize, NodeId>,
    /// The outputs that are TF1 variables, with the type of each one's value.
    references: HashMap<Output, DType>,
    /// Inputs of `Merge` nodes that wait for their `NextIteration`.
    back_edges: Vec<(NodeId, usize, usize)>,
}

impl<'a> Importer<'a> {
    fn new(
        runtime: &'a Runtime,
        file: &'a GraphFile,
        defs: &'a [NodeDef],
        index: &'a Index,
    ) -> Self {
        let (given, done, nodes, imported, references, back_edges) = Default::default();
        Self { runtime, file, defs, index, given, done, nodes, imported, references, back_edges }
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn give(&mut self, name: &'a str, node: Node) {
        let reference = Reference::parse(name);
        let label = if reference.index == 0 { reference.node } else { name };
        let value = self.add(node.with_name(label)).output(0);
        self.given.insert((reference.node, reference.index), value);
    }

    fn given_value(&self, reference: &Reference) -> Option<Output> {
        let plain = !reference.is_control && reference.list.is_none();
        self.given.get(&(reference.node, reference.index)).copied().filter(|_| plain)
    }

    /// The position of the node that has to run for `reference`, if any has.
    fn source(&self, reference: &Reference) -> Result<Option<usize>> {
        let position = self.index.get(reference.node).copied();
        let replaced = || {
            self.given.contains_key(&(reference.node, 0))
                && position.is_none_or(|position| self.defs[position].op.starts_with("Placeholder"))
        };
        let has_run = || self.done.is_some_and(|done| done.contains(reference.node));
        let is_met = reference.is_control && (replaced() || has_run());
        if self.given_value(reference).is_some() || is_met {
            return Ok(None);
        }
        position.map(Some).ok_or_else(|| status!(NotFound, "there is no node {:?}", reference.node))
    }

    fn finish(mut self, fetches: &[String], targets: &[String]) -> Result<Function> {
        let values: Vec<Reference> = fetches.iter().map(|name| Reference::parse(name)).collect();
        let control = |name| Reference { is_control: true, ..Reference::parse(name) };
        let effects: Vec<Reference> = targets.iter().map(|name| control(name.as_str())).collect();
        for position in self.needed(&[&values[..], &effects].concat())? {
            let def = &self.defs[position];
            let id = self
                .import_node(def)
                .map_err(|error| at_node(error, &Node::new(&def.op, &[]).with_name(&def.name)))?;
            self.imported.insert(position, id);
        }
        for (merge, input, position) in std::mem::take(&mut self.back_edges) {
            self.nodes[merge.index()].inputs_mut()[input] = self.imported[&position].output(0);
        }
        // TensorFlow hands out a TF1 variable's own buffer, which shows all that the run did to it.
        let mut all_of_the_run = self.controls(&[&values[..], &effects].concat())?;
        if self.nodes.iter().any(builtin::is_dataflow) {
            // A target on a branch that is not taken must not take the read with it.
            let trigger = Node::new("ControlTrigger", &[]).with_controls(all_of_the_run);
            all_of_the_run = vec![self.add(trigger)];
        }
        for (position, (reference, name)) in values.iter().zip(fetches).enumerate() {
            let value = self.value(reference)?;
            // Without a definition the op is refused later, along with all others that are missing.
            let dtype = self.declared_type(value).unwrap_or(DType::INVALID);
            let result = Node::new("_Retval", &[self.dereference(value, &all_of_the_run)]);
            self.add(
                result.with_attr("index", position as i64).with_attr("T", dtype).with_name(name),
            );
        }
        let effects = self.controls(&effects)?;
        self.add(Node::new("_Effects", &[]).with_name("_Effects").with_controls(effects));
        Ok(self.nodes.into_iter().collect())
    }

    /// The positions of the nodes that `roots` need, each after its inputs.
    fn needed(&self, roots: &[Reference]) -> Result<Vec<usize>> {
        let roots: Vec<_> = roots.iter().map(|root| self.source(root)).collect::<Result<_>>()?;
        let order =
            topology::sort(self.defs.len(), roots.into_iter().flatten(), |at, needs, later| {
                // An input that is not there is reported when its node is imported.
                let inputs = self.defs[at].input.iter();
                for source in
                    inputs.filter_map(|input| self.source(&Reference::parse(input)).ok()?)
                {
                    if self.is_back_edge(source, &self.defs[at]) {
                        &mut *later
                    } else {
                        &mut *needs
                    }
                    .push(source);
                }
            });
        let order = order.map_err(|position| cycle_through(&self.defs[position].name))?;
        let defs = order.iter().map(|&position| &self.defs[position]);
        let unfed = defs.filter(|def| matches!(def.op.as_str(), "Placeholder" | "PlaceholderV2"));
        let unfed: Vec<&str> = unfed.map(|def| def.name.as_str()).collect();
        ensure!(unfed.is_empty(), "these inputs need a value, and have none: {}", unfed.join(", "));
        Ok(order)
    }

    fn is_back_edge(&self, source: usize, consumer: &NodeDef) -> bool {
        matches!(consumer.op.as_str(), "Merge" | "RefMerge")
            && matches!(self.defs[source].op.as_str(), "NextIteration" | "RefNextIteration")
    }

    fn import_node(&mut self, def: &NodeDef) -> Result<NodeId> {
        let (mut node, schema) = convert(self.runtime, self.file, def)?;
        if let Some(op) = schema.as_ref().filter(|_| std::ptr::eq(self.defs, &self.file.nodes[..]))
        {
            streams::name_outermost(&mut node, op);
        }
        ensure!(
            !builtin::is_boundary(&node),
            "only the runtime may use this op: feed and fetch by name"
        );
        let references = def.input.iter().map(|input| Reference::parse(input));
        let (controls, values): (Vec<_>, Vec<_>) = references.partition(|input| input.is_control);
        let (controls, mut inputs, mut back_edges) =
            (self.controls(&controls)?, Vec::new(), Vec::new());
        for (input, reference) in values.iter().enumerate() {
            inputs.push(match self.source(reference)? {
                Some(source) if self.is_back_edge(source, def) => {
                    back_edges.push((input, source));
                    NodeId(u32::MAX).output(0)
                }
                _ => self.value(reference)?,
            });
        }
        let mut references = Vec::new();
        if let Some(schema) = schema {
            self.read_variables(&node, &schema, &mut inputs, &controls)?;
            let outputs = OpSchema::spread(&schema.outputs, &node)?.into_iter().enumerate();
            references.extend(
                outputs.filter(|(_, (arg, _))| arg.is_ref).map(|(at, (_, dtype))| (at, dtype)),
            );
        }
        let id = self.add(node::lowered(node).with_inputs(inputs).with_controls(controls));
        self.references
            .extend(references.into_iter().map(|(index, dtype)| (id.output(index), dtype)));
        self.back_edges.extend(back_edges.into_iter().map(|(input, source)| (id, input, source)));
        Ok(id)
    }

    /// Reads each TF1 variable whose value the node wants. TensorFlow reads it as the node starts,
    /// so the read waits for all that the node waits for.
    fn read_variables(
        &mut self,
        node: &Node,
        schema: &OpSchema,
        inputs: &mut [Output],
        controls: &[NodeId],
    ) -> Result<()> {
        if !inputs.iter().any(|input| self.references.contains_key(input)) {
            return Ok(());
        }
        let mut first = Vec::new();
        if !node.op().ends_with("Merge") {
            let may_write = |id: &NodeId| {
                !matches!(self.nodes[id.index()].op(), "Const" | "VarHandleOp" | "_Arg")
            };
            first.extend(
                inputs
                    .iter()
                    .map(|input| input.node)
                    .filter(may_write)
                    .chain(controls.iter().copied()),
            );
        }
        for (input, (arg, _)) in inputs.iter_mut().zip(OpSchema::spread(&schema.inputs, node)?) {
            if !arg.is_ref {
                *input = self.dereference(*input, &first);
            }
        }
        Ok(())
    }

    fn dereference(&mut self, value: Output, after: &[NodeId]) -> Output {
        let Some(&dtype) = self.references.get(&value) else { return value };
        let read = Node::new("ReadVariableOp", &[value]).with_attr("dtype", dtype);
        self.add(
            read.with_name(self.nodes[value.node.index()].name())
                .with_controls(after.iter().copied()),
        )
        .output(0)
    }

    fn declared_type(&self, value: Output) -> Option<DType> {
        let node = &self.nodes[value.node.index()];
        let from_schema = || {
            let schema = self.runtime.op(node.op())?;
            Some(OpSchema::spread(&schema.outputs, node).ok()?.get(value.index as usize)?.1)
        };
        self.references.get(&value).copied().or_else(from_schema)
    }

    fn controls(&self, references: &[Reference]) -> Result<Vec<NodeId>> {
        let sources: Vec<_> =
            references.iter().map(|control| self.source(control)).collect::<Result<_>>()?;
        // One that is not imported yet is a back edge, which orders nothing.
        Ok(sources
            .iter()
            .flatten()
            .filter_map(|source| self.imported.get(source).copied())
            .collect())
    }

    fn value(&self, reference: &Reference) -> Result<Output> {
        if let Some(given) = self.given_value(reference) {
            return Ok(given);
        }
        let Some(source) = self.source(reference)?.filter(|_| !reference.is_control) else {
            bail!(InvalidArgument, "^{} is a control edge, not a tensor", reference.node);
        };
        let id = self.imported[&source];
        let start =
            reference.list.map_or(Ok(0), |list| self.list_start(id, &self.defs[source], list))?;
        let index = u32::try_from(start.saturating_add(reference.index)).unwrap_or(u32::MAX);
        Ok(Output { node: id, index })
    }

    /// Where the output that a function's body calls `list` starts among the node's outputs.
    fn list_start(&self, id: NodeId, def: &NodeDef, list: &str) -> Result<usize> {
        let start = match (self.file.library.get(&def.op)?, self.runtime.op(&def.op)) {
            (Some(callee), _) => callee
                .signature
                .unwrap_or_default()
                .output_arg
                .iter()
                .position(|arg| arg.name == list),
            (None, Some(schema)) => {
                schema.outputs.iter().position(|arg| arg.name == list).map(|found| {
                    schema.outputs[..found]
                        .iter()
                        .filter_map(|arg| arg.len(&self.nodes[id.index()]))
                        .sum()
                })
            }
            (None, None) => Some(0),
        };
        start.ok_or_else(|| status!(InvalidArgument, "{} has no output named {list}", def.op))
    }
}
