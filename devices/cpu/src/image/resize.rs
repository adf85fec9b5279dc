//! The `Resize` ops: where each output pixel lies in the input, and which pixels it mixes.

use tenon_abi::{CPU, Call, DType, KernelDef, Node, Registrar, Result, Tensor, ensure};

use super::bilinear::{Between, interpolate};
use super::resample::{Taps, normalise, resample};
use super::{images, size_of};
use crate::array::gather::take;
use crate::numeric::{Cx, by_rows, cast, compute, dims, filled, kernels, tabulate};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "ResizeBilinear", |node| {
        let grid = Alignment::of(node.node)?;
        compute(move |cx, [x, size]| Ok([bilinear(cx, grid, &cast(cx, &x, DType::F32)?, &size)?]))
    });
    kernels(registrar, "ResizeBicubic ResizeArea", |node| {
        let (grid, mix) = (Alignment::of(node.node)?, mixer(node.node.op()));
        compute(move |cx, [x, size]| {
            let ([_, height, width, _], size) = (channelled(&x)?, size_of("size", &size)?);
            let taps = |axis: usize| mix(grid.axis([height, width][axis], size[axis]));
            Ok([resample(cx, &cast(cx, &x, DType::F32)?, size, &taps)?])
        })
    });
    kernels(registrar, "ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad", |node| {
        let (grid, mix) = (Alignment::of(node.node)?, mixer(node.node.op()));
        compute(move |cx, [dy, original]| {
            let [batch, height, width, depth] = dims("the gradients", &dy)?;
            let size = match *original.shape() {
                _ if original.dtype() == DType::I32 => size_of("size", &original)?,
                [images, rows, columns, channels] if [images, channels] == [batch, depth] => {
                    [rows, columns]
                }
                ref shape => tenon_abi::bail!(
                    InvalidArgument,
                    "{:?} is no resizing of {shape:?}",
                    dy.shape()
                ),
            };
            ensure!(!size.contains(&0), "the original images must have pixels");
            if dy.is_empty() {
                return Ok([cx.zeros(dy.dtype(), &[batch, size[0], size[1], depth])?]);
            }
            let taps = |axis: usize| {
                mix(grid.axis(size[axis], [height, width][axis])).transposed(size[axis])
            };
            Ok([resample(cx, &dy, size, &taps)?])
        })
    });
    registrar.kernel(KernelDef::new("ResizeNearestNeighbor", CPU), |node| {
        let grid = Alignment::of(node.node)?;
        Ok(move |call: &mut Call| {
            let [x, size] = call.take_inputs()?;
            let y = nearest(&**call, grid, &x, &size)?;
            call.set_output(0, y)
        })
    });
}

fn channelled(x: &Tensor) -> Result<[usize; 4]> {
    let dims = images(x)?;
    ensure!(dims[3] > 0, "the images {dims:?} have no channels");
    Ok(dims)
}

/// How the pixels of the output line up with the input's.
#[derive(Clone, Copy)]
struct Alignment {
    by_corners: bool,
    by_centers: bool,
}

impl Alignment {
    fn of(node: &Node) -> Result<Self> {
        let (by_corners, by_centers) =
            (node.attr("align_corners")?, node.attr("half_pixel_centers").unwrap_or(false));
        ensure!(
            !(by_corners && by_centers),
            "align_corners and half_pixel_centers exclude each other"
        );
        Ok(Self { by_corners, by_centers })
    }

    fn axis(self, input: usize, output: usize) -> Stretch {
        let ends = usize::from(self.by_corners && input > 1 && output > 1);
        Stretch { grid: self, input, output, scale: (input - ends) as f32 / (output - ends) as f32 }
    }
}

/// The resizing of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    grid: Alignment,
    input: usize,
    output: usize,
    scale: f32,
}

impl Stretch {
    fn position(self, index: usize) -> f32 {
        if self.grid.by_centers {
            (index as f32 + 0.5) * self.scale - 0.5
        } else {
            index as f32 * self.scale
        }
    }

    fn clamped(self, position: f32) -> usize {
        (position as usize).min(self.input - 1)
    }

