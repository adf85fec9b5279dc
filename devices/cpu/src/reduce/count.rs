//! Counting values in bins.

use tenon_abi::{Registrar, Result, Tensor, ensure};

use crate::args;
use crate::numeric::{Cx, Ordered, compute, dispatch, integer, kernels, rows};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Bincount DenseBincount", |node| {
        let is_binary: Option<bool> = node.attr("binary_output").ok();
        compute(move |cx, [x, size, weights]| {
            let (size, shape) = (integer("size", &size)?, x.shape());
            ensure!(
                weights.is_empty() || weights.shape() == shape,
                "the weights must be empty or {shape:?}"
            );
            // Only the dense op counts each row of a matrix on its own.
            ensure!(
                is_binary.is_none() || shape.len() <= 2,
                "the input {shape:?} has too many axes"
            );
            let outer = if is_binary.is_some() && shape.len() == 2 { &shape[..1] } else { &[] };
            let (shape, is_binary) = (args::joined(&[outer, &[size]]), is_binary == Some(true));
            Ok([dispatch!(ordered, weights.dtype(), T => {
                bincount::<T>(cx, &x.to_i64s()?, weights.as_slice()?, &shape, is_binary)
            })?])
        })
    });
    kernels(registrar, "HistogramFixedWidth", |_| {
        compute(|cx, [x, range, bins]| {
            let bins = integer("nbins", &bins)?;
            ensure!(
                bins > 0 && range.shape() == [2],
                "a histogram needs bins, and a range of two numbers"
            );
            Ok([
                dispatch!(ordered, x.dtype(), T => histogram::<T>(cx, x.as_slice()?, range.as_slice()?, bins))?,
            ])
        })
    });
}

fn bincount<T: Ordered>(
    cx: &Cx,
    ids: &[i64],
    weights: &[T],
    shape: &[usize],
    is_binary: bool,
) -> Result<Tensor> {
    ensure!(ids.iter().all(|&id| id >= 0), "the values to count must not be negative");
    let (size, len) = match *shape {
        [rows, size] => (size, ids.len() / rows.max(1)),
        _ => (shape[0], ids.len()),
    };
    rows(cx, shape, size, size.saturating_add(2 * len), |row, bins: &mut [T]| {
        bins.fill(T::ZERO);
        for (index, &id) in (row * len..).zip(&ids[row * len..][..len]) {
            if let Some(bin) = bins.get_mut(id as usize) {
                *bin = if is_binary {
                    T::ONE
                } else {
                    bin.plus(*weights.get(index).unwrap_or(&T::ONE))
                };
            }
        }
    })
}

fn histogram<T: Ordered>(cx: &Cx, values: &[T], range: &[T], count: usize) -> Result<Tensor> {
    let (low, high) = (range[0], range[1]);
    ensure!(low < high, "the range must rise, not go from {low:?} to {high:?}");
    ensure!(!values.iter().any(|value| value.is_unordered()), "the values must not be NaN");
    let step = (high.double() - low.double()) / count as f64;
    rows(cx, &[count], count, 1, |_, bins: &mut [i64]| {
        bins.fill(0);
        for &value in values {
            let bin = (value.larger(low).minus(low).double() / step) as i32;
            bins[(bin as usize).min(count - 1)] += 1;
        }
    })
}
