//! JPEG, with libjpeg-turbo's arithmetic, so that a model sees the pixels that it was trained on.

use std::ops::Range;

use libjpeg_turbo_rs::{ColorSpace, DctMethod, Decoder, Encoder, JpegError, PixelFormat};
use libjpeg_turbo_rs::{DecodeLimits, ScalingFactor, Subsampling};
use tenon_abi::{Bytes, Context, DType, Node, Result, Status, Tensor, bail, ensure, status};

use super::{check_size, corrupt};
use crate::define::{Kernel, kernel};
use crate::tensors::{collect, dims, index_vector, scalar, string, vector};

pub struct Options {
    scale: ScalingFactor,
    method: DctMethod,
    fancy_upscaling: bool,
    recover: bool,
}

impl Options {
    /// Decoders of other formats have none of these attributes, and get the defaults.
    pub fn of(node: &Node) -> Result<Self> {
        let ratio: i64 = node.attr("ratio").unwrap_or(1);
        ensure!([1, 2, 4, 8].contains(&ratio), "ratio must be 1, 2, 4 or 8, not {ratio}");
        let method = match &*node.attr::<String>("dct_method").unwrap_or_default() {
            "" | "INTEGER_FAST" => DctMethod::IsFast,
            "INTEGER_ACCURATE" => DctMethod::IsLow,
            other => bail!(InvalidArgument, "dct_method cannot be {other:?}"),
        };
        Ok(Self {
            scale: ScalingFactor::try_new(1, ratio as u32).map_err(unreadable)?,
            method,
            fancy_upscaling: node.attr("fancy_upscaling").unwrap_or(true),
            recover: node.attr("try_recover_truncated").unwrap_or(false),
        })
    }
}

fn unreadable(error: JpegError) -> Status {
    corrupt("JPEG", error)
}

pub fn decode(
    context: &dyn Context,
    file: &[u8],
    channels: Option<usize>,
    options: &Options,
    window: Option<&Tensor>,
) -> Result<Tensor> {
    let mut decoder = Decoder::new(file).map_err(unreadable)?;
    let header = decoder.header();
    let channels = channels.unwrap_or(header.components.len().min(3));
    ensure!(channels == 1 || channels == 3, "a JPEG has 1 or 3 channels, not {channels}");
    check_size(&[header.height.into(), header.width.into(), header.components.len()])?;
    let is_ink =
        matches!(decoder.jpeg_color_space(), ColorSpace::Cmyk | ColorSpace::Ycck) && channels == 3;
    decoder.set_output_format(match channels {
        1 => PixelFormat::Grayscale,
        _ if is_ink => PixelFormat::Cmyk,
        _ => PixelFormat::Rgb,
    });
    decoder.set_scale(options.scale);
    let size = [decoder.output_height(), decoder.output_width()];
    let window =
        window.map(|window| rows_and_columns(vector(window, "crop_window")?, size)).transpose()?;
    // Upsampling sees only the blocks that are decoded, so cropping afterwards is not the same.
    // The decoder cannot crop inks, but those are rarely subsampled.
    if let Some([rows, columns]) = window.as_ref().filter(|_| !is_ink) {
        decoder.set_crop_region(columns.start, rows.start, columns.len(), rows.len());
    }
    decoder.set_dct_method(options.method);
    decoder.set_fast_upsample(!options.fancy_upscaling);
    decoder.set_lenient(options.recover);
    if window.is_none() && !is_ink {
        let len = decoder.output_buffer_size().map_err(unreadable)?;
        let mut pixels = context.allocate(DType::U8, &[len])?;
        let image = decoder.decode_image_into(pixels.bytes_mut()?).map_err(unreadable)?;
        return pixels.view(0, &[image.bytes_written])?.reshaped(&[
            image.height,
            image.width,
            channels,
        ]);
    }
    let mut image = decoder.decode_image().map_err(unreadable)?;
    if let Some([rows, columns]) = window {
        // The decoder widens a window leftwards, to the edge of a block.
        let top = if image.height == size[0] { rows.start } else { 0 };
        let left = if image.width == size[1] { columns.start } else { image.width - columns.len() };
        let pixel = image.pixel_format.bytes_per_pixel();
        let kept = image.data.chunks_exact(image.width * pixel).skip(top).take(rows.len());
        image.data =
            Vec::from_iter(kept.map(|row| &row[left * pixel..][..columns.len() * pixel])).concat();
        (image.height, image.width) = (rows.len(), columns.len());
    }
    let shape = [image.height, image.width, channels];
    if !is_ink {
        return Tensor::from_slice(&shape, &image.data);
    }
    // Adobe's programs store the inks inverted.
    let flip = if memchr::memmem::find(file, b"\xff\xee\0\x0eAdobe").is_some() { 0 } else { 255 };
    let light = |ink: u8, black: u8| (u32::from(ink ^ flip) * u32::from(black ^ flip) / 255) as u8;
    collect(
        &shape,
        image
            .data
            .as_chunks()
            .0
            .iter()
            .flat_map(|&[c, m, y, k]| [c, m, y].map(|ink| light(ink, k))),
    )
}

