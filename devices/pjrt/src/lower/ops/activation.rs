//! Activation functions, biases, softmax and losses, with their gradients.

use tenon_abi::{Result, ensure};

use super::{all_axes_but, channel_axis};
use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::{Binary, Many, One, Unary};
use crate::lower::rules::{FLOATS, NUMBERS, REALS, Rules};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_FLOOR: f64 = 1.758_099_340_847_376_8;

pub fn register(rules: &mut Rules) {
    rules.add("Relu", Unary(|x| x.max(0.0)).on(REALS));
    rules.add("Relu6", Unary(|x| x.max(0.0).min(6.0)).on(REALS));
    rules.add("ReluGrad", Binary(|dy, x| dy * x.gt(0.0).convert(x.dtype())).on(REALS).alike(2));
    let relu6_gradient = Binary(|dy, x| dy * (x.gt(0.0) & x.lt(6.0)).convert(x.dtype()));
    rules.add("Relu6Grad", relu6_gradient.on(REALS).alike(2));
    let bias_add = One(|op| Ok(op[0] + op[1].along(channel_axis(op)?, op[0].rank())));
    rules.add("BiasAdd BiasAddV1", bias_add.on(NUMBERS));
    let bias_gradient = One(|op| Ok(op[0].sum(&all_axes_but(channel_axis(op)?, op[0].rank()))));
    rules.add("BiasAddGrad", bias_gradient.on(NUMBERS));

    let of_floats = [
        ("LeakyRelu", One(|op| Ok(op[0].gt(0.0).select(op[0], op[0] * op.number("alpha")?)))),
        ("Elu", Unary(|x| x.lt(0.0).select(x.expm1(), x))),
        ("Selu", Unary(|x| x.lt(0.0).select(x.expm1() * SELU_FLOOR, x * SELU_SCALE))),
        ("Softplus", Unary(|x| x.max(0.0) + (-x.abs()).exp().ln_1p())),
        ("Softsign", Unary(|x| x / (x.abs() + 1.0))),
        ("Softmax", One(|op| Ok(Softmax::of(op, op[0])?.values()))),
        ("LogSoftmax", One(|op| Ok(Softmax::of(op, op[0])?.logs()))),
        ("SoftmaxCrossEntropyWithLogits", Many(cross_entropy)),
        ("SparseSoftmaxCrossEntropyWithLogits", Many(sparse_cross_entropy)),
        ("L2Loss", Unary(|x| (x * x * 0.5).sum(&x.axes()))),
    ];
    of_floats.into_iter().for_each(|(ops, lower)| rules.add(ops, lower.on(FLOATS)));
    let gradients = [
        ("LeakyReluGrad", One(|op| Ok(op[1].gt(0.0).select(op[0], op[0] * op.number("alpha")?)))),
        ("EluGrad", Binary(|dy, y| y.lt(0.0).select((y + 1.0) * dy, dy))),
        ("SeluGrad", Binary(|dy, y| dy * y.lt(0.0).select(y + SELU_FLOOR, SELU_SCALE))),
        ("SoftplusGrad", Binary(|dy, x| dy * x.sigmoid())),
        ("SoftsignGrad", Binary(|dy, x| dy / ((x.abs() + 1.0) * (x.abs() + 1.0)))),
    ];
    gradients.into_iter().for_each(|(ops, lower)| rules.add(ops, lower.on(FLOATS).alike(2)));
}

/// The steps toward a softmax over the last axis.
struct Softmax<'p> {
    shifted: Value<'p>,
    powers: Value<'p>,
    totals: Value<'p>,
}

impl<'p> Softmax<'p> {
    fn of(op: &Op, logits: Value<'p>) -> Result<Self> {
        ensure!(logits.rank() > 0, "the logits must not be a scalar");
        let last = logits.rank() - 1;
        let contenders = if op.target.is_cpu { folded(logits) } else { logits };
        let shifted = logits - contenders.largest(&[last]).expand(last);
        let powers = shifted.exp();
        Ok(Self { shifted, powers, totals: powers.sum(&[last]).expand(last) })
    }

    fn values(&self) -> Value<'p> {
        self.powers / self.totals
    }

    fn logs(&self) -> Value<'p> {
        self.shifted - self.totals.ln()
    }
}

/// Shorter rows with the same maxima. On the CPU, XLA finds a maximum one element at a time, but
/// compares the pieces of a row as vectors, which is five times as fast.
fn folded(x: Value) -> Value {
    let last = x.rank() - 1;
    let len = x.shape()[last];
    let width = len.div_ceil(16).next_multiple_of(16).min(len).max(1);
    // The last piece may overlap the one before it.
    let piece = |start: usize| x.narrow(last, start.min(len - width), width);
    (0..len).step_by(width).map(piece).reduce(|a, b| a.max(b)).unwrap_or(x)
}

fn cross_entropy<'p>(op: &Op<'p>) -> Result<Vec<Value<'p>>> {
    let (labels, shape) = (op[1], tenon_geometry::broadcast(&op[0].shape(), &op[1].shape())?);
    ensure!(shape.len() == 2, "the logits and labels must make a matrix, not {shape:?}");
    let softmax = Softmax::of(op, op[0].broadcast(&shape))?;
    Ok(vec![(labels * -softmax.logs()).sum(&[1]), softmax.values() - labels])
}

fn sparse_cross_entropy<'p>(op: &Op<'p>) -> Result<Vec<Value<'p>>> {
    let (shape, labels) = (op.dims::<2>(0)?, op[1]);
    ensure!(*labels.shape() == shape[..1], "there must be a label for each row of logits");
    op.require_below("the label", labels, shape[1]);
    let is_label = op.program.iota(labels.dtype(), &shape, 1).eq(labels.along(0, 2));
    let softmax = Softmax::of(op, op[0])?;
    let losses = is_label.select(-softmax.logs(), 0.0).sum(&[1]);
    Ok(vec![losses, softmax.values() - is_label.convert(op[0].dtype())])
}
