//! Convolutions in which each output channel reads one input channel. The channels of a pixel are
//! computed side by side; no slice here is empty but the input, and gradients come zeroed.

use tenon_abi::Result;
use tenon_cpu_math::Pairs;

use super::grid::Grid;
use crate::numeric::{Cx, Number, add_scaled, by_rows, dot, fusing, rows, vectorised};

/// Adds to each of `sums` a weight times the value of the input channel that it belongs to.
#[inline(always)]
fn add_products<T: Number>(sums: &mut [T], weights: &[T], channels: &[T]) {
    if sums.len() > channels.len() {
        let multiplier = sums.len() / channels.len();
        for ((sums, weights), &x) in
            sums.chunks_mut(multiplier).zip(weights.chunks(multiplier)).zip(channels)
        {
            sums.iter_mut()
                .zip(weights)
                .for_each(|(sum, &weight)| *sum = sum.plus(weight.times(x)));
        }
        return;
    }
    for ((sum, &weight), &x) in sums.iter_mut().zip(weights).zip(channels) {
        *sum = sum.plus(weight.times(x));
    }
}

/// [`Grid::visit`], vectorised.
#[inline(always)]
fn visit(grid: &Grid, pixel: usize, body: impl FnMut(usize, usize)) {
    vectorised(
        #[inline(always)]
        move || grid.visit(pixel, body),
    );
}

pub fn forward<T: Number>(cx: &Cx, grid: &Grid, x: &[T], filter: &[T], y: &mut [T]) -> Result<()> {
    let (depth, filters) = (grid.depth, filter.len() / grid.taps());
    by_rows(cx, y, filters, filter.len(), |pixel, y| {
        y.fill(T::ZERO);
        visit(
            grid,
            pixel,
            #[inline(always)]
            |tap, source| add_products(y, &filter[tap * filters..], &x[source * depth..][..depth]),
        );
    })
}

pub fn backward<T: Number>(
    cx: &Cx,
    grid: &Grid,
    filter: &[T],
    dy: &[T],
    dx: &mut [T],
) -> Result<()> {
    let (depth, filters, outputs) = (grid.depth, filter.len() / grid.taps(), grid.outputs());
    let multiplier = filters / depth;
    by_rows(cx, dx, grid.inputs() * depth, outputs.saturating_mul(filter.len()), |image, dx| {
        for (pixel, dy) in dy[image * outputs * filters..].chunks(filters).take(outputs).enumerate()
        {
            visit(
                grid,
                pixel,
                #[inline(always)]
                |tap, source| {
                    let (dx, weights) =
                        (&mut dx[source * depth..][..depth], &filter[tap * filters..]);
                    if multiplier == 1 {
                        return add_products(dx, weights, dy);
                    }
                    for ((dx, weights), dy) in
                        dx.iter_mut().zip(weights.chunks(multiplier)).zip(dy.chunks(multiplier))
                    {
                        *dx = dx.plus(dot(weights, dy));
                    }
                },
            );
        }
    })
}

pub fn filter_gradient<T: Number>(
    cx: &Cx,
    grid: &Grid,
    x: &[T],
    dy: &[T],
    gradient: &mut [T],
) -> Result<()> {
    const PIXELS: usize = 2048;
    let (depth, filters, size) = (grid.depth, gradient.len() / grid.taps(), gradient.len());
    let (lines, step) = (PIXELS.div_ceil(grid.spans[2].output), grid.spans[2].stride * depth);
    let shape = [grid.lines().div_ceil(lines), size];
    let parts = rows(cx, &shape, size, size.saturating_mul(PIXELS), |part, sums: &mut [T]| {
        sums.fill(T::ZERO);
        for line in (part * lines..grid.lines()).take(lines) {
            for (tap, sums) in sums.chunks_mut(filters).enumerate() {
                let Some(Pairs { input, output, count }) = grid.pairs(tap, line) else { continue };
                let pixels =
                    x[input * depth..].chunks(step).zip(dy[output * filters..].chunks(filters));
                add_line(sums, pixels.take(count), depth);
            }
        }
    })?;
    parts.as_slice()?.chunks(size).for_each(|part| add_scaled(gradient, T::ONE, part));
    Ok(())
}

/// Adds up [`add_products`] over pairs of an input pixel and an output pixel.
fn add_line<'a, T: Number>(
    sums: &mut [T],
    pixels: impl Iterator<Item = (&'a [T], &'a [T])> + Clone,
    depth: usize,
) {
    let mut done = 0;
    if sums.len() == depth {
        done = add_strips::<T, 32>(sums, done, pixels.clone());
        done = add_strips::<T, 8>(sums, done, pixels.clone());
    }
    if done < depth {
        pixels.for_each(|(x, dy)| add_products(&mut sums[done..], &dy[done..], &x[done..depth]));
    }
}

/// Sums as many strips of `N` channels as there are from `first` on, each in registers, and
/// returns where they end.
fn add_strips<'a, T: Number, const N: usize>(
    sums: &mut [T],
    mut first: usize,
    pixels: impl Iterator<Item = (&'a [T], &'a [T])> + Clone,
) -> usize {
    for strip in sums[first..].as_chunks_mut::<N>().0 {
        let (mut totals, pixels) = (*strip, pixels.clone());
        *strip = fusing(
            #[inline(always)]
            move |fuser| {
                for (x, dy) in pixels {
                    let (x, dy) = (&x[first..][..N], &dy[first..][..N]);
                    for at in 0..N {
                        totals[at] = fuser.mul_add(x[at], dy[at], totals[at]);
                    }
                }
                totals
            },
        );
        first += N;
    }
    first
}