fn rows_and_columns(window: &[i32], [height, width]: [usize; 2]) -> Result<[Range<usize>; 2]> {
    let bounds: Option<Vec<usize>> = window.iter().map(|&n| n.try_into().ok()).collect();
    let Some(&[top, left, rows @ (1..), columns @ (1..)]) = bounds.as_deref() else {
        bail!(InvalidArgument, "crop_window must be [y, x, height, width], not {window:?}");
    };

    let inside = top + rows <= height && left + columns <= width;
    ensure!(inside, "crop_window {window:?} lies outside an image of {height} by {width}");
    Ok([top..top + rows, left..left + columns])
}

pub fn extract_shape(node: &Node) -> Result<Kernel> {
    let dtype: DType = node.attr("output_type")?;
    kernel(move |call| {
        let [contents] = call.take_inputs()?;
        let decoder = Decoder::new_header_only(
            scalar::<Bytes>(&contents, "contents")?,
            DecodeLimits::default(),
        )
        .map_err(unreadable)?;
        let header = decoder.header();
        Ok(vec![index_vector(
            dtype,
            &[header.height.into(), header.width.into(), header.components.len()],
        )?])
    })
}

pub fn encode(node: &Node) -> Result<Kernel> {
    let (format, quality): (String, usize) = (node.attr("format")?, node.attr("quality")?);
    ensure!(quality <= 100, "quality must be from 0 to 100, not {quality}");
    let (progressive, optimize): (bool, bool) =
        (node.attr("progressive")?, node.attr("optimize_size")?);
    let subsampling =
        if node.attr("chroma_downsampling")? { Subsampling::S420 } else { Subsampling::S444 };
    let unit = if node.attr::<String>("density_unit")? == "in" { 1 } else { 2 };
    let (x_density, y_density): (i64, i64) = (node.attr("x_density")?, node.attr("y_density")?);
    let xmp: Bytes = node.attr("xmp_metadata")?;
    kernel(move |call| {
        let [image] = call.take_inputs()?;
        let [height, width, channels] = dims(&image, "image")?;
        check_size(image.shape())?;
        let pixels = match (&*format, channels) {
            ("" | "grayscale", 1) => PixelFormat::Grayscale,
            ("" | "rgb", 3) => PixelFormat::Rgb,
            _ => bail!(
                InvalidArgument,
                "a JPEG of format {format:?} cannot have {channels} channels"
            ),
        };
        let mut encoder = Encoder::new(image.bytes()?, width, height, pixels)
            .quality(quality.max(1) as u8)
            .force_baseline(true)
            .progressive(progressive)
            .optimize_huffman(optimize)
            .density(unit, x_density as u16, y_density as u16);
        if channels == 3 {
            encoder = encoder.subsampling(subsampling);
        }
        if !xmp.is_empty() {
            encoder = encoder.xmp_data(&xmp);
        }
        let file =
            encoder.encode().map_err(|e| status!(InvalidArgument, "cannot write a JPEG: {e}"))?;
        Ok(vec![string(file)])
    })
}
