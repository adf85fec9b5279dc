//! Comparisons, bools and choices.

use tenon_abi::{Result, Tensor, ensure};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::{Binary, One, Unary};
use crate::lower::rules::{ALL, FLOATS, REALS, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("Less", Binary(|x, y| x.lt(y)).on(REALS));
    rules.add("LessEqual", Binary(|x, y| x.le(y)).on(REALS));
    rules.add("Greater", Binary(|x, y| x.gt(y)).on(REALS));
    rules.add("GreaterEqual", Binary(|x, y| x.ge(y)).on(REALS));
    rules.add("Equal NotEqual", One(equality).on(ALL));
    let is_near = One(|op| Ok((op[0] - op[1]).abs().le(op.number("tolerance")?)));
    rules.add("ApproximateEqual", is_near.on(FLOATS).alike(2));
    rules.add("IsFinite", Unary(|x| x.is_finite()).on(FLOATS));
    rules.add("IsInf", Unary(|x| x.abs().eq(f64::INFINITY)).on(FLOATS));
    rules.add("IsNan", Unary(|x| x.is_nan()).on(FLOATS));
    rules.add("LogicalNot", Unary(|x| !x));
    rules.add("LogicalAnd", Binary(|x, y| x & y));
    rules.add("LogicalOr", Binary(|x, y| x | y));
    rules.add("Select", One(select));
    rules.add("SelectV2", One(|op| Ok(op[0].select(op[1], op[2]))));
}

fn equality<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, y, is_negated) = (op[0], op[1], op.is("NotEqual"));
    let may_differ = !op.attr::<bool>("incompatible_shape_error")?;
    if may_differ && tenon_geometry::broadcast(&x.shape(), &y.shape()).is_err() {
        return Ok(op.program.constant(&Tensor::scalar(is_negated)));
    }
    Ok(if is_negated { x.ne(y) } else { x.eq(y) })
}

/// A vector of conditions chooses whole rows.
fn select<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (given, shape) = (op[0].shape(), op[1].shape());
    ensure!(shape == op[2].shape(), "the shapes {shape:?} and {:?} differ", op[2].shape());
    let fits = given == shape || (given.len() <= 1 && shape.starts_with(&given));
    ensure!(fits, "a condition of shape {given:?} cannot choose in {shape:?}");
    let condition = if given.len() == 1 { op[0].along(0, shape.len()) } else { op[0] };
    Ok(condition.select(op[1], op[2]))
}
