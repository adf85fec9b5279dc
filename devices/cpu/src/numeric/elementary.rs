//! Elementary functions with no branch and no call, so that loops over them are vectorised.
//!
//! Each reduces its argument and sums a power series, to within a few units in the last place.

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
    // The even and the odd terms are summed apart, so that neither waits for the other.
    let last = if T::IS_DOUBLE { double } else { single } - 1;
    let (square, mut sums) = (x * x, [T::ZERO; 2]);
    let mut k = last + 1;
    while k > 1 {
        k -= 1;
        let term = T::of(coefficient(k));
        sums[k % 2] = if k + 2 > last { term } else { sums[k % 2] * square + term };
    }
    (sums[0] * square + sums[1] * x) + T::of(coefficient(0))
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

/// Taylor's terms of `asin(x) / x` in `x²`, or of `atan(x) / x`.
const fn arc_terms(is_sine: bool) -> [f64; 30] {
    let (mut terms, mut ratio, mut k) = ([0.0; 30], 1.0, 0);
    while k < terms.len() {
        terms[k] = ratio / (2 * k + 1) as f64;
        k += 1;
        ratio *= if is_sine { (2 * k - 1) as f64 / (2 * k) as f64 } else { -1.0 };
    }
    terms
}

/// A series that converges slowly, folded into its first terms for arguments from 0 to a limit.
struct Economised {
    lengths: [usize; 2],
    /// For `f32` and for `f64`.
    terms: [[f64; 30]; 2],
}

impl Economised {
    const fn of(terms: [f64; 30], limit: f64, lengths: [usize; 2]) -> Self {
        let double = Self::folded(terms, limit, lengths[1]);
        Self { lengths, terms: [Self::folded(double, limit, lengths[0]), double] }
    }

    /// Each term goes by subtracting a multiple of the Chebyshev polynomial of its degree, which
    /// is nearer to zero over the range than any other that starts with that term.
    const fn folded(mut terms: [f64; 30], limit: f64, len: usize) -> [f64; 30] {
        let mut degree = terms.len();
        while degree > len {
            degree -= 1;
            let (mut part, mut k) = (terms[degree], degree);
            terms[degree] = 0.0;
            while k > 0 {
                k -= 1;
                let ratio =
                    ((k + 1) * (2 * k + 1)) as f64 / (2 * (degree + k) * (degree - k)) as f64;
                part *= -limit * ratio;
                terms[k] -= part;
            }
        }
        terms
    }

    #[inline(always)]
    fn at<T: Real>(&self, x: T) -> T {
        series(x, self.lengths, |k| self.terms[usize::from(T::IS_DOUBLE)][k])
    }
}

const ARCSINE: Economised = Economised::of(arc_terms(true), 0.25, [6, 14]);
/// As far as the square of `tan(π/8)`.
const ARCTANGENT: Economised = Economised::of(arc_terms(false), 0.1716, [5, 12]);

/// The inverse of the tangent.
#[inline(always)]
pub fn atan<T: Real>(x: T) -> T {
    // The angle is measured from the nearest axis or diagonal.
    let size = x.abs();
    let (rise, run, base) = match size > T::SQRT_2() - T::ONE {
        true => (size - T::ONE, size + T::ONE, T::FRAC_PI_4()),
        false => (size, T::ONE, T::ZERO),
    };
    let is_steep = size > T::SQRT_2() + T::ONE;
    let (rise, run, base) =
        if is_steep { (-T::ONE, size, T::FRAC_PI_2()) } else { (rise, run, base) };
    let t = rise / run;
    (base + t * ARCTANGENT.at(t * t)).copysign(x)
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    // Of equal sides, only two zeros do not make a diagonal.
    let diagonal = if x == T::ZERO { T::ZERO } else { T::ONE };
    let angle = atan(if x.abs() == y.abs() { diagonal } else { (y / x).abs() });
    if x.is_sign_negative() { T::PI() - angle } else { angle }.copysign(y)
}

/// Whether `|x|` is over a half; and `acos |x|` if so, or else `asin |x|`.
#[inline(always)]
fn smaller_arc<T: Real>(x: T) -> (bool, T) {
    let (size, half) = (x.abs(), T::of(0.5));
    let is_large = size > half;
    // acos x = 2 asin sqrt((1 - x) / 2)
    let square = if is_large { half - half * size } else { x * x };
    let factor = if is_large { square.sqrt() * T::of(2.0) } else { size };
    (is_large, factor * ARCSINE.at(square))
}

/// The inverse of the sine.
#[inline(always)]
pub fn asin<T: Real>(x: T) -> T {
    let (is_large, arc) = smaller_arc(x);
    if is_large { T::FRAC_PI_2() - arc } else { arc }.copysign(x)
}

/// The inverse of the cosine.
#[inline(always)]
pub fn acos<T: Real>(x: T) -> T {
    let (is_large, arc) = smaller_arc(x);
    let from_axis = if x < T::ZERO { T::PI() - arc } else { arc };
    if is_large { from_axis } else { T::FRAC_PI_2() - arc.copysign(x) }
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
