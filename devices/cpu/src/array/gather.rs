//! Reading slices by index.

use tenon_abi::{Call, Context, DType, Node, Registrar, Result, Shape, Tensor, bail, ensure};
use tenon_geometry::gather_axes;

use crate::args::{joined, plain, prepared, resized, scalar_int};
use crate::cell::{Cell, NOWHERE, for_cells, task_len};
use crate::copy::broadcast_to;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Gather", |call| {
        let [params, indices] = call.take_inputs()?;
        call.set_output(0, gather(&**call, &params, &indices, 0, 0)?)
    });
    prepared(
        registrar,
        "GatherV2",
        |node| node.attr("batch_dims"),
        |call, &batch_dims| {
            let [params, indices, axis] = call.take_inputs()?;
            let axis = scalar_int("the axis", &axis)?;
            call.set_output(0, gather(&**call, &params, &indices, axis, batch_dims)?)
        },
    );
    prepared(registrar, "GatherNd", BadIndices::of, |call, &policy| {
        let [params, indices] = call.take_inputs()?;
        call.set_output(0, gather_nd(&**call, &params, &indices, policy)?)
    });
    plain(registrar, "DynamicPartition", dynamic_partition);
}

/// What to do about an index that is out of range.
#[derive(Clone, Copy, PartialEq)]
pub enum BadIndices {
    Refuse,
    Ignore,
}

impl BadIndices {
    pub fn of(node: &Node) -> Result<Self> {
        match &node.attr::<String>("bad_indices_policy").unwrap_or_default()[..] {
            "" | "DEFAULT" | "ERROR" => Ok(Self::Refuse),
            "IGNORE" => Ok(Self::Ignore),
            other => bail!(
                InvalidArgument,
                "bad_indices_policy must be DEFAULT, ERROR or IGNORE, not {other}"
            ),
        }
    }
}

/// Indices as positions, each of which must be below `limit`.
pub fn positions(indices: &Tensor, limit: usize) -> Result<Vec<usize>> {
    let positions: Vec<usize> = match indices.dtype() {
        DType::I32 => indices.as_slice::<i32>()?.iter().map(|&index| index as usize).collect(),
        _ => indices.to_i64s()?.into_iter().map(|index| index as usize).collect(),
    };
    if let Some(bad) = positions.iter().position(|&position| position >= limit) {
        let index = positions[bad] as i64;
        bail!(InvalidArgument, "indices[{bad}] = {index} is out of range: not in [0, {limit})");
    }
    Ok(positions)
}

/// The row-major positions of `count` coordinates in an array with these dimensions.
pub fn coordinates(
    indices: &Tensor,
    count: usize,
    dims: &[usize],
    policy: BadIndices,
) -> Result<Vec<usize>> {
    if dims.is_empty() {
        return positions(&Tensor::zeros(DType::I32, &[count])?, 1);
    }
    match indices.dtype() {
        DType::I32 => locate(indices.as_slice::<i32>()?, dims, policy),
        DType::I64 => locate(indices.as_slice::<i64>()?, dims, policy),
        _ => locate(&indices.to_i64s()?, dims, policy),
    }
}

fn locate<I>(indices: &[I], dims: &[usize], policy: BadIndices) -> Result<Vec<usize>>
where
    I: Copy + Into<i64> + std::fmt::Debug,
{
    let step = |position, (&index, &dim): (&I, &usize)| {
        let index = index.into() as usize;
        (index < dim).then(|| position * dim + index)
    };
    let position = |point: &[I]| point.iter().zip(dims).try_fold(0, step).unwrap_or(NOWHERE);
    let positions: Vec<usize> = match dims {
        // The usual case, in which the inner loop is unrolled.
        [_, _] => indices.as_chunks::<2>().0.iter().map(|point| position(point)).collect(),
        _ => indices.chunks(dims.len()).map(position).collect(),
    };
    if policy == BadIndices::Refuse
        && let Some(bad) = positions.iter().position(|&position| position == NOWHERE)
    {
        let point = &indices[bad * dims.len()..][..dims.len()];
        bail!(InvalidArgument, "the index {point:?} is out of range for {dims:?}");
    }
    Ok(positions)
}

/// The target is `[batch, planes, count, block]`, the source `[batch, planes, limit, block]` and
/// the positions `[batch, count]`.
struct Take<'a> {
    positions: &'a [usize],
    planes: usize,
    count: usize,
    limit: usize,
    block: usize,
}

impl Take<'_> {
    fn run(&self, context: &dyn Context, mut target: Tensor, source: &Tensor) -> Result<Tensor> {
        if !target.is_empty() {
            for_cells!(source.dtype(), take_cells)(context, &mut target, source, self)?;
        }
        Ok(target)
    }
}

fn take_cells<C: Cell>(
    context: &dyn Context,
    target: &mut Tensor,
    source: &Tensor,
    take: &Take,
) -> Result<()> {
    let (source, &Take { positions, planes, count, limit, block }) = (C::of(source)?, take);
    let task = task_len::<C>().next_multiple_of(block);
    context.parallel_chunks(C::of_mut(target)?, task, |start, mut cells| {
        let (mut plane, mut first) = (start / block / count, start / block % count);
        while let Some(run) = cells.split_off_mut(..cells.len().min((count - first) * block)) {
            let source = &source[plane * limit * block..];
            let positions = &positions[plane / planes * count + first..];
            if block == 1 {
                for (cell, &position) in run.iter_mut().zip(positions) {
                    source.get(position).into_iter().for_each(|value| cell.clone_from(value));
                }
            } else {
                let blocks = run.chunks_exact_mut(block).zip(positions);
                for (cells, &position) in blocks.filter(|&(_, &position)| position != NOWHERE) {
                    cells.clone_from_slice(&source[position * block..][..block]);
                }
            }
            if cells.is_empty() {
                break;
            }
            (plane, first) = (plane + 1, 0);
        }
        Ok(())
    })
}

