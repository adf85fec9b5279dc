//! Absorbs scales, biases, residuals and activations into the fused op before them.

use tenon_abi::{Dim, Node, Output, Tensor};
use tenon_patterns::Site;

use super::{
    ACTIVATION, CONV, DENSE, DEPTHWISE, LAYER_NORM, is_tame, look_alike, per_channel, with_number,
};
use crate::views::{self, rebuilt};

const BATCH_NORMS: [&str; 3] = ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"];

pub(super) fn absorb(site: &Site) -> Option<Output> {
    input_scale(site)
        .or_else(|| affine(site))
        .or_else(|| residual(site))
        .or_else(|| activation(site))
}

/// The fused op that computes `value` for one consumer, and has no activation yet.
fn open_producer<'a>(site: &Site<'a>, value: Output, ops: &[&str]) -> Option<&'a Node> {
    let node = site.sole_producer(value, ops)?;
    node.attr::<String>("activation").ok().is_none_or(|name| name == "Identity").then_some(node)
}

/// `x * scale + shift`, where each is one number or one for each channel.
pub(super) struct Affine {
    pub x: Output,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
}

impl Affine {
    fn of(site: &Site) -> Option<Self> {
        let new =
            |x, scale: &[f32], shift: &[f32]| Self { x, scale: scale.into(), shift: shift.into() };
        let map = |numbers: &[f32], op: fn(f32) -> f32| {
            numbers.iter().map(|&n| op(n)).collect::<Vec<_>>()
        };
        let (op, inputs) = (site.node.op(), site.node.inputs());
        let (x, constant, is_swapped) = match *inputs {
            [x] if op == "Neg" => return Some(new(x, &[-1.0], &[0.0])),
            [a, b] if site.constant(b).is_some() => (a, b, false),
            [a, b] => (b, a, true),
            _ => return Self::of_batch_norm(site),
        };
        let numbers = per_channel(site, constant, x)?;
        match (op, is_swapped) {
            ("Add" | "AddV2", _) => Some(new(x, &[1.0], numbers)),
            ("BiasAdd", false) => {
                let (dims, format) = (site.dims(x)?, site.node.attr::<String>("data_format").ok()?);
                let fits = dims.len() >= 2 && site.dims(constant)? == &dims[dims.len() - 1..];
                (fits && format == "NHWC").then(|| new(x, &[1.0], numbers))
            }
            ("Sub", false) => Some(new(x, &[1.0], &map(numbers, |n| -n))),
            ("Sub", true) => Some(new(x, &[-1.0], numbers)),
            ("Mul", _) => Some(new(x, numbers, &[0.0])),
            ("RealDiv" | "Div", false) => Some(new(x, &map(numbers, f32::recip), &[0.0])),
            _ => None,
        }
    }

    pub fn of_batch_norm(site: &Site) -> Option<Self> {
        let [x, statistics @ ..]: [Output; 5] = site.inputs_of(&BATCH_NORMS)?;
        let &[_, _, _, channels] = site.dims(x)? else { return None };
        let is_inference = site.node.attr("is_training") == Ok(false) && site.value.index == 0;
        if !is_inference || site.node.attr::<String>("data_format").ok()? != "NHWC" {
            return None;
        }
        let epsilon: f32 = site.node.attr("epsilon").ok()?;
        let vector =
            |value| per_channel(site, value, x).filter(|_| site.dims(value) == Some(&[channels]));
        let [gamma, beta, mean, variance] = statistics.map(vector);
        let scales = gamma?
            .iter()
            .zip(variance?)
            .map(|(gamma, variance)| gamma / (variance + epsilon).sqrt());
        let scale: Vec<f32> = scales.collect();
        let shifts =
            beta?.iter().zip(mean?).zip(&scale).map(|((beta, mean), scale)| beta - mean * scale);
        Some(Self { x, shift: shifts.collect(), scale })
    }
}

/// The weights times a scale for each element of their last axes.
pub(super) fn scaled(weights: &Tensor, scales: &[f32]) -> Option<Tensor> {
    let mut result = weights.clone();
    for row in result.as_mut_slice::<f32>().ok()?.chunks_mut(scales.len()) {
        row.iter_mut().zip(scales).for_each(|(weight, scale)| *weight *= scale);
    }
    weights.evict();
    Some(result)
}

/// A dense layer or convolution whose product is multiplied by a further scale for each channel.
fn rescaled(node: Node, scales: &[f32]) -> Option<Node> {
    let earlier = node.attr::<Vec<f32>>("scales").ok()?.into_iter().chain(std::iter::repeat(1.0));
    let scales: Vec<f32> = scales.iter().zip(earlier).map(|(a, b)| a * b).collect();
    Some(node.with_attr("scales", scales))
}

