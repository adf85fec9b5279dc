//! Reductions over axes.

use tenon_abi::{DType, Prepare, Registrar, Result, Shape, Tensor, ensure};

use super::{Fold, around, sum};
use crate::args;
use crate::numeric::{
    Compute, Cx, Number, Ordered, cast, compute, dispatch, kernels, loops, map, map1, rows,
};

type Axes<'a> = &'a dyn Fn(usize) -> bool;

/// Reduces a wide tensor, given the type that it had.
type Reduce = fn(&Cx, &Tensor, Axes, DType) -> Result<Tensor>;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Sum", |node| reduction(node, |cx, x, axes, _| sum(cx, x, axes)));
    kernels(registrar, "Prod", |node| {
        reduction(
            node,
            |cx, x, axes, _| dispatch!(numbers, x.dtype(), T => Fold::<T>::PRODUCT.reduce(cx, x, axes)),
        )
    });
    kernels(registrar, "Mean", |node| reduction(node, mean));
    kernels(registrar, "EuclideanNorm", |node| reduction(node, norm));
    kernels(registrar, "Max", |node| reduction(node, extreme::<true>));
    kernels(registrar, "Min", |node| reduction(node, extreme::<false>));
    kernels(registrar, "All", |node| {
        reduction(node, |cx, x, axes, _| Fold::ALL.reduce(cx, x, axes))
    });
    kernels(registrar, "Any", |node| {
        reduction(node, |cx, x, axes, _| Fold::ANY.reduce(cx, x, axes))
    });
    kernels(registrar, "ArgMax ArgMin", |node| {
        let is_max = node.node.op() == "ArgMax";
        compute(move |cx, [x, axis]| {
            let x = if x.dtype() == DType::BOOL { cast(cx, &x, DType::I32)? } else { x };
            Ok([dispatch!(ordered, x.dtype(), T => position::<T>(cx, &x, &axis, is_max))?])
        })
    });
}

fn reduction(node: &Prepare, reduce: Reduce) -> Result<Compute> {
    let (keep, dtype): (bool, _) = (node.attr("keep_dims")?, node.inputs[0].dtype);
    compute(move |cx, [x, given]| {
        let mut axes = Shape::default();
        for axis in args::ints(&given)? {
            let axis = tenon_geometry::axis(axis, x.rank())?;
            ensure!(!axes.contains(&axis), "axis {axis} is given twice");
            axes.push(axis);
        }
        let result = reduce(cx, &x, &|axis| axes.contains(&axis), dtype)?;
        let kept = (0..x.rank()).filter(|axis| keep || !axes.contains(axis));
        let shape: Shape = kept.map(|axis| result.shape()[axis]).collect();
        Ok([result.reshaped(&shape)?])
    })
}

fn extreme<const IS_MAX: bool>(cx: &Cx, x: &Tensor, axes: Axes, dtype: DType) -> Result<Tensor> {
    dispatch!(ordered, x.dtype(), T => match dtype.is_float() {
        true if IS_MAX => Fold::<T>::MAX.reduce(cx, x, axes),
        true => Fold::<T>::MIN.reduce(cx, x, axes),
        false => Fold::<T>::bounded(IS_MAX, dtype).reduce(cx, x, axes),
    })
}

fn mean(cx: &Cx, x: &Tensor, axes: Axes, _: DType) -> Result<Tensor> {
    let count: usize =
        (0..x.rank()).filter(|&axis| axes(axis)).map(|axis| x.shape()[axis]).product();
    // Integers are added in 64 bits, so that their mean does not wrap.
    let x = if x.dtype() == DType::I32 { cast(cx, x, DType::I64)? } else { x.clone() };
    let sums = sum(cx, &x, axes)?;
    dispatch!(numbers, sums.dtype(), T => {
        let count = T::of(count as f64);
        map1(cx, &sums, move |sum: T| sum.over(count))
    })
}

fn norm(cx: &Cx, x: &Tensor, axes: Axes, _: DType) -> Result<Tensor> {
    let dtype = x.dtype();
    let square = loops!(dtype, numbers: |x| x.times(x.conjugate()))?;
    let root = loops!(dtype, inexact: |x| x.sqrt(), integers: |x| T::of(x.double().sqrt()))?;
    map(cx, &root, &[&sum(cx, &map(cx, &square, &[x], dtype)?, axes)?], dtype)
}

/// The index of the first extreme along an axis. NaN is passed over.
fn position<T: Ordered>(cx: &Cx, x: &Tensor, axis: &Tensor, is_max: bool) -> Result<Tensor> {
    const COLUMNS: usize = 128;
    let (axis, [_, len, inner]) = around(x, axis)?;
    ensure!(len > 0, "axis {axis} of the shape {:?} is empty", x.shape());
    let (values, worst) = (x.as_slice::<T>()?, if is_max { T::BOTTOM } else { T::TOP });
    let beats = |value: T, best: T| if is_max { value > best } else { value < best };
    let shape = args::joined(&[&x.shape()[..axis], &x.shape()[axis + 1..]]);
    rows(cx, &shape, inner, len * inner, |outer, positions: &mut [i64]| {
        let values = &values[outer * len * inner..][..len * inner];
        positions.fill(0);
        if inner == 1 {
            let mut best = worst;
            for (index, &value) in values.iter().enumerate() {
                if beats(value, best) {
                    (best, positions[0]) = (value, index as i64);
                }
            }
            return;
        }
        for (block, positions) in positions.chunks_mut(COLUMNS).enumerate() {
            let mut bests = [worst; COLUMNS];
            for (index, row) in values[block * COLUMNS..].chunks(inner).enumerate() {
                for ((position, best), &value) in positions.iter_mut().zip(&mut bests).zip(row) {
                    if beats(value, *best) {
                        (*best, *position) = (value, index as i64);
                    }
                }
            }
        }
    })
}
