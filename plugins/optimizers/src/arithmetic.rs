//! `arithmetic_optimization`: identities that hold for every input, NaN and infinity included, but
//! for the sign of a zero.

use tenon_abi::{DType, Dim, Graph, Output, Result};
use tenon_geometry::axis;
use tenon_patterns::Site;

use crate::einsum;

/// No concatenation grows past this many parts, so that a long chain takes linear time.
const MAX_PARTS: usize = 64;

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    let rules =
        [neutral, idle, twice, negated, small_power, nested_concat, restacked, einsum::lower];
    crate::apply_rules(graph, &rules)
}

/// Whether combining `x` with `other` is sure to succeed and to keep the shape of `x`.
pub(crate) fn fits_within(site: &Site, other: Output, x: Output) -> bool {
    let Some(small) = site.dims(other) else { return false };
    let fits = |(small, large): (&Dim, &Dim)| small == large || small.value() == Some(1);
    small.is_empty()
        || site.dims(x).is_some_and(|large| {
            small.len() <= large.len() && small.iter().rev().zip(large.iter().rev()).all(fits)
        })
}

/// `x + 0`, `x - 0`, `x * 1`, `x / 1` and `x ** 1`.
fn neutral(site: &Site) -> Option<Output> {
    let (number, commutes) = match site.node.op() {
        "Add" | "AddV2" => (0.0, true),
        "Sub" => (0.0, false),
        "Mul" => (1.0, true),
        "RealDiv" | "Div" | "Pow" => (1.0, false),
        _ => return None,
    };
    let &[a, b] = site.node.inputs() else { return None };
    let keeps = |x, other| fits_within(site, other, x) && site.filling(other) == Some(number);
    keeps(a, b).then_some(a).or_else(|| (commutes && keeps(b, a)).then_some(b))
}

/// Ops whose attributes or constant inputs leave them nothing to do.
fn idle(site: &Site) -> Option<Output> {
    let inputs = site.node.inputs();
    let x = *inputs.first()?;
    let all = |input: usize, count: usize, number| {
        let values = site.integers(inputs[input]);
        values.is_some_and(|values| values.len() == count && values.iter().all(|&v| v == number))
    };
    let same_dims = || site.dims(x).is_some() && site.dims(x) == site.dims(site.value);
    let is_idle = match site.node.op() {
        "Cast" => site.dtype(x) == site.dtype(site.value),
        "LogicalAnd" | "LogicalOr" => inputs[1] == x,
        "AddN" => inputs.len() == 1,
        "ConcatV2" => inputs.len() == 2 && same_dims(),
        "BroadcastTo" => same_dims() && site.graph.info(inputs[1]).values() == site.dims(x),
        "Pad" | "PadV2" | "MirrorPad" => same_dims() && all(1, 2 * site.rank(x)?, 0),
        "Tile" => same_dims() && all(1, site.rank(x)?, 1),
        "Slice" => same_dims() && all(1, site.rank(x)?, 0) && all(2, site.rank(x)?, -1),
        "Sum" | "Prod" | "Mean" | "Max" | "Min" | "All" | "Any" => all(1, 0, 0),
        _ => false,
    };
    is_idle.then_some(x)
}

/// `f(f(x))`, where `f` undoes itself or has nothing left to do.
fn twice(site: &Site) -> Option<Output> {
    let [x] = site.inputs_of(&["Neg", "LogicalNot", "Conj", "Relu", "Relu6", "Abs", "Floor"])?;
    let inner = site.producer(x, &[site.node.op()])?;
    Some(if matches!(inner.op(), "Neg" | "LogicalNot" | "Conj") { inner.inputs()[0] } else { x })
}

/// `a + -b`, `a - -b` and `(-a) ** 2`.
fn negated(site: &Site) -> Option<Output> {
    let positive = |x| Some(site.sole_producer(x, &["Neg"])?.inputs()[0]);
    match (site.node.op(), site.node.inputs()) {
        _ if !site.dtype(site.value).is_float() => None,
        ("Square", &[x]) => Some(site.call("Square", &[positive(x)?])),
        ("Sub", &[a, b]) => Some(site.call("AddV2", &[a, positive(b)?])),
        ("Add" | "AddV2", &[a, b]) => {
            let operands = positive(b).map(|b| [a, b]).or_else(|| Some([b, positive(a)?]))?;
            Some(site.call("Sub", &operands))
        }
        _ => None,
    }
}

/// Squares and cubes, which are far cheaper than `Pow`.
fn small_power(site: &Site) -> Option<Output> {
    let [x, exponent] = site.inputs_of(&["Pow"])?;
    if !matches!(site.dtype(x), DType::F32 | DType::F64) || !fits_within(site, exponent, x) {
        return None;
    }
    match site.filling(exponent)? {
        2.0 => Some(site.call("Square", &[x])),
        3.0 => Some(site.call("Mul", &[site.call("Square", &[x]), x])),
        _ => None,
    }
}

/// Concatenates in one step what would be copied again at each level.
fn nested_concat(site: &Site) -> Option<Output> {
    let concat = site.producer(site.value, &["ConcatV2"])?;
    let (&along, parts) = concat.inputs().split_last()?;
    let rank = site.rank(site.value)?;
    let axis_of = |value| axis(site.number(value)? as i64, rank).ok();
    let outer = axis_of(along)?;
    let (position, inner) = parts.iter().enumerate().find_map(|(position, &part)| {
        let (&along, inner) = site.sole_producer(part, &["ConcatV2"])?.inputs().split_last()?;
        (axis_of(along)? == outer && parts.len() + inner.len() <= MAX_PARTS)
            .then_some((position, inner))
    })?;
    let inputs = [&parts[..position], inner, &concat.inputs()[position + 1..]].concat();
    Some(site.call("ConcatV2", &inputs))
}

/// A tensor that is made a list and stacked again.
pub(crate) fn restacked(site: &Site) -> Option<Output> {
    let [list, asked] = site.inputs_of(&["TensorListStack"])?;
    let &[x, declared] = site.producer(list, &["TensorListFromTensor"])?.inputs() else {
        return None;
    };
    let (length, item) = site.dims(x)?.split_first()?;
    let admits = |(&size, dim): (&i64, &Dim)| size == -1 || dim.value() == Some(size);
    let fits = |shape| {
        site.integers(shape).is_some_and(|sizes| match site.rank(shape) {
            Some(0) => sizes == [-1],
            _ => sizes.len() == item.len() && sizes.iter().zip(item).all(admits),
        })
    };
    let counts = admits((&site.node.attr("num_elements").ok()?, length));
    (counts && fits(asked) && fits(declared) && site.dtype(x) == site.dtype(site.value))
        .then_some(x)
}
