//! A graph under construction: checked nodes, their edges in both directions, and functions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::CString;
use std::ops::{Bound, Index, IndexMut, Range};
use std::sync::{Arc, Mutex, Weak};

use tenon_abi::{Node, NodeId, Output, Result, TensorInfo, Use, ensure};
use tenon_c_types::{GRAPH_DEF_VERSION, c_string};
use tenon_formats::convert::attr_to_proto;
use tenon_formats::graph::Library;
use tenon_formats::proto::{FunctionDef, GraphDef, NodeDef, OpDef, VersionDef};

use super::handles::{TF_Graph, TF_Operation};
use super::signature::{self, Port};

pub struct Graph {
    owner: Weak<Mutex<Graph>>,
    entries: Vec<Entry>,
    by_name: BTreeMap<String, NodeId>,
    /// Shared with the sessions that have seen it, which tell a change by its address.
    pub library: Arc<Library>,
    pub versions: VersionDef,
    /// The loops that `TF_FinishWhile` made, by each of their `Exit` nodes.
    pub loops: HashMap<NodeId, Arc<Loop>>,
    /// For a loop's condition: the graph that the loop is for, and its first values there.
    pub parent: Option<(TF_Graph, Vec<Output>)>,
    /// How many of the nodes some session has taken.
    pub in_sessions: usize,
}

#[derive(Clone)]
pub struct Entry {
    pub handle: Arc<TF_Operation>,
    /// With its default attributes, and without its edges.
    pub def: NodeDef,
    pub device: CString,
    pub signature: Arc<OpDef>,
    pub inputs: Vec<Output>,
    pub controls: Vec<NodeId>,
    pub uses: Vec<Use>,
    /// What the signature makes of each input and output.
    pub parameters: Vec<Port>,
    pub outputs: Vec<Port>,
    /// For a TF1 variable, that of its value.
    pub infos: Vec<TensorInfo>,
}

/// What the gradient of a loop needs to know of it.
pub struct Loop {
    pub nodes: Range<NodeId>,
    pub inputs: Vec<Output>,
    pub exits: Vec<Output>,
    /// The condition and the body.
    pub functions: Result<[FunctionDef; 2]>,
}

/// How much must be right with a new node. What is not checked here is when the node runs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// Only its name. A saved model may hold ops that its signatures never reach.
    Name,
    /// Also its op, attributes and input types.
    #[default]
    Types,
    /// Also the shapes of its inputs.
    Shapes,
}

impl Index<NodeId> for Graph {
    type Output = Entry;
    fn index(&self, id: NodeId) -> &Entry {
        &self.entries[id.index()]
    }
}

impl IndexMut<NodeId> for Graph {
    fn index_mut(&mut self, id: NodeId) -> &mut Entry {
        &mut self.entries[id.index()]
    }
}

impl Graph {
    pub fn new(owner: Weak<Mutex<Graph>>) -> Self {
        let versions = VersionDef { producer: GRAPH_DEF_VERSION, ..VersionDef::default() };
        let (entries, by_name, library, loops, parent, in_sessions) = Default::default();
        Self { owner, entries, by_name, library, versions, loops, parent, in_sessions }
    }

