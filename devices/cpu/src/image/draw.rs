//! Drawing bounding boxes.

use tenon_abi::{DType, Registrar, Result, Tensor, ensure};

use crate::numeric::{Cx, compute, dims, kernels, rows};

/// TensorFlow's colours for boxes that are given none, as RGBA.
const PALETTE: [[f32; 4]; 10] = [
    [1.0, 1.0, 0.0, 1.0],
    [0.0, 0.0, 1.0, 1.0],
    [1.0, 0.0, 0.0, 1.0],
    [0.0, 1.0, 0.0, 1.0],
    [0.5, 0.0, 0.5, 1.0],
    [0.5, 0.5, 0.0, 1.0],
    [0.5, 0.0, 0.0, 1.0],
    [0.0, 0.0, 0.5, 1.0],
    [0.0, 1.0, 1.0, 1.0],
    [1.0, 0.0, 1.0, 1.0],
];

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "DrawBoundingBoxes DrawBoundingBoxesV2", |_| {
        compute(|cx, inputs| Ok([draw(cx, inputs)?]))
    });
}

fn draw(cx: &Cx, [images, boxes, colors]: [Tensor; 3]) -> Result<Tensor> {
    let ([batch, height, width, depth], [owners, count, edges]) =
        (dims("the images", &images)?, dims("boxes", &boxes)?);
    ensure!(
        owners == batch && edges == 4,
        "boxes must have the shape [{batch}, n, 4], not {:?}",
        boxes.shape()
    );
    ensure!(matches!(depth, 1 | 3 | 4), "the images must have 1, 3 or 4 channels, not {depth}");
    let mut palette: Vec<&[f32]> = PALETTE.iter().map(|color| &color[..]).collect();
    if depth == 1 {
        palette = vec![&[1.0]];
    }
    if colors.dtype() != DType::INVALID {
        let [_, channels] = dims("colors", &colors)?;
        ensure!(channels >= depth, "the colors must have at least the images' {depth} channels");
        if !colors.is_empty() {
            palette = colors.as_slice::<f32>()?.chunks(channels).collect();
        }
    }
    if images.is_empty() {
        return Ok(images);
    }
    let (pixels, boxes) = (images.as_slice::<f32>()?, boxes.as_slice::<f32>()?.as_chunks().0);
    let len = height * width * depth;
    rows(cx, images.shape(), len, len, |image, canvas: &mut [f32]| {
        canvas.copy_from_slice(&pixels[image * len..][..len]);
        for (&edges, color) in boxes[image * count..][..count].iter().zip(palette.iter().cycle()) {
            outline(canvas, [height, width], edges, &color[..depth]);
        }
    })
}

fn outline(canvas: &mut [f32], size: [usize; 2], edges: [f32; 4], color: &[f32]) {
    let [rows, columns] = size.map(|len| len as i64);
    let [top, bottom] = [edges[0], edges[2]].map(|edge| (edge * (rows - 1) as f32) as i64);
    let [left, right] = [edges[1], edges[3]].map(|edge| (edge * (columns - 1) as f32) as i64);
    if top > bottom || left > right {
        return;
    }
    for (channel, &level) in color.iter().enumerate() {
        let mut paint =
            |y: i64, x: i64| canvas[(y * columns + x) as usize * color.len() + channel] = level;
        for y in [top, bottom].into_iter().filter(|y| (0..rows).contains(y)) {
            (left.max(0)..right.min(columns - 1) + 1).for_each(|x| paint(y, x));
        }
        for x in [left, right].into_iter().filter(|x| (0..columns).contains(x)) {
            (top.max(0)..bottom.min(rows - 1) + 1).for_each(|y| paint(y, x));
        }
    }
}
