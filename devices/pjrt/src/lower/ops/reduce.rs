//! Reductions over axes, and running sums and products.

use tenon_abi::{DType, Result, ensure};

use crate::hlo::{Combine, Reach, Value};
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{ALL, FLOATS, NUMBERS, REALS, Rules};

pub fn register(rules: &mut Rules) {
    let rules_by_op = [
        ("Sum", NUMBERS, One(|op| over_axes(op, Value::sum))),
        (
            "Prod",
            NUMBERS,
            One(|op| over_axes(op, |x, axes| x.reduce(axes, x.like(1.0), |a, b| a * b))),
        ),
        ("Mean", REALS, One(|op| over_axes(op, mean))),
        ("EuclideanNorm", FLOATS, One(|op| over_axes(op, |x, axes| (x * x).sum(axes).sqrt()))),
        ("Max", REALS, One(|op| over_axes(op, Value::largest))),
        ("Min", REALS, One(|op| over_axes(op, Value::smallest))),
        ("Any", ALL, One(|op| over_axes(op, Value::largest))),
        ("All", ALL, One(|op| over_axes(op, Value::smallest))),
        ("ArgMax ArgMin", ALL, One(position)),
        ("Cumsum", REALS, One(|op| scan(op, 0.0, |a, b| a + b))),
        ("Cumprod", REALS, One(|op| scan(op, 1.0, |a, b| a * b))),
    ];
    for (ops, types, lower) in rules_by_op {
        rules.add(ops, lower.on(types).knowing(&[1]));
    }
}

fn over_axes<'p>(op: &Op<'p>, reduce: fn(Value<'p>, &[usize]) -> Value<'p>) -> Result<Value<'p>> {
    let mut axes = op.axes(1, op[0].rank())?;
    axes.sort_unstable();
    Ok(reduce(op[0], &axes).reshape(&op.shape()?))
}

fn mean<'p>(x: Value<'p>, axes: &[usize]) -> Value<'p> {
    let count: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
    // Integers are added in 64 bits, so that their mean does not wrap.
    match x.dtype() {
        dtype if dtype.is_float() => x.sum(axes) / count as f64,
        DType::U64 => x.sum(axes) / count.max(1) as f64,
        _ => x.convert(DType::I64).sum(axes) / count.max(1) as f64,
    }
}

/// The index of the first extreme along an axis. NaN is passed over.
fn position<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (mut x, axis) = (op[0], op.axis(1, op[0].rank())?);
    let (shape, is_max) = (x.shape(), op.is("ArgMax"));
    ensure!(!x.dtype().is_complex(), "complex numbers have no order");
    ensure!(shape[axis] > 0, "axis {axis} of the shape {shape:?} is empty");
    if x.dtype().is_float() {
        x = x.unless(x.is_nan(), if is_max { f64::NEG_INFINITY } else { f64::INFINITY });
    }
    let extreme = if is_max { x.largest(&[axis]) } else { x.smallest(&[axis]) };
    let index = if i32::try_from(shape[axis]).is_ok() { DType::I32 } else { DType::I64 };
    let places = op.program.iota(index, &shape, axis);
    Ok(x.eq(extreme.expand(axis)).select(places, f64::INFINITY).smallest(&[axis]))
}

/// XLA turns a window that reaches back to the start into a scan.
fn scan<'p>(op: &Op<'p>, identity: f64, combine: Combine) -> Result<Value<'p>> {
    let (x, axis) = (op[0], op.axis(1, op[0].rank())?);
    let (len, identity) = (x.shape()[axis], x.like(identity));
    let (mut padding, mut shift) = ([len - 1, 0], [1, -1, 0]);
    if op.attr("reverse")? {
        padding.reverse();
        shift.swap(0, 1);
    }
    let (mut window, mut shifts) = (vec![Reach::POINT; x.rank()], vec![[0; 3]; x.rank()]);
    window[axis] = Reach { taps: len, stride: 1, padding };
    if op.attr("exclusive")? {
        shifts[axis] = shift;
    }
    Ok(x.pad(identity, &shifts).reduce_window(&window, identity, combine))
}
