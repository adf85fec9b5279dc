//! Elementary functions with no branch and no call, so that loops over them are vectorised.
//!
//! Each reduces its argument and sums a Taylor series, to within a few units in the last place.

use super::Real;

/// `1 / n!`
const EXPONENTIAL: [f64; 20] = {
    let (mut terms, mut n) = ([1.0; 20], 1);
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

/// The sum of `coefficient(k) * x^k`, to as many terms as `f32` or `f64` needs.
#[inline(always)]
pub fn series<T: Real>(
    x: T,
    [single, double]: [usize; 2],
    coefficient: impl Fn(usize) -> f64,
) -> T {
    let mut k = if T::IS_DOUBLE { double } else { single } - 1;
    let mut sum = T::of(coefficient(k));
    while k > 0 {
        k -= 1;
        sum = sum * x + T::of(coefficient(k));
    }
    sum
}

/// `(high, low, rest)` such that `e^x = high * low * (1 + rest)`. The first two are powers of two,
/// whose product alone might overflow.
#[inline(always)]
fn exp_parts<T: Real>(x: T) -> (T, T, T) {
    // The leading bits of ln 2, whose multiples are exact, and the others.
    const LN_2: [f64; 2] = [0.693_359_375, -2.121_944_400_546_905_8e-4];
    let limit = T::of(if T::IS_DOUBLE { 750.0 } else { 105.0 });
    let x = if x > limit { limit } else { x };
    let x = if x < -limit { -limit } else { x };
    let n = (x * T::LOG2_E()).nearest();
    let r = x - n * T::of(LN_2[0]) - n * T::of(LN_2[1]);
    let half = (n * T::of(0.5)).floor();
    let rest = r + r * r * series(r, [6, 12], |k| EXPONENTIAL[k + 2]);
    (half.power_of_two(), (n - half).power_of_two(), rest)
}

/// `e^x`
#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    let (high, low, rest) = exp_parts(x);
    (high + high * rest) * low
}

/// `e^x - 1`
#[inline(always)]
pub fn exp_m1<T: Real>(x: T) -> T {
    let (high, low, rest) = exp_parts(x);
    let scale = high * low;
    if x > T::of(40.0) { (high + high * rest) * low } else { scale * rest + (scale - T::ONE) }
}

/// The natural logarithm.
#[inline(always)]
pub fn ln<T: Real>(x: T) -> T {
    let is_subnormal = x < T::min_positive_value();
    let boost = T::of(if is_subnormal { 64.0 } else { 0.0 });
    let (mantissa, exponent) = (x * boost.power_of_two()).mantissa_and_exponent();
    let is_high = mantissa > T::SQRT_2();
    let mantissa = if is_high { mantissa * T::of(0.5) } else { mantissa };
    let exponent = if is_high { exponent + T::ONE } else { exponent } - boost;
    // ln m = 2 atanh s
    let s = (mantissa - T::ONE) / (mantissa + T::ONE);
    let finite = exponent * T::LN_2() + s * series(s * s, [5, 10], |k| 2.0 / (2 * k + 1) as f64);
    let positive = if x < T::TOP { finite } else { x };
    let other = if x == T::ZERO { T::BOTTOM } else { T::nan() };
    if x > T::ZERO { positive } else { other }
}

/// `ln(1 + x)`
#[inline(always)]
pub fn ln_1p<T: Real>(x: T) -> T {
    let sum = T::ONE + x;
    let rounded_away = (x - (sum - T::ONE)) / sum;
    ln(sum) + if rounded_away.is_finite() { rounded_away } else { T::ZERO }
}

/// `1 / (1 + e^-x)`
#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    T::ONE / (T::ONE + exp(-x))
}

/// `ln(1 + e^x)`
#[inline(always)]
pub fn softplus<T: Real>(x: T) -> T {
    x.larger(T::ZERO) + ln_1p(exp(-x.abs()))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let falling = exp_m1(x.abs() * T::of(-2.0));
    (falling / (falling + T::of(2.0))).copysign(x)
}

