//! Resizing images, and adjusting their contrast.

use tenon_abi::{DType, Result, Tensor, ensure};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{FLOATS, REALS, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("ResizeNearestNeighbor", One(|op| resize(op, op[0], nearest)).knowing(&[1]));
    let bilinear = One(|op| resize(op, op[0].convert(DType::F32), linear));
    rules.add("ResizeBilinear", bilinear.on(REALS).knowing(&[1]));
    rules.add("AdjustContrastv2", One(adjust_contrast).on(FLOATS));
}

/// The resizing of one axis. Positions are found on the host, where they round as TensorFlow's do.
struct Stretch {
    axis: usize,
    input: usize,
    output: usize,
    by_corners: bool,
    by_centers: bool,
}

impl Stretch {
    /// Where each output pixel, or its centre, lies in the input.
    fn positions(&self) -> impl Iterator<Item = f32> {
        let ends = usize::from(self.by_corners && self.input > 1 && self.output > 1);
        let scale = (self.input - ends) as f32 / (self.output - ends) as f32;
        let offset = if self.by_centers { 0.5 } else { 0.0 };
        (0..self.output).map(move |index| (index as f32 + offset) * scale)
    }

    fn take<'p>(&self, x: Value<'p>, positions: impl Iterator<Item = f32>) -> Value<'p> {
        let pixels: Vec<i32> =
            positions.map(|at| (at as usize).min(self.input - 1) as i32).collect();
        x.take(self.axis, x.program.constant(&Tensor::vector(&pixels)))
    }
}

fn resize<'p>(
    op: &Op<'p>,
    x: Value<'p>,
    stretch: fn(Value<'p>, &Stretch) -> Value<'p>,
) -> Result<Value<'p>> {
    let (input, output) = (op.dims::<4>(0)?, op.shape()?);
    let (by_corners, by_centers) = (op.attr("align_corners")?, op.attr("half_pixel_centers")?);
    ensure!(!(by_corners && by_centers), "align_corners and half_pixel_centers exclude each other");
    // Beyond this, a `float32` cannot tell pixels apart.
    let is_sized =
        [1, 2].iter().all(|&axis| input[axis] > 0 && input[axis].max(output[axis]) < 1 << 24);
    ensure!(is_sized, "cannot resize images of shape {input:?} to {output:?}");
    let along = |x, axis: usize| {
        stretch(
            x,
            &Stretch { axis, input: input[axis], output: output[axis], by_corners, by_centers },
        )
    };
    Ok(if input == *output { x } else { along(along(x, 2), 1) })
}

fn nearest<'p>(x: Value<'p>, stretch: &Stretch) -> Value<'p> {
    stretch.take(x, stretch.positions().map(|at| if stretch.by_corners { at.round() } else { at }))
}

fn linear<'p>(x: Value<'p>, stretch: &Stretch) -> Value<'p> {
    let positions = || stretch.positions().map(|at| if stretch.by_centers { at - 0.5 } else { at });
    let (low, high) = (stretch.take(x, positions()), stretch.take(x, positions().map(f32::ceil)));
    let fractions: Vec<f32> = positions().map(|at| at - at.floor()).collect();
    low + (high - low) * x.program.constant(&Tensor::vector(&fractions)).along(stretch.axis, 4)
}

fn adjust_contrast<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, shape) = (op[0], op[0].shape());
    ensure!(shape.len() >= 3, "images must have a height, a width and channels, not {shape:?}");
    let axis = shape.len() - 3;
    let sums = x.sum(&[axis, axis + 1]).expand(axis).expand(axis);
    let means = sums / (shape[axis] * shape[axis + 1]) as f64;
    Ok((x - means) * op.scalar(1)? + means)
}
