//! Convolutions in which each output channel reads one input channel. The channels of a pixel are
//! computed side by side; no slice here is empty but the input, and gradients come zeroed.

use tenon_abi::Result;

use super::grid::Grid;
use crate::numeric::{Cx, Number, add_scaled, by_rows, dot, rows, vectorised};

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
    let shape = [dy.len().div_ceil(PIXELS * filters), size];
    let parts = rows(cx, &shape, size, size.saturating_mul(PIXELS), |part, sums: &mut [T]| {
        sums.fill(T::ZERO);
        for (pixel, dy) in dy.chunks(filters).enumerate().skip(part * PIXELS).take(PIXELS) {
            visit(
                grid,
                pixel,
                #[inline(always)]
                |tap, source| {
                    add_products(
                        &mut sums[tap * filters..][..filters],
                        dy,
                        &x[source * depth..][..depth],
                    );
                },
            );
        }
    })?;
    parts.as_slice()?.chunks(size).for_each(|part| add_scaled(gradient, T::ONE, part));
    Ok(())
}
