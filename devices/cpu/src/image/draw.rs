//! Drawing bounding boxes.

use tenon_abi::{DType, Registrar, Result, Tensor, ensure};

use crate::numeric::{Cx, compute, dims, kernels, map1};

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
    let mut images = map1(cx, &images, |x: f32| x)?;
    let pixels = images.as_mut_slice::<f32>()?;
    for (index, &[top, left, bottom, right]) in
        boxes.as_slice::<f32>()?.as_chunks().0.iter().enumerate()
    {
        let (rows, columns) = (height as i64, width as i64);
        let [top, bottom] = [top, bottom].map(|edge| (edge * (rows - 1) as f32) as i64);
        let [left, right] = [left, right].map(|edge| (edge * (columns - 1) as f32) as i64);
        if top > bottom || left > right {
            continue;
        }
        let level = (left.max(0)..=right.min(columns - 1)).flat_map(|x| [(top, x), (bottom, x)]);
        let upright = (top.max(0)..=bottom.min(rows - 1)).flat_map(|y| [(y, left), (y, right)]);
        for (y, x) in
            level.chain(upright).filter(|(y, x)| (0..rows).contains(y) && (0..columns).contains(x))
        {
            let at = ((index / count * height + y as usize) * width + x as usize) * depth;
            pixels[at..][..depth].copy_from_slice(&palette[index % count % palette.len()][..depth]);
        }
    }
    Ok(images)
}
