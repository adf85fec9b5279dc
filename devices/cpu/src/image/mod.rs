//! Resampling, colour and bounding boxes. Images are batch, height, width and channels.

mod bilinear;
mod color;
mod draw;
mod resample;
mod resize;
mod suppress;
mod warp;

use tenon_abi::{Registrar, Result, Tensor, ensure};

use crate::args;
use crate::numeric::{Cx, dims};

pub fn register(registrar: &mut Registrar) {
    bilinear::register(registrar);
    color::register(registrar);
    draw::register(registrar);
    resample::register(registrar);
    resize::register(registrar);
    suppress::register(registrar);
    warp::register(registrar);
}

/// The dimensions of images that have pixels to sample.
fn images(x: &Tensor) -> Result<[usize; 4]> {
    let dims = dims("the images", x)?;
    ensure!(dims[1] > 0 && dims[2] > 0, "the images {dims:?} have no pixels");
    Ok(dims)
}

/// A positive height and width.
fn size_of(what: &str, size: &Tensor) -> Result<[usize; 2]> {
    let size = args::vector(what, size)?;
    ensure!(
        size.len() == 2 && size.iter().all(|&len| len > 0),
        "{what} must be a positive height and width, not {size:?}"
    );
    Ok([size[0] as usize, size[1] as usize])
}

/// Refuses a size whose tables of taps, which can far outweigh the image, would not fit.
fn afford_taps(cx: &Cx, [rows, columns]: [usize; 2]) -> Result<()> {
    const BYTES_PER_POSITION: usize = 96;
    cx.vec_for::<[u8; BYTES_PER_POSITION]>(rows.saturating_add(columns)).map(drop)
}
