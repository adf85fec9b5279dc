//! The host's graph, as optimizers read and edit it.

use std::ops::Index;

use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RVec};

use crate::{
    Compiler, Dim, DimOp, Effect, Function, Node, NodeId, Output, Result, Tensor, TensorInfo,
};

/// An edge, seen from the node that it leaves.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// The node that it enters.
    pub consumer: NodeId,
    /// Its position among the consumer's inputs or, for a control edge, its control inputs.
    pub position: u32,
    output: ROption<u32>,
}

impl Use {
    /// An edge that carries `output` or, with `None`, a control edge.
    pub fn new(consumer: NodeId, position: u32, output: Option<u32>) -> Self {
        Self { consumer, position, output: output.into() }
    }

    /// Which output it carries; `None` for a control edge.
    pub fn output(&self) -> Option<u32> {
        self.output.into()
    }
}

interface! {
    /// The nodes that the preserved ones depend on. A node that loses its last use disappears.
    ///
    /// `graph[id]` is a node, and panics if it is gone.
    pub trait Graph {
        /// Every node, each after its inputs, the back edges of `Merge` loops aside.
        fn nodes(&self) -> Vec<NodeId>;

        /// A node, unless it is gone.
        fn node(&self, id: NodeId) -> Option<&Node>;

        /// The edges that leave a node, in no particular order.
        fn uses(&self, id: NodeId) -> &[Use];

        /// What is known about each of a node's outputs. Empty if no plugin defines its op.
        fn outputs(&self, id: NodeId) -> &[TensorInfo];

        /// What is known about a value.
        fn info(&self, value: Output) -> &TensorInfo;

        /// What running a node does besides computing. An op that nobody defines is stateful.
        fn effect(&self, id: NodeId) -> Effect;

        /// Whether a node is an `_Arg`, `_Retval` or `_Effects`. Only its edges may change.
        fn is_preserved(&self, id: NodeId) -> bool;

        /// Whether the node's device has a kernel for its op and types. The node need not be in
        /// the graph, but its inputs must.
        fn has_kernel(&self, node: &Node) -> bool;

        /// Runs one op on the CPU, now. Only the node's op and attributes matter.
        fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

        /// Arithmetic on this graph's symbols; see [`Symbols`](crate::Symbols).
        fn combine(&self, op: DimOp, a: Dim, b: Dim) -> Dim;

        /// An empty patch, good until another is applied.
        fn patch(&self) -> Patch;

        /// Applies all of a patch or, if it is invalid, none. Shapes are inferred for the nodes
        /// that it adds or updates, and for the whole graph once the pass ends.
        fn apply(&mut self, patch: Patch) -> Result<()>;

        /// Infers a node's outputs again, from what is now known of its inputs.
        fn infer(&mut self, id: NodeId) -> ();

        /// A function that a node's attribute names.
        fn function(&self, name: &str) -> Result<Function>;

        /// Adds a function, and returns the name that it got, which starts with `hint`.
        fn define(&mut self, hint: &str, function: Function) -> Result<String>;

        /// Replaces a node by its op's expansion into other ops, if it has one.
        fn expand(&mut self, id: NodeId) -> Result<bool>;

        /// The devices that compile, by names such as `/device:XLA:0`. This opens every device.
        fn compilers(&self) -> Vec<(String, Box<dyn Compiler>)>;

        /// Tells why a node is on its device, or why that device will not run it, for `--explain`
        /// and for the message that refuses it.
        fn explain(&mut self, id: NodeId, reason: &str) -> ();

        /// As [`effect`](Self::effect), for an op that need not be in the graph.
        fn effect_of(&self, op: &str) -> Effect;
    }
}

impl Index<NodeId> for dyn Graph + '_ {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        self.node(id).unwrap_or_else(|| panic!("node {} is not in the graph", id.0))
    }
}

/// One step of a [`Patch`], as the host reads it.
#[repr(u8)]
#[derive(StableAbi, Clone, Debug)]
pub enum Edit {
    /// See [`Patch::add_node`].
    Add(Node),
    /// See [`Patch::update`].
    Update(NodeId, Node),
    /// See [`Patch::replace`].
    Replace(Output, Output),
    /// See [`Patch::replace_control`].
    ReplaceControl(NodeId, NodeId),
}

/// Changes to a graph that apply together.
///
/// A new node with no name or device takes those of the first node that the patch updates or
/// replaces.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct Patch {
    first: NodeId,
    added: u32,
    edits: RVec<Edit>,
}

cross_unchanged!(Patch);

impl Patch {
    /// An empty patch whose first new node will have this id. Optimizers call [`Graph::patch`].
    pub fn starting_at(first: NodeId) -> Self {
        Self { first, added: 0, edits: RVec::new() }
    }

    /// The id that the next node added will have.
    pub fn next_id(&self) -> NodeId {
        NodeId(self.first.0 + self.added)
    }

    /// Adds a node. Its inputs must exist already, but for the back edge of a `Merge`.
    pub fn add_node(&mut self, node: Node) -> NodeId {
        let id = self.next_id();
        self.added += 1;
        self.edits.push(Edit::Add(node));
        id
    }

    /// Adds a node, and returns its first output.
    pub fn add(&mut self, node: Node) -> Output {
        self.add_node(node).output(0)
    }

    /// Adds a constant.
    pub fn constant(&mut self, value: Tensor) -> Output {
        self.add(Node::constant(value))
    }

    /// Puts `node`, with its own inputs and control inputs, in the place of another. The edges
    /// that leave stay, so the outputs in use must keep their types.
    pub fn update(&mut self, id: NodeId, node: Node) {
        self.edits.push(Edit::Update(id, node));
    }

    /// Makes every node that reads `old` read `new`, but for those that this patch adds or updates.
    pub fn replace(&mut self, old: Output, new: Output) {
        self.edits.push(Edit::Replace(old, new));
    }

    /// Makes every node that waits for `old` wait for `new`, with the same exception.
    pub fn replace_control(&mut self, old: NodeId, new: NodeId) {
        self.edits.push(Edit::ReplaceControl(old, new));
    }

    /// The id of the first new node, and the steps.
    pub fn into_edits(self) -> (NodeId, Vec<Edit>) {
        (self.first, self.edits.into())
    }
}
