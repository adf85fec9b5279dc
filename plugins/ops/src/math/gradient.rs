//! The gradients of elementwise ops.

use std::f64::consts::{FRAC_2_SQRT_PI, TAU};

use tenon_abi::Gradient;

use crate::term::{Gradients, Term, Terms, missing, none, to};

pub fn of<'g>(g: &'g Gradient) -> Gradients {
    let (x, y, dy) = (g.x(0), g.y(0), g.dy(0));
    if let Some(slope) = slope(g, x, y) {
        return to([dy * slope.conj()]);
    } else if let Some([dx, dw]) =
        (g.inputs.len() == 2).then(|| partials(g, [x, g.x(1)], y, dy)).flatten()
    {
        return to([dx.unbroadcast(0, 0), dw.unbroadcast(1, 0)]);
    }
    let complex =
        |re: Term<'g>, im| re.with("Complex", &[im], &[("Tout", g.inputs[0].dtype.into())]);
    match g.node.op() {
        "Neg" => to([-dy]),
        "Sqrt" | "Rsqrt" | "Inv" | "Reciprocal" => to([y.zip(&format!("{}Grad", g.node.op()), dy)]),
        "Sigmoid" | "Tanh" => to([y.conj().zip(&format!("{}Grad", g.node.op()), dy)]),
        "InvGrad" | "ReciprocalGrad" => {
            to([dy * -2.0 * (x * g.x(1)).conj(), x.zip("ReciprocalGrad", dy)])
        }
        "SqrtGrad" => to([-(dy / x).conj() * y, dy / x * 0.5]),
        "RsqrtGrad" => to([dy * -1.5 * (x * x * g.x(1)).conj(), x.zip("RsqrtGrad", dy)]),
        "SigmoidGrad" => {
            to([dy * (g.x(1) * (1.0 - x * 2.0)).conj(), x.conj().zip("SigmoidGrad", dy)])
        }
        "TanhGrad" => to([dy * -2.0 * (x * g.x(1)).conj(), x.conj().zip("TanhGrad", dy)]),
        "AddN" | "AccumulateNV2" => to(g.inputs.iter().map(|_| dy)),
        "ClipByValue" => {
            let (below, above, zero) =
                (x.zip("Less", g.x(1)), x.zip("Greater", g.x(2)), g.number(0.0));
            let [low, high] = [(1, below), (2, above)]
                .map(|(bound, is_past)| is_past.select(dy, zero).summed_to(g.shape(bound)));
            to([below.zip("LogicalOr", above).select(zero, dy), low, high])
        }
        "Conj" => to([dy.map("Conj")]),
        "Real" => to([complex(dy, dy.map("ZerosLike"))]),
        "Imag" => to([complex(dy.map("ZerosLike"), dy)]),
        "ComplexAbs" => to([dy.as_number() * x.map("Sign")]),
        "Angle" => to([complex(dy.map("ZerosLike"), dy) / x.conj()]),
        "Cast" if g.inputs[0].dtype.is_float() || g.inputs[0].dtype.is_complex() => {
            to([dy.as_number()])
        }
        "Sign" => to([x.map("ZerosLike")]),
        "FakeQuantWithMinMaxArgs" => to([dy.like(
            "FakeQuantWithMinMaxArgsGradient",
            &[x],
            &["min", "max", "num_bits", "narrow_range"],
        )]),
        op @ ("FakeQuantWithMinMaxVars" | "FakeQuantWithMinMaxVarsPerChannel") => {
            let all = dy.like(
                &format!("{op}Gradient"),
                &[x, g.x(1), g.x(2)],
                &["num_bits", "narrow_range"],
            );
            to([0, 1, 2].map(|index| all.sibling(index)))
        }
        "QuantizeAndDequantizeV2" | "QuantizeAndDequantizeV3" => to([dy]),
        "Cast" | "Floor" | "Ceil" | "Round" | "Rint" | "FloorDiv" | "TruncateDiv" | "Range"
        | "LinSpace" => none(g),
        _ => missing(g),
    }
}

