//! GIF. As in TensorFlow, each frame is drawn over the one before, whatever its disposal method.

use gif::{ColorOutput, DecodeOptions};
use tenon_abi::{Result, Tensor, ensure};

use super::{check_size, corrupt};

/// Decodes to `[frames, height, width, 3]`.
pub fn decode(file: &[u8], channels: Option<usize>, first_only: bool) -> Result<Tensor> {
    ensure!(channels.is_none_or(|n| n == 3), "a GIF has 3 channels, not {}", channels.unwrap_or(0));
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::RGBA);
    let mut decoder = options.read_info(file).map_err(|error| corrupt("GIF", error))?;
    let (mut frames, mut height, mut width) = (Vec::new(), 0, 0);
    while let Some(frame) = decoder.read_next_frame().map_err(|error| corrupt("GIF", error))? {
        // The canvas is as large as the largest frame, whatever the header says.
        (height, width) = (height.max(frame.height.into()), width.max(frame.width.into()));
        check_size(&[frames.len() + 1, height, width, 3])?;
        frames.push(frame.clone());
    }
    frames.truncate(if first_only { 1 } else { usize::MAX });
    let shape = [frames.len(), height, width, 3];
    check_size(&shape)?;
    let (mut canvas, mut pixels) = (vec![[0; 3]; height * width], Vec::new());
    for frame in &frames {
        let rows = frame.buffer.as_chunks().0.chunks_exact(usize::from(frame.width).max(1));
        for (to, from) in canvas.chunks_exact_mut(width).skip(frame.top.into()).zip(rows) {
            for (to, &[red, green, blue, alpha]) in to.iter_mut().skip(frame.left.into()).zip(from)
            {
                *to = if alpha == 0 { *to } else { [red, green, blue] };
            }
        }
        pixels.extend_from_slice(canvas.as_flattened());
    }
    Tensor::from_slice(&shape, &pixels)
}
