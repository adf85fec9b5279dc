//! Sums, products, quotients and rounding; bits; casts.

use std::convert::identity;

use tenon_abi::{CPU, Call, DType, KernelDef, Node, Registrar, Result, Tensor, ensure, f16};

use crate::numeric::{
    Loop, Number, Ordered, Real, elementary, elementwise, loops, map, table, unsupported, wide,
};

pub fn register(registrar: &mut Registrar) {
    elementwise(registrar, "Add AddV2", |_, dtype| addition(dtype));
    table! { registrar, identity;
        "Sub" => {
            numbers: |x, y| x.minus(y),
            half: |x, y| x - y,
            bytes: |x, y| x.wrapping_sub(y),
        }
        "Mul" => {
            numbers: |x, y| x.times(y),
            half: |x, y| x * y,
            bytes: |x, y| x.wrapping_mul(y),
        }
        "MulNoNan" => { inexact: |x, y| if y == T::ZERO { T::ZERO } else { x * y } }
        "DivNoNan" => {
            floats: |x, y| if y == T::ZERO { T::ZERO } else { x / y },
            complex: |x, y| if y == T::ZERO || x * y.conj() == T::ZERO { T::ZERO } else { x.over(y) },
        }
        "Xdivy" => { inexact: |x, y| if x == T::ZERO { T::ZERO } else { x.over(y) } }
        "Maximum" => {
            ordered: |x, y| x.larger(y),
            half: |x, y| x.larger(y),
            bytes: |x, y| x.max(y),
        }
        "Minimum" => {
            ordered: |x, y| x.smaller(y),
            half: |x, y| x.smaller(y),
            bytes: |x, y| x.min(y),
        }
        "SquaredDifference" => { numbers: |x, y| x.minus(y).times(x.minus(y).conjugate()) }
        "NextAfter" => { single: |x, y| libm::nextafterf(x, y), double: |x, y| libm::nextafter(x, y) }

        "Neg" => { inexact: |x| -x, signed: |x| x.wrapping_neg(), signed_byte: |x| x.wrapping_neg() }
        "Abs" => {
            floats: |x| x.abs(),
            half: |x| f16::from_bits(x.to_bits() & 0x7fff),
            signed: |x| x.wrapping_abs(),
            signed_byte: |x| x.wrapping_abs(),
        }
        "Square" => { numbers: |x| x.times(x), bytes: |x| x.wrapping_mul(x) }
        "Inv Reciprocal" => { inexact: |x| T::ONE.over(x) }
        "Sign" => {
            floats: |x| if x == 0.0 { 0.0 } else { x.signum() },
            half: |x| half_sign(x),
            signed: |x| x.clamp(-1, 1),
            signed_byte: |x| x.clamp(-1, 1),
            complex: |x| if x == T::ZERO { x } else { x.unscale(x.norm()) },
        }
        "Floor" => { floats: |x| x.floor() }
        "Ceil" => { floats: |x| x.ceil() }
        "Round Rint" => { floats: |x| x.nearest(), signed: |x| x }

        "Invert" => { integers: |x| !x, bytes: |x| !x }
        "BitwiseAnd" => { integers: |x, y| x & y, bytes: |x, y| x & y }
        "BitwiseOr" => { integers: |x, y| x | y, bytes: |x, y| x | y }
        "BitwiseXor" => { integers: |x, y| x ^ y, bytes: |x, y| x ^ y }
    }
    table! { registrar, |inner| inner.costing(4).checking(no_zero_divisor);
        "Div RealDiv" => { numbers: |x, y| x.over(y) }
        "TruncateDiv" => { floats: |x, y| (x / y).trunc(), integers: |x, y| x.over(y) }
        "FloorDiv" => { floats: |x, y| (x / y).floor(), integers: |x, y| floor_div(x, y) }
        "Mod TruncateMod" => { floats: |x, y| x % y, integers: |x, y| remainder(x, y) }
        "FloorMod" => {
            floats: |x, y| with_sign_of(x % y, y),
            integers: |x, y| with_sign_of(remainder(x, y), y),
        }
    }
    table! { registrar, |inner| inner.checking(same_shapes);
        "InvGrad ReciprocalGrad" => { inexact: |y, dy| -dy * (y * y).conjugate() }
        "SqrtGrad" => { inexact: |y, dy| (T::of(0.5) * dy).over(y.conjugate()) }
        "RsqrtGrad" => { inexact: |y, dy| T::of(-0.5) * (dy * y.conjugate()) * (y * y).conjugate() }
        "SigmoidGrad" => { inexact: |y, dy| dy * y * (T::ONE - y) }
        "TanhGrad" => { inexact: |y, dy| dy * (T::ONE - y * y) }
    }
    table! { registrar, |inner| inner.checking(whole_or_scalar_bounds);
        "ClipByValue" => { ordered: |x, low, high| x.smaller(high).larger(low) }
    }
    elementwise(registrar, "Pow", power);
    elementwise(registrar, "LeftShift RightShift PopulationCount", bits);
    elementwise(registrar, "Cast", cast);
    for op in ["AddN", "AccumulateNV2"] {
        registrar.kernel(KernelDef::new(op, CPU), |node| {
            let add = addition(node.outputs[0].dtype)?;
            Ok(move |call: &mut Call| add_all(call, &add))
        });
    }
}

