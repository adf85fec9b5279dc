//! Recognises a loop over a sequence, such as an LSTM's, as one `_TenonRecurrence`.
//!
//! It runs after the input projection has left the loop, and so the step is
//! `states = cell(steps[t] + state * weights + bias, states)`, where the cell is elementwise.

mod cell;
mod step;

use tenon_abi::{DType, Dim, Function, Graph, Node, NodeId, Output, Patch, Result, Tensor};
use tenon_patterns::Dependencies;

use self::cell::Cell;
use self::step::Step;
use super::elementwise::is_elementwise;
use crate::loops::{self, Loop, argument_index, past_identities};

pub(super) fn fuse(graph: &mut dyn Graph) -> Result<()> {
    loops::edit_each(graph, |graph, dependencies, id, found| {
        replacement(graph, dependencies, id, &found).map_or(Ok(()), |patch| graph.apply(patch))
    })
}

fn replacement(
    graph: &dyn Graph,
    dependencies: &Dependencies,
    id: NodeId,
    found: &Loop,
) -> Option<Patch> {
    let (step, initial) = (Step::new(graph, found), found.node.inputs());
    let product = only_product(&step)?;
    let mut used: Vec<usize> =
        graph.uses(id).iter().filter_map(|edge| Some(edge.output()? as usize)).collect();
    used.sort_unstable();
    used.dedup();
    let (lists, wanted): (Vec<usize>, Vec<usize>) =
        used.into_iter().partition(|&index| graph.info(id.output(index)).dtype == DType::VARIANT);
    let cell = Cell::read(&step, product, &wanted)?;

    let sum = &cell.sum;
    let &[length, batch, width] = graph.info(sum.steps).shape.dims()? else { return None };
    let (&[units, columns], gates) = (sum.weights.shape(), cell.gates) else { return None };
    let is_state = |&index: &usize| {
        let info = graph.info(initial[index]);
        info.dtype == DType::F32 && info.shape.dims() == Some(&[batch, units.into()])
    };
    let fits = units > 0 && units.checked_mul(gates) == Some(columns) && width == columns.into();
    let fits = fits && sum.biases.iter().all(|bias| bias.shape() == [columns]);
    (fits && cell.states.iter().all(is_state) && ends_after(&step, length)).then_some(())?;

    let mut patch = graph.patch();
    let biased = sum.biases.iter().fold(sum.steps, |steps, bias| {
        let bias = patch.constant(bias.clone());
        patch.add(Node::new("AddV2", &[steps, bias]))
    });
    let states = || cell.states.iter().map(|&index| initial[index]);
    let node = cell.to_node().with_device(found.node.device());
    graph
        .has_kernel(&node.clone().with_inputs([sum.steps; 2].into_iter().chain(states())))
        .then_some(())?;
    let dropped =
        initial.iter().filter(|&&input| input != sum.list && !states().any(|state| state == input));
    let awaited = dropped.map(|input| input.node).filter(|&input| dependencies.needs(id, input));
    let node = node.with_controls(found.node.controls().iter().copied().chain(awaited));
    let weights = patch.constant(sum.weights.clone());
    let fused = patch.add_node(node.with_inputs([biased, weights].into_iter().chain(states())));

    for (position, &index) in cell.states.iter().enumerate() {
        patch.replace(id.output(index), fused.output(1 + position));
    }
    for index in lists {
        let list =
            written_list(&step, &mut patch, index, cell.states[0], (fused.output(0), length))?;
        patch.replace(id.output(index), list);
    }
    patch.replace_control(id, fused);
    Some(patch)
}

/// The body's one matrix product, if all else that the body runs is known to have no effect.
fn only_product(step: &Step) -> Option<Output> {
    let mut products = Vec::new();
    for (id, node) in live_nodes(&step.found.body) {
        match node.op() {
            "MatMul" => products.push(id.output(0)),
            "_Arg" | "_Retval" | "_Effects" | "NoOp" | "Identity" | "Const" | "Split"
            | "BiasAdd" | "TensorListGetItem" | "TensorListSetItem" => {}
            "ReadVariableOp" => step.constant(id.output(0)).map(drop)?,
            _ => is_elementwise(node).then_some(())?,
        }
    }
    products.pop().filter(|_| products.is_empty())
}

fn live_nodes(function: &Function) -> Vec<(NodeId, &Node)> {
    let mut is_needed = vec![false; function.nodes().len()];
    let mut live = Vec::new();
    for (index, node) in function.nodes().iter().enumerate().rev() {
        if is_needed[index] || matches!(node.op(), "_Retval" | "_Effects") {
            node.producers().for_each(|id| is_needed[id.index()] = true);
            live.push((NodeId(index as u32), node));
        }
    }
    live
}

/// Whether the condition says only that counters are below `length`.
fn ends_after(step: &Step, length: Dim) -> bool {
    let cond = &step.found.cond;
    let at = |value| &cond.nodes()[past_identities(cond, value).node.index()];
    let is_length = |limit: &Node| match argument_index(limit) {
        Some(index) => step.invariant(index).is_some_and(|x| holds(step.graph, x, length)),
        None => limit.attr::<Tensor>("value").is_ok_and(|value| {
            value.rank() == 0 && value.to_i64s().is_ok_and(|value| length == value[0].into())
        }),
    };
    let compares = |&value: &Output| matches!(at(value).op(), "Less" | "LogicalAnd");
    live_nodes(cond).into_iter().all(|(_, node)| match (node.op(), node.inputs()) {
        ("Less", &[counter, limit]) => {
            argument_index(at(counter)).is_some_and(|index| step.counts(index))
                && is_length(at(limit))
        }
        ("_Retval" | "LogicalAnd", inputs) => inputs.iter().all(compares),
        (op, _) => matches!(op, "_Arg" | "_Effects" | "Const" | "Identity" | "NoOp"),
    })
}

/// Whether a value is a scalar that is always `number`.
fn holds(graph: &dyn Graph, value: Output, number: Dim) -> bool {
    graph.info(value).shape.rank() == Some(0) && graph.info(value).values() == Some(&[number])
}

/// What the loop leaves in a new list to which it writes the first state: at each step's own place,
/// or always at the only one.
fn written_list(
    step: &Step,
    patch: &mut Patch,
    index: usize,
    state: usize,
    (sequence, length): (Output, Dim),
) -> Option<Output> {
    let (write, graph) = (step.found.at(step.next(index)?), step.graph);
    let reserve = &graph[step.found.node.inputs()[index].node];
    let (&[list, place, item], &[shape, count]) = (write.inputs(), reserve.inputs()) else {
        return None;
    };
    let fits = (write.op(), reserve.op()) == ("TensorListSetItem", "TensorListReserve")
        && reserve.attr("element_dtype") == Ok(DType::F32)
        && step.variable(list) == Some(index)
        && step.next(state) == Some(step.source(item));
    let items = if step.is_counter(place) && holds(graph, count, length) {
        sequence
    } else if step.integer(place) == Some(0) && holds(graph, count, 1_i64.into()) {
        // A sum of the last step, or of none: an element that is never written reads as zeros.
        let [last, zero, one] = [-1, 0, 1].map(|n| patch.constant(Tensor::vector(&[n])));
        let slice = Node::new("StridedSlice", &[sequence, last, zero, one]);
        let slice = patch.add(slice.with_attr("end_mask", 1_i64));
        patch.add(Node::new("Sum", &[slice, zero]).with_attr("keep_dims", true))
    } else {
        return None;
    };
    fits.then(|| patch.add(Node::new("TensorListFromTensor", &[items, shape])))
}
