//! Convolutions and their gradients.

use tenon_abi::{Result, ensure};
use tenon_geometry::Span;

use super::product::precision;
use super::window::{Sweep, backward_padding, window};
use crate::element::widened;
use crate::hlo::{Type, Value, integers, list};
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{FLOATS, Rules};

/// On the CPU, XLA takes some thirty times longer over a depthwise convolution than over the sum
/// of its taps. Up to this many taps, that sum is also quick to compile.
const SUMMED_TAPS: usize = 81;

pub fn register(rules: &mut Rules) {
    rules.add("Conv2D Conv3D DepthwiseConv2dNative", One(forward).on(FLOATS).narrow());
    let to_input = "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput";
    rules.add(to_input, One(input_gradient).on(FLOATS).narrow().knowing(&[0]));
    let to_filter =
        "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter";
    rules.add(to_filter, One(filter_gradient).on(FLOATS).narrow().knowing(&[1]));
}

/// A convolution whose channels are in groups; a depthwise one has a group for each.
struct Convolution {
    sweep: Sweep,
    groups: usize,
    /// The channels that each group reads and writes.
    inputs: usize,
    outputs: usize,
}

/// How one of XLA's convolutions treats a spatial axis.
struct Motion {
    stride: usize,
    padding: [i64; 2],
    /// The distances that the image's elements and the filter's are spread to.
    dilations: [usize; 2],
}

impl Convolution {
    fn new(op: &Op, input: &[usize], filter: &[usize]) -> Result<Self> {
        let window = window(op)?;
        ensure!(filter.len() == window.rank(), "the filter cannot have the shape {filter:?}");
        let (taps, &[reads, writes]) = filter.split_last_chunk().expect("the rank is at least 4");
        let sweep = Sweep::new(&window, input, taps)?;
        let is_depthwise = op.node.op().starts_with("Depthwise");
        let [groups, inputs, outputs] = match sweep.channels.checked_div(reads) {
            _ if is_depthwise => [reads, 1, writes],
            Some(groups @ 1..) => [groups, reads, writes / groups],
            _ => [1, reads, writes],
        };
        let fits =
            groups * inputs == sweep.channels && (is_depthwise || groups * outputs == writes);
        ensure!(fits, "a filter of shape {filter:?} does not suit {} channels", sweep.channels);
        Ok(Self { sweep, groups, inputs, outputs })
    }

    /// The shape of a filter with these last axes.
    fn filter(&self, channels: &[usize]) -> Vec<usize> {
        self.sweep.spans.iter().map(|span| span.taps).chain(channels.iter().copied()).collect()
    }

    /// `layouts` gives the axes of the image, the filter and the result, with `_` for the spatial
    /// ones. `groups` counts those of features, and of the batch.
    fn emit<'p>(
        &self,
        op: &Op<'p>,
        operands: [Value<'p>; 2],
        layouts: &str,
        motion: impl Fn(&Span) -> Motion,
        groups: [usize; 2],
        shape: &[usize],
    ) -> Value<'p> {
        let ty = Type::new(widened(operands[0].dtype()), shape);
        if operands.iter().any(|operand| operand.len() == 0) {
            return op.program.zeros(ty.dtype, shape);
        }
        let motions: Vec<Motion> = self.sweep.spans.iter().map(motion).collect();
        let padding = list(motions.iter().map(|motion| format!("{:?}", motion.padding)));
        let attrs = [
            format!(
                "dimension_numbers = #stablehlo.conv<{}>",
                layouts.replace('_', &list(0..motions.len()))
            ),
            integers("window_strides", motions.iter().map(|motion| motion.stride)),
            format!("padding = dense<[{padding}]> : tensor<{}x2xi64>", motions.len()),
            integers("lhs_dilation", motions.iter().map(|motion| motion.dilations[0])),
            integers("rhs_dilation", motions.iter().map(|motion| motion.dilations[1])),
            format!(
                "feature_group_count = {} : i64, batch_group_count = {} : i64",
                groups[0], groups[1]
            ),
            precision(op),
        ];
        op.program.op("convolution", &operands, &list(attrs), ty)
    }
}

