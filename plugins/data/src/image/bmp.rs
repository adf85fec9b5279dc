//! Uncompressed BMP. As in TensorFlow, 8-bit pixels are taken for gray levels, with no palette.

use tenon_abi::{DType, Result, Tensor, ensure};

use super::{check_size, corrupt};

pub fn decode(file: &[u8], channels: Option<usize>) -> Result<Tensor> {
    let truncated = || corrupt("BMP", "it ends too soon");
    let field =
        |at: usize| file.get(at..).and_then(<[u8]>::first_chunk).map(|&f| i32::from_le_bytes(f));
    let [Some(start), Some(width), Some(height), Some(bits)] = [10, 18, 22, 28].map(field) else {
        return Err(truncated());
    };
    // Run-length coding, 1 or 2, is told by the half of this field after the depth.
    let (bits, is_packed) = (bits & 0xffff, matches!(bits >> 16, 1 | 2));
    ensure!(
        [8, 24, 32].contains(&bits) && !is_packed,
        "a BMP must be uncompressed, with 8, 24 or 32 bits a pixel"
    );
    let (own, width, rows) = (bits as usize / 8, width as usize, height.unsigned_abs() as usize);
    ensure!(channels != Some(1), "channels must be 0, 3 or 4 for a BMP");
    let channels = channels.unwrap_or(own);

    check_size(&[rows, width, channels])?;
    let stride = (width * own).next_multiple_of(4);
    let stored =
        file.get(start as usize..).filter(|rest| rest.len() >= (rows - 1) * stride + width * own);
    let stored = stored.ok_or_else(truncated)?;

    let mut image = Tensor::zeros(DType::U8, &[rows, width, channels])?;
    for (y, row) in image.bytes_mut()?.chunks_exact_mut(width * channels).enumerate() {
        let from = &stored[if height < 0 { y } else { rows - 1 - y } * stride..];
        for (to, from) in row.chunks_exact_mut(channels).zip(from.chunks_exact(own)) {
            let rgba = match *from {
                [blue, green, red] => [red, green, blue, 255],
                [blue, green, red, alpha] => [red, green, blue, alpha],
                _ => [from[0], from[0], from[0], 255],
            };
            to.iter_mut().zip(rgba).for_each(|(to, from)| *to = from);
        }
    }
    Ok(image)
}
