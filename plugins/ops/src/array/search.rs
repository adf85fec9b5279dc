//! Ops that look for elements, so that the size of a result depends on the values.

use tenon_abi::{Dim, Infer, PartialShape, Registrar, Result};
use tenon_geometry::axis;

use crate::define::define;
use crate::dims::product;
use crate::rules::{integer, known, vectors};

const INDEXED: &str = "T: type; out_idx: {int32, int64} = int32";
const ALONG_AXIS: &str = "T: type; Taxis: {int32, int64} = int64; out_idx: {int32, int64} = int32";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Where "(input: T) -> (index: int64)" ["T: {numbertype, bool} = bool"] => nonzero;
        ListDiff "(x: T, y: T) -> (out: T, idx: out_idx)" [INDEXED] => vectors;
        Unique "(x: T) -> (y: T, idx: out_idx)" [INDEXED] => unique;
        UniqueV2 "(x: T, axis: Taxis) -> (y: T, idx: out_idx)" [ALONG_AXIS] => unique;
        UniqueWithCounts "(x: T) -> (y: T, idx: out_idx, count: out_idx)" [INDEXED] => unique;
        UniqueWithCountsV2 "(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx)"
            [ALONG_AXIS] => unique;
        UnravelIndex "(indices: Tidx, dims: Tidx) -> (output: Tidx)"
            ["Tidx: {int32, int64} = int32"] => unravel_index;
    }
}

fn nonzero(op: &mut Infer) -> Result<Vec<Dim>> {
    Ok(vec![Dim::UNKNOWN, op.inputs[0].shape.rank().map_or(Dim::UNKNOWN, Dim::from)])
}

fn unravel_index(op: &mut Infer) -> Result<Vec<Dim>> {
    let (indices, rank) = (known(op.dims(0))?, product(op, known(op.dims(1))?));
    Ok([&[rank], indices].concat())
}

fn unique(op: &mut Infer) -> Result<()> {
    vectors(op)?;
    op.outputs[0].shape = op.inputs[0].shape.rank().map(PartialShape::of_rank).unwrap_or_default();
    let mut dims = known(op.dims(0))?.to_vec();
    let along = if dims.len() == 1 || op.inputs.len() == 1 { 0 } else { integer(op, 1)? };
    let along = axis(along, dims.len())?;
    op.set_shape(1, [std::mem::replace(&mut dims[along], Dim::UNKNOWN)])?;
    op.set_shape(0, dims)
}
