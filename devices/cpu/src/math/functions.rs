//! Roots, exponentials, trigonometry and special functions.

use tenon_abi::{Registrar, Result, Tensor, ensure};

use super::{complex, fitted, special};
use crate::numeric::elementary::{self, atan2, ln, ln_1p, sin_cos};
use crate::numeric::{Number, Ordered, Real, elementwise, table};

pub fn register(registrar: &mut Registrar) {
    table! { registrar, |inner| inner.costing(8);
        "Sqrt" => { floats: |x| x.sqrt(), complex: |z| complex::sqrt(z) }
        "Rsqrt" => { floats: |x| 1.0 / x.sqrt(), complex: |z| T::ONE.over(complex::sqrt(z)) }
        "Exp" => { floats: |x| elementary::exp(x), complex: |z| z.exp() }
        "Expm1" => { floats: |x| elementary::exp_m1(x), complex: |z| complex::exp_m1(z) }
        "Log" => { floats: |x| ln(x), complex: |z| complex::ln(z) }
        "Log1p" => { floats: |x| ln_1p(x), complex: |z| complex::ln_1p(z) }
        "Xlogy" => {
            floats: |x, y| if x == 0.0 { 0.0 } else { x * ln(y) },
            complex: |x, y| if x == T::ZERO { T::ZERO } else { x * complex::ln(y) },
        }
        "Xlog1py" => {
            floats: |x, y| if x == 0.0 { 0.0 } else { x * ln_1p(y) },
            complex: |x, y| if x == T::ZERO { T::ZERO } else { x * complex::ln_1p(y) },
        }
        "Sigmoid" => {
            floats: |x| elementary::sigmoid(x),
            complex: |z| T::ONE.over(T::ONE + (-z).exp()),
        }
        "Sinh" => { floats: |x| elementary::sinh(x), complex: |z| z.sinh() }
        "Cosh" => { floats: |x| elementary::cosh(x), complex: |z| z.cosh() }
        "Tanh" => { floats: |x| elementary::tanh(x), complex: |z| complex::tanh(z) }
        "Asin" => { floats: |x| elementary::asin(x), complex: |z| complex::asin(z) }
        "Acos" => { floats: |x| elementary::acos(x), complex: |z| complex::acos(z) }
        "Atan" => { floats: |x| elementary::atan(x), complex: |z| complex::turned(z, complex::atanh) }
        "Atan2" => { floats: |y, x| atan2(y, x) }
        "Asinh" => {
            floats: |x| elementary::asinh(x),
            complex: |z| complex::turned(z, complex::asin),
        }
        "Acosh" => { floats: |x| elementary::acosh(x), complex: |z| complex::acosh(z) }
        "Atanh" => { floats: |x| elementary::atanh(x), complex: |z| complex::atanh(z) }
    }
    table! { registrar, |inner| inner.or_where_nan(|x, _| x.sin()).costing(8);
        "Sin" => { floats: |x| sin_cos(x).0, complex: |z| z.sin() }
    }
    table! { registrar, |inner| inner.or_where_nan(|x, _| x.cos()).costing(8);
        "Cos" => { floats: |x| sin_cos(x).1, complex: |z| z.cos() }
    }
    table! { registrar, |inner| inner.or_where_nan(|x, _| x.tan()).costing(8);
        "Tan" => {
            floats: |x| sin_cos(x).0 / sin_cos(x).1,
            complex: |z| complex::turned(z, complex::tanh),
        }
    }
    elementwise(registrar, fitted::OPS, fitted::select);
    table! { registrar, |inner| inner.costing(64);
        "Lgamma" => { single: |x| libm::lgammaf(x), double: |x| libm::lgamma(x) }
        "Digamma" => { floats: |x| T::of(special::digamma(x.double())) }
        "Polygamma" => { floats: |n, x| T::of(special::polygamma(n.double(), x.double())) }
        "Zeta" => { floats: |x, q| T::of(special::zeta(x.double(), q.double())) }
        "Igamma" => { floats: |a, x| T::of(gamma_tails(a, x).0) }
        "Igammac" => { floats: |a, x| T::of(gamma_tails(a, x).1) }
    }
    table! { registrar, |inner| inner.costing(256).checking(one_shape_or_scalars);
        "Betainc" => { floats: |a, b, x| T::of(special::beta(a.double(), b.double(), x.double())) }
    }
}

fn gamma_tails<T: Real>(a: T, x: T) -> (f64, f64) {
    special::gamma_tails(a.double(), x.double(), if T::IS_DOUBLE { f64::EPSILON } else { 1e-8 })
}

fn one_shape_or_scalars(inputs: &[&Tensor]) -> Result<()> {
    let mut shapes = inputs.iter().map(|input| input.shape()).filter(|shape| !shape.is_empty());
    let first = shapes.next();
    ensure!(shapes.all(|shape| Some(shape) == first), "the inputs must be scalars or of one shape");
    Ok(())
}
