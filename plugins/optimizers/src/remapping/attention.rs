//! Recognises scaled dot-product attention.

use tenon_abi::{Node, Output, Tensor};
use tenon_patterns::Site;

use super::ATTENTION;
use crate::transposes::transpose;
use crate::views::{expand_dims, squeeze};

const BATCHED: [&str; 3] = ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"];

/// How many nodes may stand between the product of queries and keys and the softmax.
const MAX_STEPS: usize = 8;

/// A shift this small cannot round the scores away, so the softmax does not notice it.
const NEGLIGIBLE: f64 = 1e-3;

/// `product * scale * gate + mask`.
struct Scores<'a> {
    product: &'a Node,
    scale: f32,
    gate: Option<Output>,
    mask: Option<Output>,
}

pub(super) fn fuse(site: &Site) -> Option<Output> {
    let [weights, value] = site.inputs_of(&BATCHED)?;
    let softmax = site.sole_producer(weights, &["Softmax"])?;
    let rank = site.rank(weights).filter(|rank| matches!(rank, 3 | 4))?;
    let scores = read_scores(site, without_shift(site, softmax.inputs()[0]), rank, MAX_STEPS)?;
    let flag = |node: &Node, name| node.attr::<bool>(name).ok();
    if flag(site.node, "adj_x")? || !scores.scale.is_finite() {
        return None;
    }

    // Each operand as [batch, position, head, depth], given whether its positions come last.
    let arrange = |x: Output, positions_last: bool| {
        let dims = site.dims(x).filter(|dims| dims.len() == rank)?;
        (site.dtype(x) == site.dtype(site.value)).then_some(())?;
        let (position, depth) =
            if positions_last { (rank - 1, rank - 2) } else { (rank - 2, rank - 1) };
        let arranged = match rank {
            4 => transpose(site, x, &[0, position, 1, depth]),
            _ => expand_dims(site, transpose(site, x, &[0, position, depth]), 2),
        };
        Some((arranged, &dims[..rank - 2], dims[position], dims[depth]))
    };
    let (product, operands) = (scores.product, scores.product.inputs());
    let (query, batch, _, depth) = arrange(operands[0], flag(product, "adj_x")?)?;
    let (key, key_batch, keys, key_depth) = arrange(operands[1], !flag(product, "adj_y")?)?;
    let (value, value_batch, values, _) = arrange(value, flag(site.node, "adj_y")?)?;
    if [key_batch, value_batch] != [batch; 2] || (key_depth, values) != (depth, keys) {
        return None;
    }

    let zero = || scores.gate.map(|_| site.add_constant(Tensor::scalar(0.0_f32)));
    let mask = scores.mask.or_else(zero);
    let inputs: Vec<Output> =
        [query, key, value].into_iter().chain(mask).chain(scores.gate).collect();
    let node = Node::new(ATTENTION, &inputs)
        .with_attr("scale", scores.scale)
        .with_attr("num_masks", i64::from(mask.is_some()))
        .with_attr("num_gates", i64::from(scores.gate.is_some()));
    let mixed = site.add_if_supported(node)?;
    Some(if rank == 4 { transpose(site, mixed, &[0, 2, 1, 3]) } else { squeeze(site, mixed, 2) })
}

/// The input of a softmax, less the tiny number that some libraries add to it.
fn without_shift(site: &Site, logits: Output) -> Output {
    let is_tiny = |x| site.number(x).is_some_and(|number| number.abs() <= NEGLIGIBLE);
    match site.sole_producer(logits, &["Add", "AddV2"]).map(Node::inputs) {
        Some(&[x, shift] | &[shift, x]) if is_tiny(shift) => x,
        _ => logits,
    }
}

fn read_scores<'a>(
    site: &Site<'a>,
    value: Output,
    rank: usize,
    steps: usize,
) -> Option<Scores<'a>> {
    let node = site.source(value).filter(|_| site.is_used_once(value))?;
    if BATCHED.contains(&node.op()) {
        return Some(Scores { product: node, scale: 1.0, gate: None, mask: None });
    }
    let commutes = matches!(node.op(), "Add" | "AddV2" | "Mul");
    let (&[a, b], steps) = (node.inputs(), steps.checked_sub(1)?) else { return None };
    (commutes || matches!(node.op(), "Sub" | "RealDiv" | "Div")).then_some(())?;
    let read = |inner, other| Some((read_scores(site, inner, rank, steps)?, other));
    let (mut scores, other) = read(a, b).or_else(|| commutes.then(|| read(b, a))?)?;

    // With one head, a mask's batch axis must stay clear of the head axis.
    let operand = match site.rank(other).filter(|&other| other <= rank)? {
        3 if rank == 3 => expand_dims(site, other, 1),
        _ => other,
    };
    let combined = scores.mask.map(|mask| site.call(node.op(), &[mask, operand]));
    match (node.op(), site.number(other)) {
        ("Add" | "AddV2", _) => scores.mask = combined.or(Some(operand)),
        ("Sub", _) if scores.mask.is_none() => scores.mask = Some(site.call("Neg", &[operand])),
        // Two huge masks that cancel round the scores away, which their difference would not.
        ("Sub", _) => return None,
        ("Mul", Some(number)) => {
            (scores.scale, scores.mask) = (scores.scale * number as f32, combined)
        }
        (_, Some(number)) => (scores.scale, scores.mask) = (scores.scale / number as f32, combined),
        ("Mul", None) if scores.gate.or(scores.mask).is_none() => scores.gate = Some(operand),
        _ => return None,
    }
    Some(scores)
}
