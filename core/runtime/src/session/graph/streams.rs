//! Names under which kernels keep a node's state across plans, as a random op keeps its stream.
//!
//! A stateful node of the session's graph goes by its own name. As in TensorFlow, a random op in a
//! function has a stream for each place that calls it, so it goes by the path of those calls.

use tenon_abi::{Attr, Effect, Node};

use crate::{OpSchema, Runtime, builtin};

const STREAM: &str = "_stream";

/// Names a node that is in no function.
pub fn name_outermost(node: &mut Node, op: &OpSchema) {
    if op.effect == Effect::Stateful
        && (op.plugin != builtin::PLUGIN || builtin::is_functional(node))
    {
        let name = Attr::from(node.name());
        node.attrs.set(STREAM, name);
    }
}

/// Names a node of a function that `call` runs. `part` tells the functions of one node apart.
pub fn name_within(runtime: &Runtime, node: &mut Node, call: &Node, part: &str) {
    let path = call.attrs.find(STREAM).filter(|_| builtin::is_functional(call));
    let Some(path) = path.and_then(Attr::get::<String>) else { return };
    let draws = builtin::is_functional(node) || node.attrs.find("seed").is_some();
    let is_stateful = || runtime.op(node.op()).is_some_and(|op| op.effect == Effect::Stateful);
    if draws && node.attrs.find(STREAM).is_none() && is_stateful() {
        // No node's name has a space.
        let name = format!("{path}{part} {}", node.name());
        node.attrs.set(STREAM, name.as_str());
    }
}