const FORWARD: &str = "[b, _, f]x[_, i, o]->[b, _, f]";

fn forward<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let conv = Convolution::new(op, &op[0].shape(), &op[1].shape())?;
    let Convolution { ref sweep, groups, inputs, outputs } = conv;
    let (x, shape) = (sweep.read(op[0]), sweep.output(groups * outputs));
    if op.target.is_cpu && groups > 1 && inputs == 1 && sweep.tap_count() <= SUMMED_TAPS {
        return Ok(sweep.write(sum_of_taps(&conv, x, op[1])?.reshape(&shape)));
    }
    let filter = op[1].reshape(&conv.filter(&[inputs, groups * outputs]));
    let motion = |span: &Span| Motion {
        stride: span.stride,
        padding: [span.before as i64, span.after as i64],
        dilations: [1, span.dilation],
    };
    Ok(sweep.write(conv.emit(op, [x, filter], FORWARD, motion, [groups, 1], &shape)))
}

fn sum_of_taps<'p>(conv: &Convolution, x: Value<'p>, filter: Value<'p>) -> Result<Value<'p>> {
    let [x, filter] = [x, filter].map(|value| value.convert(widened(value.dtype())));
    let weights = filter.reshape(&[conv.sweep.tap_count(), conv.groups, conv.outputs]);
    let term = |(number, tap): (usize, Value<'p>)| match conv.outputs {
        1 => tap * weights.pick(0, number).squeeze(1),
        _ => tap.expand(tap.rank()) * weights.pick(0, number),
    };
    let terms = conv.sweep.taps(x, x.like(0.0))?.into_iter().enumerate().map(term);
    Ok(terms.reduce(|sum, term| sum + term).expect("a window has a tap"))
}

fn input_gradient<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let conv = Convolution::new(op, &op.shape()?, &op[1].shape())?;
    let Convolution { ref sweep, groups, inputs, outputs } = conv;
    let (dy, rank) = (sweep.read_gradient(op[2], groups * outputs)?, sweep.spans.len());
    // Within each group, the channels change roles.
    let mut order: Vec<usize> = (0..rank + 3).collect();
    order.swap(rank, rank + 2);
    let filter = op[1].reshape(&conv.filter(&[inputs, groups, outputs])).transpose(&order);
    let filter = filter.reshape(&conv.filter(&[outputs, groups * inputs])).reverse(&order[..rank]);
    let motion = |span: &Span| Motion {
        stride: 1,
        padding: backward_padding(span),
        dilations: [span.stride, span.dilation],
    };
    Ok(sweep.write(conv.emit(op, [dy, filter], FORWARD, motion, [groups, 1], &sweep.input())))
}

/// The gradient slides over the input as a filter would, and the batch is summed as channels are.
fn filter_gradient<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let conv = Convolution::new(op, &op[0].shape(), &op.shape()?)?;
    let Convolution { ref sweep, groups, inputs, outputs } = conv;
    let operands = [sweep.read(op[0]), sweep.read_gradient(op[2], groups * outputs)?];
    let motion = |span: &Span| {
        let read =
            span.output.saturating_sub(1) * span.stride + (span.taps - 1) * span.dilation + 1;
        let after = read as i64 - (span.before + span.input) as i64;
        Motion {
            stride: span.dilation,
            padding: [span.before as i64, after],
            dilations: [1, span.stride],
        }
    };
    let (layouts, shape) =
        ("[f, _, b]x[i, _, o]->[_, b, f]", conv.filter(&[inputs, groups * outputs]));
    Ok(conv.emit(op, operands, layouts, motion, [1, groups], &shape).reshape(&op.shape()?))
}
