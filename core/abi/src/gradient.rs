//! Gradient functions.

use std::cell::RefCell;

use crate::{FromAttr, Node, Output, Patch, Result, Tensor, TensorInfo};

/// What a gradient function works with. It emits ops, which a tape runs at once and a graph keeps.
///
/// The function returns the gradient for each input in order, of that input's shape, with `None`
/// for one that has none; it may stop early. Only what the caller wants of it is ever computed.
/// The gradient for a variable's handle is that for its value.
///
/// ```
/// # use tenon_abi::Op;
/// Op::new("Square(x: T) -> (y: T)").attrs("T: {float, double}").gradient(|g| {
///     let twice = g.op("AddV2", &[g.input(0), g.input(0)]);
///     Ok(vec![Some(g.op("Mul", &[g.incoming(0), twice]))])
/// });
/// ```
pub struct Gradient<'a> {
    /// The node that ran forward, with all of its attributes.
    pub node: &'a Node,
    /// What is known of its inputs.
    pub inputs: &'a [&'a TensorInfo],
    pub(crate) outputs: &'a [Output],
    pub(crate) incoming: &'a [Output],
    pub(crate) patch: RefCell<&'a mut Patch>,
}

impl Gradient<'_> {
    /// An attribute of the forward node.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    /// An input of the forward node.
    pub fn input(&self, index: usize) -> Output {
        self.node.inputs()[index]
    }

    /// An output of the forward node.
    pub fn output(&self, index: usize) -> Output {
        self.outputs[index]
    }

    /// The gradient for an output: zeros, if nothing depends on it.
    pub fn incoming(&self, index: usize) -> Output {
        self.incoming[index]
    }

    /// How many outputs the forward node has.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Emits a node, and returns its first output. Its others are `first.node.output(index)`.
    pub fn add(&self, node: Node) -> Output {
        self.patch.borrow_mut().add(node)
    }

    /// Emits an op that needs no attribute set.
    pub fn op(&self, op: &str, inputs: &[Output]) -> Output {
        self.add(Node::new(op, inputs))
    }

    /// Emits a constant.
    pub fn constant(&self, value: Tensor) -> Output {
        self.add(Node::constant(value))
    }
}
