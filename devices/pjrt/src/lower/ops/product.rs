//! Products of matrices and tensors, and triangular systems.

use tenon_abi::{DType, Result, ensure};
use tenon_geometry::{Equation, Label};

use crate::element::widened;
use crate::hlo::{Type, Value, list};
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{FLOATS, NUMBERS, REALS, Rules};

pub fn register(rules: &mut Rules) {
    let products = "MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3";
    rules.add(products, One(multiply).on(NUMBERS).narrow());
    rules.add(
        "Einsum",
        One(einsum).on(NUMBERS).narrow().unless(|node, _| {
            let equation: String = node.attr("equation").ok()?;
            let repeats = |term: &str| {
                term.char_indices().any(|(at, label)| label != '.' && term[..at].contains(label))
            };
            equation
                .split([',', '-', '>'])
                .any(repeats)
                .then_some("XLA has no products along diagonals")
        }),
    );
    rules.add("Cross", One(cross).on(REALS).alike(2));
    rules.add("MatrixTriangularSolve", One(solve_triangular).on(FLOATS));
}

/// The attribute that says how exactly a product or a convolution multiplies.
pub fn precision(op: &Op) -> String {
    format!(
        "precision_config = [{}]",
        list([0, 1].map(|_| format!("#stablehlo<precision {}>", op.target.precision)))
    )
}

/// A tensor with a label for each axis.
struct Labelled<'p> {
    value: Value<'p>,
    labels: Vec<Label>,
}

impl<'p> Labelled<'p> {
    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn size(&self, label: &Label) -> Option<usize> {
        self.axis(label).map(|axis| self.value.shape()[axis])
    }

    /// Sums over the axes whose labels are not wanted.
    fn keeping(&self, is_wanted: impl Fn(&Label) -> bool) -> Self {
        let axes: Vec<usize> =
            (0..self.labels.len()).filter(|&axis| !is_wanted(&self.labels[axis])).collect();
        let (labels, dtype) =
            (self.labels.iter().copied().filter(is_wanted).collect(), self.value.dtype());
        match axes[..] {
            [] => Self { value: self.value, labels },
            _ => {
                Self { value: self.value.convert(widened(dtype)).sum(&axes).convert(dtype), labels }
            }
        }
    }

    /// Drops the axes that only stretch to the other's, so that nothing is copied to broadcast.
    fn beside(&self, other: &Self) -> Self {
        let stretches = |label: &Label| {
            matches!(label, Label::Broadcast(_))
                && self.size(label) == Some(1)
                && other.size(label).is_some_and(|size| size != 1)
        };
        let labels: Vec<Label> =
            self.labels.iter().copied().filter(|label| !stretches(label)).collect();
        let shape: Vec<usize> = labels.iter().filter_map(|label| self.size(label)).collect();
        Self { value: self.value.reshape(&shape), labels }
    }

    /// XLA's library for the CPU reads a second operand slowly if its last axis is summed, as with
    /// an embedding table that scores words. It may be cheaper to swap, and transpose the result.
    fn goes_before(&self, other: &Self, summed: &[Label]) -> bool {
        let count = |of: &Self, is_counted: &dyn Fn(&Label) -> bool| {
            let counted = of.labels.iter().filter(|label| is_counted(label));
            counted.filter_map(|label| of.size(label)).fold(1, usize::saturating_mul)
        };
        let rows = count(other, &|label| self.axis(label).is_none());
        let columns = count(self, &|label| other.axis(label).is_none());
        let inner = count(self, &|label| summed.contains(label));
        self.labels.last().is_some_and(|last| summed.contains(last)) && rows < columns.min(inner)
    }

    fn arranged(&self, order: &[Label]) -> Value<'p> {
        self.value.transpose(&Vec::from_iter(order.iter().filter_map(|label| self.axis(label))))
    }
}