    fn nearest(self, index: usize) -> usize {
        let position = (index as f32 + if self.grid.by_centers { 0.5 } else { 0.0 }) * self.scale;
        self.clamped(if self.grid.by_corners { position.round() } else { position })
    }

    fn between(self, index: usize) -> Between {
        Between::at(self.position(index), self.input)
    }

    fn cubic(self, index: usize) -> Vec<(usize, f32)> {
        let (position, a) = (self.position(index), if self.grid.by_centers { -0.5 } else { -0.75 });
        // TensorFlow looks its weights up in a table of this resolution.
        let fraction = ((position - position.floor()) * 1024.0).round_ties_even() / 1024.0;
        let tap = |step: f32| {
            let (source, x) = (position.floor() + step, (step - fraction).abs());
            let weight = match x < 1.0 {
                true => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
                false => ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a,
            };
            let is_dropped = self.grid.by_centers && self.clamped(source) as f32 != source;
            (self.clamped(source), if is_dropped { 0.0 } else { weight })
        };
        let taps = [-1.0, 0.0, 1.0, 2.0].map(tap).to_vec();
        if self.grid.by_centers { normalise(taps) } else { taps }
    }

    fn area(self, index: usize) -> Vec<(usize, f32)> {
        let (start, end) = (index as f32 * self.scale, (index + 1) as f32 * self.scale);
        let tap = |source: usize| {
            let covered = match (source as f32, (source + 1) as f32) {
                (low, high) if low < start && high > end => self.scale,
                (low, high) => high.min(end) - low.max(start),
            };
            (source.min(self.input - 1), covered / self.scale)
        };
        (start as usize..end.ceil() as usize).map(tap).collect()
    }
}

/// What an op, or its gradient, mixes along an axis.
fn mixer(op: &str) -> fn(Stretch) -> Taps {
    match op.trim_end_matches("Grad") {
        "ResizeBicubic" => |axis| (0..axis.output).map(|index| axis.cubic(index)).collect(),
        "ResizeArea" => |axis| (0..axis.output).map(|index| axis.area(index)).collect(),
        "ResizeBilinear" => {
            |axis| (0..axis.output).map(|index| axis.between(index).taps()).collect()
        }
        _ => |axis| (0..axis.output).map(|index| vec![(axis.nearest(index), 1.0)]).collect(),
    }
}

fn bilinear(cx: &Cx, grid: Alignment, x: &Tensor, size: &Tensor) -> Result<Tensor> {
    let ([batch, height, width, depth], [rows, columns]) = (channelled(x)?, size_of("size", size)?);
    let shape = [batch, rows, columns, depth];
    if shape == x.shape() {
        return Ok(x.clone());
    }
    let (down, across, pixels) =
        (grid.axis(height, rows), grid.axis(width, columns), x.as_slice::<f32>()?);
    filled(cx, &shape, |y: &mut [f32]| {
        let across = tabulate(cx, columns, |column| Some(across.between(column)))?;
        by_rows(cx, y, columns * depth, 4 * columns * depth, |row, y| {
            let image = &pixels[row / rows * height * width * depth..];
            interpolate(image, [width, depth], down.between(row % rows), &across, y);
        })
    })
}

fn nearest(cx: &Cx, grid: Alignment, x: &Tensor, size: &Tensor) -> Result<Tensor> {
    let ([batch, height, width, depth], size) = (channelled(x)?, size_of("size", size)?);
    // Too large a result is refused before its indices take any memory.
    let result = cx.allocate(x.dtype(), &[batch, size[0], size[1], depth])?;
    if result.is_empty() {
        return Ok(result);
    }
    drop(result);
    let mut axes = [(1, grid.axis(height, size[0])), (2, grid.axis(width, size[1]))];
    if size[0] > height {
        axes.reverse();
    }
    axes.into_iter().try_fold(x.clone(), |x, (axis, stretch)| {
        take(cx, &x, axis, &tabulate(cx, stretch.output, |index| stretch.nearest(index))?)
    })
}
