//! Merges loop variables that count in step, as TensorFlow's own counter and the user's do.

use std::collections::HashMap;

use tenon_abi::{DType, Function, Graph, Node, NodeId, Output, Tensor};

use super::{Loop, argument_index};

/// Makes both functions read the first of equal counters, and tells whether there were any.
pub(super) fn merge(graph: &dyn Graph, found: &mut Loop) -> bool {
    let mut firsts: HashMap<(DType, i64, i64), usize> = HashMap::new();
    let mut twins = HashMap::new();
    for (index, next) in found.updates() {
        let Some(course) = course(graph, found, index, next) else { continue };
        let first = *firsts.entry(course).or_insert(index);
        twins.extend((first != index).then_some((index, first)));
    }
    if !twins.is_empty() {
        found.cond = redirected(&found.cond, &twins);
        found.body = redirected(&found.body, &twins);
    }
    !twins.is_empty()
}

/// The type, start and step of a loop variable that counts.
pub(crate) fn course(
    graph: &dyn Graph,
    found: &Loop,
    index: usize,
    next: Output,
) -> Option<(DType, i64, i64)> {
    let ("Add" | "AddV2", &[counter, step]) = (found.at(next).op(), found.at(next).inputs()) else {
        return None;
    };
    let (start, step) = (graph.info(*found.node.inputs().get(index)?).constant()?, found.at(step));
    (argument_index(found.at(counter))? == index && step.op() == "Const").then_some(())?;
    Some((start.dtype(), integer(start)?, integer(&step.attr("value").ok()?)?))
}

pub(crate) fn integer(tensor: &Tensor) -> Option<i64> {
    (tensor.rank() == 0).then(|| tensor.to_i64s().ok()?.pop())?
}

/// The function with its arguments first, so that any node can read a twin's first instead.
fn redirected(function: &Function, twins: &HashMap<usize, usize>) -> Function {
    let mut order: Vec<(usize, &Node)> = function.nodes().iter().enumerate().collect();
    order.sort_by_key(|(_, node)| node.op() != "_Arg");
    let (mut moved, mut arguments) = (vec![NodeId(0); order.len()], HashMap::new());
    for (&(old, node), new) in order.iter().zip((0..).map(NodeId)) {
        moved[old] = new;
        arguments.extend(argument_index(node).map(|index| (index, new)));
    }
    for &(old, node) in &order {
        let first = argument_index(node).and_then(|index| arguments.get(twins.get(&index)?));
        moved[old] = first.copied().unwrap_or(moved[old]);
    }
    order.into_iter().map(|(_, node)| super::renumbered(node, &moved)).collect()
}
