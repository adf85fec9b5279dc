//! Pooling and morphological dilation, with their gradients.

use tenon_abi::{DType, Node, Prepare, Registrar, Result, Tensor, bail, ensure};
use tenon_geometry::Window;

use super::grid::Grid;
use crate::args;
use crate::math::same_shapes;
use crate::numeric::{
    Compute, Cx, Number, Ordered, Real, add_scaled, compute, dims, dispatch, filled, in_blocks,
    kernels, rows,
};
use crate::reduce::Fold;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "AvgPool AvgPool3D", |node| {
        let pool = Pool::of(node)?;
        compute(move |cx, [x, sizes, strides]| {
            let grid = pool.grid(x.shape(), &sizes, &strides)?;
            let x = grid.read(cx, &x)?;
            Ok([grid.write(
                cx,
                dispatch!(floats, x.dtype(), T => average::<T>(cx, &grid, x.as_slice()?))?,
            )?])
        })
    });
    kernels(registrar, "AvgPoolGrad AvgPool3DGrad", |node| {
        let pool = Pool::of(node)?;
        compute(move |cx, [shape, dy, sizes, strides]| {
            let grid = pool.grid(&args::shape_of(&shape)?, &sizes, &strides)?;
            let dy = grid.read_output(cx, "the gradient", &dy, grid.depth)?;
            Ok([grid.write(
                cx,
                dispatch!(floats, dy.dtype(), T => share::<T>(cx, &grid, dy.as_slice()?))?,
            )?])
        })
    });
    kernels(registrar, "MaxPool MaxPoolV2 MaxPool3D", |node| {
        let (pool, dtype) = (Pool::of(node)?, node.inputs[0].dtype);
        compute(move |cx, [x, sizes, strides]| {
            let grid = pool.grid(x.shape(), &sizes, &strides)?;
            let x = grid.read(cx, &x)?;
            let y = dispatch!(ordered, x.dtype(), T => largest::<T>(cx, &grid, x.as_slice()?, None, dtype))?;
            Ok([grid.write(cx, y)?])
        })
    });
    kernels(registrar, "MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", |node| {
        let pool = Pool::of(node)?;
        compute(move |cx, [x, y, dy, sizes, strides]| {
            let grid = pool.grid(x.shape(), &sizes, &strides)?;
            same_shapes(&[&y, &dy])?;
            let (x, dy) =
                (grid.read(cx, &x)?, grid.read_output(cx, "the gradient", &dy, grid.depth)?);
            let winners = winners(cx, &grid, &x, None, Place::InBatch)?;
            Ok([grid.write(cx, route(cx, &dy, &winners, x.shape(), grid.batch)?)?])
        })
    });
    kernels(registrar, "MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad", |node| {
        let pool = Pool::of(node)?;
        compute(move |cx, [x, y, ddx, sizes, strides]| {
            let grid = pool.grid(x.shape(), &sizes, &strides)?;
            same_shapes(&[&x, &ddx]).and(grid.read_output(cx, "orig_output", &y, grid.depth))?;
            let winners = winners(cx, &grid, &grid.read(cx, &x)?, None, Place::InBatch)?;
            Ok([grid.write(cx, pick(cx, &grid, &grid.read(cx, &ddx)?, &winners)?)?])
        })
    });
    kernels(registrar, "MaxPoolWithArgmax", with_argmax);
    kernels(registrar, "MaxPoolGradWithArgmax", argmax_gradient);
    kernels(registrar, "Dilation2D Dilation2DBackpropInput Dilation2DBackpropFilter", dilation);
}

/// A pooling window, which the second versions of the ops learn only from their inputs.
enum Pool {
    Fixed(Window, Vec<usize>),
    Given(Node),
}

impl Pool {
    fn of(node: &Prepare) -> Result<Self> {
        let Ok(sizes) = node.attr::<Vec<i64>>("ksize") else {
            return Ok(Self::Given(node.node.clone()));
        };
        let window = Window::of(node.node, if node.node.op().contains("3D") { 3 } else { 2 })?;
        let taps = window.spatial_sizes("ksize", &sizes)?;
        Ok(Self::Fixed(window, taps))
    }

