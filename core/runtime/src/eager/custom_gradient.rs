//! Gradients that the program gives itself.

use std::collections::HashSet;

use tenon_abi::{Node, Result, ensure};

use super::{Context, Tape, Value, tape, trace};

impl Context {
    /// Gives a computation a gradient of your own. `forward` returns its outputs, and a function
    /// from their gradients to those of `inputs`, which must list each variable that it uses.
    pub fn custom_gradient<B: Fn(&[Value]) -> Result<Vec<Option<Value>>> + 'static>(
        &self,
        inputs: &[&Value],
        forward: impl FnOnce() -> Result<(Vec<Value>, B)>,
    ) -> Result<Vec<Value>> {
        let paused = tape::pause();
        let inner = Tape::new();
        let (outputs, backward) = forward()?;
        let listed: HashSet<usize> = inputs.iter().map(|input| input.id()).collect();
        let is_unlisted =
            |input: &Value| input.variable().is_some() && !listed.contains(&input.id());
        let unlisted = inner.entries().iter().any(|entry| entry.inputs.iter().any(is_unlisted));
        ensure!(
            !unlisted,
            "a custom gradient uses a variable whose handle is not among its inputs"
        );
        drop(inner);
        // The rule is known only to the tapes of this moment. Whoever differentiates the finished
        // graph must get an error, not the gradient of the forward ops.
        let message = "a custom gradient does not outlive its trace, branch or loop";
        let barrier = Node::new("PreventGradient", &[]).with_attr("message", message);
        let bar = |output: Value| {
            if trace::is_active() { self.op(&barrier, &[&output]) } else { Ok(output) }
        };
        let outputs: Vec<Value> = outputs.into_iter().map(bar).collect::<Result<_>>()?;
        drop(paused);
        let outputs: Vec<Value> = outputs.iter().map(|output| output.twin(None)).collect();
        tape::record_custom(inputs, &outputs, backward);
        Ok(outputs)
    }
}
