//! The gradients of products and solvers.

use tenon_abi::{Gradient, Result, ensure};

use crate::term::{Gradients, Term, Terms, missing, to};

/// `a` times `b`, either of which may be its adjoint.
fn product<'g>(a: (Term<'g>, bool), b: (Term<'g>, bool)) -> Term<'g> {
    a.0.with("BatchMatMulV2", &[b.0], &[("adj_x", a.1.into()), ("adj_y", b.1.into())])
}

/// The gradients for the operands of a product, given how to multiply and which were flipped.
fn operands<'g>(
    [a, b, dy]: [Term<'g>; 3],
    [flips_a, flips_b]: [bool; 2],
    times: impl Fn((Term<'g>, bool), (Term<'g>, bool)) -> Term<'g>,
) -> [Term<'g>; 2] {
    [
        if flips_a { times((b, flips_b), (dy, true)) } else { times((dy, false), (b, !flips_b)) },
        if flips_b { times((dy, true), (a, flips_a)) } else { times((a, !flips_a), (dy, false)) },
    ]
}

pub fn of<'g>(g: &'g Gradient) -> Gradients {
    let (op, x, y, dy) = (g.node.op(), g.x(0), g.y(0), g.dy(0));
    let is_adjoint = g.attr("adjoint").unwrap_or(false);
    // The gradient for a matrix whose inverse, times something, gave `y`.
    let against = |d| {
        -if is_adjoint { product((y, false), (d, true)) } else { product((d, false), (y, true)) }
    };
    let inverse_adjoint = || x.with("MatrixInverse", &[], &[("adjoint", true.into())]);
    let per_matrix =
        |term: Term<'g>| term.zip("ExpandDims", g.int(-1)).zip("ExpandDims", g.int(-1));
    match op {
        "MatMul" => {
            let flips = [g.attr("transpose_a")?, g.attr("transpose_b")?];
            to(operands([x.conj(), g.x(1).conj(), dy], flips, |a, b| {
                a.0.with(
                    "MatMul",
                    &[b.0],
                    &[("transpose_a", a.1.into()), ("transpose_b", b.1.into())],
                )
            }))
        }
        "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => {
            let [da, db] = operands([x, g.x(1), dy], [g.attr("adj_x")?, g.attr("adj_y")?], product);
            to([da.unbroadcast(0, 2), db.unbroadcast(1, 2)])
        }
        "Einsum" => {
            to((0..g.inputs.len()).map(|input| einsum(g, input)).collect::<Result<Vec<_>>>()?)
        }
        "Cross" => to([g.x(1).zip("Cross", dy), dy.zip("Cross", x)]),
        "MatrixInverse" => to([against(product((y, true), (dy, false)))]),
        "MatrixDeterminant" => to([per_matrix(dy * y.conj()) * inverse_adjoint()]),
        "LogMatrixDeterminant" => to([per_matrix(g.dy(1)) * inverse_adjoint()]),
        "MatrixSolve" => {
            let d_rhs = x.with(op, &[dy], &[("adjoint", (!is_adjoint).into())]);
            to([against(d_rhs), d_rhs])
        }
        "MatrixTriangularSolve" => {
            let is_lower: bool = g.attr("lower")?;
            let d_rhs =
                x.with(op, &[dy], &[("adjoint", (!is_adjoint).into()), ("lower", is_lower.into())]);
            let band = if is_lower { [-1, 0] } else { [0, -1] }.map(|count| g.int(count));
            to([
                against(d_rhs).with("MatrixBandPart", &band, &[]).unbroadcast(0, 2),
                d_rhs.unbroadcast(1, 2),
            ])
        }
        _ => missing(g),
    }
}

/// An operand's gradient is the same equation, solved for that operand.
fn einsum<'g>(g: &'g Gradient, input: usize) -> Result<Term<'g>> {
    let equation: String = g.attr("equation")?;
    let (terms, result) = equation.split_once("->").unwrap_or_default();
    let terms: Vec<&str> = terms.split(',').collect();
    let fits = terms.len() == g.inputs.len() && terms.len() <= 2;
    ensure!(fits, "{equation:?} does not fit the operands");
    let (x, own, other) = (g.x(input), terms[input], terms.get(1 - input));
    let einsum = |first: Term<'g>, rest: &[_], text: String| {
        first.with("Einsum", rest, &[("equation", text.as_str().into())])
    };
    let given = other.map_or(result.to_owned(), |other| format!("{result},{other}"));
    let others: Vec<_> = other.map(|_| g.x(1 - input).conj()).into_iter().collect();

    let is_plain = |letter| given.contains(letter) && own.matches(letter).count() == 1;
    if !equation.contains('.') && own.chars().all(is_plain) {
        return Ok(einsum(g.dy(0), &others, format!("{given}->{own}")));
    }
    // Otherwise broadcasting is undone first, and then any sums and diagonals of the operand's own.
    let is_first = |&(at, letter): &(usize, char)| letter != '.' && own.find(letter) == Some(at);
    let letters: String = own
        .char_indices()
        .filter(is_first)
        .map(|pair| pair.1)
        .filter(|&c| given.contains(c))
        .collect();
    let wanted = einsum(x, &[], format!("{own}->...{letters}")).map("Shape");
    let summed = einsum(g.dy(0), &others, format!("{given}->...{letters}")).summed_to(wanted);
    Ok(einsum(summed, &[x.map("OnesLike")], format!("...{letters},{own}->{own}")))
}
