//! Softmax and the losses.

use tenon_abi::{Registrar, Result, Tensor, ensure};
use tenon_geometry::broadcast;

use crate::numeric::elementary::{exp, ln};
use crate::numeric::{
    Cx, Real, compute, dims, dispatch, kernels, map1, map2, map3, rows, vectorised,
};
use crate::reduce::{Fold, sum};
use crate::{args, copy};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Softmax", |_| {
        compute(|cx, [x]| {
            Ok([dispatch!(floats, x.dtype(), T => Softmax::<T>::of(cx, &x)?.values())?])
        })
    });
    kernels(registrar, "LogSoftmax", |_| {
        compute(|cx, [x]| {
            Ok([dispatch!(floats, x.dtype(), T => Softmax::<T>::of(cx, &x)?.logs())?])
        })
    });
    kernels(registrar, "SoftmaxCrossEntropyWithLogits", |_| {
        compute(
            |cx, [x, labels]| dispatch!(floats, x.dtype(), T => cross_entropy::<T>(cx, &x, &labels)),
        )
    });
    kernels(registrar, "SparseSoftmaxCrossEntropyWithLogits", |_| {
        compute(|cx, [x, labels]| {
            let labels = args::vector("labels", &labels)?;
            dispatch!(floats, x.dtype(), T => sparse_cross_entropy::<T>(cx, &x, &labels))
        })
    });
    kernels(registrar, "L2Loss", |_| {
        compute(|cx, [x]| {
            let halves = dispatch!(floats, x.dtype(), T => half_squares::<T>(cx, x.as_slice()?))?;
            Ok([sum(cx, &halves, &|_| true)?.reshaped(&[])?])
        })
    });
}

/// Partial sums of `x * x / 2`.
fn half_squares<T: Real>(cx: &Cx, x: &[T]) -> Result<Tensor> {
    const LANES: usize = 32;
    const RUN: usize = 128 * LANES;
    rows(cx, &[x.len().div_ceil(RUN), LANES], LANES, RUN, |run, sums: &mut [T]| {
        let (whole, rest) = x[run * RUN..x.len().min((run + 1) * RUN)].as_chunks::<LANES>();
        sums.copy_from_slice(&vectorised(
            #[inline(always)]
            move || {
                let mut lanes = [T::ZERO; LANES];
                for x in whole {
                    for lane in 0..LANES {
                        lanes[lane] = lanes[lane] + x[lane] * x[lane] * T::of(0.5);
                    }
                }
                lanes
            },
        ));
        sums.iter_mut().zip(rest).for_each(|(sum, &x)| *sum = *sum + x * x * T::of(0.5));
    })
}

/// The steps toward a softmax over the last axis.
struct Softmax<'a, T> {
    cx: &'a Cx<'a>,
    logits: &'a Tensor,
    largest: Tensor,
    powers: Tensor,
    totals: Tensor,
    element: std::marker::PhantomData<T>,
}

impl<'a, T: Real> Softmax<'a, T> {
    fn of(cx: &'a Cx, logits: &'a Tensor) -> Result<Self> {
        ensure!(logits.rank() > 0, "the logits must not be a scalar");
        let is_last = |axis| axis + 1 == logits.rank();
        let largest = Fold::<T>::MAX.reduce(cx, logits, &is_last)?;
        let powers = map2(
            cx,
            [logits, &largest],
            #[inline(always)]
            |x: T, largest| exp(x - largest),
        )?;
        let totals = sum(cx, &powers, &is_last)?;
        Ok(Self { cx, logits, largest, powers, totals, element: Default::default() })
    }

    fn values(&self) -> Result<Tensor> {
        map2(self.cx, [&self.powers, &self.totals], |power: T, total| power / total)
    }

    fn logs(&self) -> Result<Tensor> {
        let logs = map1(self.cx, &self.totals, ln::<T>)?;
        map3(self.cx, [self.logits, &self.largest, &logs], |x: T, largest, log| x - largest - log)
    }
}

fn cross_entropy<T: Real>(cx: &Cx, logits: &Tensor, labels: &Tensor) -> Result<[Tensor; 2]> {
    let logits = copy::broadcast_to(cx, logits, &broadcast(logits.shape(), labels.shape())?)?;
    let [batch, _] = dims("the logits and labels", &logits)?;
    let softmax = Softmax::<T>::of(cx, &logits)?;
    let terms = map2(cx, [labels, &softmax.logs()?], |label: T, log| label * -log)?;
    let parts = [&softmax.powers, &softmax.totals, labels];
    let gradient = map3(cx, parts, |power: T, total, label| power / total - label)?;
    Ok([sum(cx, &terms, &|axis| axis == 1)?.reshaped(&[batch])?, gradient])
}

fn sparse_cross_entropy<T: Real>(cx: &Cx, logits: &Tensor, labels: &[i64]) -> Result<[Tensor; 2]> {
    let [batch, classes] = dims("the logits", logits)?;
    ensure!(labels.len() == batch, "there are {batch} rows of logits but {} labels", labels.len());
    ensure!(classes > 0, "there must be at least one class");
    let softmax = Softmax::<T>::of(cx, logits)?;
    let (mut gradient, mut losses) = (softmax.values()?, map1(cx, &softmax.totals, ln::<T>)?);
    let (values, largest) = (logits.as_slice::<T>()?, softmax.largest.as_slice::<T>()?);
    let rows = gradient.as_mut_slice::<T>()?.chunks_mut(classes).zip(losses.as_mut_slice::<T>()?);
    for (row, ((gradient, loss), &label)) in rows.zip(labels).enumerate() {
        ensure!(
            (0..classes as i64).contains(&label),
            "the label {label} is not one of {classes} classes"
        );
        let label = label as usize;
        *loss = *loss - (values[row * classes + label] - largest[row]);
        gradient[label] = gradient[label] - T::ONE;
    }
    Ok([losses.reshaped(&[batch])?, gradient])
}
