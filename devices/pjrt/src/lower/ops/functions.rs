//! Roots, exponentials, trigonometry and special functions, with the gradients that have ops.

use crate::lower::rules::Lower::{Binary, Unary};
use crate::lower::rules::{FLOATS, Rules};

pub fn register(rules: &mut Rules) {
    macro_rules! direct {
        ($($op:literal $name:literal),*) => {$(
            rules.add($op, Unary(|x| x.map($name, &[])).on(FLOATS));
        )*};
    }
    direct!("Sqrt" "sqrt", "Rsqrt" "rsqrt", "Exp" "exponential", "Expm1" "exponential_minus_one");
    direct!("Log" "log", "Log1p" "log_plus_one", "Sigmoid" "logistic", "Tanh" "tanh");
    direct!("Sin" "sine", "Cos" "cosine");
    // PJRT libraries expand the ops of CHLO, StableHLO's companion, before they compile.
    direct!("Tan" "chlo.tan", "Asin" "chlo.asin", "Acos" "chlo.acos", "Atan" "chlo.atan");
    direct!("Sinh" "chlo.sinh", "Cosh" "chlo.cosh");
    direct!("Asinh" "chlo.asinh", "Acosh" "chlo.acosh", "Atanh" "chlo.atanh");
    direct!("Erf" "chlo.erf", "Erfc" "chlo.erfc", "Lgamma" "chlo.lgamma", "Digamma" "chlo.digamma");

    let binary = [
        ("Atan2", Binary(|y, x| y.map("atan2", &[x]))),
        ("Xlogy", Binary(|x, y| (x * y.ln()).unless(x.eq(0.0), 0.0))),
        ("Xlog1py", Binary(|x, y| (x * y.ln_1p()).unless(x.eq(0.0), 0.0))),
    ];
    binary.into_iter().for_each(|(ops, lower)| rules.add(ops, lower.on(FLOATS)));
    let gradients = [
        ("InvGrad ReciprocalGrad", Binary(|y, dy| -dy * (y * y))),
        ("SqrtGrad", Binary(|y, dy| dy * 0.5 / y)),
        ("RsqrtGrad", Binary(|y, dy| dy * y * -0.5 * (y * y))),
        ("SigmoidGrad", Binary(|y, dy| dy * y * (-y + 1.0))),
        ("TanhGrad", Binary(|y, dy| dy * (-(y * y) + 1.0))),
    ];
    gradients.into_iter().for_each(|(ops, lower)| rules.add(ops, lower.on(FLOATS).alike(2)));
}
