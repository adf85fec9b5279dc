//! Recognises activations and layer normalization by their formulas.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::sync::LazyLock;

use tenon_abi::{Dim, Node, Output, Tensor};
use tenon_patterns::{Pattern, Site};

use super::formula::{Coefficient, Factor, Formula, Function, MAX_STEPS, operands};
use super::{ACTIVATION, LAYER_NORM, filled};
use crate::views;

/// A fused layer norm has a constant for each channel, and a graph can declare any number of those.
const MAX_CHANNELS: usize = 1 << 20;

static ACTIVATIONS: LazyLock<[(&str, Formula); 7]> = LazyLock::new(|| {
    let x = Formula::x;
    let cubic = (x() + x().square() * x() * 0.044715) * FRAC_2_PI.sqrt();
    [
        ("Relu", x().call(Function::Relu)),
        ("Relu6", x().clamp(0.0, 6.0)),
        ("Sigmoid", x().sigmoid()),
        ("Silu", x() * x().sigmoid()),
        ("HardSwish", x() * (x() + 3.0).clamp(0.0, 6.0) * 6.0_f64.recip()),
        ("Gelu", x() * ((x() * FRAC_1_SQRT_2).call(Function::Erf) + 1.0) * 0.5),
        ("GeluTanh", x() * (cubic.call(Function::Tanh) + 1.0) * 0.5),
    ]
});

static LEAKY_RELU: LazyLock<Pattern> =
    LazyLock::new(|| Pattern::new("Maximum(x, Mul(x, alpha))").expect("the pattern is valid"));

/// A layer's formula has one of these, which spares reading formulas of plain arithmetic.
const TELLTALES: [&str; 11] = [
    "Sigmoid",
    "Exp",
    "Erf",
    "Erfc",
    "Tanh",
    "Relu6",
    "Maximum",
    "Minimum",
    "ClipByValue",
    "Mean",
    "Sum",
];

pub(super) fn recognize(site: &Site) -> Option<Output> {
    let ends_layer = matches!(
        site.node.op(),
        "Mul" | "RealDiv" | "Div" | "Add" | "AddV2" | "Sub" | "Reciprocal" | "Maximum" | "Minimum"
    );
    if !ends_layer && site.node.op() != "ClipByValue" {
        return None;
    }
    leaky_relu(site).or_else(|| {
        sole_sources(site).into_iter().rev().find_map(|x| {
            let formula = Formula::of(site, x)?;
            activation(site, x, &formula).or_else(|| layer_norm(site, x, &formula))
        })
    })
}

/// The nearby values from which, with constants, the site's value could be a layer's result.
fn sole_sources(site: &Site) -> Vec<Output> {
    // Breadth first, so that each value is reached before those that it is computed from.
    let mut nearby = vec![site.value];
    let mut next = 0;
    while let Some(&value) = nearby.get(next).filter(|_| nearby.len() < MAX_STEPS / 4) {
        for &operand in operands(site, value).unwrap_or_default() {
            if site.constant(operand).is_none() && !nearby.contains(&operand) {
                nearby.push(operand);
            }
        }
        next += 1;
    }
    let is_telltale = |value: &Output| TELLTALES.contains(&site.graph[value.node].op());
    let Some(telltale) = nearby.iter().position(is_telltale) else { return Vec::new() };
    let is_gated = |&x: &Output| !site.is_used_once(x);
    let mut sources = nearby.split_off(1);
    // A value used once can only be the input of a chain of at most four nodes.
    let mut position = 0;
    sources.retain(|x| {
        position += 1;
        (is_gated(x) || position > telltale && position <= 4) && ends_at(site, *x)
    });
    sources
}

/// Whether every path up from the site soon ends at `x` or at a constant.
fn ends_at(site: &Site, x: Output) -> bool {
    let mut pending = vec![site.value];
    for _ in 0..MAX_STEPS {
        let Some(value) = pending.pop() else { return true };
        let Some(operands) = operands(site, value) else { return false };
        pending.extend(operands.iter().filter(|&&y| y != x && site.constant(y).is_none()));
    }
    false
}

