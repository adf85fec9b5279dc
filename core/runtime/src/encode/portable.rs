//! Functions as another task is sent them: in standard ops, and under names of their own.

use std::collections::BTreeSet;

use tenon_abi::{Attr, Function, FunctionRef, Node, Result, Values, bail};
use tenon_formats::proto::FunctionDef;

use super::{Names, definition, encode_function};
use crate::{Options, Passes, Phase, Session, builtin};

/// `root` and the functions that it calls, which come first, each with `suffix` after its name.
pub fn portable_functions(
    session: &Session,
    (name, root): (&str, &Function),
    callees: &BTreeSet<String>,
    suffix: &str,
) -> Result<Vec<FunctionDef>> {
    // Positions keep apart the names that differ only in what TensorFlow does not allow in one.
    let rename = |name: &str| {
        let position = callees.iter().position(|callee| callee == name).unwrap_or(callees.len());
        let name = Names::default().claim(name).replace(['.', '/', '-'], "_");
        Ok(format!("f{position}_{name}{suffix}"))
    };
    let encode = |name: &str, function: &Function| {
        let function = standard(session, function)?;
        let nodes = function.nodes().iter();
        let nodes = nodes.map(|node| with_callees_renamed(with_shared_name(node), &rename));
        encode_function(session.runtime(), &rename(name)?, &nodes.collect::<Result<_>>()?)
    };
    let callees = callees.iter().map(|callee| encode(callee, &*session.function(callee)?));
    callees.chain([encode(name, root)]).collect()
}

/// The node, calling the functions that `rename` gives for its own.
pub fn with_callees_renamed(
    mut node: Node,
    rename: &dyn Fn(&str) -> Result<String>,
) -> Result<Node> {
    let mut changes = Vec::new();
    for (name, attr) in node.attrs.iter() {
        let Values::Function(callees) = attr.values() else { continue };
        let callees = callees.iter().map(|callee| Ok(FunctionRef::new(&rename(callee.name())?)));
        let mut callees: Vec<FunctionRef> = callees.collect::<Result<_>>()?;
        let value: Attr = if attr.is_list() { callees.into() } else { callees.remove(0).into() };
        changes.push((name.to_owned(), value));
    }
    changes.into_iter().for_each(|(name, value)| node.attrs.set(&name, value));
    Ok(node)
}

/// A resource with no name goes by its node's, which does not last the journey.
pub fn with_shared_name(node: &Node) -> Node {
    match node.attrs.find("shared_name").and_then(Attr::get::<String>) {
        Some(name) if name.is_empty() && !node.name().is_empty() => {
            node.clone().with_attr("shared_name", Names::default().claim(node.name()).as_str())
        }
        _ => node.clone(),
    }
}

/// The function, with each op that has an expansion written out.
fn standard(session: &Session, function: &Function) -> Result<Function> {
    let mut expands = false;
    for node in function.nodes().iter().filter(|node| !builtin::is_boundary(node)) {
        let schema = definition(session.runtime(), node)?;
        expands |= schema.expands;
        if schema.inputs.iter().chain(&schema.outputs).any(|arg| arg.is_ref) {
            bail!(
                Unimplemented,
                "the {} of {} works on a TF1 variable, and cannot be sent to another task: export \
                 the model with resource variables, or run it here",
                node.op(),
                node.name()
            );
        }
    }
    if !expands {
        return Ok(function.clone());
    }
    let options = Options { passes: Passes::none(), ..Options::default() };
    Ok(session.compile_with(function.clone(), options)?.snapshot(Phase::Standard, None)?.function)
}