    pub fn owner(&self) -> &Weak<Mutex<Graph>> {
        &self.owner
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn next_id(&self) -> NodeId {
        NodeId(self.len() as u32)
    }

    pub fn ids_from(&self, first: usize) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (first..self.len()).map(|index| NodeId(index as u32))
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// Whether a node has this name, or one that starts with it and a slash.
    pub fn has_scope(&self, name: &str) -> bool {
        let scope = format!("{name}/");
        let mut after = self.by_name.range::<str, _>((Bound::Included(&*scope), Bound::Unbounded));
        self.by_name.contains_key(name) || after.next().is_some_and(|(n, _)| n.starts_with(&scope))
    }

    pub fn port(&self, value: Output) -> Port {
        self[value.node].outputs[value.index as usize]
    }

    pub fn info(&self, value: Output) -> &TensorInfo {
        &self[value.node].infos[value.index as usize]
    }

    pub fn info_mut(&mut self, value: Output) -> &mut TensorInfo {
        &mut self[value.node].infos[value.index as usize]
    }

    /// `node:index`.
    pub fn label(&self, value: Output) -> String {
        format!("{}:{}", self[value.node].def.name, value.index)
    }

    /// The signature of one of the graph's functions, or of a registered op.
    pub fn signature(&self, op: &str) -> Result<Arc<OpDef>> {
        match self.library.get(op)? {
            Some(function) => Ok(Arc::new(function.signature.unwrap_or_default())),
            None => signature::of_op(op),
        }
    }

    /// Adds a node whose op is `signature`'s.
    pub fn add(
        &mut self,
        mut def: NodeDef,
        signature: Arc<OpDef>,
        inputs: Vec<Output>,
        controls: Vec<NodeId>,
        check: Check,
    ) -> Result<NodeId> {
        let is_no_edge = !def.name.is_empty() && !def.name.contains([':', '^']);
        ensure!(is_no_edge, "Illegal op name '{}': it must not be empty or hold : or ^", def.name);
        ensure!(self.find(&def.name).is_none(), "Duplicate node name in graph: '{}'", def.name);
        def.input.clear();
        signature::add_defaults(&signature, &mut def);
        let id = self.next_id();
        let mut entry = Entry {
            handle: TF_Operation::new(self.owner.clone(), id, &def),
            device: c_string(&def.device),
            def,
            signature,
            inputs,
            controls: Vec::from_iter(BTreeSet::from_iter(controls)),
            uses: Vec::new(),
            parameters: Vec::new(),
            outputs: Vec::new(),
            infos: Vec::new(),
        };
        let outcome = self.describe(&mut entry, check);
        outcome.map_err(|error| error.context(entry.place()))?;
        self.by_name.insert(entry.def.name.clone(), id);
        self.entries.push(entry);
        self.link(id);
        Ok(id)
    }

    /// Adds a node that Tenon wrote, which may lack the attributes that follow from its inputs.
    pub fn add_node(&mut self, mut node: Node) -> Result<NodeId> {
        let signature = self.signature(node.op())?;
        if let Some(schema) = crate::runtime()?.op(node.op()) {
            let types: Vec<_> = node.inputs().iter().map(|&input| self.port(input).dtype).collect();
            schema.complete(&mut node, &types).map_err(|error| error.context(node.name()))?;
        }
        let attr = node.attrs.iter().map(|(name, value)| (name.to_owned(), attr_to_proto(value)));
        let (name, op, device) = (node.name().into(), node.op().into(), node.device().into());
        let def = NodeDef { name, op, device, attr: attr.collect(), ..NodeDef::default() };
        self.add(def, signature, node.inputs().into(), node.controls().into(), Check::Types)
    }

    /// Changes a node's inputs or control inputs.
    pub fn rewire(&mut self, id: NodeId, change: impl FnOnce(&mut Entry)) {
        self.unlink(id);
        change(&mut self[id]);
        self.link(id);
    }

    fn edges(&self, id: NodeId) -> Vec<(NodeId, Use)> {
        let values = self[id].inputs.iter().map(|input| (input.node, Some(input.index))).zip(0..);
        let controls = self[id].controls.iter().map(|&control| (control, None)).zip(0..);
        let edge = |((from, output), position)| (from, Use::new(id, position, output));
        values.chain(controls).map(edge).collect()
    }

    fn link(&mut self, id: NodeId) {
        self.edges(id).into_iter().for_each(|(from, edge)| self[from].uses.push(edge));
    }

    fn unlink(&mut self, id: NodeId) {
        for (from, edge) in self.edges(id) {
            let uses = &mut self[from].uses;
            uses.iter().rposition(|known| *known == edge).map(|position| uses.remove(position));
        }
    }

    /// Keeps all the nodes and functions that `add` adds or, if it fails, none.
    pub fn transaction<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (len, library, versions) = (self.len(), self.library.clone(), self.versions.clone());
        add(self).inspect_err(|_| {
            self.ids_from(len).rev().for_each(|id| self.unlink(id));
            for entry in self.entries.drain(len..) {
                self.by_name.remove(&entry.def.name);
            }
            (self.library, self.versions) = (library, versions);
        })
    }

