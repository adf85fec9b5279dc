//! Writes the `Einsum`s of dense and attention layers as matrix products, which other passes know.

use tenon_abi::{DType, Dim, Node, Output};
use tenon_geometry::{Equation, Label};
use tenon_patterns::Site;

use crate::transposes::transpose;
use crate::views;

/// Two operands and a result, each with a label for every axis.
struct Contraction {
    operands: [Output; 2],
    left: Vec<Label>,
    right: Vec<Label>,
    result: Vec<Label>,
}

pub(crate) fn lower(site: &Site) -> Option<Output> {
    let operands = site.inputs_of(&["Einsum"]).filter(|_| site.dtype(site.value) == DType::F32)?;
    let (left_dims, right_dims) = (site.dims(operands[0])?, site.dims(operands[1])?);
    let text: String = site.node.attr("equation").ok()?;
    let parsed = Equation::parse(&text, &[left_dims.len(), right_dims.len()]).ok()?;
    let ([left, right], result) = (<[Vec<Label>; 2]>::try_from(parsed.inputs).ok()?, parsed.output);
    let repeats =
        |labels: &&Vec<Label>| (0..labels.len()).any(|i| labels[..i].contains(&labels[i]));
    // `Einsum` does not broadcast a letter, as a batched product would.
    let agrees = |(&label, dim): (&Label, &Dim)| {
        position(&right, label).is_none_or(|axis| right_dims[axis] == *dim)
    };
    if [&left, &right, &result].iter().any(repeats) || !left.iter().zip(left_dims).all(agrees) {
        return None;
    }
    let equation = Contraction { operands, left, right, result };
    dense(site, &equation).or_else(|| batched(site, &equation))
}

fn position(labels: &[Label], label: Label) -> Option<usize> {
    labels.iter().position(|&other| other == label)
}

/// `rows summed, summed columns -> rows columns` with constant weights; each part may be many axes.
fn dense(site: &Site, equation: &Contraction) -> Option<Output> {
    let [x, weights] = equation.operands;
    let weights = site.constant(weights).filter(|weights| !weights.is_empty())?;
    let rows = equation.left.iter().take_while(|label| !equation.right.contains(label)).count();
    let (row_labels, summed) = equation.left.split_at(rows);
    let columns = equation.right.strip_prefix(summed)?;
    if rows == 0 || equation.result != [row_labels, columns].concat() {
        return None;
    }
    let (summed, columns) = weights.shape().split_at(summed.len());
    let (depth, width) = (summed.iter().product(), columns.iter().product());
    let shape = (site.call("Shape", &[x]), DType::I32);
    let reshaped = |x, tail: &[usize]| {
        let tail: Vec<i64> = tail.iter().map(|&size| size as i64).collect();
        Some(site.call("Reshape", &[x, views::with_tail(site, shape, rows, &tail)?]))
    };
    let x = if summed.len() == 1 { x } else { reshaped(x, &[depth])? };
    let matrix = site.add_constant(weights.clone().reshaped(&[depth, width]).ok()?);
    let product = site.call("BatchMatMulV2", &[x, matrix]);
    if columns.len() == 1 { Some(product) } else { reshaped(product, columns) }
}

/// Any number of batch axes, and one each of rows, columns and summed axes, in any order.
fn batched(site: &Site, equation: &Contraction) -> Option<Output> {
    let Contraction { operands, left, right, result } = equation;
    let only = |labels: &[Label], absent_from: &[Label]| {
        let mut found = labels.iter().filter(|label| !absent_from.contains(label));
        found.next().copied().filter(|_| found.next().is_none())
    };
    let (row, column, summed) = (only(left, right)?, only(right, left)?, only(left, result)?);
    let batch: Vec<Label> = result.iter().copied().filter(|&l| l != row && l != column).collect();
    let arrange = |x, from: &[Label], to: &[Label]| {
        let order: Vec<usize> = to.iter().map(|&l| position(from, l)).collect::<Option<_>>()?;
        (order.len() == from.len() && summed != row).then(|| transpose(site, x, &order))
    };
    let with_batch = |last: [Label; 2]| [&batch[..], &last].concat();
    // Attention's scores have the second operand's axis first; this spares transposing them.
    let is_swapped = position(result, column)? < position(result, row)?;
    let mut sides = [(operands[0], left, row), (operands[1], right, column)];
    sides.rotate_left(usize::from(is_swapped));
    let [(a, a_labels, row), (b, b_labels, column)] = sides;
    let a = arrange(a, a_labels, &with_batch([row, summed]))?;
    let b = arrange(b, b_labels, &with_batch([summed, column]))?;
    arrange(site.add(Node::new("BatchMatMulV2", &[a, b])), &with_batch([row, column]), result)
}
