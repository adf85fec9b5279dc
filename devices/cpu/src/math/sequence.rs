//! Evenly spaced numbers, and sorting numbers into buckets.

use tenon_abi::{Prepare, Registrar, Result, Tensor, ensure};

use crate::numeric::{
    Compute, Cx, Ordered, Real, by_rows, compute, dims, dispatch, filled, integer, kernels, rows,
};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Range", |_| {
        compute(|cx, inputs: [Tensor; 3]| {
            Ok([dispatch!(ordered, inputs[0].dtype(), T => range::<T>(cx, &inputs))?])
        })
    });
    kernels(registrar, "LinSpace", |_| {
        compute(|cx, [start, stop, count]| {
            let count = integer("num", &count)?;
            Ok([dispatch!(floats, start.dtype(), T => spaced::<T>(cx, &start, &stop, count))?])
        })
    });
    kernels(registrar, "Bucketize", bucketize);
}

/// The length of the rows in which a long vector is filled.
const RUN: usize = 1024;

fn range<T: Ordered>(cx: &Cx, inputs: &[Tensor; 3]) -> Result<Tensor> {
    ensure!(inputs.iter().all(|x| x.rank() <= 1), "start, limit and delta must be scalars");
    let [start, limit, delta] = inputs.each_ref().map(|input| input.item::<T>().copied());
    let (start, limit, delta) = (start?, limit?, delta?);
    let (low, high) = if delta > T::ZERO { (start, limit) } else { (limit, start) };
    ensure!(
        delta != T::ZERO && low <= high,
        "steps of {delta:?} lead not from {start:?} to {limit:?}"
    );
    let count = if T::DTYPE.is_float() {
        limit.minus(start).over(delta).double().abs().ceil()
    } else {
        let [start, limit, delta] = inputs.each_ref().map(|input| match input.item::<u64>() {
            Ok(&unsigned) => i128::from(unsigned),
            Err(_) => input.to_i64s().map_or(0, |values| values[0].into()),
        });
        limit.abs_diff(start).div_ceil(delta.unsigned_abs()) as f64
    };
    ensure!(count < i64::MAX as f64, "the range from {start:?} to {limit:?} is too long");
    steps(cx, start, delta, count as usize)
}

/// `start + index * delta`, for each index below `count`.
fn steps<T: Ordered>(cx: &Cx, start: T, delta: T, count: usize) -> Result<Tensor> {
    rows(cx, &[count], RUN, RUN, |row, run: &mut [T]| {
        let first = T::of((row * RUN) as f64);
        for (to, offset) in run.iter_mut().zip(0_i32..) {
            *to = start.plus(first.plus(T::of_small(offset)).times(delta));
        }
    })
}

fn spaced<T: Real>(cx: &Cx, start: &Tensor, stop: &Tensor, count: usize) -> Result<Tensor> {
    dims::<0>("start", start).and(dims::<0>("stop", stop))?;
    ensure!(count > 0, "num must be positive");
    let (start, stop) = (*start.item::<T>()?, *stop.item::<T>()?);
    let mut result = steps(cx, start, (stop - start) / T::of((count - 1) as f64), count)?;
    let values = result.as_mut_slice()?;
    values[count - 1] = stop;
    values[0] = start;
    Ok(result)
}

fn bucketize(node: &Prepare) -> Result<Compute> {
    fn search<T: Ordered>(cx: &Cx, x: &Tensor, boundaries: &[f32]) -> Result<Tensor> {
        let values = x.as_slice::<T>()?;
        // As in C++, an integer is compared as a float, but a double as itself.
        let compared =
            |x: T| if T::DTYPE.is_float() { x.double() } else { (x.double() as f32).into() };
        filled(cx, x.shape(), |buckets: &mut [i32]| {
            by_rows(cx, buckets, 1, 8, |index, bucket| {
                let x = compared(values[index]);
                bucket[0] =
                    boundaries.partition_point(|&edge| x >= edge.into() || x.is_nan()) as i32;
            })
        })
    }
    let boundaries: Vec<f32> = node.attr("boundaries")?;
    ensure!(boundaries.is_sorted(), "the boundaries must be sorted");
    compute(move |cx, [x]| {
        Ok([dispatch!(ordered, x.dtype(), T => search::<T>(cx, &x, &boundaries))?])
    })
}