    /// The nodes that must run for `values` and `targets`, short of the values that are `given`
    /// and the nodes that are `done`.
    pub fn needed(
        &self,
        values: &[Output],
        targets: &[NodeId],
        given: impl Fn(Output) -> bool,
        done: impl Fn(NodeId) -> bool,
    ) -> BTreeSet<NodeId> {
        let is_fed = |id: NodeId| self[id].def.op.starts_with("Placeholder") && given(id.output(0));
        let sources = |values: &[Output], targets: &[NodeId]| -> Vec<NodeId> {
            let values = values.iter().filter(|&&value| !given(value)).map(|value| value.node);
            values.chain(targets.iter().copied().filter(|&id| !done(id) && !is_fed(id))).collect()
        };
        let (mut needed, mut pending) = (BTreeSet::new(), sources(values, targets));
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(sources(&self[id].inputs, &self[id].controls));
            }
        }
        needed
    }

    /// These nodes, and all that read them or wait for them, directly or not.
    pub fn after(&self, nodes: impl IntoIterator<Item = NodeId>) -> BTreeSet<NodeId> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(nodes));
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                pending.extend(self[id].uses.iter().map(|edge| edge.consumer));
            }
        }
        reached
    }

    /// The node with its edges, as TensorFlow writes them.
    pub fn node_def(&self, id: NodeId) -> NodeDef {
        let entry = &self[id];
        let value = |&input: &Output| match input.index {
            0 => self[input.node].def.name.clone(),
            _ => self.label(input),
        };
        let controls = entry.controls.iter().map(|&control| format!("^{}", self[control].def.name));
        let input = entry.inputs.iter().map(value).chain(BTreeSet::from_iter(controls)).collect();
        NodeDef { input, ..entry.def.clone() }
    }

    pub fn node_defs(&self, first: usize) -> Vec<NodeDef> {
        self.ids_from(first).map(|id| self.node_def(id)).collect()
    }

    pub fn graph_def(&self) -> Result<GraphDef> {
        let (library, versions) = (Some(self.library.to_proto()?), Some(self.versions.clone()));
        Ok(GraphDef { node: self.node_defs(0), library, versions, ..GraphDef::default() })
    }
}

impl Entry {
    /// What messages call the node.
    pub fn place(&self) -> String {
        format!("node {:?} ({})", self.def.name, self.def.op)
    }
}

pub fn is_node_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_./->".contains(&byte))
}

/// `name`, or else the first of `name_1`, `name_2` and so on that is not taken.
pub fn unique_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    for suffix in 1_usize.. {
        if !is_taken(&candidate) {
            break;
        }
        candidate = format!("{name}_{suffix}");
    }
    candidate
}

/// Names new nodes after their ops, as `scope/Mul` and then `scope/Mul_1`.
pub struct Scope {
    name: String,
    counts: HashMap<String, usize>,
}

impl Scope {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), counts: HashMap::new() }
    }

    pub fn add(&mut self, graph: &mut Graph, node: Node) -> Result<NodeId> {
        let count = self.counts.entry(node.op().to_owned()).or_default();
        let suffix = if *count == 0 { String::new() } else { format!("_{count}") };
        *count += 1;
        let name = format!("{}/{}{suffix}", self.name, node.op());
        graph.add_node(node.with_name(&name))
    }

    /// Adds an op that needs no attribute set, and returns its first output.
    pub fn op(&mut self, graph: &mut Graph, op: &str, inputs: &[Output]) -> Result<Output> {
        Ok(self.add(graph, Node::new(op, inputs))?.output(0))
    }
}
