//! The main diagonals and the bands of matrices.

use tenon_abi::{DType, Node, Result, TensorInfo, ensure};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{Rule, Rules};

pub fn register(rules: &mut Rules) {
    let flat = One(|op| {
        ensure!(op[0].rank() > 0, "a scalar is no diagonal");
        let (len, shape) = (op[0].len(), op.shape()?);
        Ok(set_diagonal(op.program.zeros(op[0].dtype(), &[len, len]), op[0].reshape(&[len]))
            .reshape(&shape))
    });
    rules.add("Diag", flat);
    let flat_part = One(|op| {
        let shape = op.shape()?;
        Ok(diagonal(op[0].reshape(&[shape.iter().product(); 2])).reshape(&shape))
    });
    rules.add("DiagPart", flat_part);

    let make = One(|op| {
        let filler = if op.is("MatrixDiag") { op[0].like(0.0) } else { op.scalar(4)? };
        Ok(set_diagonal(filler.broadcast(&op.shape()?), op[0]))
    });
    let main_only = |rule: Rule| rule.unless(|_, inputs| is_off_main(inputs.get(1).copied()));
    rules.add("MatrixDiag MatrixDiagV2 MatrixDiagV3", main_only(make.knowing(&[1, 2, 3])));
    let part = One(|op| Ok(diagonal(op[0]))).knowing(&[1]);
    rules.add("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3", main_only(part));
    let set = One(|op| {
        ensure!(op[0].rank() >= 2, "expected matrices, not the shape {:?}", op[0].shape());
        let expected = diagonal(op[0]).shape();
        ensure!(op[1].shape() == expected, "the diagonal must have the shape {expected:?}");
        Ok(set_diagonal(op[0], op[1]))
    });
    let objection = |_: &Node, inputs: &[&TensorInfo]| is_off_main(inputs.get(2).copied());
    rules.add("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", set.knowing(&[2]).unless(objection));
    rules.add("MatrixBandPart", One(band).knowing(&[1, 2]));
}

/// Objects to the input `k`, if the op has one, unless it is sure to be zero.
fn is_off_main(k: Option<&TensorInfo>) -> Option<&'static str> {
    let is_main = k?.values().is_some_and(|values| values.iter().all(|k| k.value() == Some(0)));
    (!is_main).then_some("only the main diagonal has a translation to XLA")
}

/// How far each element of these matrices is to the right of the main diagonal.
fn offsets(x: Value) -> Value {
    let matrix = &x.shape()[x.rank() - 2..];
    x.program.iota(DType::I64, matrix, 1) - x.program.iota(DType::I64, matrix, 0)
}

fn diagonal(x: Value) -> Value {
    let shape = x.shape();
    let (batch, &[rows, columns]) =
        shape.split_last_chunk().expect("the shape function saw matrices");
    let mut ranges: Vec<_> = batch.iter().map(|&size| [0, size, 1]).collect();
    ranges.push([0, rows.min(columns), columns + 1]);
    x.reshape(&[batch, &[rows * columns]].concat()).slice(&ranges)
}

fn set_diagonal<'p>(x: Value<'p>, diagonal: Value<'p>) -> Value<'p> {
    let (rank, mut amounts) = (diagonal.rank(), vec![[0; 3]; diagonal.rank()]);
    amounts[rank - 1][1] = x.shape()[x.rank() - 2] as i64 - diagonal.shape()[rank - 1] as i64;
    offsets(x).eq(0.0).select(diagonal.pad(x.like(0.0), &amounts).expand(rank), x)
}

fn band<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, lower, upper) = (op[0], op.int(1)?, op.int(2)?);
    let fits = x
        .shape()
        .last_chunk()
        .is_some_and(|&[rows, columns]| lower <= rows as i64 && upper <= columns as i64);
    ensure!(fits, "matrices of shape {:?} have no band from {lower} to {upper}", x.shape());
    let reach = |count: i64| if count < 0 { f64::INFINITY } else { count as f64 };
    let offsets = offsets(x);
    Ok((offsets.ge(-reach(lower)) & offsets.le(reach(upper))).select(x, 0.0))
}
