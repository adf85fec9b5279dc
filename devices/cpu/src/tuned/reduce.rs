//! Kernels that work along axes: reductions, softmax and layer normalisation.

use std::ops::Range;

use tenon_abi::{Call, DType, Prepare, Registrar, Result, Shape, Tensor, bail, ensure};
use tenon_cpu_math::{Cpu, Reduction};

use super::def;
use super::elementwise::broadcast_to;
use crate::backend::Backend;

pub(super) fn register(registrar: &mut Registrar) {
    use Reduction::{Max, Mean, Min, Sum};
    for (op, reduction) in [("Sum", Sum), ("Mean", Mean), ("Max", Max), ("Min", Min)] {
        registrar.kernel(def(op), move |node| reduce(node, reduction));
    }
    registrar.kernel(def("Softmax"), |node| {
        let backend = Backend::of(&**node)?;
        Ok(move |call: &mut Call| {
            let [logits] = call.take_inputs()?;
            let columns = last_dim(&logits)?;
            map_rows(backend, call, &logits, &|cpu, from, to| cpu.softmax(from, columns, to))
        })
    });
    registrar.kernel(def("_TenonLayerNorm"), |node| {
        let (backend, epsilon) = (Backend::of(&**node)?, node.attr("epsilon")?);
        Ok(move |call: &mut Call| {
            let [x, scale, offset] = call.take_inputs()?;
            let columns = [last_dim(&x)?];
            let scale = broadcast_to(backend, &**call, scale, &columns)?;
            let offset = broadcast_to(backend, &**call, offset, &columns)?;
            let affine = [scale.as_slice()?, offset.as_slice()?];
            map_rows(backend, call, &x, &|cpu, from, to| cpu.layer_norm(from, affine, epsilon, to))
        })
    });
}

fn last_dim(input: &Tensor) -> Result<usize> {
    let Some(&columns) = input.shape().last() else {
        bail!(InvalidArgument, "the input must have at least 1 dimension, but is a scalar");
    };
    Ok(columns)
}

type RowMap<'a> = dyn Fn(&mut Cpu, &[f32], &mut [f32]) + 'a;

fn map_rows(backend: Backend, call: &mut Call, input: &Tensor, map: &RowMap) -> Result<()> {
    let mut output = call.allocate(DType::F32, input.shape())?;
    let (from, to) = (input.as_slice()?, output.as_mut_slice()?);
    backend.run(&**call, |cpu| {
        map(cpu, from, to);
        Ok(())
    })?;
    call.set_output(0, output)
}

/// The input's rank and the axes to reduce, if they are known and follow one another.
fn adjacent_axes(node: &Prepare) -> Option<(usize, Range<usize>)> {
    let (rank, axes) =
        (node.inputs[0].shape.rank()?, node.constant(1).filter(|axes| axes.rank() <= 1)?);
    let axes = axes.to_i64s().ok()?.into_iter().map(|axis| tenon_geometry::axis(axis, rank).ok());
    let mut axes = axes.collect::<Option<Vec<_>>>()?;
    axes.sort_unstable();
    let range = *axes.first()?..axes[0] + axes.len();
    range.clone().eq(axes).then_some((rank, range))
}

fn reduce(
    node: &mut Prepare,
    reduction: Reduction,
) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let Some((rank, axes)) = adjacent_axes(node) else {
        bail!(Unimplemented, "the axes are not known to be adjacent");
    };
    let (backend, keep_dims) = (Backend::of(&**node)?, node.attr::<bool>("keep_dims")?);
    Ok(move |call: &mut Call| {
        let [input] = call.take_inputs()?;
        let dims = input.shape();
        ensure!(
            dims.len() == rank,
            "the input should have {rank} dimensions, not the shape {dims:?}"
        );
        let [outer, reduced, inner] = [&dims[..axes.start], &dims[axes.clone()], &dims[axes.end..]];
        let kept = std::iter::repeat_n(&1, if keep_dims { axes.len() } else { 0 });
        let shape: Shape = outer.iter().chain(kept).chain(inner).copied().collect();
        let mut output = call.allocate(DType::F32, &shape)?;
        let sizes = [outer, reduced, inner].map(|dims| dims.iter().product());
        let (from, to) = (input.as_slice()?, output.as_mut_slice()?);
        backend.run(&**call, |cpu| cpu.reduce(reduction, from, sizes, to))?;
        call.set_output(0, output)
    })
}
