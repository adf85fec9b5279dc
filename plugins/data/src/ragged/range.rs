//! One arithmetic sequence a row.

use tenon_abi::{Context, DType, Node, Result, Tensor, bf16, ensure};

use crate::define::{Kernel, Ops, kernel};
use crate::numeric::{Number, with_type};
use crate::shapes::vectors;
use crate::tensors::{index_vector, rows};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "RaggedRange(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits, rt_dense_values: T) \
         [T: {bfloat16, float, double, int32, int64} = int32; Tsplits: {int32, int64} = int64]",
        vectors,
        prepare,
    );
}

trait Steps: Number {
    /// How many steps of `delta`, which is not zero, stay short of `limit`.
    fn steps(self, limit: Self, delta: Self) -> usize;
}

macro_rules! steps {
    ($($($type:ty),+ => |$start:ident, $limit:ident, $delta:ident| $steps:expr;)*) => {$($(
        impl Steps for $type {
            fn steps(self, $limit: Self, $delta: Self) -> usize {
                let $start = self;
                $steps
            }
        }
    )+)*};
}

steps! {
    i32, i64 => |start, limit, delta| match limit.cmp(&start) == delta.cmp(&0) {
        true => limit.abs_diff(start).div_ceil(delta.unsigned_abs()) as usize,
        false => 0,
    };
    bf16, f32, f64 => |start, limit, delta| ((limit - start) / delta).to_f64().ceil() as usize;
}

fn prepare(node: &Node) -> Result<Kernel> {
    let splits_type: DType = node.attr("Tsplits")?;
    kernel(move |call| {
        let inputs: [Tensor; 3] = call.take_inputs()?;
        let shapes = inputs.each_ref().map(Tensor::shape);
        let count = shapes.iter().find_map(|shape| shape.first().copied()).unwrap_or(1);
        let fit = shapes.iter().all(|shape| shape.is_empty() || *shape == [count]);
        ensure!(fit, "starts, limits and deltas must be scalars or equally long, not {shapes:?}");
        with_type!(inputs[0].dtype(), [i32, i64, bf16, f32, f64], T => ranges::<T>(&**call, &inputs, count, splits_type))
    })
}

fn ranges<T: Steps>(
    context: &dyn Context,
    inputs: &[Tensor; 3],
    count: usize,
    splits_type: DType,
) -> Result<Vec<Tensor>> {
    let slices = [inputs[0].as_slice::<T>()?, inputs[1].as_slice()?, inputs[2].as_slice()?];
    let arguments = |row: usize| slices.map(|slice| slice[row.min(slice.len() - 1)]);
    let mut splits = vec![0_usize];
    for row in 0..count {
        let [start, limit, delta] = arguments(row);
        ensure!(delta != T::default(), "a delta cannot be 0");
        splits.push(splits[row].saturating_add(start.steps(limit, delta)));
    }
    let (row_splits, mut values) =
        (index_vector(splits_type, &splits)?, context.allocate(T::DTYPE, &[splits[count]])?);
    let elements = values.as_mut_slice::<T>()?;
    for (row, range) in rows(&splits).enumerate() {
        let [mut next, _, delta] = arguments(row);
        for element in &mut elements[range] {
            (*element, next) = (next, next.plus(delta));
        }
    }
    Ok(vec![row_splits, values])
}
