//! Reductions and softmax over the entries that a sparse tensor has.

use tenon_abi::{Call, Node, Result, Shape, Tensor, ensure, f16};

use super::arithmetic::{broadcast_strides, scatter_add};
use super::layout::sorted;
use super::{Sparse, shape_vector};
use crate::define::{Kernel, Ops, kernel};
use crate::numeric::{Number, with_number_type, with_real_type, with_type};
use crate::shapes::{ANY, set_sparse, unknown};
use crate::tensors::{collect, integers, rows};

pub fn define(ops: &mut Ops) {
    const INPUTS: &str =
        "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32)";
    const SPARSE: &str = "output_indices: int64, output_values: T, output_shape: int64";
    for (name, types) in [("Sum", "numbertype"), ("Max", "realnumbertype")] {
        let attrs = format!("[keep_dims: bool = false; T: {types}]");
        ops.pure(&format!("SparseReduce{name}{INPUTS} -> (output: T) {attrs}"), unknown, reduce);
        let definition = format!("SparseReduce{name}Sparse{INPUTS} -> ({SPARSE}) {attrs}");
        ops.pure(&definition, |op| set_sparse(op, [0, 1, 2], ANY), reduce);
    }
    ops.pure(
        "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T) \
         [T: {half, float, double}]",
        |op| op.same_shape_as(1),
        |_| kernel(softmax),
    );
}

fn reduce(node: &Node) -> Result<Kernel> {
    let keep_dims: bool = node.attr("keep_dims")?;
    let (is_max, is_dense) = (node.op().contains("Max"), !node.op().ends_with("Sparse"));
    kernel(move |call| {
        let [indices, values, shape, axes] = call.take_inputs()?;
        let sparse = Sparse::new(&indices, &values, &shape)?;
        let (mut kept, mut is_reduced) = (sparse.shape.clone(), vec![false; sparse.rank()]);
        ensure!(axes.rank() <= 1, "reduction_axes cannot have the shape {:?}", axes.shape());
        for &axis in integers(&axes)?.iter() {
            let axis = tenon_geometry::axis(axis, sparse.rank())?;
            (kept[axis], is_reduced[axis]) = (1, true);
        }
        let shown = Vec::from_iter((0..kept.len()).filter(|&axis| keep_dims || !is_reduced[axis]));
        let shape: Shape = shown.iter().map(|&axis| kept[axis]).collect();
        let dense = |offsets: &[usize], values: &Tensor| {
            let mut dense = call.zeros(values.dtype(), &shape)?;
            scatter_add(&mut dense, offsets, values).map(|()| vec![dense])
        };
        if is_dense && !is_max {
            return dense(&sparse.offsets(&broadcast_strides(&kept, kept.len())?)?, &values);
        }

        let place = |entry: usize| {
            let (at, is_reduced) = (sparse.at(entry), &is_reduced);
            shown.iter().map(move |&axis| if is_reduced[axis] { 0 } else { at[axis] })
        };
        let mut order = Vec::from_iter(0..sparse.len);
        order.sort_by(|&a, &b| place(a).cmp(place(b)));
        let groups = Vec::from_iter(order.chunk_by(|&a, &b| place(a).eq(place(b))));
        let results = match is_max {
            true => {
                with_real_type!(values.dtype(), T => fold::<T>(&values, &groups, |a, b| if a < b { b } else { a }))
            }
            false => with_number_type!(values.dtype(), T => fold(&values, &groups, T::plus)),
        }?;
        if is_dense {
            let offsets = sparse.offsets(&broadcast_strides(&kept, kept.len())?)?;
            return dense(&Vec::from_iter(groups.iter().map(|group| offsets[group[0]])), &results);
        }
        let places = groups.iter().flat_map(|group| place(group[0]));
        Ok(vec![collect(&[groups.len(), shape.len()], places)?, results, shape_vector(&shape)?])
    })
}

/// Combines the values of each group of entries.
fn fold<T: Number>(values: &Tensor, groups: &[&[usize]], combine: fn(T, T) -> T) -> Result<Tensor> {
    let values = values.as_slice::<T>()?;
    let result = |group: &&[usize]| group.iter().map(|&entry| values[entry]).reduce(combine);
    collect(&[groups.len()], groups.iter().filter_map(result))
}

/// Over the last axis. The results come in row-major order, whatever that of the entries.
fn softmax(call: &mut Call) -> Result<Vec<Tensor>> {
    let [indices, values, shape] = call.take_inputs()?;
    let [indices, mut values] = sorted(indices, values, &shape)?;
    let sparse = Sparse::new(&indices, &values, &shape)?;
    ensure!(sparse.rank() >= 2, "the input must have rank 2 or more, not {}", sparse.rank());
    let row = |entry: usize| &sparse.at(entry)[..sparse.rank() - 1];
    let starts = (0..sparse.len).filter(|&entry| entry == 0 || row(entry) != row(entry - 1));
    let splits = Vec::from_iter(starts.chain([sparse.len]));
    with_type!(values.dtype(), [f16, f32, f64], T => {
        let values = values.as_mut_slice::<T>()?;
        rows(&splits).for_each(|row| normalise(&mut values[row]));
    });
    Ok(vec![values])
}

fn normalise<T: Number>(logits: &mut [T]) {
    let largest = logits.iter().fold(f64::NEG_INFINITY, |largest, x| largest.max(x.to_f64()));
    let power = |x: &T| (x.to_f64() - largest).exp();
    let total: f64 = logits.iter().map(power).sum();
    logits.iter_mut().for_each(|x| *x = T::from_f64(power(x) / total));
}
