//! Special functions that must be quick: a change of variable makes each smooth, and a Chebyshev
//! series, fitted to a slow and exact version when it is first needed, does the rest.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};
use std::sync::LazyLock;

use tenon_abi::{DType, Node, Result};

use super::special;
use crate::numeric::elementary::{exp, ln, series};
use crate::numeric::{Loop, Real, dispatch, fusing, vectorised, wide};

const NODES: usize = 64;

/// A function from -1 to 1, as a sum of Chebyshev polynomials.
struct Fit {
    coefficients: [f64; NODES],
    /// How many of them matter to `f32` and to `f64`.
    terms: [usize; 2],
}

impl Fit {
    fn of(terms: [usize; 2], function: fn(f64) -> f64) -> Self {
        let angle = |node: usize| (node as f64 + 0.5) * PI / NODES as f64;
        let values: [f64; NODES] = std::array::from_fn(|node| function(angle(node).cos()));
        let coefficients = std::array::from_fn(|k| {
            let sum: f64 =
                (0..NODES).map(|node| values[node] * (k as f64 * angle(node)).cos()).sum();
            sum / NODES as f64 * if k == 0 { 1.0 } else { 2.0 }
        });
        Self { coefficients, terms }
    }

    /// Replaces each argument by the function's value, with Clenshaw's recurrence.
    fn apply<T: Real>(&self, arguments: &mut [T]) {
        const LANES: usize = 32;
        let coefficients = &self.coefficients[..self.terms[usize::from(T::IS_DOUBLE)]];
        for run in arguments.chunks_mut(LANES) {
            let mut t = [T::ZERO; LANES];
            t[..run.len()].copy_from_slice(run);
            let values: [T; LANES] = fusing(
                #[inline(always)]
                move |fuser| {
                    let (mut next, mut later) = ([T::ZERO; LANES], [T::ZERO; LANES]);
                    for &coefficient in coefficients.iter().rev() {
                        for lane in 0..LANES {
                            let rest = T::of(coefficient) - later[lane];
                            let sum = fuser.mul_add(t[lane] + t[lane], next[lane], rest);
                            (later[lane], next[lane]) = (next[lane], sum);
                        }
                    }
                    std::array::from_fn(|lane| next[lane] - t[lane] * later[lane])
                },
            );
            run.copy_from_slice(&values[..run.len()]);
        }
    }

    /// The loop for `after(x, fit(before(x)))`.
    fn between<T: Real>(
        &'static self,
        before: impl Fn(T) -> T + Copy + Send + Sync + 'static,
        after: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    ) -> Loop {
        Loop::of_runs(move |from: &[T], to: &mut [T]| {
            vectorised(
                #[inline(always)]
                || {
                    for (to, &x) in to.iter_mut().zip(from) {
                        *to = before(x);
                    }
                    self.apply(to);
                    for (to, &x) in to.iter_mut().zip(from) {
                        *to = after(x, *to);
                    }
                },
            );
        })
    }
}

/// `erfc(x) e^(x²) (1 + x)`, at `x = 2.4 (1 - t) / (t + 1.2)`, which reaches 24.
static TAIL: LazyLock<Fit> = LazyLock::new(|| {
    Fit::of([11, 22], |t| {
        let x = 2.4 * (1.0 - t) / (t + 1.2);
        libm::erfc(x) * (x * x).exp() * (1.0 + x)
    })
});

/// The Taylor series of `erf(x) / x` in `x²`.
const NEAR_ZERO: [f64; 12] = {
    let (mut terms, mut power, mut k) = ([0.0; 12], FRAC_2_SQRT_PI, 0);
    while k < terms.len() {
        terms[k] = power / (2 * k + 1) as f64;
        k += 1;
        power /= -(k as f64);
    }
    terms
};

/// `ln(710 / 3)`: with it `w + 3` spans all that normal doubles give.
const DEPTH: f64 = 5.466652681367251;

