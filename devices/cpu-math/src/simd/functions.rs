//! Real functions of a vector. NaN gives NaN and infinities give the limit. Results below
//! 1.7e-38 in size may be flushed to zero, as TensorFlow flushes subnormals.
//!
//! The polynomials are minimax fits, highest power first, each with an error near 1e-7.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::Vector;

/// ln 2 in two parts; the first times any exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = -2.121_944_4e-4;
/// Floats from here to twice this are spaced one apart: their low bits are an integer.
const INTEGERS: f32 = (1 << 23) as f32;

#[inline(always)]
pub(super) fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

#[inline(always)]
fn sign<V: Vector>(x: V) -> V {
    x.and(V::splat(-0.0))
}

#[inline(always)]
pub(crate) fn neg<V: Vector>(x: V) -> V {
    x.xor(V::splat(-0.0))
}

#[inline(always)]
pub(crate) fn abs<V: Vector>(x: V) -> V {
    x.xor(sign(x))
}

#[inline(always)]
pub(crate) fn clamp<V: Vector>(x: V, low: f32, high: f32) -> V {
    x.at_least(V::splat(low)).at_most(V::splat(high))
}

/// The larger value, or NaN if either is.
#[inline(always)]
pub(crate) fn maximum<V: Vector>(a: V, b: V) -> V {
    V::select(b.equal(b), a.at_least(b), b)
}

/// The smaller value, or NaN if either is.
#[inline(always)]
pub(crate) fn minimum<V: Vector>(a: V, b: V) -> V {
    V::select(b.equal(b), a.at_most(b), b)
}

#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    exp_in_range(clamp(x, -87.5, 89.0))
}

/// e^x for x from -87.5, which gives zero, to 89, which gives infinity.
#[inline(always)]
fn exp_in_range<V: Vector>(x: V) -> V {
    // e^x = 2e^r * 2^(n-1), where x = n ln 2 + r. Unlike 2^n, 2^(n-1) is a float for n = 128.
    const TWICE_EXP: [f32; 6] = [0.016580626, 0.08379586, 0.3333527, 0.999983, 1.9999994, 2.0];
    let rounder = V::splat(1.5 * INTEGERS + 126.0);
    let biased = x.mul_add(V::splat(LOG2_E), rounder);
    let n = biased - rounder;
    let r = n.mul_add(V::splat(-LN_2_LOW), n.mul_add(V::splat(-LN_2_HIGH), x));
    polynomial(r, TWICE_EXP) * biased.bits_to_exponent()
}

/// [`Vector::exp2`] for processors with no instruction to scale by a power of two.
#[inline(always)]
pub(super) fn exp2_by_bits<V: Vector>(x: V) -> V {
    /// 2^(f + 1) for f from -0.5 to 0.5
    const TWICE_POWER: [f32; 6] = [0.002652945, 0.019343026, 0.11101467, 0.48044485, 1.386294, 2.0];
    let (x, rounder) = (clamp(x, -126.0, 128.0), V::splat(1.5 * INTEGERS + 126.0));
    let biased = x + rounder;
    polynomial(x - (biased - rounder), TWICE_POWER) * biased.bits_to_exponent()
}

#[inline(always)]
pub(crate) fn log<V: Vector>(x: V) -> V {
    /// (ln(1 + m) - m) / m^2
    const CURVE: [f32; 8] = [
        0.08979477,
        -0.14426859,
        0.14883693,
        -0.16551791,
        0.19963476,
        -0.25002584,
        0.33333933,
        -0.49999982,
    ];
    let one = V::splat(1.0);
    let subnormal = x.less(V::splat(f32::MIN_POSITIVE));
    let normal = V::select(subnormal, x * V::splat(INTEGERS), x);
    let bias = V::select(subnormal, V::splat(INTEGERS + 150.0), V::splat(INTEGERS + 127.0));
    let exponent = normal.exponent_to_bits().xor(V::splat(INTEGERS)) - bias;
    let mantissa = normal.and(V::splat(f32::from_bits(0x007f_ffff))).xor(one);
    let large = V::splat(SQRT_2).less(mantissa);
    let exponent = V::select(large, exponent + one, exponent);
    let m = V::select(large, mantissa * V::splat(0.5), mantissa) - one;
    let small_terms = (m * m).mul_add(polynomial(m, CURVE), exponent * V::splat(LN_2_LOW));
    let result = exponent.mul_add(V::splat(LN_2_HIGH), m + small_terms);
    let result = V::select(x.less(V::splat(f32::INFINITY)), result, x);
    let result = V::select(x.less(V::zero()), V::splat(f32::NAN), result);
    V::select(x.equal(V::zero()), V::splat(f32::NEG_INFINITY), result)
}

