//! Diagonals and bands.

use tenon_abi::{Dim, Infer, Registrar, Result, ensure};

use super::ANY;
use crate::define::{define, unchanged};
use crate::dims::{merge_all, scalar};
use crate::rules::known;

const NUMBERS: &str = "T: {bfloat16, half, float, double, int32, int64, complex64, complex128}";
const ALIGN: &str =
    "align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Diag "(diagonal: T) -> (output: T)" [NUMBERS] => |op| Ok(known(op.dims(0))?.repeat(2));
        DiagPart "(input: T) -> (diagonal: T)" [NUMBERS] => diag_part;
        MatrixBandPart "(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T)"
            [ANY, "Tindex: {int32, int64} = int64"] => unchanged;

        MatrixDiag "(diagonal: T) -> (output: T)" [ANY] => matrices;
        MatrixDiagV2 "(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T)
            -> (output: T)" [ANY] => matrices;
        MatrixDiagV3 "(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T)
            -> (output: T)" [ANY, ALIGN] => matrices;
        MatrixDiagPart "(input: T) -> (diagonal: T)" [ANY] => diagonals;
        MatrixDiagPartV2 "(input: T, k: int32, padding_value: T) -> (diagonal: T)"
            [ANY] => diagonals;
        MatrixDiagPartV3 "(input: T, k: int32, padding_value: T) -> (diagonal: T)"
            [ANY, ALIGN] => diagonals;
        MatrixSetDiag "(input: T, diagonal: T) -> (output: T)" [ANY] => unchanged;
        MatrixSetDiagV2 "(input: T, diagonal: T, k: int32) -> (output: T)" [ANY] => unchanged;
        MatrixSetDiagV3 "(input: T, diagonal: T, k: int32) -> (output: T)"
            [ANY, ALIGN] => unchanged;
    }
}

fn diag_part(op: &mut Infer) -> Result<Vec<Dim>> {
    let dims = known(op.dims(0))?;
    merge_all(&dims[..dims.len() / 2], &dims[dims.len() / 2..])
}

/// The lowest and the highest diagonal that the input `k` names.
fn band(op: &Infer) -> Result<(i64, i64)> {
    let k = if op.inputs.len() == 1 { vec![0] } else { known(op.integers(1))? };
    let (&lower, &upper) = known(k.first().zip(k.last()))?;
    ensure!(lower <= upper, "the diagonals {k:?} are out of order");
    Ok((lower, upper))
}

fn diagonals(op: &mut Infer) -> Result<Vec<Dim>> {
    let (batch, &[rows, columns]) = known(known(op.dims(0))?.split_last_chunk())?;
    let (lower, upper) = band(op)?;
    let longest = match (rows.value(), columns.value()) {
        (Some(rows), Some(columns)) => (rows + upper.min(0)).min(columns - lower.max(0)).into(),
        _ if rows == columns && lower <= 0 && upper >= 0 => rows,
        _ => Dim::UNKNOWN,
    };
    let count = (lower < upper).then_some(Dim::from(upper - lower + 1));
    Ok([batch, count.as_slice(), &[longest]].concat())
}

fn matrices(op: &mut Infer) -> Result<Vec<Dim>> {
    let (dims, (lower, upper)) = (known(op.dims(0))?, band(op)?);
    let batch = known(dims.len().checked_sub(if lower < upper { 2 } else { 1 }))?;
    let given = |input| if op.inputs.len() == 1 { Some(-1) } else { scalar(op, input).value() };
    let sides = match [given(2), given(3)] {
        [Some(-1), Some(-1)] if lower <= 0 && upper >= 0 => [dims[dims.len() - 1]; 2],
        sizes => sizes.map(|size| size.filter(|&size| size >= 0).map_or(Dim::UNKNOWN, Dim::from)),
    };
    Ok([&dims[..batch], &sides].concat())
}
