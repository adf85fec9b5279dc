//! Bilinear interpolation, rounded as TensorFlow rounds it, and `CropAndResize`.

use tenon_abi::{DType, Registrar, Result, Tensor, ensure};

use super::{afford_taps, images, size_of};
use crate::args;
use crate::numeric::{Cx, cast, compute, kernels, rows};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "CropAndResize", |node| {
        let is_nearest = node.attr::<String>("method")? == "nearest";
        let outside = node.attr("extrapolation_value")?;
        compute(move |cx, inputs| Ok([crop(cx, inputs, is_nearest, outside)?]))
    });
}

/// A position between two pixels of an axis.
#[derive(Clone, Copy)]
pub struct Between {
    low: usize,
    high: usize,
    fraction: f32,
}

impl Between {
    pub fn at(position: f32, len: usize) -> Self {
        let (low, high) = (position.floor(), position.ceil());
        Self {
            low: (low as usize).min(len - 1),
            high: (high as usize).min(len - 1),
            fraction: position - low,
        }
    }

    pub fn taps(self) -> Vec<(usize, f32)> {
        vec![(self.low, 1.0 - self.fraction), (self.high, self.fraction)]
    }
}

/// Computes the pixels of one output row that have a position in the image.
pub fn interpolate(
    image: &[f32],
    [width, depth]: [usize; 2],
    down: Between,
    across: &[Option<Between>],
    row: &mut [f32],
) {
    let [top, bottom] = [down.low, down.high].map(|y| &image[y * width * depth..][..width * depth]);
    // Spelling out the usual depths lets their loops be unrolled.
    match depth {
        1 => mix([top, bottom], 1, down.fraction, across, row),
        3 => mix([top, bottom], 3, down.fraction, across, row),
        _ => mix([top, bottom], depth, down.fraction, across, row),
    }
}

#[inline(always)]
fn mix(
    [top, bottom]: [&[f32]; 2],
    depth: usize,
    fraction: f32,
    across: &[Option<Between>],
    row: &mut [f32],
) {
    let lerp = |from: f32, to: f32, fraction: f32| from + (to - from) * fraction;
    for (pixel, x) in row.chunks_exact_mut(depth).zip(across) {
        let Some(x) = x else { continue };
        let (left, right) =
            (x.low * depth..(x.low + 1) * depth, x.high * depth..(x.high + 1) * depth);
        let (a, b, c, d) = (&top[left.clone()], &top[right.clone()], &bottom[left], &bottom[right]);
        for at in 0..depth {
            pixel[at] =
                lerp(lerp(a[at], b[at], x.fraction), lerp(c[at], d[at], x.fraction), fraction);
        }
    }
}

fn crop(
    cx: &Cx,
    [x, boxes, owners, size]: [Tensor; 4],
    is_nearest: bool,
    outside: f32,
) -> Result<Tensor> {
    let ([batch, height, width, depth], size) = (images(&x)?, size_of("crop_size", &size)?);
    let (shape, count) = (boxes.shape(), owners.len());
    let fits = (boxes.is_empty() && count == 0) || (shape == [count, 4] && owners.rank() == 1);
    ensure!(fits, "boxes must have the shape [{count}, 4] that box_ind implies, not {shape:?}");
    let (owners, boxes) = (args::ints(&owners)?, boxes.as_slice::<f32>()?);
    ensure!(
        owners.iter().all(|&owner| (0..batch as i64).contains(&owner)),
        "box_ind must be below {batch}"
    );
    ensure!(boxes.iter().all(|edge| edge.is_finite()), "the boxes must be finite");

    let place = |from: f32, to: f32, len: usize, index: usize, count: usize| {
        let last = (len - 1) as f32;
        let position = match count {
            1 => 0.5 * (from + to) * last,
            _ => from * last + index as f32 * ((to - from) * last / (count - 1) as f32),
        };
        (0.0..=last)
            .contains(&position)
            .then(|| Between::at(if is_nearest { position.round() } else { position }, len))
    };
    let x = cast(cx, &x, DType::F32)?;
    let (pixels, len) = (x.as_slice::<f32>()?, (size[0] * size[1]).saturating_mul(depth));
    afford_taps(cx, [0, if count == 0 { 0 } else { size[1] }])?;
    rows(
        cx,
        &[count, size[0], size[1], depth],
        len,
        len.saturating_mul(4),
        |index, crop: &mut [f32]| {
            let ([top, left, bottom, right], owner) =
                (boxes.as_chunks().0[index], owners[index] as usize);
            let across: Vec<_> =
                (0..size[1]).map(|column| place(left, right, width, column, size[1])).collect();
            crop.fill(outside);
            for (y, row) in crop.chunks_mut(size[1] * depth).enumerate() {
                if let Some(down) = place(top, bottom, height, y, size[0]) {
                    interpolate(
                        &pixels[owner * height * width * depth..],
                        [width, depth],
                        down,
                        &across,
                        row,
                    );
                }
            }
        },
    )
}
