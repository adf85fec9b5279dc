//! Variables for eager and traced code.

use tenon_abi::{DType, Node, Result, TensorInfo, ensure};

use super::{Context, Value, trace};
use crate::variables;

/// A tensor that can be assigned, and that tapes watch. Clones share it.
#[derive(Clone, Debug)]
pub struct Variable {
    name: String,
    dtype: DType,
    handle: Value,
}

impl Variable {
    /// A variable on the device in use, or else where `initial` is. On a parallel device, each
    /// component gets its own copy. The name is for checkpoints.
    pub fn new(name: &str, initial: &Value) -> Result<Self> {
        ensure!(!trace::is_active(), "make the variable {name:?} outside the traced function");
        let (context, TensorInfo { dtype, shape, .. }) = (initial.context(), initial.info()?);
        let device =
            context.choices().device.map(|place| place.name.clone()).or(initial.device().cloned());
        let node = Node::new("VarHandleOp", &[])
            .with_device(&device.map(|device| device.to_string()).unwrap_or_default())
            .with_attr("shared_name", variables::Variable::ANONYMOUS)
            .with_attr("dtype", dtype)
            .with_attr("shape", shape.clone());
        let handle = context.op(&node, &[])?.twin(Some(TensorInfo::new(dtype, shape)));
        let variable = Self { name: name.to_owned(), dtype, handle };
        variable.assign(initial)?;
        Ok(variable)
    }

    /// The session's variable that a `VarHandleOp` of its graph refers to.
    pub(super) fn of_graph(context: &Context, node: &Node, key: &str) -> Result<Self> {
        let handle = context.op(&node.clone().with_device(""), &[])?;
        let mut variable =
            Self { name: node.name().to_owned(), dtype: node.attr("dtype")?, handle };
        let TensorInfo { dtype, shape, .. } = variable.read()?.info()?;
        let handle = variable.handle.twin(Some(TensorInfo::new(dtype, shape)));
        variable.handle = context.0.imported.entry(key.to_owned()).or_default().or_become(handle);
        Ok(variable)
    }

    /// The name that it was given, or its node's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its value.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// What ops such as `ResourceApplyAdam` take, and what a tape gives its gradient for.
    pub fn handle(&self) -> &Value {
        &self.handle
    }

    /// Its value now. Later changes do not affect what this returns.
    pub fn read(&self) -> Result<Value> {
        let read = Node::new("ReadVariableOp", &[]).with_attr("dtype", self.dtype);
        self.handle.context().op(&read, &[&self.handle])
    }

    /// Replaces its value by another of the same shape.
    pub fn assign(&self, value: &Value) -> Result<()> {
        self.update(Node::new("AssignVariableOp", &[]).with_attr("validate_shape", true), value)
    }

    /// Adds to its value.
    pub fn assign_add(&self, value: &Value) -> Result<()> {
        self.update(Node::new("AssignAddVariableOp", &[]), value)
    }

    fn update(&self, node: Node, value: &Value) -> Result<()> {
        self.handle
            .context()
            .execute(&node.with_attr("dtype", self.dtype), &[&self.handle, value])
            .map(drop)
    }
}