/// A number that multiplies the input, as pixels are rescaled, can multiply the weights instead.
fn input_scale(site: &Site) -> Option<Output> {
    let inputs = Some(site.node.inputs()).filter(|_| matches!(site.node.op(), DENSE | CONV))?;
    let (x, scale) = with_number(site, site.sole_producer(inputs[0], &["Mul"])?)?;
    let scales = vec![scale as f32; site.constant(inputs[2])?.len()];
    (scales.first()?.is_normal() && is_tame(&scales[..1])).then_some(())?;
    Some(site.add(rescaled(rebuilt(site.node, x), &scales)?))
}

fn affine(site: &Site) -> Option<Output> {
    let Affine { x, scale, shift } = Affine::of(site)?;
    let producer = open_producer(site, x, &[DENSE, CONV, DEPTHWISE, LAYER_NORM])?;
    let (mut node, inputs) = (rebuilt(producer, producer.inputs()[0]), producer.inputs());
    let mut bias = site.constant(inputs[2])?.clone();
    let channels = bias.len();
    if !is_tame(&scale) || !is_tame(&shift) || site.dims(x)?.last()?.size() != Some(channels) {
        return None;
    }
    let scale: Vec<f32> = scale.into_iter().cycle().take(channels).collect();
    if scale.iter().any(|&scale| scale != 1.0) {
        match producer.op() {
            _ if inputs.len() > 3 => return None,
            DENSE | CONV => node = rescaled(node, &scale)?,
            _ => {
                node.inputs_mut()[1] = site.add_constant(scaled(site.constant(inputs[1])?, &scale)?)
            }
        }
    }
    let changes = scale.iter().zip(shift.iter().cycle());
    for (bias, (scale, shift)) in bias.as_mut_slice::<f32>().ok()?.iter_mut().zip(changes) {
        *bias = *bias * scale + shift;
    }
    node.inputs_mut()[2] = site.add_constant(bias);
    Some(site.add(node))
}

fn residual(site: &Site) -> Option<Output> {
    let [a, b] = site.inputs_of(&["Add", "AddV2", "AddN"])?;
    // `AddN` does not broadcast.
    let is_sum = site.node.op() != "AddN" || site.dims(a) == site.dims(b);
    (is_sum && look_alike(site.dims(a), site.dims(b))).then_some(())?;
    [(a, b), (b, a)].into_iter().find_map(|(product, other)| {
        let node = open_producer(site, product, &[DENSE, CONV])?;
        let &[x, weights, bias] = node.inputs() else { return None };
        let node = rebuilt(node, x).with_inputs([x, weights, bias, other]);
        Some(site.add(node.with_attr("num_residuals", 1_i64)))
    })
}

/// The name of the activation that a node is, if it is one.
pub(super) fn activation_name(node: &Node) -> Option<String> {
    match node.op() {
        "Relu" | "Relu6" | "LeakyRelu" | "Sigmoid" | "Tanh" => Some(node.op().into()),
        ACTIVATION => node.attr("activation").ok(),
        _ => None,
    }
}

fn activation(site: &Site) -> Option<Output> {
    let name = activation_name(site.node)?;
    let producer = open_producer(site, site.node.inputs()[0], &[DENSE, CONV, DEPTHWISE])?;
    let node = rebuilt(producer, producer.inputs()[0]).with_attr("activation", name.as_str());
    Some(site.add(node.with_attr("alpha", site.node.attr::<f32>("alpha").unwrap_or(0.0))))
}

/// Moves an activation, or arithmetic with a constant, above the reshape of a fused op's result,
/// as follows a convolution along one axis or a projection into heads.
pub(super) fn cross_view(site: &Site) -> Option<Output> {
    let inputs = site.node.inputs();
    let is_arithmetic =
        matches!(site.node.op(), "Add" | "AddV2" | "BiasAdd" | "Sub" | "Mul" | "RealDiv");
    (is_arithmetic || site.node.op() == "Neg" || activation_name(site.node).is_some())
        .then_some(())?;
    let position = inputs.iter().position(|&input| site.constant(input).is_none())?;
    let view = inputs[position];
    let inner = views::viewed(site, view).filter(|_| site.is_used_once(view))?;
    open_producer(site, inner, &[DENSE, CONV, DEPTHWISE])?;

    let mut node = site.node.clone().with_controls([]);
    node.inputs_mut()[position] = inner;
    if is_arithmetic {
        let other = inputs[1 - position];
        let (constant, dims) = (site.constant(other)?, site.dims(view)?);
        let varying: Vec<Dim> =
            site.dims(other)?.iter().copied().skip_while(|dim| dim.value() == Some(1)).collect();
        // `BiasAdd` does not broadcast one number.
        let is_number = varying.is_empty() && site.node.op() != "BiasAdd";
        let is_row = is_number || site.dims(inner)?.last()?.size() == Some(constant.len());
        let is_nchw = site.node.attr::<String>("data_format").is_ok_and(|format| format != "NHWC");
        (is_row && !is_nchw && dims.ends_with(&varying) && constant.rank() <= dims.len())
            .then_some(())?;
        node.inputs_mut()[1 - position] =
            site.add_constant(constant.clone().reshaped(&[constant.len()]).ok()?);
    }
    Some(site.add(rebuilt(&site.graph[view.node], site.add(node))))
}
