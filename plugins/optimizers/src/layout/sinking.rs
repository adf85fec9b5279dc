//! Moves transposes down past ops that do not care, until they meet and cancel.

use tenon_abi::{Dim, Node, Output, Tensor};
use tenon_geometry::axis;
use tenon_patterns::Site;

use crate::transposes::{transpose, transposed};
use crate::views::{self, rebuilt};

const ELEMENTWISE: [&str; 33] = [
    "Abs",
    "Add",
    "AddN",
    "AddV2",
    "Cast",
    "ClipByValue",
    "Div",
    "DivNoNan",
    "Elu",
    "Erf",
    "Erfc",
    "Exp",
    "LeakyRelu",
    "Log",
    "Maximum",
    "Minimum",
    "Mul",
    "Neg",
    "Pow",
    "RealDiv",
    "Reciprocal",
    "Relu",
    "Relu6",
    "Rsqrt",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Sqrt",
    "Square",
    "SquaredDifference",
    "Sub",
    "Tanh",
];

pub(super) fn sink(site: &Site) -> Option<Output> {
    match site.node.op() {
        "ConcatV2" => concat(site),
        "Pad" | "PadV2" | "MirrorPad" => pad(site),
        "Sum" | "Mean" | "Max" | "Min" | "Prod" => reduction(site),
        op if ELEMENTWISE.contains(&op) => {
            let (inputs, order) = untransposed(site, site.node.inputs())?;
            Some(transpose(site, site.add(site.node.clone().with_inputs(inputs)), &order))
        }
        _ => None,
    }
}

/// A transposed input whose transpose would be needed no longer, were it moved past this node.
fn spare_transpose(site: &Site, input: Output) -> Option<(Output, Vec<usize>)> {
    let found = transposed(site, input)?;
    // Where consumers meet again, as in `x * sigmoid(x)`, it pays to go down both ways.
    let uses = site.graph.uses(input.node);
    let follows = |op: &str| ELEMENTWISE.contains(&op);
    let is_spare = uses.len() == 1
        || uses.len() == 2 && uses.iter().all(|edge| follows(site.graph[edge.consumer].op()));
    is_spare.then_some(found)
}

/// The inputs as they are before one transpose that they all share or can undo for nothing.
fn untransposed(site: &Site, inputs: &[Output]) -> Option<(Vec<Output>, Vec<usize>)> {
    let (_, order) = inputs.iter().find_map(|&input| spare_transpose(site, input))?;
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    let undo = |&input: &Output| {
        if let Some((x, _)) = transposed(site, input).filter(|(_, other)| *other == order) {
            return Some(x);
        }
        let dims = site.dims(input)?;
        if dims.is_empty() {
            return Some(input);
        }
        let missing = order.len().checked_sub(dims.len())?;
        let dims = [&vec![Dim::from(1_i64); missing], dims].concat();
        let is_free = views::moves_only_ones(&dims, &inverse) || site.constant(input).is_some();
        let full = (0..missing).fold(input, |x, _| views::expand_dims(site, x, 0));
        is_free.then(|| transpose(site, full, &inverse))
    };
    Some((inputs.iter().map(undo).collect::<Option<_>>()?, order))
}

fn concat(site: &Site) -> Option<Output> {
    let (&along, parts) = site.node.inputs().split_last()?;
    let (mut inputs, order) = untransposed(site, parts)?;
    parts.iter().all(|&part| site.rank(part) == Some(order.len())).then_some(())?;
    let along = order[axis(site.number(along)? as i64, order.len()).ok()?];
    inputs.push(site.add_constant(Tensor::scalar(along as i32)));
    Some(transpose(site, site.call("ConcatV2", &inputs), &order))
}

fn pad(site: &Site) -> Option<Output> {
    let inputs = site.node.inputs();
    let (x, order) = spare_transpose(site, inputs[0])?;
    // A convolution that wants the transpose anyway will absorb the padding.
    let is_nhwc = |node: &Node| node.attr::<String>("data_format").is_ok_and(|f| f == "NHWC");
    if site.graph.uses(site.value.node).iter().all(|edge| is_nhwc(&site.graph[edge.consumer])) {
        return None;
    }
    let (given, dtype) = (site.constant(inputs[1])?, site.dtype(inputs[1]));
    let amounts = given.to_i64s().ok().filter(|_| given.shape() == [order.len(), 2])?;
    let mut moved = amounts.clone();
    for (pair, &axis) in amounts.chunks(2).zip(&order) {
        moved[2 * axis..][..2].copy_from_slice(pair);
    }
    let mut node = rebuilt(site.node, x);
    node.inputs_mut()[1] = site.add_constant(views::integers(dtype, given.shape(), &moved)?);
    Some(transpose(site, site.add(node), &order))
}

fn reduction(site: &Site) -> Option<Output> {
    let &[input, axes] = site.node.inputs() else { return None };
    let (x, order) = transposed(site, input)?;
    let before = |&reduced: &i64| Some(order[axis(reduced, order.len()).ok()?] as i64);
    let axes: Vec<i64> = site.integers(axes)?.iter().map(before).collect::<Option<_>>()?;
    let keeps: bool = site.node.attr("keep_dims").ok()?;
    let reduced = Node::new(site.node.op(), &[x, site.add_constant(views::vector(&axes)?)]);
    let reduced = site.add(reduced.with_attr("keep_dims", keeps));
    let left: Vec<usize> =
        order.iter().copied().filter(|&axis| keeps || !axes.contains(&(axis as i64))).collect();
    let renumbered = left.iter().map(|axis| left.iter().filter(|other| *other < axis).count());
    Some(transpose(site, reduced, &renumbered.collect::<Vec<_>>()))
}