    fn grid(&self, input: &[usize], sizes: &Tensor, strides: &Tensor) -> Result<Grid> {
        match self {
            Self::Fixed(window, taps) => Grid::new(window, input, taps),
            Self::Given(node) => {
                let window = Window::with_strides(node, 2, &args::vector("strides", strides)?)?;
                Grid::new(
                    &window,
                    input,
                    &window.spatial_sizes("ksize", &args::vector("ksize", sizes)?)?,
                )
            }
        }
    }
}

/// An output, made pixel by pixel.
fn pixels<T: Ordered>(
    cx: &Cx,
    grid: &Grid,
    body: impl Fn(usize, &mut [T]) + Sync,
) -> Result<Tensor> {
    let cost = grid.taps().saturating_mul(grid.depth.saturating_add(8));
    rows(cx, &grid.output_shape(grid.depth), grid.depth, cost, body)
}

/// The inverse of how many taps of a pixel's window are not padding.
fn weight<T: Real>(grid: &Grid, pixel: usize) -> T {
    let mut total = 0;
    grid.visit_runs(pixel, |_, _, count| total += count);
    T::ONE / T::of(total as f64)
}

/// Folds each window, a line of the output at a time: down the input's lines, which makes long
/// loops, and then across. `finish` gets each pixel with the number of taps that were no padding.
fn fold_windows<T: Ordered>(
    cx: &Cx,
    grid: &Grid,
    x: &[T],
    fold: Fold<T>,
    finish: impl Fn(&mut [T], usize) + Sync,
) -> Result<Tensor> {
    let (depth, across) = (grid.depth, &grid.spans[2]);
    filled(cx, &grid.output_shape(depth), |y: &mut [T]| {
        // An empty input may still be vastly wide.
        let input_len = if x.is_empty() { 0 } else { across.input * depth };
        let output_len = across.output * depth;
        in_blocks(cx, y, output_len, grid.taps().saturating_mul(output_len), &|first, y| {
            let mut folded = vec![fold.identity; input_len];
            y.fill(fold.identity);
            for (y, line) in y.chunks_mut(output_len).zip(first..) {
                let mut lines = 0;
                folded.fill(fold.identity);
                for source in grid.source_lines(line).take_while(|_| input_len > 0) {
                    (fold.across)(&mut folded, &x[source * input_len..][..input_len], input_len);
                    lines += 1;
                }
                for (position, y) in y.chunks_mut(depth).enumerate() {
                    let mut columns = across.sources(position);
                    let count = columns.len();
                    if let Some((_, start)) = columns.next().filter(|_| lines > 0) {
                        (fold.across)(y, &folded[start * depth..][..count * depth], depth);
                    }
                    finish(y, lines * count);
                }
            }
            Ok(())
        })
    })
}

fn average<T: Real>(cx: &Cx, grid: &Grid, x: &[T]) -> Result<Tensor> {
    fold_windows(cx, grid, x, Fold::SUM, |y, taps| {
        y.iter_mut().for_each(|y| *y = *y / T::of(taps as f64));
    })
}

/// The gradient of [`average`].
fn share<T: Real>(cx: &Cx, grid: &Grid, dy: &[T]) -> Result<Tensor> {
    let (depth, outputs, size) = (grid.depth, grid.outputs(), grid.inputs() * grid.depth);
    rows(cx, &grid.input_shape(), size, size, |image, dx: &mut [T]| {
        dx.fill(T::ZERO);
        for (pixel, dy) in dy[image * outputs * depth..].chunks(depth).take(outputs).enumerate() {
            let weight = weight(grid, pixel);
            grid.visit(pixel, |_, source| add_scaled(&mut dx[source * depth..], weight, dy));
        }
    })
}

