//! Decides what becomes of an op: whether it is traced, recorded, intercepted or run, and where.

use std::sync::Arc;

use tenon_abi::{Code, DType, Node, Result, bail, ensure, status};

use super::place::Place;
use super::thread::Choices;
use super::{Context, Policy, Value, tape, trace};
use crate::{Cancellation, builtin};

impl Context {
    /// Runs any registered op. The node's inputs do not matter, and it needs only the attributes
    /// that have no default and do not follow from `inputs`.
    pub fn execute(&self, node: &Node, inputs: &[&Value]) -> Result<Vec<Value>> {
        ensure!(
            inputs.iter().all(|input| input.context().is(self)),
            "an input is of another context"
        );
        let (tracing, recording) = (trace::is_active(), tape::would_record(inputs));
        // A tape sees inside a function when its ops are sent one by one. In a trace no predicate
        // has a value yet, so there a branch or loop is recorded whole.
        if recording && builtin::is_functional(node) && (!tracing || node.op().ends_with("Call")) {
            return self.interpret(node, inputs);
        }
        let choices = self.choices();
        let outputs = match tracing {
            true => trace::add(self, node, inputs, choices.device.as_deref())?,
            false => self.dispatch(node, inputs, &choices, None)?,
        };
        if recording {
            tape::record_op(node, trace::variable_writes(), inputs, &outputs);
        }
        Ok(outputs)
    }

    /// As [`execute`](Self::execute), but for just the first output.
    pub fn op(&self, node: &Node, inputs: &[&Value]) -> Result<Value> {
        let first = self.execute(node, inputs)?.into_iter().next();
        first.ok_or_else(|| status!(InvalidArgument, "the op {} has no output", node.op()))
    }

    pub(super) fn dispatch(
        &self,
        node: &Node,
        inputs: &[&Value],
        choices: &Choices,
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Value>> {
        let named =
            (!node.device().is_empty()).then(|| self.place_softly(node.device())).transpose()?;
        let asked = named.as_ref().or(choices.device.as_ref());
        let owner = custom_owner(node, inputs)?;
        let place = match (asked, owner) {
            (Some(place), _) => place,
            (None, Some(owner))
                if owner.custom().map_or(Ok(false), |device| device.attracts(node))? =>
            {
                owner
            }
            (None, _) => self.beside(inputs),
        };
        let is_custom = |place: &Arc<Place>| place.custom().is_some();
        if !is_custom(place) && !inputs.iter().any(|input| input.place().is_some_and(is_custom)) {
            return self.run(node, inputs, place, choices, cancellation);
        }
        let cancellation = cancellation.cloned().unwrap_or_default();
        if !place.is_layered() {
            return self.dispatch_across(node, inputs, place, choices, &cancellation);
        }
        match self.intercept(node, inputs, place, &cancellation) {
            Err(error) if error.code() == Code::Unimplemented && builtin::is_functional(node) => {
                let _device = self.use_device(&place.name.to_string())?;
                self.interpret(node, inputs)
            }
            outcome => outcome,
        }
    }

    /// The device of a variable among the inputs, or else of one that is not on the first CPU.
    fn beside<'a>(&'a self, inputs: &[&'a Value]) -> &'a Arc<Place> {
        let physical = |input: &&'a Value| input.place().filter(|place| !place.is_layered());
        let mut handles = inputs.iter().filter(|input| input.dtype() == DType::RESOURCE);
        let elsewhere =
            || inputs.iter().filter_map(physical).find(|place| !Arc::ptr_eq(place, &self.0.cpu));
        handles.find_map(physical).or_else(elsewhere).unwrap_or(&self.0.home)
    }

    /// Applies the placement policy to an input of an op that runs on `place`.
    pub(super) fn check_policy(
        &self,
        node: &Node,
        input: &Value,
        place: &Arc<Place>,
        choices: &Choices,
    ) -> Result<()> {
        let Some(from) = input.place().filter(|from| !Arc::ptr_eq(from, place)) else {
            return Ok(());
        };
        let (op, from, to) = (node.op(), &from.name, &place.name);
        match choices.policy.unwrap_or(self.0.options.policy) {
            Policy::Silent => {}
            Policy::SilentForInt32 if input.dtype() == DType::I32 => {}
            Policy::Warn => tracing::warn!("copying an input of {op} from {from} to {to}"),
            Policy::Explicit | Policy::SilentForInt32 => bail!(
                InvalidArgument,
                "{op} runs on {to}, but an input is on {from}: copy it with to_device, or choose \
                 another placement policy"
            ),
        }
        Ok(())
    }
}

/// The custom device that any of the inputs belong to, remote ones aside.
fn custom_owner<'a>(node: &Node, inputs: &[&'a Value]) -> Result<Option<&'a Arc<Place>>> {
    let mut owners =
        inputs.iter().filter_map(|input| input.place().filter(|place| place.is_layered()));
    let Some(first) = owners.next() else { return Ok(None) };
    match owners.find(|other| !Arc::ptr_eq(other, first)) {
        Some(other) => bail!(
            InvalidArgument,
            "{} has inputs on two custom devices, {} and {}: copy one to the other's device",
            node.op(),
            first.name,
            other.name
        ),
        None => Ok(Some(first)),
    }
}
