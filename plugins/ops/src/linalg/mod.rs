//! Products, factorisations and solvers of matrices, which may come in batches.

mod gradient;

use tenon_abi::{Dim, Infer, Registrar, Result, bail};
use tenon_geometry::{Equation, Label};

use crate::define::{REAL, define, unchanged};
use crate::dims;
use crate::rules::known;

const ADJOINTS: &str =
    "adj_x: bool = false; adj_y: bool = false; grad_x: bool = false; grad_y: bool = false";
const FIELD: &str = "T: {half, float, double, complex64, complex128}";
const ADJOINT: &str = "adjoint: bool = false";
const FULL: &str = "full_matrices: bool = false";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, gradient::of;
        MatMul "(a: T, b: T) -> (product: T)"
            ["transpose_a: bool = false; transpose_b: bool = false",
             "T: {half, bfloat16, float, double, int32, int64, uint8, uint16, uint32, uint64,
              complex64, complex128}", "grad_a: bool = false; grad_b: bool = false"] => matmul;
        BatchMatMul "(x: T, y: T) -> (output: T)"
            ["T: {half, bfloat16, float, double, int32, int64, complex64, complex128}", ADJOINTS]
            => batch_matmul;
        BatchMatMulV2 "(x: T, y: T) -> (output: T)"
            ["T: {half, bfloat16, float, double, int16, int32, int64, uint8, uint16, uint32,
              uint64, complex64, complex128}", ADJOINTS] => batch_matmul;
        BatchMatMulV3 "(x: Ta, y: Tb) -> (output: Tout)"
            ["Ta: {half, bfloat16, float, double, uint8, int8, int16, int32, int64, complex64,
              complex128}",
             "Tb: {half, bfloat16, float, double, uint8, int8, int16, int32, int64, complex64,
              complex128}",
             "Tout: {half, bfloat16, float, double, int16, int32, int64, complex64, complex128}",
             ADJOINTS] => batch_matmul;
        Einsum "(inputs: N * T) -> (output: T)"
            ["equation: string; N: int >= 1; T: type"] => einsum;
        Cross "(a: T, b: T) -> (product: T)" [REAL] => unchanged;

        Cholesky "(input: T) -> (output: T)" [FIELD] => unchanged;
        Lu "(input: T) -> (lu: T, p: output_idx_type)"
            [FIELD, "output_idx_type: {int32, int64} = int32"] => lu;
        Qr "(input: T) -> (q: T, r: T)" [FULL, FIELD] => qr;
        Svd "(input: T) -> (s: T, u: T, v: T)" ["compute_uv: bool = true", FULL, FIELD] => svd;
        SelfAdjointEigV2 "(input: T) -> (e: T, v: T)" ["compute_v: bool = true", FIELD] => eigen;
        MatrixInverse "(input: T) -> (output: T)" [ADJOINT, FIELD] => unchanged;
        MatrixDeterminant "(input: T) -> (output: T)" [FIELD] => determinant;
        LogMatrixDeterminant "(input: T) -> (sign: T, log_abs_determinant: T)"
            [FIELD] => determinant;
        MatrixSolve "(matrix: T, rhs: T) -> (output: T)" [ADJOINT, FIELD] => solution;
        MatrixSolveLs "(matrix: T, rhs: T, l2_regularizer: double) -> (output: T)"
            [FIELD, "fast: bool = true"] => solution;
        MatrixTriangularSolve "(matrix: T, rhs: T) -> (output: T)"
            ["lower: bool = true", ADJOINT,
             "T: {half, bfloat16, float, double, complex64, complex128}"] => solution;
    }
}

