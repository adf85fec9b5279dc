//! The graph that is optimized, placed and compiled.

mod edit;
mod infer;
pub mod streams;
mod symbols;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use tenon_abi::{
    DType, Dim, Function, Node, NodeId, Output, Result, Status, Tensor, TensorInfo, Use, ensure,
    status,
};

pub use self::edit::MAX_EXPANSIONS;
pub use self::infer::name_unknowns;
pub use self::symbols::SymbolTable;
use crate::{OpSchema, Options, Runtime, Session, builtin, topology};

/// The most tensors in a graph, and the most nodes when a function counts once for each call.
pub const MAX_SIZE: usize = 2_000_000;

/// What a graph shares with the bodies of its loops, branches and calls.
pub struct Scope<'a> {
    pub session: &'a Session,
    pub options: &'a Options,
    pub symbols: SymbolTable,
    /// The values of the variables that no part of the run writes, by key.
    pub frozen: HashMap<String, Tensor>,
}

impl Scope<'_> {
    pub fn runtime(&self) -> &Runtime {
        self.session.runtime()
    }
}

/// Nodes with their edges in both directions, and what is known about their outputs.
pub struct Dag<'a> {
    pub scope: &'a Scope<'a>,
    /// By id. A node that is gone leaves a hole.
    entries: Vec<Option<Entry>>,
    boundary: Vec<NodeId>,
    /// What the caller knows about each argument.
    args: &'a [TensorInfo],
    /// Whether constants are followed through `Switch` and `Enter`. Kernels gain from that, but an
    /// optimizer would fold them out of their branch or loop.
    pub follow_constants: bool,
    /// What passes have said about where nodes run.
    pub explanations: HashMap<NodeId, String>,
    /// The nodes before the first patch since [`Dag::settle`], and the patches since.
    undo: Option<(Vec<Option<Arc<Node>>>, usize)>,
    unknown: TensorInfo,
}

struct Entry {
    node: Arc<Node>,
    schema: Option<Arc<OpSchema>>,
    outputs: Vec<TensorInfo>,
    /// The symbols given to this node's unknowns, so that inferring again gives the same.
    symbols: Vec<Dim>,
    uses: Vec<Use>,
    /// For each input and then each control input, where its producer's `uses` lists it.
    listed_at: Vec<u32>,
}

/// Puts a node's name and op in front of an error.
pub fn at_node(error: Status, node: &Node) -> Status {
    error.context(format_args!("node {:?} ({})", node.name(), node.op()))
}

impl<'a> Dag<'a> {
    /// Checks a function's nodes, and infers their shapes.
    pub fn new(scope: &'a Scope<'a>, function: &Function, args: &'a [TensorInfo]) -> Result<Self> {
        let mut dag = Self {
            scope,
            entries: Vec::new(),
            boundary: Vec::new(),
            args,
            follow_constants: false,
            explanations: HashMap::new(),
            undo: None,
            unknown: TensorInfo::default(),
        };
        dag.fill(function.nodes().iter().map(|node| Some(Arc::new(node.clone()))).collect())?;
        Ok(dag)
    }

    fn fill(&mut self, nodes: Vec<Option<Arc<Node>>>) -> Result<()> {
        let exists = |id: NodeId| nodes.get(id.index()).is_some_and(Option::is_some);
        for node in nodes.iter().flatten() {
            ensure!(
                node.producers().all(exists),
                "node {:?} has an input that is no node",
                node.name()
            );
        }
        self.entries =
            nodes.into_iter().map(|node| node.map(|node| self.entry_for(node))).collect();
        let ids: Vec<NodeId> = self.ids().collect();
        self.boundary = ids.iter().copied().filter(|&id| builtin::is_boundary(&self[id])).collect();
        ids.iter().for_each(|&id| self.link(id));
        let order = self.sweep()?;
        let mut tensors = 0;
        for &id in &order {
            let mut node = self.entry(id).node.clone();
            let inputs: Vec<DType> =
                node.inputs().iter().map(|&input| self.info(input).dtype).collect();
            let Some(schema) = self.schema(id).cloned() else { continue };
            let types = schema.complete(Arc::make_mut(&mut node), &inputs);
            let types = types.map_err(|error| at_node(error, &node))?;
            tensors += types.len();
            ensure!(tensors <= MAX_SIZE, "the graph has over {MAX_SIZE} tensors");
            let entry = self.entry_mut(id);
            (entry.node, entry.outputs) = (node, typed(&types));
        }
        order.iter().try_for_each(|&id| self.check_inputs(id))?;
        order.into_iter().for_each(|id| self.infer(id));
        Ok(())
    }