/// The hyperbolic sine. Taking `e^x` as a square keeps it from overflowing too soon.
#[inline(always)]
pub fn sinh<T: Real>(x: T) -> T {
    let rising = exp_m1(x.abs() * T::of(0.5));
    let (root, half) = (rising + T::ONE, T::of(0.5));
    let (sinh_of_half, cosh_of_half) = (rising + rising / root, root + T::ONE / root);
    if root < T::TOP { sinh_of_half * half * cosh_of_half } else { root }.copysign(x)
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<T: Real>(x: T) -> T {
    let root = exp(x.abs() * T::of(0.5));
    let half = root * T::of(0.5) * root;
    half + T::of(0.25) / half
}

/// `ln(1 + excess)`, where `1 + excess` is about `2x`: past any rounding if `x` is large.
#[inline(always)]
fn ln_near_twice<T: Real>(x: T, excess: T) -> T {
    let is_large = x > T::of(1e9);
    ln_1p(if is_large { x - T::ONE } else { excess }) + if is_large { T::LN_2() } else { T::ZERO }
}

/// The inverse of [`sinh`].
#[inline(always)]
pub fn asinh<T: Real>(x: T) -> T {
    let (size, square) = (x.abs(), x * x);
    ln_near_twice(size, size + square / (T::ONE + (T::ONE + square).sqrt())).copysign(x)
}

/// The inverse of [`cosh`].
#[inline(always)]
pub fn acosh<T: Real>(x: T) -> T {
    let over = x - T::ONE;
    ln_near_twice(x, over + over.sqrt() * (x + T::ONE).sqrt())
}

/// The inverse of [`tanh`].
#[inline(always)]
pub fn atanh<T: Real>(x: T) -> T {
    let size = x.abs();
    (ln_1p((size + size) / (T::ONE - size)) * T::of(0.5)).copysign(x)
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    let is_steep = y.abs() > x.abs();
    let (near, far) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // Of equal sides, only two zeros do not make a diagonal.
    let diagonal = if far == T::ZERO { T::ZERO } else { T::ONE };
    let slope = if near == far { diagonal } else { near / far };
    let is_turned = slope > T::SQRT_2() - T::ONE;
    let t = if is_turned { (slope - T::ONE) / (slope + T::ONE) } else { slope };
    let angle = t * series(-t * t, [8, 20], |k| 1.0 / (2 * k + 1) as f64);
    let angle = if is_turned { angle + T::FRAC_PI_4() } else { angle };
    let angle = if is_steep { T::FRAC_PI_2() - angle } else { angle };
    if x.is_sign_negative() { T::PI() - angle } else { angle }.copysign(y)
}

/// The cosine of an angle between `-π/2` and `π/2` whose sine is `x`.
#[inline(always)]
pub fn other_leg<T: Real>(x: T) -> T {
    ((T::ONE - x) * (T::ONE + x)).sqrt()
}

/// The sine and the cosine, or NaN for arguments too large to reduce in this way.
#[inline(always)]
pub fn sin_cos<T: Real>(x: T) -> (T, T) {
    // π/2 in parts, all but the last so short that their multiples are exact.
    const QUARTER_TURN: [f64; 3] =
        [1.570_796_326_734_125_6, 6.077_100_506_303_966e-11, 2.022_266_248_795_950_6e-21];
    let quarters = (x * T::FRAC_2_PI()).nearest();
    let mut reduced = x.double() - quarters.double() * QUARTER_TURN[0];
    reduced -= quarters.double() * QUARTER_TURN[1];
    if T::IS_DOUBLE {
        reduced -= quarters.double() * QUARTER_TURN[2];
    }
    let r = if x.abs() < T::of(1e5) { T::of(reduced) } else { T::nan() };
    let sin = r * series(-r * r, [5, 9], |k| EXPONENTIAL[2 * k + 1]);
    let cos = series(-r * r, [6, 9], |k| EXPONENTIAL[2 * k]);
    let quadrant = quarters - (quarters * T::of(0.25)).floor() * T::of(4.0);
    let is_odd = (quadrant == T::ONE) | (quadrant == T::of(3.0));
    let (sin, cos) = if is_odd { (cos, -sin) } else { (sin, cos) };
    if quadrant >= T::of(2.0) { (-sin, -cos) } else { (sin, cos) }
}

/// `x^y` for `f32`, or NaN in the corners that `powf` should settle.
#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    // Only the product needs more digits than the result has.
    let power = f64::from(y) * ln(f64::from(x.abs()));
    let leading = power as f32;
    let size = exp(leading) * (1.0 + (power - f64::from(leading)) as f32);
    let signed = if (y * 0.5).floor() * 2.0 == y { size } else { size.copysign(x) };
    if ((x > 0.0) | (y.floor() == y)) & (leading.abs() < 80.0) { signed } else { f32::NAN }
}
