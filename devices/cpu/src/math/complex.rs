//! Making complex numbers, and taking them apart.

use std::convert::identity;

use num_complex::Complex;
use tenon_abi::Registrar;

use crate::numeric::elementary::{self, atan2};
use crate::numeric::{Real, table};

pub fn register(registrar: &mut Registrar) {
    table! { registrar, identity;
        "Complex" => { floats: |re, im| Complex::new(re, im) }
        "Real" => { complex: |z| z.re }
        "Imag" => { complex: |z| z.im }
        "Conj" => { complex: |z| z.conj() }
    }
    table! { registrar, |inner| inner.costing(8);
        "ComplexAbs" => { complex: |z| magnitude(z) }
        "Angle" => { complex: |z| atan2(z.im, z.re) }
    }
}

/// As `hypot`, which is too slow.
#[inline(always)]
fn magnitude<T: Real>(z: Complex<T>) -> T {
    let (re, im) = (z.re.abs(), z.im.abs());
    let (near, far) = if re < im { (re, im) } else { (im, re) };
    let slope = if near == far { T::ONE } else { near / far };
    if (re == T::TOP) | (im == T::TOP) { T::TOP } else { far * (T::ONE + slope * slope).sqrt() }
}

/// The principal logarithm.
#[inline(always)]
pub fn ln<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex::new(elementary::ln(magnitude(z)), atan2(z.im, z.re))
}

/// `e^z - 1`, accurate near zero.
pub fn exp_m1<T: Real>(z: Complex<T>) -> Complex<T> {
    let (growth, half_sine) = (z.re.exp_m1(), (z.im * T::of(0.5)).sin());
    let turned = T::of(2.0) * half_sine * half_sine * (growth + T::ONE);
    Complex::new(growth - turned, (growth + T::ONE) * z.im.sin())
}

/// `ln(1 + z)`, accurate near zero.
pub fn ln_1p<T: Real>(z: Complex<T>) -> Complex<T> {
    if z.norm_sqr() > T::of(0.25) {
        return ln(z + T::ONE);
    }
    let excess = z.re * (z.re + T::of(2.0)) + z.im * z.im;
    Complex::new(excess.ln_1p() * T::of(0.5), z.im.atan2(z.re + T::ONE))
}

/// The hyperbolic tangent, without overflow far from the imaginary axis.
pub fn tanh<T: Real>(z: Complex<T>) -> Complex<T> {
    let (flat, steep) = (z.re.tanh(), z.im.tan());
    let (cosh, coupling) = (z.re.cosh(), flat * steep);
    let scale = T::ONE + coupling * coupling;
    Complex::new(flat * (T::ONE + steep * steep) / scale, steep / cosh / cosh / scale)
}

/// `f(iz) / i`, which turns a hyperbolic function into its circular twin, or back.
pub fn turned<T: Real>(z: Complex<T>, f: fn(Complex<T>) -> Complex<T>) -> Complex<T> {
    let result = f(Complex::new(-z.im, z.re));
    Complex::new(result.im, -result.re)
}

/// The square roots of `1 - z` and `1 + z`, from which the inverse functions lose no digits and
/// keep their branch cuts.
fn roots<T: Real>(z: Complex<T>) -> (Complex<T>, Complex<T>) {
    (sqrt(Complex::new(T::ONE - z.re, -z.im)), sqrt(z + T::ONE))
}

/// The principal square root.
#[inline(always)]
pub fn sqrt<T: Real>(z: Complex<T>) -> Complex<T> {
    let large = (magnitude(z) * T::of(0.5) + z.re.abs() * T::of(0.5)).sqrt();
    let small = if large == T::ZERO { large } else { z.im.abs() * T::of(0.5) / large };
    let (re, im) = if z.re < T::ZERO { (small, large) } else { (large, small) };
    Complex::new(re, im.copysign(z.im))
}

/// The inverse sine.
pub fn asin<T: Real>(z: Complex<T>) -> Complex<T> {
    let (minus, plus) = roots(z);
    Complex::new(z.re.atan2((minus * plus).re), (minus.conj() * plus).im.asinh())
}

/// The inverse cosine.
pub fn acos<T: Real>(z: Complex<T>) -> Complex<T> {
    let (minus, plus) = roots(z);
    Complex::new(T::of(2.0) * minus.re.atan2(plus.re), (plus.conj() * minus).im.asinh())
}

/// The inverse hyperbolic cosine.
pub fn acosh<T: Real>(z: Complex<T>) -> Complex<T> {
    let angle = acos(z);
    Complex::new(angle.im.abs(), angle.re.copysign(z.im))
}

/// The inverse hyperbolic tangent.
pub fn atanh<T: Real>(z: Complex<T>) -> Complex<T> {
    (ln_1p(z) - ln_1p(-z)).scale(T::of(0.5))
}
