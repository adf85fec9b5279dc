//! The graph as optimizers see it.

use std::sync::Arc;

use tenon_abi::{
    ANY_DEVICE, Compiler, DType, Dim, DimOp, Effect, Function, Graph, Node, NodeId, Output, Patch,
    Result, Symbols, Tensor, TensorInfo, Use,
};

use super::Dag;
use crate::devices::OpenDevice;
use crate::{DeviceName, builtin};

impl Graph for Dag<'_> {
    /// A pass that has made a cycle gets the nodes anyway, and is undone when it ends.
    fn nodes(&self) -> Vec<NodeId> {
        self.sorted().unwrap_or_else(|_| self.ids().collect())
    }

    fn node(&self, id: NodeId) -> Option<&Node> {
        self.get(id)
    }

    fn uses(&self, id: NodeId) -> &[Use] {
        Dag::uses(self, id)
    }

    fn outputs(&self, id: NodeId) -> &[TensorInfo] {
        Dag::outputs(self, id)
    }

    fn info(&self, value: Output) -> &TensorInfo {
        Dag::info(self, value)
    }

    fn effect(&self, id: NodeId) -> Effect {
        self.schema(id).map_or(Effect::Stateful, |schema| schema.effect)
    }

    fn is_preserved(&self, id: NodeId) -> bool {
        self.get(id).is_some_and(builtin::is_boundary)
    }

    fn has_kernel(&self, node: &Node) -> bool {
        let registries = &self.scope.runtime().0.registries;
        let Some(schema) = registries.op(node.op()) else { return false };
        let inputs: Vec<DType> =
            node.inputs().iter().map(|&input| self.info(input).dtype).collect();
        let mut node = node.clone();
        // Type attributes are filled in first, so an attribute still missing does not matter.
        let _ = schema.complete(&mut node, &inputs);
        let device = DeviceName::parse(node.device()).ok().flatten();
        let device = device.as_ref().unwrap_or(&self.scope.options.device);
        [&device.device_type, ANY_DEVICE]
            .iter()
            .any(|t| !registries.kernels_for(&node, t).is_empty())
    }

    fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.scope.runtime().execute_in(self.scope.session.state(), node, inputs)
    }

    fn combine(&self, op: DimOp, a: Dim, b: Dim) -> Dim {
        self.scope.symbols.combine(op, a, b)
    }

    fn patch(&self) -> Patch {
        Dag::patch(self)
    }

    fn apply(&mut self, patch: Patch) -> Result<()> {
        self.apply_undoably(patch)
    }

    fn infer(&mut self, id: NodeId) {
        Dag::infer(self, id);
    }

    fn function(&self, name: &str) -> Result<Function> {
        Ok(Function::clone(&*self.scope.session.function(name)?))
    }

    fn define(&mut self, hint: &str, function: Function) -> Result<String> {
        self.scope.session.define(hint, function)
    }

    fn expand(&mut self, id: NodeId) -> Result<bool> {
        let expands = self.schema(id).is_some_and(|schema| schema.expands);
        if expands {
            self.count_change();
            Dag::expand(self, id)?;
        }
        Ok(expands)
    }

    fn compilers(&self) -> Vec<(String, Box<dyn Compiler>)> {
        let platforms = self.scope.runtime().platforms();
        let devices = platforms.iter().flat_map(|platform| platform.open().unwrap_or_default());
        let named =
            |open: &Arc<OpenDevice>| Some((open.name.to_string(), open.device.compiler().ok()??));
        devices.filter_map(named).collect()
    }

    fn effect_of(&self, op: &str) -> Effect {
        self.scope.runtime().op(op).map_or(Effect::Stateful, |schema| schema.effect)
    }

    fn explain(&mut self, id: NodeId, reason: &str) {
        self.explanations.insert(id, reason.to_owned());
    }
}
