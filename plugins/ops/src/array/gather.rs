//! Reading and writing elements by index.

use tenon_abi::{Dim, Infer, PartialShape, Registrar, Result, ensure};
use tenon_geometry::gather_axes;

use super::ANY;
use crate::define::{define, unchanged};
use crate::dims::{broadcast, merge_all};
use crate::rules::{integer, known, set_all, set_values, shaped_by, shared_shape};

pub const INDICES: &str = "Tindices: {int32, int64}";
const SHORT_INDICES: &str = "Tindices: {int16, int32, int64}";
pub const POLICY: &str = "bad_indices_policy: string = ''";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Gather "(params: Tparams, indices: Tindices) -> (output: Tparams)"
            ["validate_indices: bool = true; Tparams: type", INDICES] => |op| gather(op, 0, 0);
        GatherV2 "(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams)"
            ["batch_dims: int = 0; Tparams: type", SHORT_INDICES, "Taxis: {int32, int64}"]
            => |op| gather(op, integer(op, 2)?, op.attr("batch_dims")?);
        GatherNd "(params: Tparams, indices: Tindices) -> (output: Tparams)"
            ["Tparams: type", SHORT_INDICES, POLICY] => |op| gathered_nd(op, &op.inputs[0].shape);

        ScatterNd "(indices: Tindices, updates: T, shape: Tindices) -> (output: T)"
            [ANY, SHORT_INDICES, POLICY] => |op| shaped_by(op, 2);
        ScatterNdNonAliasingAdd "(input: T, indices: Tindices, updates: T) -> (output: T)"
            ["T: {numbertype, bool}", INDICES, POLICY] => unchanged;
        TensorScatterUpdate "(tensor: T, indices: Tindices, updates: T) -> (output: T)"
            [ANY, "Tindices: {int16, int32, int64, uint16}", POLICY] => unchanged;
        TensorScatterAdd | TensorScatterSub | TensorScatterMin | TensorScatterMax
            "(tensor: T, indices: Tindices, updates: T) -> (output: T)"
            [ANY, INDICES, POLICY] => unchanged;
        InplaceUpdate | InplaceAdd | InplaceSub "(x: T, i: int32, v: T) -> (y: T)"
            [ANY] => unchanged;

        DynamicPartition "(data: T, partitions: int32) -> (outputs: num_partitions * T)"
            ["num_partitions: int >= 1", ANY] => |op| set_all(op, &rows(op, 0, 1)?);
        DynamicStitch | ParallelDynamicStitch "(indices: N * int32, data: N * T) -> (merged: T)"
            ["N: int >= 1", ANY] => stitch;
        Select "(condition: bool, t: T, e: T) -> (output: T)" [ANY] => |op| shared_shape(&op.inputs[1..]);
        SelectV2 "(condition: bool, t: T, e: T) -> (output: T)" [ANY] => select_v2;
    }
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

fn stitch(op: &mut Infer) -> Result<Vec<Dim>> {
    let count = op.inputs.len() / 2;
    let mut dims = rows(op, count, 0)?;
    if let Some(indices) = (0..count).map(|input| op.integers(input)).collect::<Option<Vec<_>>>() {
        dims[0] = indices.concat().into_iter().fold(-1, i64::max).saturating_add(1).into();
    }
    Ok(dims)
}

fn select_v2(op: &mut Infer) -> Result<Vec<Dim>> {
    (0..3).try_fold(Vec::new(), |dims, input| broadcast(op, &dims, known(op.dims(input))?))
}
