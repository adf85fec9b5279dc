//! Nodes that give a tensor another shape and leave its elements in order.

use tenon_abi::{DType, Dim, DimOp, Node, Output, Tensor};
use tenon_patterns::Site;

use crate::transposes::permutation;

/// The tensor of which `value` is only a reshaping, where that is sure to succeed.
pub(crate) fn viewed(site: &Site, value: Output) -> Option<Output> {
    let node = site.source(value)?;
    let is_candidate = matches!(
        node.op(),
        "Reshape" | "Squeeze" | "ExpandDims" | "Pack" | "Transpose" | "StridedSlice"
    );
    let input = *node.inputs().first().filter(|_| is_candidate)?;
    let (before, after) = (site.dims(input)?, site.dims(value)?);
    let keeps_order = match node.op() {
        "Reshape" => return (count(site, before) == count(site, after)).then_some(input),
        "Pack" => node.inputs().len() == 1,
        "Transpose" => moves_only_ones(before, &permutation(site, node)?),
        "StridedSlice" => {
            // An index that only a run will tell may be out of range, even on an axis of size 1.
            let is_checked = node.attr("shrink_axis_mask") == Ok(0_i64)
                || site.integers(node.inputs()[1]).is_some();
            is_checked && site.integers(node.inputs()[3])?.iter().all(|&stride| stride == 1)
        }
        _ => true,
    };
    let not_one = |dim: &&Dim| dim.value() != Some(1);
    let keeps_sizes = before.iter().filter(not_one).eq(after.iter().filter(not_one));
    (keeps_order && keeps_sizes).then_some(input)
}

/// Whether transposing a tensor with these dimensions leaves its elements in order.
pub(crate) fn moves_only_ones(dims: &[Dim], permutation: &[usize]) -> bool {
    permutation.iter().filter(|&&axis| dims[axis].value() != Some(1)).is_sorted()
}

fn count(site: &Site, dims: &[Dim]) -> Dim {
    dims.iter().fold(Dim::from(1_i64), |count, &dim| site.graph.combine(DimOp::Mul, count, dim))
}

/// Makes one `Reshape`, or none, of a chain of views, with a constant shape if one can say it.
pub(crate) fn merge(site: &Site) -> Option<Output> {
    let input = viewed(site, site.value)?;
    let (source, dims) = (viewed(site, input).unwrap_or(input), site.dims(site.value)?);
    if let Some(same) = [source, input].into_iter().find(|&x| site.dims(x) == Some(dims)) {
        return Some(same);
    }
    let is_simplest = source == input
        && match site.node.op() {
            "Reshape" => site.constant(site.node.inputs()[1]).is_some(),
            op => matches!(op, "Squeeze" | "ExpandDims"),
        };
    if is_simplest {
        return None;
    }
    reshape_to(site, source, dims).or_else(|| {
        let [_, shape] = site.inputs_of(&["Reshape"]).filter(|_| source != input)?;
        Some(site.call("Reshape", &[source, shape]))
    })
}

/// A `Reshape` by a constant, which can leave one dimension unknown.
fn reshape_to(site: &Site, x: Output, dims: &[Dim]) -> Option<Output> {
    Some(site.call("Reshape", &[x, site.add_constant(spell(dims)?)]))
}

/// The constant that tells `Reshape` these dimensions.
pub(crate) fn spell(dims: &[Dim]) -> Option<Tensor> {
    let sizes: Vec<i64> = dims.iter().map(|dim| dim.value().unwrap_or(-1)).collect();
    let unknown = sizes.iter().filter(|&&size| size < 0).count();
    (unknown == 0 || unknown == 1 && !sizes.contains(&0)).then(|| vector(&sizes))?
}

/// An `int32` or `int64` tensor, if the numbers fit.
pub(crate) fn integers(dtype: DType, shape: &[usize], values: &[i64]) -> Option<Tensor> {
    match dtype {
        DType::I64 => Tensor::from_slice(shape, values).ok(),
        DType::I32 => {
            let narrow: Result<Vec<i32>, _> = values.iter().map(|&v| v.try_into()).collect();
            Tensor::from_slice(shape, &narrow.ok()?).ok()
        }
        _ => None,
    }
}

/// An `int32` vector, if the numbers fit.
pub(crate) fn vector(values: &[i64]) -> Option<Tensor> {
    integers(DType::I32, &[values.len()], values)
}

/// The first `kept` elements of a shape vector of this type, and then `tail`.
pub(crate) fn with_tail(
    site: &Site,
    (shape, dtype): (Output, DType),
    kept: usize,
    tail: &[i64],
) -> Option<Output> {
    let [begin, size] = [0, kept as i32].map(|n| site.add_constant(Tensor::vector(&[n])));
    let head = site.call("Slice", &[shape, begin, size]);
    let tail = site.add_constant(integers(dtype, &[tail.len()], tail)?);
    Some(site.call("ConcatV2", &[head, tail, site.add_constant(Tensor::scalar(0))]))
}

/// `x` with a new axis of size 1.
pub(crate) fn expand_dims(site: &Site, x: Output, axis: i32) -> Output {
    site.call("ExpandDims", &[x, site.add_constant(Tensor::scalar(axis))])
}

/// `x` without an axis of size 1.
pub(crate) fn squeeze(site: &Site, x: Output, axis: i64) -> Output {
    site.add(Node::new("Squeeze", &[x]).with_attr("squeeze_dims", vec![axis]))
}

/// A node's copy with another first input, and no control inputs.
pub(crate) fn rebuilt(node: &Node, first: Output) -> Node {
    let mut node = node.clone().with_controls([]);
    node.inputs_mut()[0] = first;
    node
}
