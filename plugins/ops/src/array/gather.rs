//! Reading and writing elements by index.

use tenon_abi::{Dim, Infer, Op, PartialShape, Result, ensure};
use tenon_geometry::gather_axes;

use crate::dims::{broadcast, merge_all, spelled};
use crate::rules::{Rules, common, integer, known, set_values};

const POLICY: &str = "bad_indices_policy: string = ''";

pub fn ops() -> Vec<Op> {
    let tensor_scatter = |name, indices| {
        Op::new(&format!(
            "TensorScatter{name}(tensor: T, indices: Tindices, updates: T) -> (output: T)"
        ))
        .attrs(&format!("T: type; Tindices: {indices}; {POLICY}"))
        .unchanged()
    };
    let stitch = |name| {
        Op::new(&format!("{name}(indices: N * int32, data: N * T) -> (merged: T)"))
            .attrs("N: int >= 1; T: type")
            .dims(stitch)
    };
    let in_place = |name| {
        Op::new(&format!("Inplace{name}(x: T, i: int32, v: T) -> (y: T)"))
            .attrs("T: type")
            .unchanged()
    };
    let mut ops = vec![
        Op::new("Gather(params: Tparams, indices: Tindices) -> (output: Tparams)")
            .attrs("validate_indices: bool = true; Tparams: type; Tindices: {int32, int64}")
            .rule(|op| gather(op, 0, 0)),
        Op::new("GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams)")
            .attrs("batch_dims: int = 0; Tparams: type")
            .attrs("Tindices: {int16, int32, int64}; Taxis: {int32, int64}")
            .rule(|op| gather(op, integer(op, 2)?, op.attr("batch_dims")?)),
        Op::new("GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams)")
            .attrs("Tparams: type; Tindices: {int16, int32, int64}")
            .attrs(POLICY)
            .dims(|op| gathered_nd(op, &op.inputs[0].shape)),
        Op::new("ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T)")
            .attrs("T: type; Tindices: {int16, int32, int64}")
            .attrs(POLICY)
            .dims(|op| known(spelled(op, 2))),
        Op::new("ScatterNdNonAliasingAdd(input: T, indices: Tindices, updates: T) -> (output: T)")
            .attrs("T: {numbertype, bool}; Tindices: {int32, int64}")
            .attrs(POLICY)
            .unchanged(),
        tensor_scatter("Update", "{int16, int32, int64, uint16}"),
        Op::new("DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions * T)")
            .attrs("num_partitions: int >= 1; T: type")
            .rule(|op| {
                let dims = rows(op, 0, 1)?;
                (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, dims.clone()))
            }),
        stitch("DynamicStitch"),
        stitch("ParallelDynamicStitch"),
        Op::new("Select(condition: bool, t: T, e: T) -> (output: T)").attrs("T: type").dims(select),
        Op::new("SelectV2(condition: bool, t: T, e: T) -> (output: T)").attrs("T: type").dims(
            |op| {
                (0..3).try_fold(Vec::new(), |dims, input| {
                    broadcast(op, &dims, known(op.dims(input))?)
                })
            },
        ),
    ];
    ops.extend(["Add", "Sub", "Min", "Max"].map(|name| tensor_scatter(name, "{int32, int64}")));
    ops.extend(["Update", "Add", "Sub"].map(in_place));
    ops
}

/// The shape of what the second input gathers from `params`.
pub fn gathered(op: &Infer, params: &PartialShape, axis: i64, batch_dims: i64) -> Result<Vec<Dim>> {
    let (params, indices) = (known(params.dims())?, known(op.dims(1))?);
    let (axis, batch) = gather_axes(axis, batch_dims, params.len(), indices.len())?;
    let shared = merge_all(&params[..batch], &indices[..batch])?;
    Ok([&shared, &params[batch..axis], &indices[batch..], &params[axis + 1..]].concat())
}

/// As [`gathered`], where the last axis of the indices lists coordinates.
pub fn gathered_nd(op: &Infer, params: &PartialShape) -> Result<Vec<Dim>> {
    let (depth, outer) = known(known(op.dims(1))?.split_last())?;
    Ok([outer, known(known(params.dims())?.get(known(depth.size())?..))?].concat())
}

fn gather(op: &mut Infer, axis: i64, batch_dims: i64) -> Result<()> {
    let params = op.inputs[0];
    op.set_shape(0, gathered(op, &params.shape, axis, batch_dims)?)?;
    let values = known(params.values().filter(|_| params.shape.rank() == Some(1)))?;
    let pick = |index: &Dim| values.get(index.size()?).copied();
    let picked: Vec<Dim> = known(known(op.inputs[1].values())?.iter().map(pick).collect())?;
    set_values(op, 0, &picked)
}

/// Some number of the slices of `data` that the elements of `indices` stand for.
fn rows(op: &Infer, data: usize, indices: usize) -> Result<Vec<Dim>> {
    let (data, indices) = (known(op.dims(data))?, known(op.dims(indices))?);
    ensure!(indices.len() <= data.len(), "{data:?} does not start with {indices:?}");
    Ok([&[Dim::UNKNOWN], &data[indices.len()..]].concat())
}

fn stitch(op: &Infer) -> Result<Vec<Dim>> {
    let count = op.inputs.len() / 2;
    let mut dims = rows(op, count, 0)?;
    if let Some(indices) = (0..count).map(|input| op.integers(input)).collect::<Option<Vec<_>>>() {
        dims[0] = indices.concat().into_iter().fold(-1, i64::max).saturating_add(1).into();
    }
    Ok(dims)
}

fn select(op: &Infer) -> Result<Vec<Dim>> {
    // A scalar condition picks either input, whatever the other's shape.
    if op.dims(0).is_none_or(<[Dim]>::is_empty) {
        return known(common(known(op.dims(1))?, known(op.dims(2))?));
    }
    match (op.dims(1), op.dims(2)) {
        (Some(then), Some(otherwise)) => merge_all(then, otherwise),
        (then, otherwise) => Ok(known(then.or(otherwise))?.to_vec()),
    }
}
