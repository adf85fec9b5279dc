//! Running an op with every choice spelt out, for frontends that keep those themselves.

use tenon_abi::{Code, Node, Result, bail, ensure};

use super::thread::Choices;
use super::{Context, Executor, Policy, Value};
use crate::Cancellation;

/// How one op runs. What is left out is as the context's options say.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Manner<'a> {
    /// Where it runs, unless its node names a device.
    pub device: Option<&'a str>,
    /// What happens to inputs that are elsewhere.
    pub policy: Option<Policy>,
    /// Whether it goes to the CPU when [`device`](Self::device) is not there or has no kernel for it.
    pub soft_placement: Option<bool>,
    /// What runs it. Without one, the calling thread does.
    pub executor: Option<&'a Executor>,
    /// Stops it: before it starts, or a function between two of its nodes.
    pub cancellation: Option<&'a Cancellation>,
}

impl Context {
    /// As [`execute`](Self::execute), but blind to this thread's scopes, tapes and traces.
    #[doc(hidden)]
    pub fn execute_in(
        &self,
        manner: &Manner,
        node: &Node,
        inputs: &[&Value],
    ) -> Result<Vec<Value>> {
        ensure!(
            inputs.iter().all(|input| input.belongs_to(self)),
            "an input is of another context"
        );
        let &Manner { device, policy, soft_placement, executor, cancellation } = manner;
        let is_soft = soft_placement.unwrap_or(self.0.options.soft_placement);
        let device = match device.map(|name| self.place(name)) {
            Some(Err(error)) if is_soft && error.code() == Code::NotFound => None,
            // It is the request that is wrong, as TensorFlow also has it.
            Some(Err(error)) if error.code() == Code::NotFound => bail!(InvalidArgument, "{error}"),
            found => found.transpose()?,
        };
        // The choice of a device that was not asked for is never binding.
        let soft_placement = Some(is_soft || device.is_none());
        let choices = Choices { device, policy, executor: executor.cloned(), soft_placement };
        self.dispatch(node, inputs, &choices, cancellation)
    }
}
