//! Joining tensors along an axis, and taking them apart.

use tenon_abi::{Dim, DimOp, Infer, PartialShape, Registrar, Result, TensorInfo, ensure};
use tenon_geometry::axis;

use crate::define::define;
use crate::dims::{merge, merge_all};
use crate::rules::{elements, followed_count, integer, known, set_all, set_values, shared_shape};

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Concat "(concat_dim: int32, values: N * T) -> (output: T)"
            ["N: int >= 2; T: type"] => |op| concat(op, &op.inputs[1..], integer(op, 0));
        ConcatV2 "(values: N * T, axis: Tidx) -> (output: T)"
            ["N: int >= 2; T: type; Tidx: {int32, int64} = int32"] => concat_v2;
        ParallelConcat "(values: N * T) -> (output: T)"
            ["N: int >= 1; T: type; shape: shape"] => |op| concat(op, op.inputs, Ok(0));
        ConcatOffset "(concat_dim: int32, shape: N * shape_type) -> (offset: N * shape_type)"
            ["N: int >= 2; shape_type: {int32, int64} = int32"]
            => |op| set_all(op, known(op.dims(1))?);
        Pack "(values: N * T) -> (output: T)" ["N: int >= 1; T: type; axis: int = 0"] => pack;
        Unpack "(value: T) -> (output: num * T)"
            ["num: int >= 0; T: type; axis: int = 0"] => unpack;
        Split "(split_dim: int32, value: T) -> (output: num_split * T)"
            ["num_split: int >= 1; T: type"] => split;
        SplitV "(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split * T)"
            ["num_split: int >= 1; T: type; Tlen: {int8, int32, int64} = int64"] => split_v;
    }
}

fn concat(op: &mut Infer, parts: &[&TensorInfo], along: Result<i64>) -> Result<()> {
    let rank = known(parts.iter().find_map(|part| part.shape.rank()))?;
    op.outputs[0].shape = PartialShape::of_rank(rank);
    let along = axis(along?, rank)?;
    let mut dims = vec![Dim::UNKNOWN; rank];
    let mut total = Dim::from(0_i64);
    for part in parts {
        let mut part = part.shape.dims().map_or_else(|| dims.clone(), <[Dim]>::to_vec);
        ensure!(part.len() == rank, "the parts differ in rank");
        total = op.combine(DimOp::Add, total, std::mem::replace(&mut part[along], Dim::UNKNOWN));
        dims = merge_all(&dims, &part)?;
    }
    dims[along] = total;
    join(op, parts, dims, along)
}

fn concat_v2(op: &mut Infer) -> Result<()> {
    let count = op.inputs.len() - 1;
    concat(op, &op.inputs[..count], integer(op, count))
}

fn pack(op: &mut Infer) -> Result<()> {
    let mut dims = shared_shape(op.inputs)?;
    let along = axis(op.attr("axis")?, dims.len() + 1)?;
    dims.insert(along, op.inputs.len().into());
    join(op, op.inputs, dims, along)
}

/// Sets the shape of joined parts, and their values if the parts just follow one another.
fn join(op: &mut Infer, parts: &[&TensorInfo], dims: Vec<Dim>, along: usize) -> Result<()> {
    op.set_shape(0, dims)?;
    known((along == 0).then_some(()))?;
    let values: Vec<_> = parts.iter().map(|part| elements(part)).collect::<Result<_>>()?;
    set_values(op, 0, &values.concat())
}

fn unpack(op: &mut Infer) -> Result<()> {
    let mut dims = known(op.dims(0))?.to_vec();
    let along = axis(op.attr("axis")?, dims.len())?;
    merge(dims.remove(along), op.outputs.len().into())?;
    set_all(op, &dims)?;
    deal_values(op, 0, along)
}

fn split(op: &mut Infer) -> Result<()> {
    let (dims, along) = split_axis(op, 1, 0)?;
    let count = op.outputs.len();
    ensure!(dims[along].size().is_none_or(|size| size % count == 0), "the parts would be uneven");
    let size = op.combine(DimOp::FloorDiv, dims[along], count);
    set_parts(op, dims, along, &vec![size; count])?;
    deal_values(op, 1, along)
}

fn split_v(op: &mut Infer) -> Result<()> {
    let (dims, along) = split_axis(op, 0, 2)?;
    let mut sizes = vec![Dim::UNKNOWN; op.outputs.len()];
    set_parts(op, dims, along, &sizes)?;
    let given = known(op.inputs[1].values())?;
    ensure!(given.len() == sizes.len(), "size_splits must have {} entries", sizes.len());
    let fixed = given.iter().filter(|size| size.value() != Some(-1));
    let rest = fixed.fold(dims[along], |rest, &size| op.combine(DimOp::Sub, rest, size));
    let open = given.iter().filter(|size| size.value() == Some(-1)).count();
    let adds_up = rest.value().is_none_or(|rest| rest == 0 || (open == 1 && rest > 0));
    ensure!(open <= 1 && adds_up, "the sizes {given:?} do not add up to {:?}", dims[along]);
    for (size, &given) in sizes.iter_mut().zip(given) {
        *size = match given.value() {
            Some(-1) => rest,
            // A symbol might be the one -1.
            None if open == 0 && !op.is_size(given) => Dim::UNKNOWN,
            _ => given,
        };
        ensure!(size.value().is_none_or(|size| size >= 0), "a size is negative");
    }
    set_parts(op, dims, along, &sizes)?;
    deal_values(op, 0, along)
}

/// The dimensions of what is split, and the axis.
fn split_axis<'a>(op: &mut Infer<'a>, value: usize, along: usize) -> Result<(&'a [Dim], usize)> {
    let dims = known(op.dims(value))?;
    op.outputs.iter_mut().for_each(|output| output.shape = PartialShape::of_rank(dims.len()));
    Ok((dims, axis(integer(op, along)?, dims.len())?))
}

fn set_parts(op: &mut Infer, dims: &[Dim], along: usize, sizes: &[Dim]) -> Result<()> {
    let mut dims = dims.to_vec();
    sizes.iter().enumerate().try_for_each(|(output, &size)| {
        dims[along] = size;
        op.set_shape(output, dims.iter().copied())
    })
}

/// Hands an input's values out to the outputs in turn, as splitting its first axis does.
fn deal_values(op: &mut Infer, input: usize, along: usize) -> Result<()> {
    let mut values = known(op.inputs[input].values().filter(|_| along == 0))?;
    (0..op.outputs.len()).try_for_each(|output| {
        let count = known(followed_count(&op.outputs[output]))?;
        set_values(op, output, known(values.split_off(..count))?)
    })
}
