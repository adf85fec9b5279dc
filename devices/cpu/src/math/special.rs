//! Special functions, in double precision.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

use libm::lgamma;

use crate::numeric::elementary::{exp, ln};
use crate::numeric::vectorised;

/// No series or continued fraction goes on for longer, whatever its arguments.
const MAX_TERMS: u32 = 2000;

/// The Bernoulli numbers B2, B4 and so on.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// The logarithmic derivative of the gamma function.
pub fn digamma(x: f64) -> f64 {
    if x <= 0.0 {
        let fraction = x - x.round();
        return if fraction == 0.0 {
            f64::NAN
        } else {
            digamma(1.0 - x) - PI / (PI * fraction).tan()
        };
    }
    // The recurrence leads to where the asymptotic series holds. Its terms share one division.
    let (mut x, mut numerator, mut denominator) = (x, 0.0, 1.0);
    while x < 10.0 {
        (numerator, denominator, x) = (numerator * x + denominator, denominator * x, x + 1.0);
    }
    let square = 1.0 / (x * x);
    let terms = BERNOULLI.iter().enumerate().rev();
    let tail = terms.fold(0.0, |sum, (k, b)| (sum + b / (2 * k + 2) as f64) * square);
    x.ln() - 0.5 / x - tail - numerator / denominator
}

/// The `n`th derivative of [`digamma`].
pub fn polygamma(n: f64, x: f64) -> f64 {
    if n < 0.0 || n.floor() != n {
        f64::NAN
    } else if n == 0.0 {
        digamma(x)
    } else {
        (-1_f64).powf(n + 1.0) * libm::tgamma(n + 1.0) * zeta(n + 1.0, x)
    }
}

/// Hurwitz's zeta function, by the Euler-Maclaurin formula.
pub fn zeta(x: f64, q: f64) -> f64 {
    let is_whole = x.floor() == x;
    if x == 1.0 {
        return f64::INFINITY;
    } else if x < 1.0 || x.is_nan() || q.is_nan() || (q <= 0.0 && !is_whole) {
        return f64::NAN;
    } else if q <= 0.0 && q.floor() == q {
        return if x % 2.0 == 0.0 { f64::INFINITY } else { f64::NAN };
    } else if q < -1.0 {
        // The terms below zero mirror those of two other sums, however many there are.
        let fraction = q - q.floor();
        let mirrored = zeta(x, 1.0 - fraction) - zeta(x, 1.0 - q);
        return zeta(x, fraction) + (-1_f64).powf(x) * mirrored;
    }
    // Only the first base can be negative.
    let mut powers: [f64; 8] = std::array::from_fn(|k| q + (k + 1) as f64);
    raise(&mut powers, -x);
    let (first, [rest @ .., power], base) = (q.powf(-x), powers, q + powers.len() as f64);
    let mut sum = first + rest.iter().sum::<f64>();
    if first.is_infinite() {
        return first;
    } else if power == 0.0 {
        return sum;
    }
    sum += power * (base / (x - 1.0) + 0.5);
    let mut factor = power * x / (2.0 * base);
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        sum += bernoulli * factor;
        factor *= (x + k - 1.0) * (x + k) / ((k + 1.0) * (k + 2.0) * base * base);
    }
    sum
}

/// Raises positive numbers to a power.
fn raise(bases: &mut [f64], exponent: f64) {
    // A loop of a known length would be unrolled in place of being vectorised.
    let bases = std::hint::black_box(bases);
    vectorised(
        #[inline(always)]
        move || {
            for base in bases {
                *base = exp(exponent * ln(*base));
            }
        },
    );
}

/// `1 / (first + a1 / (b1 + a2 / (b2 + ...)))`, where `term(n)` is `(an, bn)`.
fn continued_fraction(first: f64, precision: f64, term: impl Fn(u32) -> (f64, f64)) -> f64 {
    // The last two convergents, scaled so that the latest has the denominator 1.
    let (mut value, mut earlier) = (1.0 / first, (0.0, 1.0 / first));
    for n in 1..MAX_TERMS {
        let (a, b) = term(n);
        let scale = 1.0 / (b + a * earlier.1);
        let next = (b * value + a * earlier.0) * scale;
        if (next - value).abs() <= next.abs() * precision || next.is_nan() {
            return next;
        }
        (value, earlier) = (next, (value * scale, scale));
    }
    value
}