#[inline(always)]
pub(crate) fn sigmoid<V: Vector>(x: V) -> V {
    // From 40 up the quotient rounds to one, and the bound keeps the reciprocal normal.
    let power = exp_in_range(clamp(x, -87.5, 40.0));
    let quotient = power * (power + V::splat(1.0)).quick_reciprocal();
    V::select(V::splat(17.0).less(x), V::splat(1.0), quotient.at_most(V::splat(1.0)))
}

#[inline(always)]
pub(crate) fn silu<V: Vector>(x: V) -> V {
    x / (V::splat(1.0) + (x * V::splat(-LOG2_E)).exp2())
}

#[inline(always)]
pub(crate) fn hard_swish<V: Vector>(x: V) -> V {
    x * (clamp(x + V::splat(3.0), 0.0, 6.0) * V::splat(1.0 / 6.0))
}

#[inline(always)]
pub(crate) fn tanh<V: Vector>(x: V) -> V {
    /// tanh(x) / x in x^2, up to x = 0.625
    const NEAR_ZERO: [f32; 6] =
        [-0.0057170405, 0.020650582, -0.053743497, 0.13331491, -0.33333284, 1.0];
    let (size, one) = (abs(x), V::splat(1.0));
    let power = exp_in_range((size + size).at_most(V::splat(40.0)));
    let far = (power + one).quick_reciprocal().mul_add(V::splat(-2.0), one);
    V::select(size.less(V::splat(0.625)), x * polynomial(x * x, NEAR_ZERO), far.xor(sign(x)))
}

/// erfc(t) for t >= 0.
#[inline(always)]
fn upper_tail<V: Vector>(t: V) -> V {
    /// erfc(t) e^(t^2) / u in u = 2 / (2 + t)
    const SCALED: [f32; 9] = [
        -0.059069097,
        0.2845756,
        -0.48720118,
        0.27806854,
        -0.026626574,
        0.20268723,
        0.24310368,
        0.2823753,
        0.28208643,
    ];
    let u = V::splat(2.0) / (V::splat(2.0) + t);
    u * polynomial(u, SCALED) * exp_in_range(neg(t * t).at_least(V::splat(-87.5)))
}

#[inline(always)]
pub(crate) fn erfc<V: Vector>(x: V) -> V {
    let tail = upper_tail(abs(x));
    V::select(x.less(V::zero()), V::splat(2.0) - tail, tail)
}

#[inline(always)]
pub(crate) fn erf<V: Vector>(x: V) -> V {
    /// erf(x) / x in x^2, up to x = 1
    const NEAR_ZERO: [f32; 6] =
        [-0.0005660154, 0.0049247895, -0.026717708, 0.112804115, -0.37612355, FRAC_2_SQRT_PI];
    let (size, one) = (abs(x), V::splat(1.0));
    let far = (one - upper_tail(size)).xor(sign(x));
    V::select(size.less(one), x * polynomial(x * x, NEAR_ZERO), far)
}

/// `x` times the normal distribution's probability of a value below `x`.
#[inline(always)]
pub(crate) fn gelu<V: Vector>(x: V) -> V {
    /// log2 P(value < -t), up to t = 6
    const LOG_TAIL: [f32; 7] = [
        2.503516e-5,
        -0.00069917453,
        0.00785384,
        -0.053070378,
        -0.45901403,
        -1.1511289,
        -0.9999995,
    ];
    let (size, end) = (abs(x), V::splat(6.0));
    let tail = V::select(size.less(end), polynomial(size.at_most(end), LOG_TAIL).exp2(), V::zero());
    x * V::select(x.less(V::zero()), tail, V::splat(1.0) - tail)
}

/// The approximation of [`gelu`] by tanh, through (1 + tanh u) / 2 = sigmoid(2u).
#[inline(always)]
pub(crate) fn gelu_tanh<V: Vector>(x: V) -> V {
    const SLOPE: f32 = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * LOG2_E;
    x / (V::splat(1.0) + (x * polynomial(x * x, [SLOPE * 0.044715, SLOPE])).exp2())
}
