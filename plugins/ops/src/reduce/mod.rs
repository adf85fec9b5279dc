//! Reductions and scans, over axes and over segments; counting, ranking and searching.

mod gradient;

use tenon_abi::{Dim, DimOp, Infer, PartialShape, Registrar, Result, bail, ensure};
use tenon_geometry::axis;

use crate::define::{FLOAT, NUMBER, REAL, define, unchanged};
use crate::dims;
use crate::rules::{known, set_values};

const KEEP: &str = "keep_dims: bool = false";
const AXES: &str = "Tidx: {int32, int64} = int32";
const ORDERED: &str = "T: {realnumbertype, qint8, quint8, qint32, qint16, quint16}";
const ORDERED_OR_BOOL: &str = "T: {realnumbertype, qint8, quint8, qint32, qint16, quint16, bool}";
const SCAN: &str = "exclusive: bool = false; reverse: bool = false";
const IDS: &str = "Tindices: {int32, int64}";
const COUNT: &str = "Tnumsegments: {int32, int64} = int32";
const COUNTABLE: &str = "T: {int32, int64, float, double}";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, gradient::of;
        Sum "(input: T, reduction_indices: Tidx) -> (output: T)"
            [KEEP, NUMBER, AXES] => |op| fold(op, DimOp::Add);
        Prod "(input: T, reduction_indices: Tidx) -> (output: T)"
            [KEEP, NUMBER, AXES] => |op| fold(op, DimOp::Mul);
        Mean | EuclideanNorm "(input: T, reduction_indices: Tidx) -> (output: T)"
            [KEEP, NUMBER, AXES] => reduction;
        Max | Min "(input: T, reduction_indices: Tidx) -> (output: T)"
            [KEEP, ORDERED, AXES] => reduction;
        All | Any "(input: bool, reduction_indices: Tidx) -> (output: bool)"
            [KEEP, AXES] => reduction;
        ArgMax "(input: T, dimension: Tidx) -> (output: output_type)"
            [ORDERED_OR_BOOL, "Tidx: {int16, int32, int64} = int32",
             "output_type: {int16, uint16, int32, int64} = int64"] => position;
        ArgMin "(input: T, dimension: Tidx) -> (output: output_type)"
            [ORDERED_OR_BOOL, AXES, "output_type: {int32, int64} = int64"] => position;
        Cumsum | Cumprod "(x: T, axis: Tidx) -> (out: T)" [SCAN, NUMBER, AXES] => unchanged;
        CumulativeLogsumexp "(x: T, axis: Tidx) -> (out: T)" [SCAN, FLOAT, AXES] => unchanged;

        SegmentSum | SegmentMean | SegmentProd "(data: T, segment_ids: Tindices) -> (output: T)"
            [NUMBER, IDS] => sorted_segments;
        SegmentMin | SegmentMax "(data: T, segment_ids: Tindices) -> (output: T)"
            [REAL, IDS] => sorted_segments;
        SegmentSumV2 | SegmentProdV2 | UnsortedSegmentProd
            "(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: T)"
            [NUMBER, IDS, COUNT] => segments;
        SegmentMinV2 | SegmentMaxV2 | UnsortedSegmentMin | UnsortedSegmentMax
            "(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: T)"
            [REAL, IDS, COUNT] => segments;
        UnsortedSegmentSum
            "(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: T)"
            [NUMBER, "Tindices: {int16, int32, int64}", COUNT] => segments;

        Bincount "(arr: int32, size: int32, weights: T) -> (bins: T)"
            [COUNTABLE] => |op| op.set_shape(0, [dims::scalar(op, 1)]);
        DenseBincount "(input: Tidx, size: Tidx, weights: T) -> (output: T)"
            ["Tidx: {int32, int64}", COUNTABLE, "binary_output: bool = false"]
            => |op| last_replaced(op, dims::scalar(op, 1));
        HistogramFixedWidth "(values: T, value_range: T, nbins: int32) -> (out: dtype)"
            [COUNTABLE, "dtype: {int32, int64} = int32"]
            => |op| op.set_shape(0, [dims::scalar(op, 2)]);

        TopK "(input: T) -> (values: T, indices: int32)"
            ["k: int >= 0; sorted: bool = true", REAL]
            => |op| last_replaced(op, op.attr::<i64>("k")?.into());
        TopKV2 "(input: T, k: Tk) -> (values: T, indices: index_type)"
            ["sorted: bool = true", REAL, "Tk: {int16, int32, int64} = int32",
             "index_type: {int16, int32, int64} = int32"]
            => |op| last_replaced(op, dims::scalar(op, 1));
        InTopK "(predictions: float, targets: T) -> (precision: bool)"
            ["k: int; T: {int32, int64} = int32"] => |op| op.same_shape_as(1);
        InTopKV2 "(predictions: float, targets: T, k: T) -> (precision: bool)"
            ["T: {int32, int64} = int32"] => |op| op.same_shape_as(1);
        NthElement "(input: T, n: int32) -> (values: T)"
            ["reverse: bool = false", REAL] => last_dropped;
        LowerBound | UpperBound "(sorted_inputs: T, values: T) -> (output: out_type)"
            ["T: type; out_type: {int32, int64} = int32"] => |op| op.same_shape_as(1);
    }
}

