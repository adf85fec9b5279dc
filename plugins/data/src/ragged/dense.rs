//! A ragged tensor, padded or cut to a rectangle.

use tenon_abi::{Context, Infer, Node, Result, Shape, Tensor, bail, ensure};

use crate::define::{Kernel, Ops, kernel};
use crate::moves::{self, Mover};
use crate::partition::{longest, splits_of_ids};
use crate::shapes::{ANY, held_in, set_rows};
use crate::tensors::{dims, integers, size, splits_within};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "RaggedTensorToTensor(shape: Tshape, values: T, default_value: T, \
         row_partition_tensors: num_row_partition_tensors * Tindex) -> (result: T) \
         [T: type; Tindex: {int64, int32}; Tshape: {int64, int32}; \
         num_row_partition_tensors: int >= 1; row_partition_types: list(string)]",
        shape,
        prepare,
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Partition {
    RowCount,
    RowIds,
    Splits,
}

fn partitions(node: &Node) -> Result<Vec<Partition>> {
    let names: Vec<String> = node.attr("row_partition_types")?;
    let kind = |(position, name): (usize, &String)| match (position, name.as_str()) {
        (0, "FIRST_DIM_SIZE") if names.len() > 1 => Ok(Partition::RowCount),
        (1.., "VALUE_ROWIDS") => Ok(Partition::RowIds),
        (_, "ROW_SPLITS") => Ok(Partition::Splits),
        _ => bail!(InvalidArgument, "row_partition_types cannot be {names:?}"),
    };
    let tensors: usize = node.attr("num_row_partition_tensors")?;
    ensure!(names.len() == tensors, "there are {tensors} partitions for the types {names:?}");
    names.iter().enumerate().map(kind).collect()
}

fn shape(op: &mut Infer) -> Result<()> {
    let ragged =
        1 + partitions(op.node)?.iter().filter(|&&kind| kind != Partition::RowCount).count();
    let given = held_in(op, 0).filter(|given| given.len() >= ragged).unwrap_or(vec![ANY; ragged]);
    // A symbol may stand for -1, which asks for the longest row.
    let outer: Vec<_> =
        given[..ragged].iter().map(|dim| dim.size().map_or(ANY, Into::into)).collect();
    set_rows(op, 0, &outer, 1, 1)
}

/// Each level's splits, outermost first.
fn levels(
    context: &dyn Context,
    kinds: &[Partition],
    tensors: &[Tensor],
    values: usize,
) -> Result<Vec<Vec<usize>>> {
    let len_of = |i: usize| match kinds.get(i) {
        Some(Partition::Splits) => tensors[i].len().saturating_sub(1),
        Some(_) => usize::MAX - 1,
        None => values,
    };
    let (mut levels, mut row_count) = (Vec::new(), 0);
    for (i, (kind, tensor)) in kinds.iter().zip(tensors).enumerate() {
        let splits = match kind {
            Partition::RowCount => {
                ensure!(tensor.len() == 1, "the first dimension's size must be one number");
                row_count = size(integers(tensor)?[0], "the first dimension's size")?;
                continue;
            }
            Partition::RowIds => dims::<1>(tensor, "row ids").and(splits_of_ids(
                context,
                &integers(tensor)?,
                row_count,
            ))?,
            Partition::Splits => splits_within(tensor, len_of(i + 1))?,
        };
        row_count = splits[splits.len() - 1];
        let must_cover = kinds.get(i + 1) == Some(&Partition::Splits);
        let fits = splits[0] == 0
            && row_count <= len_of(i + 1)
            && !(must_cover && row_count < len_of(i + 1));
        ensure!(fits, "row partition {i} must start at 0, and fit what it partitions");
        levels.push(splits);
    }
    Ok(levels)
}

fn prepare(node: &Node) -> Result<Kernel> {
    let kinds = partitions(node)?;
    kernel(move |call| {
        let [wanted, values, default] = call.take_inputs()?;
        ensure!(values.rank() > 0, "values cannot be a scalar");
        let partitions = call.take_rest();
        let levels = levels(&**call, &kinds, partitions, values.shape()[0])?;
        let (inner, width) = (&values.shape()[1..], moves::row_len(&values));
        let mut shape: Shape =
            [levels[0].len() - 1].into_iter().chain(levels.iter().map(|l| longest(l))).collect();
        shape.extend(inner.iter().copied());
        let given = integers(&wanted)?;
        if wanted.rank() > 0 || *given != [-1] {
            ensure!(
                wanted.shape() == [shape.len()],
                "shape must have {} elements, not be {given:?}",
                shape.len()
            );
            for (dim, &given) in
                shape.iter_mut().zip(given.iter()).filter(|(_, given)| **given != -1)
            {
                *dim = size(given, "a dimension")?;
            }
            ensure!(shape.ends_with(inner), "shape is {given:?}, but each value is {inner:?}");
        }
        let fits = *tenon_geometry::broadcast(default.shape(), inner)? == *inner;
        ensure!(fits, "default_value is {:?}, but each value is {inner:?}", default.shape());
        if shape.contains(&0) {
            return Ok(vec![call.zeros(values.dtype(), &shape)?]);
        }
        let mut dense = moves::repeated(&**call, &padding(&**call, &default, inner)?, &shape)?;
        // The rows that are kept at each level, and their places in the output.
        let mut kept: Vec<(usize, usize)> =
            (0..shape[0].min(levels[0].len() - 1)).map(|i| (i, i)).collect();
        let (outer, last) = (&levels[..levels.len() - 1], &levels[levels.len() - 1]);
        for (splits, &dim) in outer.iter().zip(&shape[1..]) {
            let children = |(row, place): (usize, usize)| {
                (splits[row]..splits[row + 1]).take(dim).zip(place * dim..)
            };
            kept = kept.into_iter().flat_map(children).collect();
        }
        let (mut mover, dim) = (Mover::new(&values, &mut dense)?, shape[levels.len()]);
        for (row, place) in kept {
            mover.copy(
                last[row] * width,
                place * dim * width,
                dim.min(last[row + 1] - last[row]) * width,
            );
        }
        Ok(vec![dense])
    })
}

/// The default, broadcast to the shape of one value.
fn padding(context: &dyn Context, default: &Tensor, inner: &[usize]) -> Result<Tensor> {
    if default.len() == 1 {
        return Ok(default.clone());
    }
    let len = inner.iter().product();
    let mut sources = context.vec_for(len)?;
    sources.extend((0..len).map(|index| moves::broadcast_index(index, inner, default)));
    moves::gather(&default.view(0, &[default.len()])?, &sources)
}