/// An input's batch dimensions, rows and columns.
fn matrices<'a>(op: &Infer<'a>, input: usize) -> Result<(&'a [Dim], Dim, Dim)> {
    match known(op.dims(input))? {
        &[ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
        dims => bail!(InvalidArgument, "input {input} must hold matrices, not be {dims:?}"),
    }
}

fn set_batch(op: &mut Infer, output: usize, batch: &[Dim], each: &[Dim]) -> Result<()> {
    op.set_shape(output, [batch, each].concat())
}

fn smaller(a: Dim, b: Dim) -> Dim {
    if a == b || (a.value().is_some() && b.value().is_some()) { a.min(b) } else { Dim::UNKNOWN }
}

pub fn matmul(op: &mut Infer) -> Result<()> {
    let (a, b) = (dims::ranked::<2>(op, 0)?, dims::ranked::<2>(op, 1)?);
    let (flip_a, flip_b): (bool, bool) = (op.attr("transpose_a")?, op.attr("transpose_b")?);
    dims::merge(a[usize::from(!flip_a)], b[usize::from(flip_b)])?;
    op.set_shape(0, [a[usize::from(flip_a)], b[usize::from(!flip_b)]])
}

fn batch_matmul(op: &mut Infer) -> Result<()> {
    let ((x, x_rows, x_columns), (y, y_rows, y_columns)) = (matrices(op, 0)?, matrices(op, 1)?);
    let (rows, x_inner) = if op.attr("adj_x")? { (x_columns, x_rows) } else { (x_rows, x_columns) };
    let (y_inner, columns) =
        if op.attr("adj_y")? { (y_columns, y_rows) } else { (y_rows, y_columns) };
    dims::merge(x_inner, y_inner)?;
    set_batch(op, 0, &dims::broadcast(op, x, y)?, &[rows, columns])
}

fn einsum(op: &mut Infer) -> Result<()> {
    let shapes = (0..op.inputs.len()).map(|input| op.dims(input)).collect::<Option<Vec<_>>>();
    let Some(shapes) = shapes else { return Ok(()) };
    let ranks: Vec<usize> = shapes.iter().map(|dims| dims.len()).collect();
    let equation = Equation::parse(&op.attr::<String>("equation")?, &ranks)?;
    let size = |label: &Label| {
        let axes = equation.inputs.iter().flatten().zip(shapes.iter().copied().flatten());
        let mut sizes = axes.filter(|(other, _)| *other == label).map(|(_, &size)| size);
        let first = sizes.next().unwrap_or(Dim::UNKNOWN);
        sizes.try_fold(first, |a, b| match label {
            Label::Letter(_) => dims::merge(a, b),
            Label::Broadcast(_) => Ok(dims::broadcast(op, &[a], &[b])?[0]),
        })
    };
    let shape = equation.output.iter().map(size).collect::<Result<Vec<_>>>()?;
    op.set_shape(0, shape)
}

fn lu(op: &mut Infer) -> Result<()> {
    let (batch, rows, _) = matrices(op, 0)?;
    set_batch(op, 1, batch, &[rows])?;
    unchanged(op)
}

fn qr(op: &mut Infer) -> Result<()> {
    let (batch, rows, columns) = matrices(op, 0)?;
    let inner = if op.attr("full_matrices")? { rows } else { smaller(rows, columns) };
    set_batch(op, 0, batch, &[rows, inner])?;
    set_batch(op, 1, batch, &[inner, columns])
}

fn svd(op: &mut Infer) -> Result<()> {
    let (batch, rows, columns) = matrices(op, 0)?;
    let (rank, full) = (smaller(rows, columns), op.attr("full_matrices")?);
    if op.attr("compute_uv")? {
        set_batch(op, 1, batch, &[rows, if full { rows } else { rank }])?;
        set_batch(op, 2, batch, &[columns, if full { columns } else { rank }])?;
    }
    set_batch(op, 0, batch, &[rank])
}

fn eigen(op: &mut Infer) -> Result<()> {
    let (batch, rows, columns) = matrices(op, 0)?;
    if op.attr("compute_v")? {
        set_batch(op, 1, batch, &[rows, columns])?;
    }
    set_batch(op, 0, batch, &[rows])
}

fn determinant(op: &mut Infer) -> Result<()> {
    let (batch, ..) = matrices(op, 0)?;
    (0..op.outputs.len()).try_for_each(|output| set_batch(op, output, batch, &[]))
}

fn solution(op: &mut Infer) -> Result<()> {
    let ((matrix, _, unknowns), (rhs, _, columns)) = (matrices(op, 0)?, matrices(op, 1)?);
    set_batch(op, 0, &dims::broadcast(op, matrix, rhs)?, &[unknowns, columns])
}
