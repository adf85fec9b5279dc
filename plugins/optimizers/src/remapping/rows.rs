//! Computes only the first or last position of a sequence where no other is read.
//!
//! A classifier on a transformer reads one position of the last layer. All of that layer but its
//! keys and values works on each position alone, so the slice can move up to its inputs.

use std::collections::HashMap;

use tenon_abi::{Dim, Graph, Node, NodeId, Output, Patch, Result, Tensor};
use tenon_patterns::Dependencies;

use super::elementwise::is_elementwise;
use super::{ATTENTION, DENSE, LAYER_NORM};
use crate::views;

/// The inputs of a node that are read position by position, each with its axis of positions.
type RowInputs = Vec<(usize, usize)>;

pub(super) fn narrow(graph: &mut dyn Graph) -> Result<()> {
    let order = graph.nodes();
    if !order.iter().any(|&id| picked_row(graph, id).is_some()) {
        return Ok(());
    }
    let dependencies = Dependencies::of(graph);
    // For each node, how many of its uses read only row 0, and how many only row -1.
    let mut wishes: HashMap<NodeId, [usize; 2]> = HashMap::new();
    let mut narrowed: HashMap<NodeId, (i32, RowInputs)> = HashMap::new();
    for &id in order.iter().rev().filter(|&&id| !dependencies.is_conditional(id)) {
        let wished = wishes
            .get(&id)
            .and_then(|counts| counts.iter().position(|&count| count == graph.uses(id).len()));
        let (row, inputs) =
            match (wished.zip(wished.and_then(|_| row_inputs(graph, id))), picked_row(graph, id)) {
                (Some((end, inputs)), _) => {
                    narrowed.entry(id).or_insert((-(end as i32), inputs)).clone()
                }
                (None, Some(row)) => (row, vec![(0, 1)]),
                (None, None) => continue,
            };
        for (position, _) in inputs.into_iter().filter(|&(_, axis)| axis == 1) {
            wishes.entry(graph[id].inputs()[position].node).or_default()[-row as usize] += 1;
        }
    }

    let mut patch = graph.patch();
    for id in &order {
        let Some((row, inputs)) = narrowed.get(id) else { continue };
        let mut node = graph[*id].clone();
        for &(position, axis) in inputs {
            let input = &mut node.inputs_mut()[position];
            if !narrowed.contains_key(&input.node) {
                *input = pick(&mut patch, graph[*id].device(), *input, axis, *row);
            }
        }
        if let Some(shape) = narrow_shape(graph, *id) {
            node.inputs_mut()[1] =
                patch.add(Node::constant(shape).with_device(graph[*id].device()));
        }
        patch.update(*id, node);
    }
    if !narrowed.is_empty() {
        graph.apply(patch)?;
        graph.nodes().into_iter().for_each(|id| graph.infer(id));
    }
    Ok(())
}

/// The index of `x[:, 0, ...]` or `x[:, -1, ...]`, which then also fits `x` of one row.
fn picked_row(graph: &dyn Graph, id: NodeId) -> Option<i32> {
    let node = Some(&graph[id]).filter(|node| node.op() == "StridedSlice")?;
    let second_bit = |name| node.attr::<i64>(name).ok().map(|mask| mask & 0b11);
    let is_plain = second_bit("ellipsis_mask")? == 0 && second_bit("new_axis_mask")? == 0;
    let shrinks =
        second_bit("shrink_axis_mask")? & 0b10 != 0 && second_bit("begin_mask")? & 0b10 == 0;
    let row = graph.info(node.inputs()[1]).values()?.get(1)?.value()?;
    (is_plain && shrinks && matches!(row, 0 | -1)).then_some(row as i32)
}

fn dims(graph: &dyn Graph, value: Output) -> Option<&[Dim]> {
    graph.info(value).shape.dims()
}

/// How a node reads its inputs, if each position of its result depends on that position alone.
fn row_inputs(graph: &dyn Graph, id: NodeId) -> Option<RowInputs> {
    let (node, result) = (&graph[id], dims(graph, id.output(0)).filter(|dims| dims.len() >= 3)?);
    // Each input with how many axes follow that of its positions.
    let trailing = |position: usize| (position, result.len() - 2);
    let count = node.inputs().len();
    let candidates: Vec<(usize, usize)> = match node.op() {
        LAYER_NORM => vec![trailing(0)],
        DENSE => [0].into_iter().chain(3..count).map(trailing).collect(),
        ATTENTION => [trailing(0)].into_iter().chain((3..count).map(|mask| (mask, 1))).collect(),
        "Reshape" => return narrow_shape(graph, id).map(|_| vec![(0, 1)]),
        _ if is_elementwise(node) => (0..count).map(trailing).collect(),
        _ => return None,
    };
    let mut inputs = Vec::new();
    for (position, following) in candidates {
        let dims = dims(graph, node.inputs()[position])?;
        match dims.len().checked_sub(following + 1) {
            Some(axis) if dims[axis].value() == Some(1) => {}
            Some(axis) if dims[axis] == result[1] => inputs.push((position, axis)),
            Some(_) => return None,
            None => {}
        }
    }
    Some(inputs).filter(|inputs| !inputs.is_empty())
}

/// The new shape for a `Reshape` that leaves the batch and the positions as they are.
fn narrow_shape(graph: &dyn Graph, id: NodeId) -> Option<Tensor> {
    let node = Some(&graph[id]).filter(|node| node.op() == "Reshape")?;
    let (before, after) = (dims(graph, node.inputs()[0])?, dims(graph, id.output(0))?);
    let row_size =
        |dims: &[Dim]| dims.get(2..)?.iter().try_fold(1_usize, |n, dim| n.checked_mul(dim.size()?));
    (row_size(before)? == row_size(after)? && before[..2] == after[..2]).then_some(())?;
    views::spell(&[&[after[0], Dim::from(1_i64)], &after[2..]].concat())
}

/// One row of `x`, with its axis kept. Like the slice that asked for it, it fails if there is none.
fn pick(patch: &mut Patch, device: &str, x: Output, axis: usize, row: i32) -> Output {
    let mut add = |node: Node| patch.add(node.with_device(device));
    let begin = [vec![0; axis], vec![row]].concat();
    let begin = add(Node::constant(Tensor::vector(&begin)));
    let strides = add(Node::constant(Tensor::vector(&vec![1; axis + 1])));
    let whole = (1_i64 << axis) - 1;
    let slice = Node::new("StridedSlice", &[x, begin, begin, strides])
        .with_attr("begin_mask", whole)
        .with_attr("end_mask", whole)
        .with_attr("shrink_axis_mask", whole + 1);
    let (slice, axis) = (add(slice), add(Node::constant(Tensor::scalar(axis as i32))));
    add(Node::new("ExpandDims", &[slice, axis]))
}
