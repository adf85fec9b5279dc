//! Pooling, morphological dilation and patches.

use tenon_abi::{DType, Node, Result, Tensor, TensorInfo, bail};
use tenon_geometry::{Span, Window};

use super::window::{Sweep, backward_padding, window};
use crate::hlo::{Reach, Value};
use crate::lower::Op;
use crate::lower::rules::Lower::{Many, One};
use crate::lower::rules::{ALL, FLOATS, REALS, Rules};

/// An average has a constant for each window along an axis, which is written into the program.
const MAX_WINDOWS: usize = 1 << 24;

pub fn register(rules: &mut Rules) {
    let max_pool = One(max_pool).on(REALS).narrow();
    rules.add("MaxPool MaxPoolV2 MaxPool3D", max_pool.knowing(&[1, 2]).unless(pools_channels));
    rules.add("MaxPoolGrad MaxPool3DGrad", One(max_pool_gradient).on(FLOATS));
    rules.add("MaxPoolWithArgmax", Many(max_pool_with_places).on(REALS));
    rules.add("AvgPool AvgPool3D", One(average_pool).on(FLOATS));
    rules.add("AvgPoolGrad AvgPool3DGrad", One(average_pool_gradient).on(FLOATS).knowing(&[0]));
    rules.add("Dilation2D", One(dilation).on(REALS).narrow());
    rules.add("ExtractImagePatches", One(patches).on(ALL).narrow());
}

fn pools_channels(node: &Node, _: &[&TensorInfo]) -> Option<&'static str> {
    let sizes: Vec<i64> = node.attr("ksize").ok()?;
    let is_spatial = Window::of(node, sizes.len().checked_sub(2)?)
        .and_then(|window| window.spatial_sizes("ksize", &sizes));
    is_spatial.is_err().then_some("only pooling over spatial axes has a translation to XLA")
}

fn pool(op: &Op, input: &[usize]) -> Result<Sweep> {
    let (window, sizes) = match op.is("MaxPoolV2") {
        true => (Window::with_strides(&op.node, 2, &op.ints(2)?)?, op.ints(1)?),
        false => (window(op)?, op.attr("ksize").or_else(|_| op.attr("ksizes"))?),
    };
    Sweep::new(&window, input, &window.spatial_sizes("ksize", &sizes)?)
}

/// TensorFlow starts from the lowest finite number, and passes over NaN.
fn max_pool<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (sweep, lowest) = (pool(op, &op[0].shape())?, op[0].finite_bound(-1.0));
    let x = sweep.read(op[0].unless(op[0].is_nan(), lowest));
    let y = x.reduce_window(&sweep.reaches(), x.like(f64::NEG_INFINITY), |a, b| a.max(b));
    Ok(sweep.write(y.max(lowest)))
}

fn max_pool_gradient<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let sweep = pool(op, &op[0].shape())?;
    sweep.read_gradient(op[1], sweep.channels)?;
    let dy = sweep.read_gradient(op[2], sweep.channels)?;
    Ok(sweep.write(sweep.read(op[0]).spread_to_largest(&sweep.reaches(), dy)))
}

fn max_pool_with_places<'p>(op: &Op<'p>) -> Result<Vec<Value<'p>>> {
    let (x, shape) = (op[0], op[0].shape());
    let sweep = pool(op, &shape)?;
    let counted = &shape[usize::from(!op.attr::<bool>("include_batch_in_index")?)..];
    let places = op.program.iota(DType::I64, &[counted.iter().product()], 0);
    let places = sweep.taps(places.reshape(counted).broadcast(&shape), places.like(-1.0))?;
    let challenge = |(best, at): (Value<'p>, Value<'p>), (value, place): (Value<'p>, Value<'p>)| {
        let wins = place.ge(0.0) & (at.lt(0.0) | value.gt(best));
        (wins.select(value, best), wins.select(place, at))
    };
    let taps = sweep.taps(x, x.like(0.0))?.into_iter().zip(places);
    let (best, at) = taps.reduce(challenge).expect("a window has a tap");
    Ok(vec![best, at])
}

/// How many taps of each window are not padding.
fn populations<'p>(sweep: &Sweep, like: Value<'p>) -> Result<Value<'p>> {
    let mut product = like.like(1.0);
    for (axis, span) in sweep.spans.iter().enumerate() {
        if span.output > MAX_WINDOWS {
            bail!(Unimplemented, "over {MAX_WINDOWS} windows along an axis are too many for XLA");
        }
        let counts = Vec::from_iter((0..span.output).map(|at| span.sources(at).len() as i32));
        let counts = like.program.constant(&Tensor::vector(&counts)).convert(like.dtype());
        product = product * counts.along(axis + 1, like.rank());
    }
    Ok(product)
}

fn average_pool<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (sweep, x) = (pool(op, &op[0].shape())?, op[0]);
    let sums = sweep.read(x).reduce_window(&sweep.reaches(), x.like(0.0), |a, b| a + b);
    Ok(sweep.write(sums / populations(&sweep, sums)?))
}

fn average_pool_gradient<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let sweep = pool(op, &op.shape()?)?;
    let dy = sweep.read_gradient(op[1], sweep.channels)?;
    if dy.len() == 0 {
        return Ok(op.program.zeros(dy.dtype(), &op.shape()?));
    }
    let spacing = |span: &Span| {
        let [before, after] = backward_padding(span);
        [before, after, span.stride as i64 - 1]
    };
    let shares =
        (dy / populations(&sweep, dy)?).pad(dy.like(0.0), &sweep.by_axis([0; 3], spacing, [0; 3]));
    let window =
        sweep.by_axis(Reach::POINT, |span| Reach { taps: span.taps, ..Reach::POINT }, Reach::POINT);
    Ok(sweep.write(shares.reduce_window(&window, dy.like(0.0), |a, b| a + b)))
}

fn dilation<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, [height, width, depth]) = (op[0], op.dims(1)?);
    let sweep = Sweep::new(&window(op)?, &x.shape(), &[height, width])?;
    let (lifts, yes) =
        (op[1].reshape(&[height * width, depth]), op.program.scalar(DType::BOOL, 1.0));
    let is_inside = sweep.taps(yes.broadcast(&x.shape()), !yes)?;
    let raise = |best: Value<'p>, (number, tap): (usize, Value<'p>)| {
        let lifted = tap + lifts.pick(0, number);
        (is_inside[number] & lifted.gt(best)).select(lifted, best)
    };
    Ok(sweep.taps(x, x.like(0.0))?.into_iter().enumerate().fold(x.finite_bound(-1.0), raise))
}

fn patches<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    Ok(Value::concat(&pool(op, &op[0].shape())?.taps(op[0], op[0].like(0.0))?, 3))
}