fn activate(site: &Site, x: Output, name: &str, alpha: f32) -> Option<Output> {
    let node = Node::new(ACTIVATION, &[x]).with_attr("activation", name);
    site.add_if_supported(node.with_attr("alpha", alpha))
}

fn leaky_relu(site: &Site) -> Option<Output> {
    let found = LEAKY_RELU.find(site)?;
    let alpha = site.number(found["alpha"]).filter(|&alpha| 0.0 < alpha && alpha <= 1.0)?;
    activate(site, found["x"], "LeakyRelu", alpha as f32)
}

fn activation(site: &Site, x: Output, formula: &Formula) -> Option<Output> {
    let (name, _) = ACTIVATIONS.iter().find(|(_, known)| known == formula)?;
    match *name {
        // As standard ops, these can still be part of a larger formula.
        "Relu" | "Relu6" | "Sigmoid" => site.add_if_supported(Node::new(name, &[x])),
        _ => activate(site, x, name, 0.0),
    }
}

fn layer_norm(site: &Site, x: Output, formula: &Formula) -> Option<Output> {
    let (inverse, spread) = formula.0.iter().flat_map(|term| &term.factors).find_map(|factor| {
        let Factor::Call(Function::Rsqrt, spread) = factor else { return None };
        Some((factor, spread))
    })?;
    let [epsilon] = spread.coefficient(&[])?.0[..] else { return None };
    let mean = || Formula::x().call(Function::Mean);
    let centred = || Formula::x() - mean();
    let variances = [
        centred().square().call(Function::Mean),
        Formula::x().square().call(Function::Mean) - mean().square(),
    ];
    variances.into_iter().find(|variance| variance.clone() + epsilon == *spread)?;

    let scale = formula.coefficient(&[Factor::X, inverse.clone()])?;
    let offset = formula.coefficient(&[]).cloned().unwrap_or(Coefficient(vec![0.0]));
    (centred() * inverse.clone() * scale.clone() + offset.clone() == *formula).then_some(())?;
    let channels = site.dims(x)?.last()?.size().filter(|&count| count <= MAX_CHANNELS)?;
    let [scale, offset] = [scale, &offset].map(|coefficient| {
        let numbers: Vec<f32> =
            (0..channels).map(|channel| coefficient.at(channel) as f32).collect();
        site.add_constant(Tensor::vector(&numbers))
    });
    let node = Node::new(LAYER_NORM, &[x, scale, offset]);
    site.add_if_supported(node.with_attr("epsilon", epsilon as f32))
}

/// Keras 2 normalizes a layer as a training batch norm in which each row is a channel.
pub(super) fn batch_norm_of_rows(site: &Site) -> Option<Output> {
    let [normal, _] = site.inputs_of(&["Reshape"])?;
    let norm = site.sole_producer(normal, &["FusedBatchNormV3"])?;
    let (inputs, one) = (norm.inputs(), Dim::from(1_i64));
    let x = views::viewed(site, inputs[0])?;
    let &[batch, _, width, height] = site.dims(inputs[0])? else { return None };
    let filling = |value| {
        site.filling(value).or_else(|| site.number(site.producer(value, &["Fill"])?.inputs()[1]))
    };
    let fits = norm.attr("is_training") == Ok(true)
        && norm.attr::<String>("data_format").ok()? == "NCHW"
        && [batch, height] == [one; 2]
        && site.dims(x)?.last() == Some(&width)
        && site.dims(x) == site.dims(site.value)
        && [filling(inputs[1]), filling(inputs[2])] == [Some(1.0), Some(0.0)];
    let channels = width.size().filter(|&count| fits && count <= MAX_CHANNELS)?;
    let node =
        Node::new(LAYER_NORM, &[x, filled(site, 1.0, channels)?, filled(site, 0.0, channels)?]);
    site.add_if_supported(node.with_attr("epsilon", norm.attr::<f32>("epsilon").ok()?))
}