/// The derivative of a function of one variable, given its argument and its value.
fn slope<'g>(g: &'g Gradient, x: Term<'g>, y: Term<'g>) -> Option<Term<'g>> {
    let square = |x: Term<'g>| x.map("Square");
    Some(match g.node.op() {
        "Abs" => x.map("Sign"),
        "Square" => x * 2.0,
        "Exp" => y,
        "Expm1" => x.map("Exp"),
        "Log" => x.map("Reciprocal"),
        "Log1p" => (x + 1.0).map("Reciprocal"),
        "Sin" => x.map("Cos"),
        "Cos" => -x.map("Sin"),
        "Tan" => square(y) + 1.0,
        "Sinh" => x.map("Cosh"),
        "Cosh" => x.map("Sinh"),
        "Asin" => (1.0 - square(x)).map("Rsqrt"),
        "Acos" => -(1.0 - square(x)).map("Rsqrt"),
        "Atan" => (1.0 + square(x)).map("Reciprocal"),
        "Asinh" => y.map("Cosh").map("Reciprocal"),
        "Acosh" => y.map("Sinh").map("Reciprocal"),
        "Atanh" => (1.0 - square(x)).map("Reciprocal"),
        "Erf" => (-square(x)).map("Exp") * FRAC_2_SQRT_PI,
        "Erfc" => (-square(x)).map("Exp") * -FRAC_2_SQRT_PI,
        "Erfinv" => square(y).map("Exp") / FRAC_2_SQRT_PI,
        "Ndtri" => (square(y) * 0.5).map("Exp") * TAU.sqrt(),
        "Lgamma" => x.map("Digamma"),
        "Digamma" => g.number(1.0).zip("Polygamma", x),
        "BesselI0" => x.map("BesselI1"),
        "BesselI0e" => x.map("BesselI1e") - x.map("Sign") * y,
        _ => return None,
    })
}

/// The gradients for `a` and `b` of `y`, before broadcasting is undone.
fn partials<'g>(
    g: &'g Gradient,
    [a, b]: [Term<'g>; 2],
    y: Term<'g>,
    dy: Term<'g>,
) -> Option<[Term<'g>; 2]> {
    let zero = || g.number(0.0);
    let is_set = || a.zip("NotEqual", zero()).as_number();
    let chosen = |is_first: Term<'g>| [is_first.select(dy, zero()), is_first.select(zero(), dy)];
    let times = |slopes: [Term<'g>; 2]| slopes.map(|slope| dy * slope.conj());
    Some(match g.node.op() {
        "Add" | "AddV2" => [dy, dy],
        "Sub" => [dy, -dy],
        "Mul" => times([b, a]),
        "MulNoNan" => [dy.zip("MulNoNan", b.conj()), a.conj().zip("MulNoNan", dy)],
        "Div" | "RealDiv" => [dy / b.conj(), dy * (-y / b).conj()],
        "DivNoNan" => [dy.zip("DivNoNan", b.conj()), dy * (-y).zip("DivNoNan", b).conj()],
        "Xdivy" => times([is_set().zip("Xdivy", b), (-a).zip("Xdivy", b * b)]),
        "Xlogy" => times([is_set().zip("Xlogy", b), a.zip("Xdivy", b)]),
        "Xlog1py" => times([is_set().zip("Xlog1py", b), a.zip("Xdivy", b + 1.0)]),
        "FloorMod" => [dy, dy * -a.zip("FloorDiv", b)],
        "Mod" | "TruncateMod" => [dy, dy * -a.zip("TruncateDiv", b)],
        "Maximum" => chosen(a.zip("GreaterEqual", b)),
        "Minimum" => chosen(a.zip("LessEqual", b)),
        "SquaredDifference" => {
            let da = dy * 2.0 * (a - b);
            [da, -da]
        }
        "Pow" => {
            let has_log =
                a.zip(if g.inputs[0].dtype.is_complex() { "NotEqual" } else { "Greater" }, zero());
            times([b * a.zip("Pow", b - 1.0), y * has_log.select(a, g.number(1.0)).map("Log")])
        }
        "Atan2" => {
            let scaled = dy / (a * a + b * b);
            [scaled * b, -scaled * a]
        }
        "Complex" => {
            ["Real", "Imag"].map(|part| dy.with(part, &[], &[("Tout", g.inputs[0].dtype.into())]))
        }
        _ => return None,
    })
}
