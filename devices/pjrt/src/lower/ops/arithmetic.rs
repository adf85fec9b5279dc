//! Sums, products, quotients, rounding and bits.

use tenon_abi::{Result, ensure};

use crate::element::is_signed;
use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::{Binary, One, Unary};
use crate::lower::rules::{FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, Rules, SIGNED};

pub fn register(rules: &mut Rules) {
    rules.add("Add AddV2", Binary(|x, y| x + y).on(NUMBERS));
    rules.add("Sub", Binary(|x, y| x - y).on(NUMBERS));
    rules.add("Mul", Binary(|x, y| x * y).on(NUMBERS));
    let sum = One(|op| Ok(op.inputs[1..].iter().fold(op[0], |sum, &term| sum + term)));
    rules.add("AddN AccumulateNV2", sum.on(NUMBERS).alike(usize::MAX));
    rules.add("Neg", Unary(|x| -x).on(|dtype| SIGNED(dtype) || dtype.is_complex()));
    rules.add("Square", Unary(|x| x * x).on(NUMBERS));
    rules.add("SquaredDifference", Binary(|x, y| squared_magnitude(x - y)).on(NUMBERS));
    rules.add("Abs", Unary(|x| x.abs()).on(SIGNED));
    rules.add("Sign", Unary(|x| x.map("sign", &[]).unless(x.eq(0.0), 0.0)).on(SIGNED));
    rules.add("Maximum", Binary(|x, y| x.max(y)).on(REALS));
    rules.add("Minimum", Binary(|x, y| x.min(y)).on(REALS));
    let clip = One(|op| {
        let fits = |bound: &Value| bound.rank() == 0 || bound.shape() == op[0].shape();
        ensure!(
            op.inputs.iter().all(fits),
            "each bound must be a scalar or have the input's shape"
        );
        Ok(op[0].min(op[2]).max(op[1]))
    });
    rules.add("ClipByValue", clip.on(REALS));

    rules.add("MulNoNan", Binary(|x, y| (x * y).unless(y.eq(0.0), 0.0)).on(INEXACT));
    rules.add("DivNoNan", Binary(|x, y| (x / y).unless(y.eq(0.0), 0.0)).on(FLOATS));
    rules.add("Xdivy", Binary(|x, y| (x / y).unless(x.eq(0.0), 0.0)).on(FLOATS));
    rules.add("Inv Reciprocal", Unary(|x| x.like(1.0) / x).on(FLOATS));
    rules.add("Div RealDiv", One(|op| Ok(op[0] / divisor(op))).on(REALS));
    rules.add("TruncateDiv FloorDiv", One(whole_quotient).on(REALS));
    rules.add("Mod TruncateMod", One(|op| Ok(op[0] % divisor(op))).on(REALS));
    let floor_mod = One(|op| {
        let remainder = op[0] % divisor(op);
        Ok(is_against(remainder, op[1]).select(remainder + op[1], remainder))
    });
    rules.add("FloorMod", floor_mod.on(REALS));
    rules.add("Pow", One(power).on(SIGNED));

    rules.add("Floor", Unary(|x| x.floor()).on(FLOATS));
    rules.add("Ceil", Unary(|x| x.map("ceil", &[])).on(FLOATS));
    let nearest =
        Unary(|x| if x.dtype().is_float() { x.map("round_nearest_even", &[]) } else { x });
    rules.add("Round Rint", nearest.on(SIGNED));

    rules.add("Invert", Unary(|x| !x).on(INTEGERS));
    rules.add("BitwiseAnd", Binary(|x, y| x & y).on(INTEGERS));
    rules.add("BitwiseOr", Binary(|x, y| x | y).on(INTEGERS));
    rules.add("BitwiseXor", Binary(|x, y| x ^ y).on(INTEGERS));
    rules.add("PopulationCount", Unary(|x| x.map("popcnt", &[])).on(INTEGERS));
    rules.add("LeftShift", Binary(|x, y| shift("shift_left", x, y)).on(INTEGERS));
    let right_shift = Binary(|x, y| match is_signed(x.dtype()) {
        true => shift("shift_right_arithmetic", x, y),
        false => shift("shift_right_logical", x, y),
    });
    rules.add("RightShift", right_shift.on(INTEGERS));
}

fn squared_magnitude(x: Value) -> Value {
    x * x.conjugate()
}

/// The second input, which as an integer must not be zero.
fn divisor<'p>(op: &Op<'p>) -> Value<'p> {
    if op[1].dtype().is_integer() {
        op.forbid(op[1].eq(0.0), "integer division by zero");
    }
    op[1]
}

/// Whether a remainder is left, of the other sign than the divisor.
fn is_against<'p>(remainder: Value<'p>, divisor: Value<'p>) -> Value<'p> {
    remainder.ne(0.0) & (remainder.lt(0.0) ^ divisor.lt(0.0))
}

fn whole_quotient<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, y, floors) = (op[0], divisor(op), op.is("FloorDiv"));
    if x.dtype().is_integer() {
        return Ok(if floors { x / y - is_against(x % y, y).convert(x.dtype()) } else { x / y });
    }
    let quotient = x / y.opaque();
    Ok(match floors {
        true => quotient.floor(),
        false => quotient.lt(0.0).select(quotient.map("ceil", &[]), quotient.floor()),
    })
}

fn power<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (mut base, exponent) = (op[0], op[1]);
    if base.dtype().is_float() {
        return Ok(base.pow(exponent));
    }
    op.forbid(exponent.lt(0.0), "integers cannot have negative powers");
    // XLA's own power of integers reads only the low bits of the exponent.
    let mut power = base.like(1.0);
    for bit in 0..8 * base.dtype().size() as i32 - 1 {
        power = power * (exponent & 2_f64.powi(bit)).ne(0.0).select(base, 1.0);
        base = base * base;
    }
    Ok(power)
}

/// TensorFlow shifts by no less than nothing, and by less than the width.
fn shift<'p>(name: &str, x: Value<'p>, distance: Value<'p>) -> Value<'p> {
    x.map(name, &[distance.max(0.0).min((8 * x.dtype().size() - 1) as f64)])
}
