//! The table of the ops that can be compiled.

use std::sync::LazyLock;

use tenon_abi::{Node, Result, TensorInfo, status};

use super::rules::{Rule, Rules};
use super::{control, lists, ops};

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut rules = Rules::default();
    ops::register(&mut rules);
    control::register(&mut rules);
    lists::register(&mut rules);
    rules
});

/// See [`Compiler::accepts`](tenon_abi::Compiler::accepts).
pub fn accepts(node: &Node, inputs: &[&TensorInfo], outputs: &[TensorInfo]) -> Result<Vec<usize>> {
    let rule = find(node)?;
    rule.accepts(node, inputs, outputs)?;
    Ok(rule.needed_constants(node, inputs))
}

pub fn find(node: &Node) -> Result<&'static Rule> {
    let op = node.op();
    RULES.get(op).ok_or_else(|| status!(Unimplemented, "{op} has no translation to XLA"))
}
