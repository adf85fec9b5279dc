//! The largest values, order statistics and searches in sorted rows.

use tenon_abi::{Registrar, Result, Tensor, ensure};

use crate::args;
use crate::numeric::{
    Cx, Ordered, compute, dims, dispatch, filled, in_blocks, integer, kernels, rows, vectorised,
};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "TopK TopKV2", |node| {
        let fixed: Option<usize> = node.attr("k").ok();
        compute(move |cx, [x, k]| {
            let k = fixed.map_or_else(|| integer("k", &k), Ok)?;
            dispatch!(ordered, x.dtype(), T => top::<T>(cx, &x, k))
        })
    });
    kernels(registrar, "NthElement", |node| {
        let is_reversed = node.attr("reverse")?;
        compute(move |cx, [x, n]| {
            let n = integer("n", &n)?;
            Ok([dispatch!(ordered, x.dtype(), T => nth::<T>(cx, &x, n, is_reversed))?])
        })
    });
    kernels(registrar, "InTopK InTopKV2", |node| {
        let fixed: Option<i64> = node.attr("k").ok();
        compute(move |cx, [predictions, targets, k]| {
            let k = fixed.map_or_else(|| args::scalar_int("k", &k), Ok)?;
            Ok([in_top(cx, &predictions, &args::vector("targets", &targets)?, k)?])
        })
    });
    kernels(registrar, "LowerBound UpperBound", |node| {
        let is_upper = node.node.op() == "UpperBound";
        compute(move |cx, [sorted, values]| {
            Ok([
                dispatch!(ordered, values.dtype(), T => bound::<T>(cx, &sorted, &values, is_upper))?,
            ])
        })
    });
}

/// A value's key above its index, so that one sort serves every type and ties keep their order.
fn entry(key: u64, index: usize) -> u128 {
    u128::from(key) << 64 | index as u128
}

/// The length of the last axis, which must be at least `needed`.
fn row_len(x: &Tensor, needed: usize) -> Result<usize> {
    let len = x.shape().last().filter(|&&len| len >= needed);
    ensure!(len.is_some(), "the last axis of {:?} must have at least {needed} elements", x.shape());
    Ok(x.shape()[x.rank() - 1])
}

fn top<T: Ordered>(cx: &Cx, x: &Tensor, k: usize) -> Result<[Tensor; 2]> {
    let (len, values) = (row_len(x, k)?, x.as_slice::<T>()?);
    let shape = args::resized(x.shape(), x.rank() - 1, k);
    let indices = filled(cx, &shape, |indices: &mut [i64]| {
        in_blocks(cx, indices, k, 4 * len, &|first, indices| {
            let mut best = Vec::new();
            for (indices, row) in indices.chunks_mut(k).zip(values[first * len..].chunks(len)) {
                // Candidates are thinned out now and then, and few later values beat the worst left.
                let mut worst = None;
                best.clear();
                for (index, &value) in row.iter().enumerate() {
                    if worst.is_some_and(|worst| value <= worst) {
                        continue;
                    }
                    best.push(entry(!value.sort_key(), index));
                    if best.len() >= 2 * k + 4 {
                        worst = Some(row[*best.select_nth_unstable(k - 1).1 as usize]);
                        best.truncate(k);
                    }
                }
                best.sort_unstable();
                indices.iter_mut().zip(&best).for_each(|(index, &entry)| *index = entry as i64);
            }
            Ok(())
        })
    })?;
    let chosen = indices.as_slice::<i64>()?;
    let values = rows(cx, &shape, k, k, |row, top: &mut [T]| {
        for (top, &index) in top.iter_mut().zip(&chosen[row * k..]) {
            *top = values[row * len + index as usize];
        }
    })?;
    Ok([values, indices])
}

fn nth<T: Ordered>(cx: &Cx, x: &Tensor, n: usize, is_reversed: bool) -> Result<Tensor> {
    let (len, values) = (row_len(x, n + 1)?, x.as_slice::<T>()?);
    let n = if is_reversed { len - 1 - n } else { n };
    rows(cx, &x.shape()[..x.rank() - 1], 1, len.saturating_mul(8), |row, nth: &mut [T]| {
        let row = &values[row * len..][..len];
        let entries = row.iter().enumerate().map(|(index, value)| entry(value.sort_key(), index));
        nth[0] = row[*entries.collect::<Vec<_>>().select_nth_unstable(n).1 as usize];
    })
}

fn in_top(cx: &Cx, predictions: &Tensor, targets: &[i64], k: i64) -> Result<Tensor> {
    let ([batch, classes], values) =
        (dims("predictions", predictions)?, predictions.as_slice::<f32>()?);
    ensure!(targets.len() == batch, "there are {batch} predictions but {} targets", targets.len());
    rows(cx, &[batch], 1, classes, |index, is_in: &mut [bool]| {
        let row = &values[index * classes..][..classes];
        let target = usize::try_from(targets[index]).ok().and_then(|target| row.get(target));
        is_in[0] = target.is_some_and(|&target| {
            count(row, |x| x > target) < k && count(row, |x| !x.is_finite()) == 0
        });
    })
}

fn count(values: &[f32], test: impl Fn(f32) -> bool + Copy) -> i64 {
    // A narrow count fills more lanes.
    let in_run = |run: &[f32]| {
        vectorised(
            #[inline(always)]
            move || {
                let mut count = 0_u32;
                for &x in run {
                    count += u32::from(test(x));
                }
                i64::from(count)
            },
        )
    };
    values.chunks(u32::MAX as usize).map(in_run).sum()
}

fn bound<T: Ordered>(cx: &Cx, sorted: &Tensor, values: &Tensor, is_upper: bool) -> Result<Tensor> {
    let ([batch, len], [others, count]) = (dims("sorted_inputs", sorted)?, dims("values", values)?);
    ensure!(batch == others, "there are {batch} sorted rows but {others} rows of values");
    let (edges, needles) = (sorted.as_slice::<T>()?, values.as_slice::<T>()?);
    rows(cx, values.shape(), 1, 16, |index, place: &mut [i64]| {
        let (row, value) = (&edges[index / count * len..][..len], needles[index]);
        place[0] = match is_upper {
            true => row.partition_point(|&edge| edge <= value || value.is_unordered()),
            false => row.partition_point(|&edge| edge < value),
        } as i64;
    })
}
