//! Changes of type, and complex numbers.

use tenon_abi::{DType, Node, Result, TensorInfo};

use crate::element::{real_part, widened};
use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::{Binary, One, Unary};
use crate::lower::rules::{ALL, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("Cast", One(|op| Ok(cast(op[0], op.attr("DstT")?))).on(ALL).unless(truncates));
    rules.add(
        "Bitcast",
        One(bitcast).on(ALL).narrow().unless(|node, inputs| {
            let has_bools = [Ok(inputs[0].dtype), node.attr("type")].contains(&Ok(DType::BOOL));
            has_bools.then_some("XLA cannot read the bits of bools")
        }),
    );
    rules.add("Complex", Binary(|real, imaginary| real.with_imaginary(imaginary)));
    rules.add("Real", Unary(|z| z.part("real")));
    rules.add("Imag", Unary(|z| z.part("imag")));
    rules.add("ComplexAbs", Unary(|z| z.abs()));
    rules.add("Angle", Unary(|z| z.part("imag").map("atan2", &[z.part("real")])));
    rules.add("Conj", Unary(|z| z.conjugate()));
}

fn truncates(node: &Node, inputs: &[&TensorInfo]) -> Option<&'static str> {
    let is_inexact = |dtype: DType| real_part(dtype).is_float();
    let matters = is_inexact(inputs[0].dtype) && node.attr("DstT").is_ok_and(is_inexact);
    (matters && node.attr("Truncate") == Ok(true))
        .then_some("XLA rounds floats, and cannot truncate them")
}

fn cast(x: Value, to: DType) -> Value {
    let x = if x.dtype().is_complex() && !to.is_complex() { x.part("real") } else { x };
    match to {
        _ if to == x.dtype() => x,
        DType::BOOL => x.ne(0.0),
        DType::C64 | DType::C128 if !x.dtype().is_complex() => {
            let real = x.convert(real_part(to));
            real.with_imaginary(real.like(0.0))
        }
        _ if !x.dtype().is_float() || !to.is_integer() => x.convert(widened(to)),
        DType::U64 => x.lt(0.0).select(truncate(x, DType::I64).convert(to), x.convert(to)),
        DType::I64 | DType::U32 => truncate(x, DType::I64),
        _ => truncate(x, DType::I32),
    }
}

/// What does not fit becomes the lowest integer, as in TensorFlow on x86.
fn truncate(x: Value, to: DType) -> Value {
    let limit = 2_f64.powi(8 * to.size() as i32 - 1);
    x.abs().lt(limit).select(x.convert(to), -limit)
}

/// XLA reads the bits of real numbers only, so complex ones pass as pairs.
fn bitcast<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (mut x, to, shape) = (op[0], op.outputs[0].dtype, op.shape()?);
    if x.dtype().is_complex() {
        x = Value::stack(&[x.part("real"), x.part("imag")], x.rank());
    }
    let (part, count) = (real_part(to), x.len());
    let (from_size, to_size) = (x.dtype().size(), part.size());
    let flat = match from_size.cmp(&to_size) {
        std::cmp::Ordering::Equal => x.bitcast(part, &x.shape()),
        std::cmp::Ordering::Greater => {
            x.reshape(&[count]).bitcast(part, &[count, from_size / to_size])
        }
        std::cmp::Ordering::Less => {
            let ratio = to_size / from_size;
            x.reshape(&[count / ratio, ratio]).bitcast(part, &[count / ratio])
        }
    };
    if !to.is_complex() {
        return Ok(flat.reshape(&shape));
    }
    let pairs = flat.reshape(&[flat.len() / 2, 2]);
    Ok(pairs.pick(1, 0).with_imaginary(pairs.pick(1, 1)).reshape(&shape))
}
