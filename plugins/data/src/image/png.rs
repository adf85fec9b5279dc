//! PNG, converted between channel counts and depths as libpng does it for TensorFlow.

use std::io::Cursor;

use png::{BitDepth, ColorType, Compression, Decoder, Encoder, EncodingError, Transformations};
use tenon_abi::{Bytes, DType, Node, Result, Tensor, bail, ensure, status};

use super::{check_size, corrupt};
use crate::define::{Kernel, kernel};
use crate::tensors::{collect, tabulate};

/// Decodes to `uint16` if `wide`, or else to `uint8`.
pub fn decode(file: &[u8], channels: Option<usize>, wide: bool) -> Result<Tensor> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(|error| corrupt("PNG", error))?;
    let (info, (color, depth)) = (reader.info(), reader.output_color_type());
    let own_channels =
        if info.color_type == ColorType::Indexed { color } else { info.color_type }.samples();
    let shape = [info.height as usize, info.width as usize, channels.unwrap_or(own_channels)];
    // An added alpha channel is as opaque as the file's own depth can say.
    let opaque = ((1_u32 << info.bit_depth as u8) - 1) as u16;
    check_size(&shape)?;
    let stored_len = reader.output_buffer_size().unwrap_or(usize::MAX);
    let mut stored = Tensor::zeros(DType::U8, &[stored_len])?;
    let stored = stored.bytes_mut()?;
    reader.next_frame(stored).map_err(|error| corrupt("PNG", error))?;

    let deep = depth == BitDepth::Sixteen;
    if !deep && !wide && color.samples() == shape[2] {
        return Tensor::from_slice(&shape, stored);
    }
    let mut image = Tensor::zeros(DType::U16, &shape)?;
    let pixels = stored.chunks_exact(color.samples() * (1 + usize::from(deep)));
    for (to, from) in image.as_mut_slice::<u16>()?.chunks_exact_mut(shape[2]).zip(pixels) {
        let sample = |i: usize| {
            if deep { u16::from_be_bytes([from[2 * i], from[2 * i + 1]]) } else { from[i].into() }
        };
        let rgb = if color.samples() < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
        if to.len() < 3 {
            to[0] = gray(rgb, deep);
        } else {
            to[..3].copy_from_slice(&rgb);
        }
        if to.len() % 2 == 0 {
            to[to.len() - 1] =
                if color.samples() % 2 == 0 { sample(color.samples() - 1) } else { opaque };
        }
    }
    if !wide {
        let shift = if deep { 8 } else { 0 };
        return collect(&shape, image.as_slice::<u16>()?.iter().map(|x| (x >> shift) as u8));
    }
    if !deep {
        image.as_mut_slice::<u16>()?.iter_mut().for_each(|x| *x *= 0x101);
    }
    Ok(image)
}

/// The weights are 0.299, 0.587 and 0.114 in 15 bits. Only 16-bit samples are rounded.
fn gray(rgb: [u16; 3], deep: bool) -> u16 {
    let [red, green, blue] = rgb.map(u32::from);
    ((9797 * red + 19234 * green + 3737 * blue + if deep { 1 << 14 } else { 0 }) >> 15) as u16
}

pub fn encode(node: &Node) -> Result<Kernel> {
    let compression = match node.attr::<i64>("compression")? {
        0 => Compression::NoCompression,
        1..=3 => Compression::Fast,
        -1 | 4..=6 => Compression::Balanced,
        7..=9 => Compression::High,
        other => bail!(InvalidArgument, "compression must be from -1 to 9, not {other}"),
    };
    kernel(move |call| {
        let [images] = call.take_inputs()?;
        let Some((batch, &shape)) = images.shape().split_last_chunk::<3>() else {
            bail!(InvalidArgument, "image must have rank 3 or more, not be {:?}", images.shape());
        };
        check_size(&shape)?;
        ensure!(shape[2] <= 4, "a PNG has 1 to 4 channels, not {}", shape[2]);
        let (bytes, width) = (images.bytes()?, images.dtype().size());
        let size = shape.iter().product::<usize>() * width;
        tabulate(&**call, batch, |index| {
            let file = encode_one(&bytes[index * size..][..size], shape, width == 2, compression);
            file.map(Bytes::from).map_err(|e| status!(InvalidArgument, "cannot write a PNG: {e}"))
        })
    })
}

fn encode_one(
    samples: &[u8],
    [height, width, channels]: [usize; 3],
    deep: bool,
    compression: Compression,
) -> Result<Vec<u8>, EncodingError> {
    const COLORS: [ColorType; 4] =
        [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    let (mut file, mut samples) = (Vec::new(), samples.to_vec());
    let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(COLORS[channels - 1]);
    encoder.set_compression(compression);
    if deep {
        encoder.set_depth(BitDepth::Sixteen);
        samples.chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&samples)?;
    writer.finish().map(|()| file)
}
