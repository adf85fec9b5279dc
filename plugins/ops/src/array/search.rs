//! Ops that look for elements, so that the size of a result depends on the values.

use tenon_abi::{Dim, Infer, Op, PartialShape, Result};
use tenon_geometry::axis;

use crate::dims::product;
use crate::rules::{Rules, integer, known};

const INDEXED: &str = "T: type; out_idx: {int32, int64} = int32";
const ALONG_AXIS: &str = "T: type; Taxis: {int32, int64} = int64; out_idx: {int32, int64} = int32";

pub fn ops() -> Vec<Op> {
    vec![
        Op::new("Where(input: T) -> (index: int64)").attrs("T: {numbertype, bool} = bool").dims(
            |op| Ok(vec![Dim::UNKNOWN, op.inputs[0].shape.rank().map_or(Dim::UNKNOWN, Dim::from)]),
        ),
        Op::new("ListDiff(x: T, y: T) -> (out: T, idx: out_idx)").attrs(INDEXED).rule(vectors),
        Op::new("Unique(x: T) -> (y: T, idx: out_idx)").attrs(INDEXED).rule(unique),
        Op::new("UniqueV2(x: T, axis: Taxis) -> (y: T, idx: out_idx)")
            .attrs(ALONG_AXIS)
            .rule(unique),
        Op::new("UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx)")
            .attrs(INDEXED)
            .rule(unique),
        Op::new("UniqueWithCountsV2(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx)")
            .attrs(ALONG_AXIS)
            .rule(unique),
        Op::new("UnravelIndex(indices: Tidx, dims: Tidx) -> (output: Tidx)")
            .attrs("Tidx: {int32, int64} = int32")
            .dims(|op| {
                let (indices, rank) = (known(op.dims(0))?, product(op, known(op.dims(1))?));
                Ok([&[rank], indices].concat())
            }),
    ]
}

fn vectors(op: &mut Infer) -> Result<()> {
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, [Dim::UNKNOWN]))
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
