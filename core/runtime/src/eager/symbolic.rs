//! The gradient of a call, branch or loop in a graph, as functions to add to that graph.

use tenon_abi::{Node, Result, TensorInfo};
use tenon_formats::proto::FunctionDef;

use super::backward::{pull_back_to, scatter};
use super::{Context, Value, trace};
use crate::encode::encode_function;

impl Context {
    /// Differentiates a node that runs functions of the session, by running them again.
    ///
    /// The first function returned takes the node's inputs and then those gradients for its outputs
    /// that are `incoming`, and gives one for each input that is `wanted`. The others are the
    /// functions that it calls and that the session's graph lacks.
    #[doc(hidden)]
    pub fn gradient_functions(
        &self,
        node: &Node,
        inputs: &[TensorInfo],
        wanted: &[bool],
        incoming: &[Option<TensorInfo>],
    ) -> Result<Vec<FunctionDef>> {
        self.check_repeatable(node)?;
        let args: Vec<TensorInfo> =
            inputs.iter().chain(incoming.iter().flatten()).cloned().collect();
        let is_seeded: Vec<bool> = incoming.iter().map(Option::is_some).collect();
        let body = trace::trace(self, &args, |args| {
            let (inputs, seeds) = args.split_at(inputs.len());
            let forward = |inputs: &[&Value]| match node.op().ends_with("Call") {
                true => self.interpret(node, inputs),
                false => self.execute(node, inputs),
            };
            pull_back_to(inputs, wanted, &scatter(seeds.to_vec(), &is_seeded), forward)
        })?;
        let (session, function) = (self.session(), body.into_function(&[], false)?);
        let mut called = session.functions_called_by(&function)?;
        called.retain(|name| !session.graph().library.contains(name));
        let names = std::iter::once(session.define("gradient", function)?).chain(called);
        names
            .map(|name| encode_function(self.runtime(), &name, &*session.function(&name)?))
            .collect()
    }
}