/// The lower and the upper regularised incomplete gamma functions, which add up to one. Terms
/// below `precision` times the sum are left out.
pub fn gamma_tails(a: f64, x: f64, precision: f64) -> (f64, f64) {
    if x == 0.0 && (a <= 0.0 || a.is_nan()) {
        return (0.0, f64::NAN);
    } else if !(x >= 0.0 && a > 0.0) {
        return (f64::NAN, f64::NAN);
    } else if x == f64::INFINITY {
        return (1.0, 0.0);
    }
    let front = (a * x.ln() - x - lgamma(a)).exp();
    if x > 1.0 && x > a {
        let term = |n| (f64::from(n) * (a - f64::from(n)), x + 1.0 - a + f64::from(2 * n));
        let upper = if front > 0.0 {
            front * continued_fraction(x + 1.0 - a, precision, term)
        } else {
            0.0
        };
        return (1.0 - upper, upper);
    }
    let (mut sum, mut term) = (1.0, 1.0);
    for n in 1..MAX_TERMS {
        term *= x / (a + f64::from(n));
        sum += term;
        if term <= sum * precision {
            break;
        }
    }
    let lower = if front > 0.0 { front * sum / a } else { 0.0 };
    (lower, 1.0 - lower)
}

/// The regularised incomplete beta function.
pub fn beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    } else if x == 0.0 || x == 1.0 {
        return x;
    }
    let front = (a * x.ln() + b * (-x).ln_1p() + lgamma(a + b) - lgamma(a) - lgamma(b)).exp();
    // The fraction converges quickly only on the near side of the mean.
    let tail = |a: f64, b: f64, x: f64| {
        let term = |n: u32| {
            let (m, n) = (f64::from(n / 2), f64::from(n));
            let numerator = if n == 2.0 * m { m * (b - m) } else { -(a + m) * (a + b + m) };
            (numerator * x / ((a + n - 1.0) * (a + n)), 1.0)
        };
        front * continued_fraction(1.0, f64::EPSILON, term) / a
    };
    if x < (a + 1.0) / (a + b + 2.0) { tail(a, b, x) } else { 1.0 - tail(b, a, 1.0 - x) }
}

/// How many standard deviations leave so much of a normal distribution beyond them.
pub fn deviation(tail: f64) -> f64 {
    // A rough guess, which Halley's method improves threefold at each step.
    let t = (-2.0 * tail.ln()).sqrt();
    let mut x = t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t));
    for _ in 0..5 {
        let excess = tail - 0.5 * libm::erfc(x * FRAC_1_SQRT_2);
        let step = excess / (-0.5 * x * x).exp() * TAU.sqrt();
        x -= step / (1.0 + 0.5 * x * step);
    }
    x
}

/// The modified Bessel function of the first kind, of order 0 or 1, times `e^-|x|`.
pub fn scaled_bessel(order: u32, x: f64) -> f64 {
    let (size, order_squared) = (x.abs(), f64::from(order));
    let is_near = size < 20.0;
    let (mut sum, mut term) = (1.0, 1.0_f64);
    for k in (1..60).map(f64::from) {
        term *= match is_near {
            true => 0.25 * x * x / (k * (k + f64::from(order))),
            false => ((2.0 * k - 1.0).powi(2) - 4.0 * order_squared) / (8.0 * k * size),
        };
        sum += term;
        if term.abs() < sum * f64::EPSILON {
            break;
        }
    }
    let scale = match is_near {
        true => (0.5 * size).powi(order as i32) * (-size).exp(),
        false => 1.0 / (TAU * size).sqrt(),
    };
    if order == 1 { (sum * scale).copysign(x) } else { sum * scale }
}
