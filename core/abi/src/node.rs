//! Nodes, the edges between them, and functions.

use std::collections::BTreeSet;

use abi_stable::StableAbi;
use abi_stable::std_types::{RString, RVec};

use crate::{Attr, Attrs, FromAttr, FunctionRef, Result, Tensor, Values};

/// A node's place in its graph or function. A graph never reuses one.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

impl NodeId {
    /// One of the node's outputs.
    pub fn output(self, index: usize) -> Output {
        Output { node: self, index: index as u32 }
    }

    /// The id as an index into a table of nodes.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A value in a graph: one output of a node.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Output {
    /// The node that computes it.
    pub node: NodeId,
    /// Which of the node's outputs it is.
    pub index: u32,
}

/// One use of an op.
///
/// When a node enters a graph, the host fills in the attributes that have defaults and those that
/// follow from the inputs, such as `T` and `N`.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, Default, PartialEq)]
pub struct Node {
    name: RString,
    op: RString,
    device: RString,
    inputs: RVec<Output>,
    controls: RVec<NodeId>,
    /// The attributes.
    pub attrs: Attrs,
}

cross_unchanged!(NodeId, Output, Node, Function);

impl Node {
    /// A node with no name, device or attributes yet.
    pub fn new(op: &str, inputs: &[Output]) -> Self {
        Self { op: op.into(), inputs: inputs.into(), ..Self::default() }
    }

    /// A `Const` node.
    pub fn constant(value: Tensor) -> Self {
        Self::new("Const", &[]).with_attr("dtype", value.dtype()).with_attr("value", value)
    }

    /// The name that messages use. It need not be unique.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The op's name.
    pub fn op(&self) -> &str {
        &self.op
    }

    /// Before placement, the device that the model asks for, if any. After it, the device chosen,
    /// as in `/device:GPU:0`.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// The values that the node reads.
    pub fn inputs(&self) -> &[Output] {
        &self.inputs
    }

    /// The nodes that must run first, though the node reads nothing of theirs.
    pub fn controls(&self) -> &[NodeId] {
        &self.controls
    }

    /// The nodes that it waits for: each input's, and then the control inputs. They may repeat.
    pub fn producers(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.inputs.iter().map(|input| input.node).chain(self.controls.iter().copied())
    }

    /// An attribute's value, as in `node.attr::<bool>("transpose_a")?`.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.attrs.get(name)
    }

    /// The functions that its attributes name.
    pub fn functions(&self) -> impl Iterator<Item = &FunctionRef> {
        self.attrs.iter().flat_map(|(_, attr)| match attr.values() {
            Values::Function(functions) => functions,
            _ => &[],
        })
    }

    /// The node, renamed.
    pub fn with_name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The node, on another device.
    pub fn with_device(self, device: &str) -> Self {
        Self { device: device.into(), ..self }
    }

    /// The node, with these inputs in place of its own.
    pub fn with_inputs(self, inputs: impl IntoIterator<Item = Output>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..self }
    }

    /// The node, with these control inputs in place of its own.
    pub fn with_controls(self, controls: impl IntoIterator<Item = NodeId>) -> Self {
        Self { controls: controls.into_iter().collect(), ..self }
    }

    /// The node, with an attribute added or replaced.
    pub fn with_attr(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.attrs.set(name, value);
        self
    }

    /// The inputs, to rewire in place.
    pub fn inputs_mut(&mut self) -> &mut [Output] {
        &mut self.inputs
    }

    /// The control inputs, to rewire in place.
    pub fn controls_mut(&mut self) -> &mut [NodeId] {
        &mut self.controls
    }
}

/// The body of a function: nodes whose ids are their positions.
///
/// Arguments are `_Arg` nodes and results are `_Retval` nodes, each with the attributes `index`
/// and `T`. The side effects that a call must have are the control inputs of an `_Effects` node.
/// A whole graph marks its feeds, fetches and targets in the same way.
#[repr(transparent)]
#[derive(StableAbi, Clone, Debug, Default, PartialEq)]
pub struct Function(RVec<Node>);

impl Function {
    /// The nodes. Each comes after its inputs, the back edges of `Merge` loops aside.
    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    /// The positions of the variables that it passes on unchanged, as a loop's body.
    pub fn invariants(&self) -> BTreeSet<usize> {
        let origin = |mut value: Output| {
            for _ in self.nodes() {
                let source = self.nodes().get(value.node.index())?;
                match source.op() {
                    "Identity" => value = *source.inputs().first()?,
                    "_Arg" => return source.attr::<usize>("index").ok(),
                    _ => break,
                }
            }
            None
        };
        let results = self.nodes().iter().filter(|node| node.op() == "_Retval");
        results
            .filter_map(|result| {
                origin(*result.inputs().first()?).filter(|&arg| result.attr("index") == Ok(arg))
            })
            .collect()
    }

    /// Adds a node.
    pub fn add(&mut self, node: Node) -> NodeId {
        self.0.push(node);
        NodeId(self.0.len() as u32 - 1)
    }
}

impl FromIterator<Node> for Function {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        Self(nodes.into_iter().collect())
    }
}
