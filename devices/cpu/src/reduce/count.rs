//! Counting values in bins.

use tenon_abi::{DType, Registrar, Result, Tensor, ensure};

use super::sum;
use crate::args;
use crate::numeric::{
    Cx, Loop, Ordered, compute, dispatch, filled, in_blocks, integer, kernels, map,
};

/// The fewest values that are worth counting in bins of their own.
const PART: usize = 64 * 1024;
const NEGATIVE: &str = "the values to count must not be negative";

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
                let tally = Tally::<T> { weights: weights.as_slice()?, is_binary };
                match x.dtype() {
                    DType::I32 => tally.count::<i32>(cx, x.as_slice()?, &shape, NEGATIVE),
                    _ => tally.count::<i64>(cx, x.as_slice()?, &shape, NEGATIVE),
                }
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
                dispatch!(ordered, x.dtype(), T => histogram::<T>(cx, &x, range.as_slice()?, bins))?,
            ])
        })
    });
}

struct Tally<'a, T> {
    /// One for each value, or none if all are one.
    weights: &'a [T],
    is_binary: bool,
}

impl<T: Ordered> Tally<'_, T> {
    /// `shape` is the number of bins, perhaps after a number of rows that are counted apart.
    /// Values beyond the bins are left out, and a negative one is refused with `complaint`.
    fn count<I: Copy + Sync + Into<i64>>(
        &self,
        cx: &Cx,
        ids: &[I],
        shape: &[usize],
        complaint: &str,
    ) -> Result<Tensor> {
        let (rows, size) = if let [rows, size] = *shape { (rows, size) } else { (1, shape[0]) };
        ensure!(size > 0 || ids.iter().all(|&id| id.into() >= 0), "{complaint}");
        // One long row is counted in parts, which are then added up.
        let is_split = rows == 1 && !self.is_binary;
        let parts =
            if is_split { (ids.len() / PART.max(size.saturating_mul(8))).max(1) } else { rows };
        let len = ids.len().div_ceil(parts.max(1));
        let counts = filled(cx, &[parts, size], |counts: &mut [T]| {
            in_blocks(cx, counts, size, size.saturating_add(2 * len), &|first, counts| {
                for (bins, part) in counts.chunks_mut(size).zip(first..) {
                    let range = part * len..ids.len().min((part + 1) * len);
                    let weights = self.weights.get(range.clone()).unwrap_or_default();
                    ensure!(self.fill(bins, &ids[range], weights), "{complaint}");
                }
                Ok(())
            })
        })?;
        sum(cx, &counts, &|axis| is_split && axis == 0)?.reshaped(shape)
    }

    /// False if a value is negative.
    fn fill<I: Copy + Into<i64>>(&self, bins: &mut [T], ids: &[I], weights: &[T]) -> bool {
        bins.fill(T::ZERO);
        let is_binary = self.is_binary;
        for (index, &id) in ids.iter().enumerate() {
            match bins.get_mut(id.into() as usize) {
                Some(bin) if is_binary => *bin = T::ONE,
                Some(bin) => *bin = bin.plus(weights.get(index).copied().unwrap_or(T::ONE)),
                None if id.into() < 0 => return false,
                None => {}
            }
        }
        true
    }
}

fn histogram<T: Ordered>(cx: &Cx, x: &Tensor, range: &[T], count: usize) -> Result<Tensor> {
    let (low, high) = (range[0], range[1]);
    ensure!(low < high, "the range must rise, not go from {low:?} to {high:?}");
    let step = (high.double() - low.double()) / count as f64;
    let last = f64::from(i32::try_from(count - 1).unwrap_or(i32::MAX));
    let bin = Loop::unary(move |x: T| {
        let bin = (x.larger(low).minus(low).double() / step).max(0.0).min(last);
        // SAFETY: the bin is a number from 0 to `last`, which fits.
        if x.is_unordered() { -1 } else { unsafe { bin.to_int_unchecked::<i32>() } }
    });
    let bins = map(cx, &bin.costing(4), &[x], DType::I32)?;
    let tally = Tally::<i64> { weights: &[], is_binary: false };
    tally.count::<i32>(cx, bins.as_slice()?, &[count], "the values must not be NaN")
}