/// The slices of `x` at these positions along an axis, which must be in range.
pub fn take(context: &dyn Context, x: &Tensor, axis: usize, positions: &[usize]) -> Result<Tensor> {
    let (shape, count) = (x.shape(), positions.len());
    let (planes, block) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
    let y = context.allocate(x.dtype(), &resized(shape, axis, count))?;
    Take { positions, planes, count, limit: shape[axis], block }.run(context, y, x)
}

pub fn gather(
    context: &dyn Context,
    params: &Tensor,
    indices: &Tensor,
    axis: i64,
    batch_dims: i64,
) -> Result<Tensor> {
    let (axis, batch) = gather_axes(axis, batch_dims, params.rank(), indices.rank())?;
    let (shape, (shared, own)) = (params.shape(), indices.shape().split_at(batch));
    ensure!(shape.starts_with(shared), "params {shape:?} must start with the batch {shared:?}");
    let y =
        context.allocate(params.dtype(), &joined(&[&shape[..axis], own, &shape[axis + 1..]]))?;
    if y.is_empty() {
        return Ok(y);
    }
    let [planes, count, block] =
        [&shape[batch..axis], own, &shape[axis + 1..]].map(|dims| dims.iter().product());
    let (limit, positions) = (shape[axis], &positions(indices, shape[axis])?);
    Take { positions, planes, count, limit, block }.run(context, y, params)
}

pub fn gather_nd(
    context: &dyn Context,
    params: &Tensor,
    indices: &Tensor,
    policy: BadIndices,
) -> Result<Tensor> {
    let (shape, index_shape) = (params.shape(), indices.shape());
    let split = index_shape.split_last().filter(|&(&depth, _)| depth <= shape.len());
    let Some((&depth, outer)) = split.filter(|_| !shape.is_empty()) else {
        bail!(InvalidArgument, "indices of shape {index_shape:?} cannot index {shape:?}");
    };
    let (dims, slice) = shape.split_at(depth);
    let (count, result) = (Shape::count(outer)?, joined(&[outer, slice]));
    ensure!(count == 0 || !params.is_empty(), "cannot gather from the empty shape {shape:?}");
    if depth == 0 {
        return broadcast_to(context, params, &result);
    }
    let y = match policy {
        BadIndices::Refuse => context.allocate(params.dtype(), &result)?,
        BadIndices::Ignore => context.zeros(params.dtype(), &result)?,
    };
    let (limit, block) = (dims.iter().product(), slice.iter().product());
    let positions = &coordinates(indices, count, dims, policy)?;
    Take { positions, planes: 1, count, limit, block }.run(context, y, params)
}

/// `data` with one row for each element of `indices`, whose shape it must start with.
pub fn rows(data: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let Some(row) = data.shape().strip_prefix(indices.shape()) else {
        bail!(
            InvalidArgument,
            "the shape {:?} must start with {:?}",
            data.shape(),
            indices.shape()
        );
    };
    data.clone().reshaped(&joined(&[&[indices.len()], row]))
}

fn dynamic_partition(call: &mut Call) -> Result<()> {
    let [data, partitions] = call.take_inputs()?;
    let data = rows(&data, &partitions)?;
    let mut counts = vec![0; call.output_count()];
    for &partition in partitions.as_slice::<i32>()? {
        let Some(count) = counts.get_mut(partition as usize) else {
            bail!(InvalidArgument, "partition {partition} is not in [0, {})", counts.len());
        };
        *count += 1;
    }
    let allocate = |count| call.allocate(data.dtype(), &resized(data.shape(), 0, count));
    let mut parts: Vec<Tensor> = counts.into_iter().map(allocate).collect::<Result<_>>()?;
    if !data.is_empty() {
        for_cells!(data.dtype(), deal_cells)(&mut parts, &data, partitions.as_slice()?)?;
    }
    parts.into_iter().enumerate().try_for_each(|(output, part)| call.set_output(output, part))
}

fn deal_cells<C: Cell>(parts: &mut [Tensor], data: &Tensor, partitions: &[i32]) -> Result<()> {
    let mut rooms: Vec<_> =
        parts.iter_mut().map(|part| Ok(C::of_mut(part)?.iter_mut())).collect::<Result<_>>()?;
    let (data, partitions) = (C::of(data)?, partitions.iter().map(|&partition| partition as usize));
    match data.len() / partitions.len() {
        1 => data.iter().zip(partitions).for_each(|(value, partition)| {
            rooms[partition].next().into_iter().for_each(|cell| cell.clone_from(value))
        }),
        len => data.chunks_exact(len).zip(partitions).for_each(|(row, partition)| {
            let (cells, rest) =
                std::mem::take(&mut rooms[partition]).into_slice().split_at_mut(len);
            cells.clone_from_slice(row);
            rooms[partition] = rest.iter_mut();
        }),
    }
    Ok(())
}