    fn entry_for(&self, node: Arc<Node>) -> Entry {
        let schema = self.scope.runtime().op(node.op());
        let (outputs, symbols, uses, listed_at) = Default::default();
        Entry { node, schema, outputs, symbols, uses, listed_at }
    }

    /// Checks what could not be when the node was completed: that its inputs exist, and the type
    /// of one that comes back round a loop.
    fn check_inputs(&self, id: NodeId) -> Result<()> {
        for input in self[id].inputs() {
            let source = self.entry(input.node);
            ensure!(
                source.schema.is_none() || (input.index as usize) < source.outputs.len(),
                "node {:?} reads output {} of {:?}, which has {}",
                self[id].name(),
                input.index,
                source.node.name(),
                source.outputs.len()
            );
            ensure!(
                !self.is_back_edge(input.node, id)
                    || self.info(*input).dtype == self.info(id.output(0)).dtype,
                "the Merge {:?} gets another type from its NextIteration",
                self[id].name()
            );
        }
        Ok(())
    }

    fn entry(&self, id: NodeId) -> &Entry {
        self.entries[id.index()].as_ref().expect("edges lead only to nodes that exist")
    }

    fn entry_mut(&mut self, id: NodeId) -> &mut Entry {
        self.entries[id.index()].as_mut().expect("edges lead only to nodes that exist")
    }

    fn find(&self, id: NodeId) -> Option<&Entry> {
        self.entries.get(id.index())?.as_ref()
    }

