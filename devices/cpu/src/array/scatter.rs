//! Writing slices by index.

use tenon_abi::{CPU, Call, Context, KernelDef, Registrar, Result, Tensor, bail, ensure};

use super::gather::{BadIndices, coordinates, positions, rows};
use crate::args::{joined, plain, prepared, resized, shape_of, vector};
use crate::change::{Change, change_blocks};
use crate::copy::filled;

pub fn register(registrar: &mut Registrar) {
    use Change::{Add, Max, Min, Sub, Update};
    prepared(registrar, "ScatterNd", BadIndices::of, |call, &policy| {
        let [indices, updates, shape] = call.take_inputs()?;
        ensure!(shape.rank() == 1, "the shape must be a vector, not of shape {:?}", shape.shape());
        let y = call.zeros(updates.dtype(), &shape_of(&shape)?)?;
        let change = if updates.dtype().is_plain() { Add } else { Update };
        scatter_value(call, [y, indices, updates], change, policy)
    });
    let named =
        [Update, Add, Sub, Min, Max].map(|change| (format!("TensorScatter{change:?}"), change));
    for (op, change) in named.into_iter().chain([("ScatterNdNonAliasingAdd".into(), Add)]) {
        registrar.kernel(KernelDef::new(&op, CPU), move |prepare| {
            let policy = BadIndices::of(prepare.node)?;
            Ok(move |call: &mut Call| {
                let inputs = call.take_inputs()?;
                scatter_value(call, inputs, change, policy)
            })
        });
    }
    plain(registrar, "InplaceUpdate", |call| change_rows(call, Update));
    plain(registrar, "InplaceAdd", |call| change_rows(call, Add));
    plain(registrar, "InplaceSub", |call| change_rows(call, Sub));
    plain(registrar, "DynamicStitch", stitch);
    plain(registrar, "ParallelDynamicStitch", stitch);
}

/// Changes rows of `target` by `updates`, which has a row for each index or is a scalar.
pub fn scatter(
    context: &dyn Context,
    target: &mut Tensor,
    indices: &Tensor,
    change: Change,
    updates: &Tensor,
) -> Result<()> {
    let Some((&limit, row)) = target.shape().split_first() else {
        bail!(InvalidArgument, "cannot scatter into a scalar");
    };
    let (expected, given) = (joined(&[indices.shape(), row]), updates.shape());
    ensure!(given.is_empty() || *given == *expected, "updates must be {expected:?}, not {given:?}");
    let updates = if given.is_empty() { &filled(context, &expected, updates)? } else { updates };
    change_blocks(target, &positions(indices, limit)?, change, updates)
}

/// Changes the slices of `target` whose coordinates the last axis of `indices` lists.
pub fn scatter_nd(
    target: &mut Tensor,
    indices: &Tensor,
    change: Change,
    updates: &Tensor,
    policy: BadIndices,
) -> Result<()> {
    let (shape, given) = (target.shape(), updates.shape());
    let Some((&depth, outer @ [_, ..])) = indices.shape().split_last() else {
        bail!(InvalidArgument, "the indices must list coordinates, not be {:?}", indices.shape());
    };
    let idle = indices.is_empty() && updates.is_empty();
    let fits =
        !shape.is_empty() && depth <= shape.len() && (idle || (depth > 0 && !target.is_empty()));
    ensure!(fits, "indices of shape {:?} cannot index {shape:?}", indices.shape());
    let expected = joined(&[outer, &shape[depth..]]);
    ensure!(*given == *expected, "updates must have the shape {expected:?}, not {given:?}");
    if idle {
        return Ok(());
    }
    let positions = coordinates(indices, outer.iter().product(), &shape[..depth], policy)?;
    change_blocks(target, &positions, change, updates)
}

fn scatter_value(
    call: &mut Call,
    [mut y, indices, updates]: [Tensor; 3],
    change: Change,
    policy: BadIndices,
) -> Result<()> {
    scatter_nd(&mut y, &indices, change, &updates, policy)?;
    call.set_output(0, y)
}

fn change_rows(call: &mut Call, change: Change) -> Result<()> {
    let [mut y, indices, updates] = call.take_inputs()?;
    ensure!(updates.rank() > 0 && y.rank() > 0, "there are no rows in a scalar");
    // These ops count round the rows.
    let count = y.shape()[0].max(1) as i64;
    let wrapped: Vec<i64> =
        vector("i", &indices)?.iter().map(|index| index.rem_euclid(count)).collect();
    scatter(&**call, &mut y, &Tensor::vector(&wrapped), change, &updates)?;
    call.set_output(0, y)
}

fn stitch(call: &mut Call) -> Result<()> {
    let inputs = call.take_rest();
    let (indices, data) = inputs.split_at(inputs.len() / 2);
    let mut count = 0;
    for indices in indices {
        count = indices
            .as_slice::<i32>()?
            .iter()
            .fold(count, |count, &index| count.max(i64::from(index) + 1));
    }
    let shape = resized(rows(&data[0], &indices[0])?.shape(), 0, count as usize);
    let mut y = call.zeros(data[0].dtype(), &shape)?;
    for (indices, data) in indices.iter().zip(data) {
        let flat = indices.clone().reshaped(&[indices.len()])?;
        scatter(&**call, &mut y, &flat, Change::Update, &rows(data, indices)?)?;
    }
    call.set_output(0, y)
}
