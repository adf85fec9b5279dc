//! `remapping`: puts fused ops in the place of standard ones, where the device has their kernels.

mod attention;
mod elementwise;
mod epilogue;
mod formula;
mod layers;
mod products;
mod recurrence;
mod rows;

use tenon_abi::{DType, Dim, Graph, Node, Output, Result, Tensor};
use tenon_patterns::Site;

use crate::{Rule, arithmetic, duplicates, transposes, views};

const DENSE: &str = "_TenonDense";
const CONV: &str = "_TenonConv2D";
const DEPTHWISE: &str = "_TenonDepthwiseConv2D";
const LAYER_NORM: &str = "_TenonLayerNorm";
const ACTIVATION: &str = "_TenonActivation";
const ATTENTION: &str = "_TenonAttention";
const ELEMENTWISE: &str = "_TenonElementwise";

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    // Whole layers come first, since a smaller fusion could take a piece of one.
    recurrence::fuse(graph)?;
    sweep(
        graph,
        &[arithmetic::restacked, layers::recognize, layers::batch_norm_of_rows, attention::fuse],
    )?;
    sweep(graph, &[products::fuse, products::unwrap, epilogue::absorb, epilogue::cross_view])?;
    rows::narrow(graph)?;
    sweep(graph, &[products::expand_depthwise, elementwise::lower_batch_norm, elementwise::fuse])?;
    duplicates::run(graph)
}

/// Tries rules on the `float32` values, and tidies the transposes and reshapes that they add.
fn sweep(graph: &mut dyn Graph, rules: &[Rule]) -> Result<()> {
    crate::rewrite_and_fold(graph, &|site| {
        let fusing = if site.dtype(site.value) == DType::F32 { rules } else { &[] };
        let tidied = transposes::compose(site).or_else(|| views::merge(site));
        tidied.or_else(|| fusing.iter().find_map(|rule| rule(site)))
    })
}

/// Whether two shapes look equal, though symbols may leave room for broadcasting.
fn look_alike(a: Option<&[Dim]>, b: Option<&[Dim]>) -> bool {
    let alike = |(a, b): (&Dim, &Dim)| match (a.value(), b.value()) {
        (Some(a), Some(b)) => a == b,
        (Some(size), None) | (None, Some(size)) => size != 1,
        (None, None) => true,
    };
    a.zip(b).is_some_and(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(alike))
}

/// A constant that varies only along the last axis of `x`: one number, or one for each channel.
fn per_channel<'a>(site: &Site<'a>, constant: Output, x: Output) -> Option<&'a [f32]> {
    let tensor = site.constant(constant)?;
    let is_row = tensor.shape().last().is_none_or(|&last| last == tensor.len());
    let fits = is_row && !tensor.is_empty() && arithmetic::fits_within(site, constant, x);
    tensor.as_slice().ok().filter(|_| fits)
}

/// Whether constants may be folded into others. A larger scale could overflow, and a larger shift is
/// there to mask, or to round as in `x + 1.5 * 2^23 - 1.5 * 2^23`.
fn is_tame(numbers: &[f32]) -> bool {
    numbers.iter().all(|number| number.abs() < 1e6)
}

/// The tensor and the number that are a commutative node's inputs.
fn with_number(site: &Site, node: &Node) -> Option<(Output, f64)> {
    let &[a, b] = node.inputs() else { return None };
    site.number(b).map(|number| (a, number)).or_else(|| Some((b, site.number(a)?)))
}

/// A vector of `count` copies of a number.
fn filled(site: &Site, number: f32, count: usize) -> Option<Output> {
    let mut vector = Tensor::zeros(DType::F32, &[count]).ok()?;
    vector.as_mut_slice().ok()?.fill(number);
    Some(site.add_constant(vector))
}