/// The largest value in each window, after adding a dilation's filter. NaN is passed over.
fn largest<T: Ordered>(
    cx: &Cx,
    grid: &Grid,
    x: &[T],
    filter: Option<&[T]>,
    dtype: DType,
) -> Result<Tensor> {
    let (depth, lowest) = (grid.depth, Fold::<T>::bounded(true, dtype).identity);
    let Some(filter) = filter else {
        return fold_windows(cx, grid, x, Fold::MAX_NUMBER.starting_at(lowest), |_, _| ());
    };
    pixels(cx, grid, |pixel, y: &mut [T]| {
        y.fill(lowest);
        grid.visit(pixel, |tap, source| {
            for ((y, &x), &lift) in
                y.iter_mut().zip(&x[source * depth..]).zip(&filter[tap * depth..])
            {
                *y = if x.plus(lift) > *y { x.plus(lift) } else { *y };
            }
        });
    })
}

/// How to name the element that wins a window.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    InBatch,
    InFilter,
}

/// For each output, the index of the first largest element in its window, or -1 if it has none.
fn winners(
    cx: &Cx,
    grid: &Grid,
    x: &Tensor,
    filter: Option<&Tensor>,
    place: Place,
) -> Result<Tensor> {
    let depth = grid.depth;
    filled(cx, &grid.output_shape(depth), |winners: &mut [i64]| {
        dispatch!(ordered, x.dtype(), T => {
            let (x, filter) = (x.as_slice::<T>()?, filter.map(Tensor::as_slice::<T>).transpose()?);
            in_blocks(cx, winners, depth, grid.taps().saturating_mul(2 * depth), &|first, winners| {
                let (mut bests, flat) = (vec![T::ZERO; depth], vec![T::ZERO; depth]);
                for (winners, pixel) in winners.chunks_mut(depth).zip(first..) {
                    winners.fill(-1);
                    grid.visit(pixel, |tap, source| {
                        let lifts = filter.map_or(&flat[..], |filter| &filter[tap * depth..]);
                        let start = (if place == Place::InFilter { tap } else { source } * depth) as i64;
                        challenge(winners, &mut bests, start, &x[source * depth..], lifts);
                    });
                }
                Ok(())
            })
        })
    })
}

/// Lets the channels of one pixel, whose indices count from `start`, take the lead where they can.
fn challenge<T: Ordered>(winners: &mut [i64], bests: &mut [T], start: i64, x: &[T], lifts: &[T]) {
    let (is_first, depth) = (winners[0] < 0, winners.len());
    let (bests, x, lifts) = (&mut bests[..depth], &x[..depth], &lifts[..depth]);
    crate::numeric::vectorised(
        #[inline(always)]
        || {
            for channel in 0..depth {
                let value = x[channel].plus(lifts[channel]);
                let wins = is_first | (value > bests[channel]);
                bests[channel] = std::hint::select_unpredictable(wins, value, bests[channel]);
                winners[channel] =
                    std::hint::select_unpredictable(wins, start + channel as i64, winners[channel]);
            }
        },
    );
}

/// Adds each gradient to the element that its index names. There are so many equal `parts` of the
/// indices, each of which stays within its own part of the result.
fn route(cx: &Cx, dy: &Tensor, indices: &Tensor, shape: &[usize], parts: usize) -> Result<Tensor> {
    let indices = indices.as_slice::<i64>()?;
    let (size, len) =
        (shape.iter().product::<usize>() / parts.max(1), indices.len() / parts.max(1));
    dispatch!(ordered, dy.dtype(), T => {
        let dy = dy.as_slice::<T>()?;
        rows(cx, shape, size, size + 2 * len, |part, dx: &mut [T]| {
            dx.fill(T::ZERO);
            for (&index, &dy) in indices[part * len..][..len].iter().zip(&dy[part * len..]) {
                if let Some(dx) = dx.get_mut((index as usize).wrapping_sub(part * size)) {
                    *dx = dx.plus(dy);
                }
            }
        })
    })
}

