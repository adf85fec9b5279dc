//! Ops that read a shape, or change it and leave the elements where they are.

use tenon_abi::{DType, Dim, DimOp, Infer, PartialShape, Registrar, Result, ensure};
use tenon_geometry::axis;

use super::ANY;
use crate::define::define;
use crate::dims::{broadcast, merge, merge_all, product};
use crate::rules::{integer, known, set_values, shaped_by, vectors};

const OUT_TYPE: &str = "out_type: {int32, int64} = int32";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Shape "(input: T) -> (output: out_type)" [ANY, OUT_TYPE] => shapes;
        ShapeN "(input: N * T) -> (output: N * out_type)" ["N: int >= 1", ANY, OUT_TYPE] => shapes;
        Size "(input: T) -> (output: out_type)" [ANY, OUT_TYPE] => |op| measure(op, product);
        Rank "(input: T) -> (output: int32)" [ANY] => |op| measure(op, |_, dims| dims.len().into());
        Reshape "(tensor: T, shape: Tshape) -> (output: T)"
            [ANY, "Tshape: {int32, int64} = int32"] => reshape;
        Squeeze "(input: T) -> (output: T)" [ANY, "squeeze_dims: list(int) >= 0 = []"] => squeeze;
        ExpandDims "(input: T, dim: Tdim) -> (output: T)"
            [ANY, "Tdim: {int32, int64} = int32"] => expand_dims;
        EnsureShape "(input: T) -> (output: T)" ["shape: shape", ANY] => ensure_shape;
        Bitcast "(input: T) -> (output: type)" ["T: numbertype; type: numbertype"] => bitcast;
        BroadcastArgs "(s0: T, s1: T) -> (r0: T)" ["T: {int32, int64} = int32"] => broadcast_args;
        BroadcastGradientArgs "(s0: T, s1: T) -> (r0: T, r1: T)"
            ["T: {int32, int64} = int32"] => vectors;

        Snapshot | StopGradient | GuaranteeConst "(input: T) -> (output: T)" [ANY] => forward;
        IdentityN "(input: T) -> (output: T)" ["T: list(type) >= 1"] => forward;
        DeepCopy "(x: T) -> (y: T)" [ANY] => forward;
        PreventGradient "(input: T) -> (output: T)" [ANY, "message: string = ''"] => forward;
        XlaSharding "(input: T) -> (output: T)"
            [ANY, "sharding: string = ''; unspecified_dims: list(int) = []"] => forward;
    }
}

/// Makes an output the vector of a shape's dimensions.
pub fn set_shape_vector(op: &mut Infer, output: usize, shape: &PartialShape) -> Result<()> {
    op.set_shape(output, [shape.rank().map_or(Dim::UNKNOWN, Dim::from)])?;
    shape.dims().map_or(Ok(()), |dims| set_values(op, output, dims))
}

fn forward(op: &mut Infer) -> Result<()> {
    op.outputs.iter_mut().zip(op.inputs).for_each(|(output, &input)| *output = input.clone());
    Ok(())
}

fn shapes(op: &mut Infer) -> Result<()> {
    let mut inputs = op.inputs.iter().enumerate();
    inputs.try_for_each(|(index, input)| set_shape_vector(op, index, &input.shape))
}

fn measure(op: &mut Infer, measure: fn(&Infer, &[Dim]) -> Dim) -> Result<()> {
    op.scalars()?;
    set_values(op, 0, &[measure(op, known(op.dims(0))?)])
}

/// Gives the first input's elements another shape.
fn regroup(op: &mut Infer, dims: Vec<Dim>) -> Result<()> {
    op.set_shape(0, dims)?;
    set_values(op, 0, known(op.inputs[0].values())?)
}

fn reshape(op: &mut Infer) -> Result<()> {
    let mut dims = shaped_by(op, 1)?;
    ensure!(
        dims.iter().filter(|dim| dim.value().is_some_and(|size| size < 0)).count() <= 1,
        "only one size may be -1"
    );
    ensure!(dims.iter().all(|dim| dim.value().is_none_or(|size| size >= -1)), "a size is negative");
    let input = op.dims(0);
    let count = input.map_or(Dim::UNKNOWN, |input| product(op, input));
    let quotient = |dims: &[Dim], missing: usize| {
        let others = product(op, &[&dims[..missing], &dims[missing + 1..]].concat());
        match (count.size(), others.size()) {
            (_, Some(0)) => Ok(Dim::UNKNOWN),
            (Some(count), Some(others)) => {
                ensure!(count % others == 0, "cannot reshape {count} elements to {dims:?}");
                Ok((count / others).into())
            }
            _ => Ok(op.combine(DimOp::FloorDiv, count, others)),
        }
    };
    if let Some(missing) = dims.iter().position(|dim| dim.value() == Some(-1)) {
        dims[missing] = quotient(&dims, missing)?;
        return regroup(op, dims);
    }

    // A symbol might be -1, unless it is some dimension or the counts agree as they are.
    let asked = product(op, &dims);
    merge(asked, count)?;
    if count == Dim::UNKNOWN || asked != count {
        let doubtful = |dim: Dim| !op.is_size(dim);
        let doubts: Vec<usize> = (0..dims.len()).filter(|&index| doubtful(dims[index])).collect();
        match doubts[..] {
            [only] => dims[only] = quotient(&dims, only)?,
            _ => doubts.into_iter().for_each(|index| dims[index] = Dim::UNKNOWN),
        }
    }
    regroup(op, dims)
}

fn squeeze(op: &mut Infer) -> Result<()> {
    let dims = known(op.dims(0))?;
    let axes: Vec<i64> = op.attr("squeeze_dims")?;
    let mut dropped = vec![false; dims.len()];
    if axes.is_empty() {
        dropped = known(dims.iter().map(|dim| Some(dim.size()? == 1)).collect())?;
    }
    for index in axes {
        let index = axis(index, dims.len())?;
        merge(dims[index], 1_i64.into())?;
        dropped[index] = true;
    }
    let kept = dims.iter().zip(dropped).filter(|&(_, dropped)| !dropped);
    regroup(op, kept.map(|(&dim, _)| dim).collect())
}

fn expand_dims(op: &mut Infer) -> Result<()> {
    let mut dims = known(op.dims(0))?.to_vec();
    op.outputs[0].shape = PartialShape::of_rank(dims.len() + 1);
    dims.insert(axis(integer(op, 1)?, dims.len() + 1)?, 1_i64.into());
    regroup(op, dims)
}

fn ensure_shape(op: &mut Infer) -> Result<Vec<Dim>> {
    match (op.dims(0), op.attr::<PartialShape>("shape")?.dims()) {
        (Some(input), Some(wanted)) => merge_all(input, wanted),
        (input, wanted) => Ok(known(input.or(wanted))?.to_vec()),
    }
}

fn bitcast(op: &mut Infer) -> Result<Vec<Dim>> {
    let mut dims = known(op.dims(0))?.to_vec();
    let (from, to) = (op.inputs[0].dtype.size(), op.attr::<DType>("type")?.size());
    known((from > 0 && to > 0).then_some(()))?;
    if from > to {
        dims.push((from / to).into());
    } else if from < to {
        merge(known(dims.pop())?, (to / from).into())?;
    }
    Ok(dims)
}

fn broadcast_args(op: &mut Infer) -> Result<()> {
    op.set_shape(0, [Dim::UNKNOWN])?;
    let dims = broadcast(op, &shaped_by(op, 0)?, &shaped_by(op, 1)?)?;
    set_shape_vector(op, 0, &dims.into_iter().collect())
}
