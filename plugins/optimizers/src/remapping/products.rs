//! Turns matrix products and convolutions by constant weights into their fused ops.

use tenon_abi::{Dim, Node, Output};
use tenon_patterns::Site;

use super::{CONV, DENSE, DEPTHWISE, filled};
use crate::transposes::{PRODUCTS, transpose_flags};
use crate::views::{self, rebuilt};

const WINDOW: [&str; 4] = ["strides", "dilations", "padding", "explicit_paddings"];

/// The fused op with a bias of zeros, into which the nodes after it are then absorbed.
pub(super) fn fuse(site: &Site) -> Option<Output> {
    dense(site).or_else(|| convolution(site))
}

fn dense(site: &Site) -> Option<Output> {
    let [x, given] = site.inputs_of(&PRODUCTS)?;
    let [flips_x, flips] = transpose_flags(site.node).map(|flag| site.node.attr::<bool>(flag).ok());
    let weights = site.constant(given).filter(|weights| !weights.is_empty())?;
    let (batch, &[rows, columns]) = weights.shape().split_last_chunk()?;
    let rank = site.rank(x)?;
    let ranks_fit = match site.node.op() {
        "MatMul" | "BatchMatMul" => rank == 2 && batch.is_empty(),
        _ => rank >= weights.rank() && batch.iter().all(|&size| size == 1),
    };
    let types_fit = [site.dtype(x), weights.dtype()] == [site.dtype(site.value); 2];
    if flips_x? || !ranks_fit || !types_fit {
        return None;
    }
    let matrix = match batch {
        [] => given,
        _ => site.add_constant(weights.clone().reshaped(&[rows, columns]).ok()?),
    };
    let bias = filled(site, 0.0, if flips? { rows } else { columns })?;
    site.add_if_supported(Node::new(DENSE, &[x, matrix, bias]).with_attr("transpose_b", flips?))
}

fn convolution(site: &Site) -> Option<Output> {
    let [x, filter] = site.inputs_of(&["Conv2D", "DepthwiseConv2dNative"])?;
    let taps = site.constant(filter).filter(|filter| !filter.is_empty())?;
    let (&[_, _, inputs, outputs], &[_, _, _, channels]) = (taps.shape(), site.dims(x)?) else {
        return None;
    };
    // A grouped convolution has more channels than its filter.
    let is_grouped = channels.size().is_some_and(|channels| channels != inputs);
    if is_grouped || site.node.attr::<String>("data_format").ok()? != "NHWC" {
        return None;
    }
    let (op, outputs) = match site.node.op() {
        "Conv2D" => channels.size().map(|_| (CONV, outputs))?,
        _ => (DEPTHWISE, inputs * outputs),
    };
    let node = Node::new(op, &[x, filter, filled(site, 0.0, outputs)?]);
    site.add_if_supported(with_attrs_of(node, site.node, &WINDOW))
}

fn with_attrs_of(mut node: Node, other: &Node, names: &[&str]) -> Node {
    for (name, attr) in other.attrs.iter().filter(|(name, _)| names.contains(name)) {
        node.attrs.set(name, attr.clone());
    }
    node
}

/// Moves a `Reshape` of a dense layer's rows above the layer, where it meets the one that
/// flattened them.
pub(super) fn unwrap(site: &Site) -> Option<Output> {
    let [flat, shape] = site.inputs_of(&["Reshape"])?;
    let dense = site.sole_producer(flat, &[DENSE]).filter(|dense| dense.inputs().len() == 3)?;
    let (input, (width, rows)) = (dense.inputs()[0], site.dims(site.value)?.split_last()?);
    let depth = site.dims(input)?.last()?.value()?;
    if rows.is_empty() || site.dims(flat)?.last() != Some(width) {
        return None;
    }
    let (source, wanted) = (views::viewed(site, input)?, [rows, &[Dim::from(depth)]].concat());
    let x = if site.dims(source)? == wanted {
        source
    } else if width.value() == Some(depth) {
        site.call("Reshape", &[source, shape])
    } else {
        let shape = views::with_tail(site, (shape, site.dtype(shape)), rows.len(), &[depth])?;
        site.call("Reshape", &[source, shape])
    };
    Some(site.add(rebuilt(dense, x)))
}

/// A 1x1 convolution that widens, and the depthwise one after it.
pub(super) fn expand_depthwise(site: &Site) -> Option<Output> {
    let [wide, filter, bias] = site.inputs_of(&[DEPTHWISE])?;
    let conv = site.sole_producer(wide, &[CONV])?;
    let &[x, expansion, expansion_bias] = conv.inputs() else { return None };
    let weights = site.constant(expansion)?;
    let activation: String = conv.attr("activation").ok()?;
    let fits = matches!(weights.shape(), &[1, 1, narrow, wide] if narrow < wide)
        && matches!(site.constant(filter)?.shape(), [_, _, _, 1])
        && conv.attr::<Vec<i64>>("strides").ok()? == [1; 4]
        && conv.attr::<Vec<i64>>("explicit_paddings").ok()?.iter().all(|&amount| amount == 0)
        && activation != "LeakyRelu";
    fits.then_some(())?;
    let scales: Vec<f32> = conv.attr("scales").ok()?;
    let expansion = match scales[..] {
        [] => expansion,
        _ => site.add_constant(super::epilogue::scaled(weights, &scales)?),
    };
    let node = Node::new("_TenonExpandDepthwise", &[x, expansion, expansion_bias, filter, bias]);
    let node = with_attrs_of(node, site.node, &[&WINDOW[..], &["activation", "alpha"]].concat());
    site.add_if_supported(node.with_attr("expand_activation", activation.as_str()))
}
