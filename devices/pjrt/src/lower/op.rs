//! What a rule works with.

use std::ops::Index;

use tenon_abi::{FromAttr, Node, Result, Shape, Status, Tensor, TensorInfo, bail, ensure, status};

use super::{Target, label};
use crate::hlo::{Program, Value};

/// A node that has passed its shape function. `op[n]` is an input.
pub struct Op<'p> {
    pub node: Node,
    pub inputs: Vec<Value<'p>>,
    pub infos: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub program: &'p Program,
    pub target: Target,
}

impl<'p> Index<usize> for Op<'p> {
    type Output = Value<'p>;
    fn index(&self, input: usize) -> &Value<'p> {
        &self.inputs[input]
    }
}

pub fn not_known() -> Status {
    status!(Unimplemented, "XLA needs a shape or an axis that is known only when the graph runs")
}

impl<'p> Op<'p> {
    pub fn is(&self, op: &str) -> bool {
        self.node.op() == op
    }

    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    /// A float attribute, as a term of arithmetic.
    pub fn number(&self, name: &str) -> Result<f64> {
        self.attr::<f32>(name).map(f64::from)
    }

    /// The value of an input that the rule lists as known.
    pub fn constant(&self, input: usize) -> Result<&Tensor> {
        self.infos[input].constant().ok_or_else(not_known)
    }

    pub fn ints(&self, input: usize) -> Result<Vec<i64>> {
        self.constant(input)?.to_i64s()
    }

    pub fn int(&self, input: usize) -> Result<i64> {
        Ok(self.scalar(input).and(self.ints(input))?[0])
    }

    /// As [`Op::int`], for the older ops that also take a vector of one.
    pub fn lone_int(&self, input: usize) -> Result<i64> {
        match self.ints(input)?[..] {
            [int] => Ok(int),
            ref ints => bail!(InvalidArgument, "input {input} must be one integer, not {ints:?}"),
        }
    }

    pub fn sizes(&self, input: usize) -> Result<Vec<usize>> {
        let ints = self.ints(input)?;
        let sizes: Option<Vec<usize>> = ints.iter().map(|&int| int.try_into().ok()).collect();
        sizes.ok_or_else(|| status!(InvalidArgument, "sizes cannot be negative, as in {ints:?}"))
    }

    /// An input that names an axis of a tensor of this rank.
    pub fn axis(&self, input: usize, rank: usize) -> Result<usize> {
        tenon_geometry::axis(self.int(input)?, rank)
    }

    /// An input that names different axes of a tensor of this rank.
    pub fn axes(&self, input: usize, rank: usize) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for axis in self.ints(input)? {
            let axis = tenon_geometry::axis(axis, rank)?;
            ensure!(!axes.contains(&axis), "axis {axis} is given twice");
            axes.push(axis);
        }
        Ok(axes)
    }

    /// An input that must be a scalar.
    pub fn scalar(&self, input: usize) -> Result<Value<'p>> {
        self.dims::<0>(input).map(|_| self[input])
    }

    /// The dimensions of an input that must have so many.
    pub fn dims<const N: usize>(&self, input: usize) -> Result<[usize; N]> {
        let shape = self[input].shape();
        let refusal = |_| status!(InvalidArgument, "input {input} must have rank {N}: {shape:?}");
        shape[..].try_into().map_err(refusal)
    }

    /// The shape of the first output.
    pub fn shape(&self) -> Result<Shape> {
        let shape = self.outputs[0].shape.known().ok_or_else(not_known)?;
        Shape::count(&shape).map(|_| shape)
    }

    /// Fails the run if any element of `is_bad` is true.
    pub fn forbid(&self, is_bad: Value<'p>, complaint: &str) {
        self.program.forbid(is_bad, format!("{}: {complaint}", label(&self.node)));
    }

    /// Fails the run unless every index is at least zero and below `limit`.
    pub fn require_below(&self, what: &str, indices: Value<'p>, limit: usize) {
        self.require_within(what, indices, [0, limit as i64]);
    }

    pub fn require_within(&self, what: &str, indices: Value<'p>, range: [i64; 2]) {
        self.program.require_within(indices, range, format!("{}: {what}", label(&self.node)));
    }

    /// The outputs, if none has any element. No rule then has to think of that case.
    pub fn empty_outputs(&self) -> Option<Vec<Value<'p>>> {
        let empty = |output: &TensorInfo| output.shape.known().filter(|shape| shape.contains(&0));
        let shapes: Vec<Shape> = self.outputs.iter().map(empty).collect::<Option<_>>()?;
        let outputs = self.outputs.iter().zip(shapes);
        Some(outputs.map(|(output, shape)| self.program.zeros(output.dtype, &shape)).collect())
    }
}