/// `ndtri(p) / x / sqrt(w + 3)`, where `x = 2p - 1` and `w = -ln(1 - x²)`, in `ln(w + 3)`.
static QUANTILE: LazyLock<Fit> = LazyLock::new(|| {
    Fit::of([29, 60], |t| {
        let w = 3.0 * ((t + 1.0) / 2.0 * DEPTH).exp_m1();
        let x = (-(-w).exp_m1()).sqrt();
        special::deviation((-w).exp() / (2.0 + 2.0 * x)) / x / (w + 3.0).sqrt()
    })
});

/// The scaled Bessel functions over their growth and decay, at `x = 5 (1 - t) / (1 + t)`.
static BESSEL: LazyLock<[Fit; 2]> = LazyLock::new(|| {
    fn flattened<const ORDER: u32>(t: f64) -> f64 {
        let x = 5.0 * (1.0 - t) / (1.0 + t);
        special::scaled_bessel(ORDER, x)
            * (x + 1.0).sqrt()
            * if ORDER == 1 { (x + 1.0) / x } else { 1.0 }
    }
    [Fit::of([17, 38], flattened::<0>), Fit::of([17, 38], flattened::<1>)]
});

pub const OPS: &str = "Erf Erfc Erfinv Ndtri BesselI0 BesselI0e BesselI1 BesselI1e";

pub fn select(node: &Node, dtype: DType) -> Result<Loop> {
    let op = node.op();
    dispatch!(floats, wide(dtype), T => Ok(match op {
        "Erf" | "Erfc" => error::<T>(op == "Erfc"),
        "Erfinv" | "Ndtri" => quantile::<T>(op == "Ndtri"),
        _ => bessel::<T>(op.contains('1'), op.ends_with('e')),
    }.costing(32)))
}

fn error<T: Real>(is_complement: bool) -> Loop {
    TAIL.between(
        #[inline(always)]
        |x: T| T::of(5.28) / (x.abs().smaller(T::of(27.5)) + T::of(2.4)) - T::of(1.2),
        #[inline(always)]
        move |x: T, fit| {
            let tail = exp(-x * x) * fit / (T::ONE + x.abs());
            let near = x * series(x * x, [6, 12], |k| NEAR_ZERO[k]);
            let erf = if x.abs() < T::of(0.5) { near } else { (T::ONE - tail).copysign(x) };
            let erfc = if x >= T::of(0.5) { tail } else { T::ONE - erf };
            if is_complement { erfc } else { erf }
        },
    )
}

/// The inverse of the normal distribution, or else of `erf`.
fn quantile<T: Real>(is_normal: bool) -> Loop {
    #[inline(always)]
    fn depth<T: Real>(x: T, is_normal: bool) -> T {
        T::of(3.0) - ln(if is_normal { T::of(4.0) * x } else { T::ONE + x } * (T::ONE - x))
    }
    QUANTILE.between(
        #[inline(always)]
        move |x: T| {
            (ln(depth(x, is_normal) / T::of(3.0)) * T::of(2.0 / DEPTH) - T::ONE).smaller(T::ONE)
        },
        #[inline(always)]
        move |x: T, fit| {
            let factor = if is_normal { x + x - T::ONE } else { x * T::of(FRAC_1_SQRT_2) };
            factor * fit * depth(x, is_normal).sqrt()
        },
    )
}

fn bessel<T: Real>(is_odd: bool, is_scaled: bool) -> Loop {
    BESSEL[usize::from(is_odd)].between(
        #[inline(always)]
        |x: T| T::of(10.0) / (x.abs() + T::of(5.0)) - T::ONE,
        #[inline(always)]
        move |x: T, fit| {
            let (size, bounded) = (x.abs(), x.abs().smaller(T::max_value()));
            let rise = if is_odd { (bounded / (bounded + T::ONE)).copysign(x) } else { T::ONE };
            fit * rise / (size + T::ONE).sqrt() * exp(if is_scaled { T::ZERO } else { size })
        },
    )
}