    /// Every node, in order of id.
    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        (0..self.entries.len() as u32).map(NodeId).filter(|&id| self.find(id).is_some())
    }

    /// One more than the highest id.
    pub fn capacity(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.find(id).map(|entry| &*entry.node)
    }

    pub fn schema(&self, id: NodeId) -> Option<&Arc<OpSchema>> {
        self.find(id)?.schema.as_ref()
    }

    pub fn uses(&self, id: NodeId) -> &[Use] {
        self.find(id).map_or(&[], |entry| &entry.uses)
    }

    pub fn outputs(&self, id: NodeId) -> &[TensorInfo] {
        self.find(id).map_or(&[], |entry| &entry.outputs)
    }

    pub fn info(&self, value: Output) -> &TensorInfo {
        self.outputs(value.node).get(value.index as usize).unwrap_or(&self.unknown)
    }

    pub fn input_infos(&self, id: NodeId) -> Vec<&TensorInfo> {
        self[id].inputs().iter().map(|&input| self.info(input)).collect()
    }

    /// The `_Arg`, `_Retval` and `_Effects` nodes.
    pub fn boundary(&self) -> &[NodeId] {
        &self.boundary
    }

    pub fn is_back_edge(&self, from: NodeId, to: NodeId) -> bool {
        self[to].op() == "Merge" && self[from].op() == "NextIteration"
    }

    /// What the boundary depends on, each node after its inputs; or else a node in a cycle.
    fn sorted(&self) -> Result<Vec<NodeId>, NodeId> {
        let roots = self.boundary.iter().map(|id| id.index());
        let order = topology::sort(self.entries.len(), roots, |index, needs, later| {
            let id = NodeId(index as u32);
            for source in self[id].producers() {
                if self.is_back_edge(source, id) { &mut *later } else { &mut *needs }
                    .push(source.index());
            }
        });
        let id = |index| NodeId(index as u32);
        order.map(|order| order.into_iter().map(id).collect()).map_err(id)
    }

    pub fn order(&self) -> Result<Vec<NodeId>> {
        self.sorted().map_err(|id| cycle_through(self[id].name()))
    }

    /// Removes what the boundary does not depend on, such as a loop that only feeds itself.
    fn sweep(&mut self) -> Result<Vec<NodeId>> {
        let order = self.order()?;
        let mut live = vec![false; self.entries.len()];
        order.iter().for_each(|id| live[id.index()] = true);
        let dead: Vec<NodeId> = self.ids().filter(|id| !live[id.index()]).collect();
        dead.iter().for_each(|&id| self.unlink(id));
        dead.iter().for_each(|id| self.entries[id.index()] = None);
        Ok(order)
    }

    /// Lists a node among the uses of its inputs.
    fn link(&mut self, id: NodeId) {
        let node = self.entry(id).node.clone();
        let listed_at = (0..node.producers().count()).map(|edge| self.list_use(id, &node, edge));
        self.entry_mut(id).listed_at = listed_at.collect();
    }

    fn unlink(&mut self, id: NodeId) {
        (0..self.entry(id).listed_at.len()).for_each(|edge| self.unlist_use(id, edge));
    }

    /// `edge` counts through the inputs and then the control inputs.
    fn list_use(&mut self, id: NodeId, node: &Node, edge: usize) -> u32 {
        let (source, listing) = match edge.checked_sub(node.inputs().len()) {
            Some(position) => (node.controls()[position], Use::new(id, position as u32, None)),
            None => {
                let input = node.inputs()[edge];
                (input.node, Use::new(id, edge as u32, Some(input.index)))
            }
        };
        let uses = &mut self.entry_mut(source).uses;
        uses.push(listing);
        uses.len() as u32 - 1
    }

    fn unlist_use(&mut self, id: NodeId, edge: usize) {
        let Entry { node, listed_at, .. } = self.entry(id);
        let at = listed_at[edge];
        let source = match edge.checked_sub(node.inputs().len()) {
            Some(position) => node.controls()[position],
            None => node.inputs()[edge].node,
        };
        let uses = &mut self.entry_mut(source).uses;
        uses.swap_remove(at as usize);
        if let Some(&moved) = uses.get(at as usize) {
            let edge = self.edge_of(moved);
            self.entry_mut(moved.consumer).listed_at[edge] = at;
        }
    }

    fn edge_of(&self, listing: Use) -> usize {
        let inputs = self[listing.consumer].inputs().len();
        listing.position as usize + if listing.output().is_some() { 0 } else { inputs }
    }

    pub fn set_device(&mut self, id: NodeId, device: &str) {
        if self[id].device() != device {
            let node = Arc::make_mut(&mut self.entry_mut(id).node);
            *node = std::mem::take(node).with_device(device);
        }
    }

    /// Lets go of a constant's value, once every kernel has what it needs of it.
    pub fn forget_value(&mut self, id: NodeId) {
        let entry = self.entry_mut(id);
        Arc::make_mut(&mut entry.node).attrs.remove("value");
        for output in &mut entry.outputs {
            *output = TensorInfo::new(output.dtype, output.shape.clone());
        }
    }

    /// The graph as plain data, with what is known of each node's outputs.
    pub fn to_function(&self) -> Result<(Function, Vec<Vec<TensorInfo>>)> {
        let order = self.order()?;
        let mut new_ids = vec![NodeId(0); self.entries.len()];
        order.iter().zip(0..).for_each(|(id, position)| new_ids[id.index()] = NodeId(position));
        let renumber = |&id: &NodeId| {
            let mut node = self[id].clone();
            node.inputs_mut().iter_mut().for_each(|input| input.node = new_ids[input.node.index()]);
            node.controls_mut().iter_mut().for_each(|control| *control = new_ids[control.index()]);
            node
        };
        let infos = order.iter().map(|&id| self.outputs(id).to_vec()).collect();
        Ok((order.iter().map(renumber).collect(), infos))
    }
}

impl std::ops::Index<NodeId> for Dag<'_> {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        &self.entry(id).node
    }
}

pub fn cycle_through(name: &str) -> Status {
    status!(
        InvalidArgument,
        "the graph has a cycle through the node {name:?}: only a NextIteration may lead back, to \
         a Merge"
    )
}

fn typed(types: &[DType]) -> Vec<TensorInfo> {
    types.iter().map(|&dtype| TensorInfo::new(dtype, Default::default())).collect()
}