pub fn addition(dtype: DType) -> Result<Loop> {
    loops!(dtype, numbers: |x, y| x.plus(y), half: |x, y| x + y, bytes: |x, y| x.wrapping_add(y))
}

#[inline(always)]
fn half_sign(x: f16) -> f16 {
    let magnitude = x.to_bits() & 0x7fff;
    let unit = f16::from_bits(x.to_bits() & 0x8000 | f16::ONE.to_bits());
    let sign = if magnitude > f16::INFINITY.to_bits() { x } else { unit };
    if magnitude == 0 { f16::ZERO } else { sign }
}

#[inline(always)]
fn remainder<T: Number>(x: T, y: T) -> T {
    x.minus(x.over(y).times(y))
}

#[inline(always)]
fn is_against<T: Ordered>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

#[inline(always)]
fn with_sign_of<T: Ordered>(remainder: T, divisor: T) -> T {
    if is_against(remainder, divisor) { remainder.plus(divisor) } else { remainder }
}

#[inline(always)]
fn floor_div<T: Ordered>(x: T, y: T) -> T {
    x.over(y).minus(if is_against(remainder(x, y), y) { T::ONE } else { T::ZERO })
}

/// Whether the second operand has an integer that passes the test, and that is used.
fn any_integer(inputs: &[&Tensor], test: impl Fn(i128) -> bool) -> Result<bool> {
    let x = inputs[1];
    macro_rules! search {
        ($($type:ty),*) => {$(
            if x.dtype() == <$type as tenon_abi::Element>::DTYPE && !inputs[0].is_empty() {
                return Ok(x.as_slice::<$type>()?.iter().fold(false, |any, &x| any | test(x.into())));
            }
        )*};
    }
    search!(i8, i16, i32, i64, u8, u16, u32, u64);
    Ok(false)
}

fn no_zero_divisor(inputs: &[&Tensor]) -> Result<()> {
    ensure!(!any_integer(inputs, |y| y == 0)?, "integer division by zero");
    Ok(())
}

/// Refuses operands that would have to be broadcast.
pub fn same_shapes(inputs: &[&Tensor]) -> Result<()> {
    let (first, second) = (inputs[0].shape(), inputs[1].shape());
    ensure!(first == second, "the inputs must have one shape, not {first:?} and {second:?}");
    Ok(())
}

fn whole_or_scalar_bounds(inputs: &[&Tensor]) -> Result<()> {
    let fits = |bound: &&Tensor| bound.rank() == 0 || bound.shape() == inputs[0].shape();
    ensure!(inputs.iter().all(fits), "each bound must be a scalar or have the input's shape");
    Ok(())
}

fn power(_: &Node, dtype: DType) -> Result<Loop> {
    let inner = loops!(dtype,
        single: |x, y| elementary::pow(x, y),
        double: |x, y| x.powf(y),
        signed: |x, y| integer_power(x, y as u64),
        complex: |x, y| if y == T::ZERO { T::ONE } else { x.powc(y) },
    )?;
    Ok(inner.or_where_nan(f64::powf).costing(16).checking(|inputs| {
        ensure!(!any_integer(inputs, |y| y < 0)?, "integers cannot have negative powers");
        Ok(())
    }))
}

fn integer_power<T: Number>(mut base: T, mut exponent: u64) -> T {
    let mut power = T::ONE;
    while exponent > 0 {
        power = if exponent & 1 == 1 { power.times(base) } else { power };
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    power
}

/// The ops that must know how wide the type was before it was widened.
fn bits(node: &Node, dtype: DType) -> Result<Loop> {
    let last = 8 * dtype.size() as u8 - 1;
    let mask = u64::MAX >> (63 - last);
    match node.op() {
        "LeftShift" => loops!(dtype, integers: |x, y| x << y.clamp(0, last.into())),
        "RightShift" => loops!(dtype, integers: |x, y| x >> y.clamp(0, last.into())),
        _ => loops!(dtype, integers: |x| (x & mask as T).count_ones() as u8),
    }
}

fn cast(node: &Node, from: DType) -> Result<Loop> {
    let to: DType = node.attr("DstT")?;
    let digits = |dtype| match dtype {
        DType::F16 => 11,
        DType::BF16 => 8,
        DType::F32 => 24,
        _ => 53_u32,
    };
    let dropped = digits(from).saturating_sub(digits(to));
    if !(node.attr("Truncate")? && from.is_float() && to.is_float() && dropped > 0) {
        return Loop::cast(from, to);
    }
    let kept = u64::MAX << (53 - digits(to));
    let truncate = move |x: f64| if x.is_nan() { x } else { f64::from_bits(x.to_bits() & kept) };
    match wide(from) {
        DType::F32 => Ok(Loop::unary(move |x: f32| truncate(x.into()) as f32)),
        DType::F64 => Ok(Loop::unary(move |x: f64| truncate(x) as f32)),
        _ => Err(unsupported(from)),
    }
}

fn add_all(call: &mut Call, add: &Loop) -> Result<()> {
    let [mut sum] = call.take_inputs()?;
    for term in call.take_rest() {
        same_shapes(&[&sum, term])?;
        sum = map(&**call, add, &[&sum, term], sum.dtype())?;
    }
    call.set_output(0, sum)
}
