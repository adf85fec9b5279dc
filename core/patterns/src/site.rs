//! What a rule sees and builds.

use std::cell::RefCell;

use tenon_abi::{DType, Dim, Element, Graph, Node, NodeId, Output, Tensor};

/// A value that a rule may replace, with the means to look above it and to build its equal.
///
/// Nodes that a rule adds enter the graph only if it returns a value that needs them. Until then
/// nothing is known of them.
pub struct Site<'a> {
    /// The graph, as it is before the rule's changes.
    pub graph: &'a dyn Graph,
    /// The value to replace. Its replacement must not read it.
    pub value: Output,
    /// The node that computes it.
    pub node: &'a Node,
    pub(crate) first_added: NodeId,
    pub(crate) added: RefCell<Vec<Node>>,
}

impl<'a> Site<'a> {
    pub(crate) fn new(graph: &'a dyn Graph, value: Output) -> Self {
        let (node, first_added) = (&graph[value.node], graph.patch().next_id());
        Self { graph, value, node, first_added, added: RefCell::default() }
    }

    /// The node's inputs, if its op is one of `ops` and it has exactly `N`.
    pub fn inputs_of<const N: usize>(&self, ops: &[&str]) -> Option<[Output; N]> {
        ops.contains(&self.node.op()).then(|| self.node.inputs().try_into().ok())?
    }

    /// The node whose first output is `value`, if it is on this site's device.
    pub fn source(&self, value: Output) -> Option<&'a Node> {
        let node = self.graph.node(value.node)?;
        (value.index == 0 && node.device() == self.node.device()).then_some(node)
    }

    /// The [`source`](Self::source), if its op is one of `ops`.
    pub fn producer(&self, value: Output, ops: &[&str]) -> Option<&'a Node> {
        self.source(value).filter(|node| ops.contains(&node.op()))
    }

    /// The [`producer`](Self::producer), if it is [used once](Self::is_used_once).
    pub fn sole_producer(&self, value: Output, ops: &[&str]) -> Option<&'a Node> {
        self.producer(value, ops).filter(|_| self.is_used_once(value))
    }

    /// Whether one edge leaves the value's node, so that absorbing the node repeats no work.
    pub fn is_used_once(&self, value: Output) -> bool {
        self.graph.uses(value.node).len() == 1
    }

    /// A value's type.
    pub fn dtype(&self, value: Output) -> DType {
        self.graph.info(value).dtype
    }

    /// A value's dimensions, if its rank is known.
    pub fn dims(&self, value: Output) -> Option<&'a [Dim]> {
        self.graph.info(value).shape.dims()
    }

    /// A value's rank, if it is known.
    pub fn rank(&self, value: Output) -> Option<usize> {
        self.dims(value).map(<[Dim]>::len)
    }

    /// The value itself, if it never changes.
    pub fn constant(&self, value: Output) -> Option<&'a Tensor> {
        self.graph.info(value).constant()
    }

    /// The elements of a small integer tensor, if all are known.
    pub fn integers(&self, value: Output) -> Option<Vec<i64>> {
        self.graph.info(value).values()?.iter().map(|value| value.value()).collect()
    }

    /// The number that fills a constant of any shape, if one does.
    pub fn filling(&self, value: Output) -> Option<f64> {
        fn only<T: Element + Copy + PartialEq>(tensor: &Tensor) -> Option<T> {
            let (first, rest) = tensor.as_slice::<T>().ok()?.split_first()?;
            rest.iter().all(|element| element == first).then_some(*first)
        }
        let tensor = self.constant(value)?;
        match tensor.dtype() {
            DType::F32 => only::<f32>(tensor).map(f64::from),
            DType::F64 => only(tensor),
            DType::I32 => only::<i32>(tensor).map(f64::from),
            DType::I64 => only::<i64>(tensor).map(|number| number as f64),
            _ => None,
        }
    }

    /// A constant of rank 0, which cannot change the shape of what it is combined with.
    pub fn number(&self, value: Output) -> Option<f64> {
        (self.rank(value)? == 0).then(|| self.filling(value))?
    }

    /// Adds a node on this site's device, and returns its first output.
    pub fn add(&self, node: Node) -> Output {
        let mut added = self.added.borrow_mut();
        added.push(node.with_name(self.node.name()).with_device(self.node.device()));
        NodeId(self.first_added.0 + added.len() as u32 - 1).output(0)
    }

    /// Adds a node, if this site's device has a kernel for it. Inputs that the rule has added are
    /// taken to have the type of the site's value.
    pub fn add_if_supported(&self, node: Node) -> Option<Output> {
        let stand_in = |&input: &Output| if self.is_added(input) { self.value } else { input };
        let probe = node.clone().with_inputs(node.inputs().iter().map(stand_in));
        self.graph.has_kernel(&probe.with_device(self.node.device())).then(|| self.add(node))
    }

    /// Adds a node whose attributes have their defaults.
    pub fn call(&self, op: &str, inputs: &[Output]) -> Output {
        self.add(Node::new(op, inputs))
    }

    /// Adds a constant.
    pub fn add_constant(&self, value: Tensor) -> Output {
        self.add(Node::constant(value))
    }

    pub(crate) fn is_added(&self, value: Output) -> bool {
        value.node >= self.first_added
    }
}
