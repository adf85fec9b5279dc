//! What is known of a tensor's shape before a run.

use std::ffi::c_int;

use tenon_abi::{Dim, PartialShape, Result, TensorInfo, bail, ensure};
use tenon_c_types::{StatusOut, TF_Buffer, guard, guard_or, slice};
use tenon_formats::convert::{dtype_from_proto, dtype_to_proto, shape_from_proto, shape_to_proto};
use tenon_formats::proto::handle_data::HandleShapeAndType;
use tenon_formats::proto::{HandleData, Message};

use super::handles::{TF_Graph, TF_Output};
use super::{decode, fill};

/// All that two descriptions of one shape say, unless they contradict each other.
pub(super) fn merge(a: &PartialShape, b: &PartialShape) -> Result<PartialShape> {
    let (Some(ours), Some(theirs)) = (a.dims(), b.dims()) else {
        return Ok(if a.rank().is_some() { a } else { b }.clone());
    };
    let ranks = (ours.len(), theirs.len());
    ensure!(ranks.0 == ranks.1, "Shapes must be equal rank, but are {} and {}", ranks.0, ranks.1);
    let dim = |(axis, (&x, &y)): (usize, (&Dim, &Dim))| match (x.value(), y.value()) {
        (Some(x), Some(y)) if x != y => bail!(
            InvalidArgument,
            "Dimension {axis} in both shapes must be equal, but are {x} and {y}. Shapes are {a:?} and {b:?}."
        ),
        (Some(_), _) => Ok(x),
        _ => Ok(y),
    };
    ours.iter().zip(theirs).enumerate().map(dim).collect()
}

fn shape_of(graph: &TF_Graph, output: TF_Output) -> Result<PartialShape> {
    let graph = graph.lock();
    Ok(graph.info(graph.value(output)?).shape.clone())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphSetTensorShape(
    graph: &TF_Graph,
    output: TF_Output,
    dims: *const i64,
    rank: c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let dims = unsafe { slice(dims, rank) }.iter();
        let dims = dims.map(|&size| if size < 0 { Dim::UNKNOWN } else { size.into() });
        let shape = if rank < 0 { PartialShape::default() } else { dims.collect() };
        let mut graph = graph.lock();
        let value = graph.value(output)?;
        graph.info_mut(value).shape = merge(&graph.info(value).shape, &shape)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphGetTensorNumDims(
    graph: &TF_Graph,
    output: TF_Output,
    status: StatusOut,
) -> c_int {
    guard_or(status, -1, || Ok(shape_of(graph, output)?.rank().map_or(-1, |rank| rank as c_int)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetTensorShape(
    graph: &TF_Graph,
    output: TF_Output,
    dims: *mut i64,
    rank: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let shape = shape_of(graph, output)?;
        let actual = shape.rank().map_or(-1, |rank| rank as c_int);
        ensure!(rank == actual, "Expected rank is {rank} but actual rank is {actual}");
        let sizes = shape.dims().unwrap_or_default().iter().map(|dim| dim.value().unwrap_or(-1));
        // SAFETY: by the header.
        Ok(unsafe { fill(dims, rank, sizes) })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetHandleShapeAndType(
    graph: &TF_Graph,
    output: TF_Output,
) -> Option<Box<TF_Buffer>> {
    let graph = graph.lock();
    let held = graph.info(graph.value(output).ok()?).held()?;
    let (shape, dtype) = (Some(shape_to_proto(&held.shape)), dtype_to_proto(held.dtype));
    let shape_and_type = vec![HandleShapeAndType { shape, dtype, ..Default::default() }];
    Some(Box::new(TF_Buffer::owning(HandleData { is_set: true, shape_and_type }.encode_to_vec())))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetHandleShapeAndType(
    graph: &TF_Graph,
    output: TF_Output,
    proto: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let data: HandleData = decode("HandleData", unsafe { slice(proto, length) })?;
        let mut graph = graph.lock();
        let value = graph.value(output)?;
        match &data.shape_and_type[..] {
            [] => {}
            [HandleShapeAndType { shape, dtype, .. }] => {
                let shape = shape.as_ref().map(shape_from_proto).unwrap_or_default();
                graph.info_mut(value).set_held(TensorInfo::new(dtype_from_proto(*dtype), shape));
            }
            _ => bail!(Unimplemented, "a handle can be said to hold only one type and shape"),
        }
        Ok(())
    })
}

/// TensorFlow can refuse ops that have no shape function. Tenon never does, so this is met already.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetRequireShapeInferenceFns(_graph: &TF_Graph, _require: bool) {}
