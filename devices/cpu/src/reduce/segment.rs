//! Reductions of the rows that share an id.

use tenon_abi::{DType, Prepare, Registrar, Result, Tensor, ensure};

use super::Fold;
use crate::args;
use crate::numeric::{
    Compute, Cx, Number, compute, dims, dispatch, filled, in_blocks, integer, kernels,
};

pub fn register(registrar: &mut Registrar) {
    let sorted = "SegmentSum SegmentMean SegmentProd SegmentMin SegmentMax";
    let counted = "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax
        SegmentSumV2 SegmentProdV2 SegmentMinV2 SegmentMaxV2";
    kernels(registrar, sorted, segments);
    kernels(registrar, counted, segments);
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Sum,
    Mean,
    Product,
    Min,
    Max,
}

fn segments(node: &Prepare) -> Result<Compute> {
    let kinds =
        [("Mean", Kind::Mean), ("Prod", Kind::Product), ("Min", Kind::Min), ("Max", Kind::Max)];
    let kind = kinds.iter().find(|(name, _)| node.node.op().contains(name));
    let (kind, dtype) = (kind.map_or(Kind::Sum, |&(_, kind)| kind), node.inputs[0].dtype);
    compute(move |cx, inputs: [Tensor; 3]| {
        let wide = inputs[0].dtype();
        Ok([match kind {
            Kind::Sum | Kind::Mean => {
                dispatch!(numbers, wide, T => run(cx, &inputs, Fold::<T>::SUM, kind))
            }
            Kind::Product => {
                dispatch!(numbers, wide, T => run(cx, &inputs, Fold::<T>::PRODUCT, kind))
            }
            Kind::Min | Kind::Max => {
                dispatch!(ordered, wide, T => run(cx, &inputs, Fold::<T>::bounded(kind == Kind::Max, dtype), kind))
            }
        }?])
    })
}

fn run<T: Number>(
    cx: &Cx,
    [data, ids, count]: &[Tensor; 3],
    fold: Fold<T>,
    kind: Kind,
) -> Result<Tensor> {
    let (all, prefix) = (data.shape(), ids.shape());
    ensure!(all.starts_with(prefix), "the ids' shape {prefix:?} must begin the data's {all:?}");
    if count.dtype() == DType::INVALID {
        dims::<1>("segment_ids", ids)?;
        return sorted(cx, data, &ids.to_i64s()?, fold, kind);
    }
    let (count, ids) = (integer("num_segments", count)?, ids.to_i64s()?);
    if let Some(id) = ids.iter().find(|&&id| id >= count as i64) {
        ensure!(data.is_empty(), "the segment id {id} is not below num_segments, which is {count}");
    }
    let (row, values) = (&all[prefix.len()..], data.as_slice::<T>()?);
    let width: usize = row.iter().product();
    filled(cx, &args::joined(&[&[count], row]), |results: &mut [T]| {
        // Each thread reads all the ids, and takes the rows of its own segments.
        let tasks = if values.len() < 1 << 16 || width < 8 { 1 } else { cx.threads() };
        cx.parallel_chunks(results, count.div_ceil(tasks) * width, |start, results| {
            results.fill(fold.identity);
            let own = (start / width) as i64..((start + results.len()) / width) as i64;
            for (id, row) in ids.iter().zip(values.chunks(width)).filter(|(id, _)| own.contains(id))
            {
                (fold.across)(
                    &mut results[(id - own.start) as usize * width..][..width],
                    row,
                    width,
                );
            }
            Ok(())
        })
    })
}

fn sorted<T: Number>(
    cx: &Cx,
    data: &Tensor,
    ids: &[i64],
    fold: Fold<T>,
    kind: Kind,
) -> Result<Tensor> {
    ensure!(ids.is_sorted(), "the segment ids must be sorted");
    ensure!(ids.first().is_none_or(|&id| id >= 0), "the segment ids must not be negative");
    let count = ids.last().map_or(0, |&id| id as usize + 1);
    let (values, width) = (data.as_slice::<T>()?, data.shape()[1..].iter().product());
    let shape = args::resized(data.shape(), 0, count);
    filled(cx, &shape, |results: &mut [T]| {
        in_blocks(cx, results, width, values.len() / count + width, &|first, results| {
            let mut start = ids.partition_point(|&id| id < first as i64);
            for (result, segment) in results.chunks_mut(width).zip(first as i64..) {
                let len = ids[start..].iter().take_while(|&&id| id == segment).count();
                match values[start * width..][..len * width].split_at_checked(width) {
                    Some((first, others)) => {
                        result.copy_from_slice(first);
                        (fold.across)(result, others, width);
                    }
                    None => result.fill(if kind == Kind::Product { T::ONE } else { T::ZERO }),
                }
                if kind == Kind::Mean && len > 1 {
                    result.iter_mut().for_each(|sum| *sum = sum.over(T::of(len as f64)));
                }
                start += len;
            }
            Ok(())
        })
    })
}