/// Multiplies, and sums over every label that is not in `output`.
fn contract<'p>(
    op: &Op<'p>,
    a: Labelled<'p>,
    b: Labelled<'p>,
    output: &[Label],
) -> Result<Value<'p>> {
    let (a, b) = (a.beside(&b), b.beside(&a));
    let is_used =
        |label: &Label, other: &Labelled| output.contains(label) || other.axis(label).is_some();
    let (a, b) = (a.keeping(|label| is_used(label, &b)), b.keeping(|label| is_used(label, &a)));
    let shared: Vec<Label> =
        a.labels.iter().copied().filter(|label| b.axis(label).is_some()).collect();
    let agree = shared.iter().all(|label| a.size(label) == b.size(label));
    ensure!(agree, "cannot multiply {:?} by {:?}", op[0].shape(), op[1].shape());

    let (batch, summed): (Vec<Label>, Vec<Label>) =
        shared.iter().partition(|label| output.contains(label));
    let (a, b) = if op.target.is_cpu && b.goes_before(&a, &summed) { (b, a) } else { (a, b) };
    let axes =
        |of: &Labelled, labels: &[Label]| list(labels.iter().filter_map(|label| of.axis(label)));
    let attrs = format!(
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{}], \
         rhs_batching_dimensions = [{}], lhs_contracting_dimensions = [{}], \
         rhs_contracting_dimensions = [{}]>, {}",
        axes(&a, &batch),
        axes(&b, &batch),
        axes(&a, &summed),
        axes(&b, &summed),
        precision(op),
    );
    let own = a.labels.iter().chain(&b.labels).filter(|label| !shared.contains(label));
    let labels: Vec<Label> = batch.iter().chain(own).copied().collect();
    let shape = labels.iter().filter_map(|label| a.size(label).or(b.size(label))).collect();
    let ty = Type { dtype: widened(a.value.dtype()), shape };
    let value = op.program.op("dot_general", &[a.value, b.value], &attrs, ty);
    Ok(Labelled { value, labels }.arranged(output))
}

fn multiply<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let [rows, inner, columns] = [b'i', b'k', b'j'].map(Label::Letter);
    let labels = |rank: usize, last: [Label; 2]| {
        Vec::from_iter((0..rank - 2).rev().map(Label::Broadcast).chain(last))
    };
    let operand = |input: usize, mut last: [Label; 2]| {
        let mut value = op[input].convert(op.outputs[0].dtype);
        ensure!(value.rank() >= 2, "cannot multiply a tensor of shape {:?}", value.shape());
        if op.attr(["adj_x", "adj_y"][input]) == Ok(true) {
            value = value.conjugate();
            last.reverse();
        } else if op.attr(["transpose_a", "transpose_b"][input]) == Ok(true) {
            last.reverse();
        }
        Ok(Labelled { value, labels: labels(value.rank(), last) })
    };
    let (a, b) = (operand(0, [rows, inner])?, operand(1, [inner, columns])?);
    let [first, second] = [0, 1].map(|input| op[input].shape()[..op[input].rank() - 2].to_vec());
    ensure!(
        first == second || !op.is("BatchMatMul"),
        "the batches {first:?} and {second:?} differ"
    );
    contract(op, a, b, &labels(op[0].rank().max(op[1].rank()), [rows, columns]))
}

fn einsum<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let ranks: Vec<usize> = op.inputs.iter().map(|input| input.rank()).collect();
    let Equation { inputs, output } = Equation::parse(&op.attr::<String>("equation")?, &ranks)?;
    let operand = |input: usize| Labelled { value: op[input], labels: inputs[input].clone() };
    match inputs.len() {
        1 => Ok(operand(0).keeping(|label| output.contains(label)).arranged(&output)),
        _ => contract(op, operand(0), operand(1), &output),
    }
}

fn cross<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let shape = op[0].shape();
    ensure!(shape.last() == Some(&3), "expected vectors of 3 elements, not {shape:?}");
    let last = shape.len() - 1;
    let part = |input: usize, at: usize| op[input].pick(last, at % 3);
    let parts = [1, 2, 3].map(|at| part(0, at) * part(1, at + 1) - part(0, at + 1) * part(1, at));
    Ok(Value::stack(&parts, last))
}

fn solve_triangular<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let shape = op.shape()?;
    let mut square = shape.clone();
    square[shape.len() - 1] = shape[shape.len() - 2];
    let (matrix, sides) = (op[0].broadcast(&square), op[1].broadcast(&shape));
    let [rows, columns] =
        [2, 1].map(|back| op.program.iota(DType::I64, &square, shape.len() - back));
    op.forbid(rows.eq(columns) & matrix.eq(0.0), "the matrix is not invertible");
    let attrs = format!(
        "left_side = true, lower = {}, unit_diagonal = false, transpose_a = #stablehlo<transpose {}>",
        op.attr::<bool>("lower")?,
        if op.attr("adjoint")? { "TRANSPOSE" } else { "NO_TRANSPOSE" },
    );
    Ok(op.program.op("triangular_solve", &[matrix, sides], &attrs, sides.ty()))
}
