//! Transposing, reversing, rolling and padding.

use tenon_abi::{Dim, DimOp, Infer, PartialShape, Registrar, Result, ensure};
use tenon_geometry::axis;

use crate::define::{define, unchanged};
use crate::dims::spelled;
use crate::rules::{elements, known};

const PADDINGS: &str = "T: type; Tpaddings: {int32, int64} = int32";
const MIRROR: &str = "mode: {'REFLECT', 'SYMMETRIC'}";
const REVERSIBLE: &str = "T: {realnumbertype, bool, complex64, complex128, string}";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Transpose | ConjugateTranspose "(x: T, perm: Tperm) -> (y: T)"
            ["T: type; Tperm: {int32, int64} = int32"] => transpose;
        InvertPermutation "(x: T) -> (y: T)" ["T: {int32, int64} = int32"] => unchanged;
        Reverse "(tensor: T, dims: bool) -> (output: T)" [REVERSIBLE] => unchanged;
        ReverseV2 "(tensor: T, axis: Tidx) -> (output: T)"
            ["Tidx: {int32, int64} = int32", REVERSIBLE] => unchanged;
        ReverseSequence "(input: T, seq_lengths: Tlen) -> (output: T)"
            ["seq_dim: int; batch_dim: int = 0; T: type; Tlen: {int32, int64} = int64"]
            => unchanged;
        Roll "(input: T, shift: Tshift, axis: Taxis) -> (output: T)"
            ["T: type; Tshift: {int32, int64}; Taxis: {int32, int64}"] => unchanged;
        Pad "(input: T, paddings: Tpaddings) -> (output: T)" [PADDINGS] => |op| pad(op, DimOp::Add);
        PadV2 "(input: T, paddings: Tpaddings, constant_values: T) -> (output: T)"
            [PADDINGS] => |op| pad(op, DimOp::Add);
        MirrorPad "(input: T, paddings: Tpaddings) -> (output: T)"
            [PADDINGS, MIRROR] => |op| pad(op, DimOp::Add);
        MirrorPadGrad "(input: T, paddings: Tpaddings) -> (output: T)"
            [PADDINGS, MIRROR] => |op| pad(op, DimOp::Sub);
    }
}

fn transpose(op: &mut Infer) -> Result<Vec<Dim>> {
    let order = spelled(op, 1);
    let rank = known(op.inputs[0].shape.rank().or(order.as_ref().map(Vec::len)))?;
    let unknown = vec![Dim::UNKNOWN; rank];
    let (input, order) = (op.dims(0).unwrap_or(&unknown), order.as_ref().unwrap_or(&unknown));
    ensure!(order.len() == rank, "perm must have {rank} entries");
    let dim =
        |from: &Dim| from.value().map_or(Ok(Dim::UNKNOWN), |from| Ok(input[axis(from, rank)?]));
    order.iter().map(dim).collect()
}

fn pad(op: &mut Infer, change: DimOp) -> Result<()> {
    let input = known(op.dims(0))?;
    op.outputs[0].shape = PartialShape::of_rank(input.len());
    let dims = padded(op, input, &elements(op.inputs[1])?, change)?;
    op.set_shape(0, dims)
}

/// Dimensions with a pair of margins added to each, or taken from it.
pub fn padded(op: &Infer, dims: &[Dim], margins: &[Dim], change: DimOp) -> Result<Vec<Dim>> {
    ensure!(margins.len() == 2 * dims.len(), "there must be {} pairs of margins", dims.len());
    let dims = dims
        .iter()
        .zip(margins.chunks(2))
        .map(|(&dim, pair)| op.combine(change, dim, op.combine(DimOp::Add, pair[0], pair[1])));
    let dims: Vec<Dim> = dims.collect();
    let mut numbers = margins.iter().chain(&dims).filter_map(|dim| dim.value());
    ensure!(numbers.all(|number| number >= 0), "the margins {margins:?} do not fit");
    Ok(dims)
}