/// As in TensorFlow, a graph can hold one of a scalar, which only the kernel refuses.
fn position(op: &mut Infer) -> Result<()> {
    if op.dims(0).is_some_and(|dims| dims.len() <= 1) { op.scalars() } else { reduction(op) }
}

fn reduction(op: &mut Infer) -> Result<()> {
    let Some(dims) = op.dims(0) else { return Ok(()) };
    let keep = op.attr("keep_dims").unwrap_or(false);
    let Some(axes) = op.integers(1) else {
        if keep {
            op.outputs[0].shape = PartialShape::of_rank(dims.len());
        }
        return Ok(());
    };
    let axes = axes.iter().map(|&a| axis(a, dims.len())).collect::<Result<Vec<_>>>()?;
    let reduced = |(axis, &dim)| match axes.contains(&axis) {
        true => keep.then_some(Dim::from(1_i64)),
        false => Some(dim),
    };
    op.set_shape(0, dims.iter().enumerate().filter_map(reduced))
}

/// A reduction that follows values, as when `Prod` counts the elements of a shape.
fn fold(op: &mut Infer, operation: DimOp) -> Result<()> {
    reduction(op)?;
    let (values, identity) = (known(op.inputs[0].values())?, i64::from(operation == DimOp::Mul));
    let total =
        values.iter().fold(identity.into(), |total: Dim, &x| op.combine(operation, total, x));
    // This sets nothing if the result has several elements.
    set_values(op, 0, &[total])
}

fn sorted_segments(op: &mut Infer) -> Result<()> {
    let Some([_, rest @ ..]) = op.dims(0) else { return Ok(()) };
    op.set_shape(0, [&[Dim::UNKNOWN], rest].concat())
}

fn segments(op: &mut Infer) -> Result<()> {
    let (Some(data), Some(ids)) = (op.dims(0), op.dims(1)) else { return Ok(()) };
    ensure!(ids.len() <= data.len(), "the ids {ids:?} must be a prefix of the data {data:?}");
    op.set_shape(0, [&[dims::scalar(op, 2)], &data[ids.len()..]].concat())
}

/// Every output is the input with another last dimension.
fn last_replaced(op: &mut Infer, last: Dim) -> Result<()> {
    let Some([outer @ .., _]) = op.dims(0) else { return Ok(()) };
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, [outer, &[last]].concat()))
}

fn last_dropped(op: &mut Infer) -> Result<()> {
    match op.dims(0) {
        Some([outer @ .., _]) => op.set_shape(0, outer.iter().copied()),
        Some([]) => bail!(InvalidArgument, "the input must not be a scalar"),
        None => Ok(()),
    }
}