/// The elements that won, of windows that all reach the input.
fn pick(cx: &Cx, grid: &Grid, x: &Tensor, winners: &Tensor) -> Result<Tensor> {
    let indices = winners.as_slice::<i64>()?;
    dispatch!(ordered, x.dtype(), T => {
        let x = x.as_slice::<T>()?;
        pixels(cx, grid, |pixel, y: &mut [T]| {
            for (y, &index) in y.iter_mut().zip(&indices[pixel * grid.depth..]) {
                *y = x[index as usize];
            }
        })
    })
}

fn with_argmax(node: &Prepare) -> Result<Compute> {
    let (pool, counts_batch): (_, bool) = (Pool::of(node)?, node.attr("include_batch_in_index")?);
    compute(move |cx, [x, sizes, strides]| {
        let grid = pool.grid(x.shape(), &sizes, &strides)?;
        let mut winners = winners(cx, &grid, &x, None, Place::InBatch)?;
        let y = pick(cx, &grid, &x, &winners)?;
        if !counts_batch {
            shift(&grid, &mut winners, -1)?;
        }
        Ok([y, winners])
    })
}

/// Moves indices from counting within each image to counting through the batch, or back.
fn shift(grid: &Grid, indices: &mut Tensor, direction: i64) -> Result<()> {
    let (size, len) = ((grid.inputs() * grid.depth) as i64, indices.len() / grid.batch.max(1));
    for (indices, image) in indices.as_mut_slice::<i64>()?.chunks_mut(len.max(1)).zip(0..) {
        indices
            .iter_mut()
            .for_each(|index| *index = index.saturating_add(direction * image * size));
    }
    Ok(())
}

fn argmax_gradient(node: &Prepare) -> Result<Compute> {
    let (pool, counts_batch): (_, bool) = (Pool::of(node)?, node.attr("include_batch_in_index")?);
    compute(move |cx, [x, dy, indices, sizes, strides]| {
        let grid = pool.grid(x.shape(), &sizes, &strides)?;
        let mut indices = crate::numeric::cast(cx, &indices, DType::I64)?;
        same_shapes(&[&grid.read_output(cx, "the gradient", &dy, grid.depth)?, &indices])?;
        if !counts_batch {
            shift(&grid, &mut indices, 1)?;
        }
        if let Some(index) =
            indices.as_slice::<i64>()?.iter().find(|&&index| index as usize >= x.len())
        {
            bail!(
                InvalidArgument,
                "the index {index} lies outside an input of shape {:?}",
                x.shape()
            );
        }
        Ok([route(cx, &dy, &indices, x.shape(), 1)?])
    })
}

fn dilation(node: &Prepare) -> Result<Compute> {
    let (window, dtype) = (Window::of(node.node, 2)?, node.inputs[0].dtype);
    let place = match node.node.op() {
        "Dilation2D" => None,
        "Dilation2DBackpropInput" => Some(Place::InBatch),
        _ => Some(Place::InFilter),
    };
    compute(move |cx, [x, filter, dy]| {
        let [height, width, depth] = dims("the filter", &filter)?;
        let grid = Grid::new(&window, x.shape(), &[height, width])?;
        ensure!(
            depth == grid.depth,
            "the input has {} channels, but the filter {depth}",
            grid.depth
        );
        let Some(place) = place else {
            return Ok([dispatch!(ordered, x.dtype(), T => {
                largest::<T>(cx, &grid, x.as_slice()?, Some(filter.as_slice()?), dtype)
            })?]);
        };
        let dy = grid.read_output(cx, "out_backprop", &dy, depth)?;
        let winners = winners(cx, &grid, &x, Some(&filter), place)?;
        Ok([match place {
            Place::InBatch => route(cx, &dy, &winners, x.shape(), grid.batch)?,
            Place::InFilter => route(cx, &dy, &winners, filter.shape(), 1)?,
        }])
    })
}
