//! Image files. As in TensorFlow, each decoder goes by the content, not by its own name.

mod bmp;
mod gif;
mod jpeg;
mod png;

use tenon_abi::{Bytes, DType, Infer, Node, Result, Status, Tensor, bail, ensure, status};

use crate::define::{Kernel, Ops, kernel};

use crate::shapes::{ANY, scalars};
use crate::tensors::{collect, scalar};

/// TensorFlow's limit, in bytes.
const MAX_IMAGE: usize = 1 << 29;

pub fn define(ops: &mut Ops) {
    const JPEG: &str = "channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; \
        try_recover_truncated: bool = false; acceptable_fraction: float = 1; dct_method: string = ''";
    let decoders = [
        &format!("DecodeJpeg(contents: string) -> (image: uint8) [{JPEG}]"),
        &format!(
            "DecodeAndCropJpeg(contents: string, crop_window: int32) -> (image: uint8) [{JPEG}]"
        ),
        "DecodePng(contents: string) -> (image: dtype) \
         [channels: int = 0; dtype: {uint8, uint16} = uint8]",
        "DecodeGif(contents: string) -> (image: uint8)",
        "DecodeBmp(contents: string) -> (image: uint8) [channels: int = 0]",
        "DecodeImage(contents: string) -> (image: dtype) \
         [channels: int = 0; dtype: {uint8, uint16, float} = uint8; expand_animations: bool = true]",
    ];
    decoders.into_iter().for_each(|definition| ops.pure(definition, decoded_shape, decode));
    ops.pure(
        "ExtractJpegShape(contents: string) -> (image_shape: output_type) \
         [output_type: {int32, int64} = int32]",
        |op| op.set_shape(0, [3_i64]),
        jpeg::extract_shape,
    );
    ops.pure(
        "EncodeJpeg(image: uint8) -> (contents: string) [format: {'', 'grayscale', 'rgb'} = ''; \
         quality: int = 95; progressive: bool = false; optimize_size: bool = false; \
         chroma_downsampling: bool = true; density_unit: {'in', 'cm'} = 'in'; x_density: int = 300; \
         y_density: int = 300; xmp_metadata: string = '']",
        scalars,
        jpeg::encode,
    );
    ops.pure(
        "EncodePng(image: T) -> (contents: string) [compression: int = -1; T: {uint8, uint16} = uint8]",
        |op| op.dims(0).map_or(Ok(()), |dims| op.set_shape(0, dims[..dims.len().saturating_sub(3)].to_vec())),
        png::encode,
    );
}

fn decoded_shape(op: &mut Infer) -> Result<()> {
    let channels = match op.attr("channels").unwrap_or(3_i64) {
        0 => ANY,
        count => count.into(),
    };
    match op.node.op() {
        "DecodeGif" => op.set_shape(0, [ANY, ANY, ANY, channels]),
        "DecodeImage" if op.attr("expand_animations")? => Ok(()),
        _ => op.set_shape(0, [ANY, ANY, channels]),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Jpeg,
    Png,
    Gif,
    Bmp,
}

impl Format {
    fn of(file: &[u8]) -> Result<Self> {
        Ok(match file {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'G', b'I', b'F', b'8', ..] => Self::Gif,
            [b'B', b'M', ..] => Self::Bmp,
            _ => bail!(
                InvalidArgument,
                "these {} bytes are not a JPEG, PNG, GIF or BMP file; give the contents of one",
                file.len()
            ),
        })
    }
}

fn corrupt(format: &str, error: impl std::fmt::Display) -> Status {
    status!(InvalidArgument, "the {format} file is truncated or corrupt: {error}")
}

/// Refuses an image that is empty or too large, before anything is allocated for it.
fn check_size(shape: &[usize]) -> Result<()> {
    let size = shape.iter().fold(1, |size: usize, &dim| size.saturating_mul(dim));
    ensure!(
        (1..MAX_IMAGE).contains(&size),
        "an image of {shape:?} is empty, or over the limit of 512 MiB"
    );
    Ok(())
}

fn decode(node: &Node) -> Result<Kernel> {
    let op = node.op().to_owned();
    let channels: i64 = node.attr("channels").unwrap_or(3);
    ensure!([0, 1, 3, 4].contains(&channels), "channels must be 0, 1, 3 or 4, not {channels}");
    let channels = (channels > 0).then_some(channels as usize);
    let (dtype, options) = (node.attr("dtype").unwrap_or(DType::U8), jpeg::Options::of(node)?);
    let all_frames = node.attr("expand_animations").unwrap_or(op == "DecodeGif");
    kernel(move |call| {
        let [contents] = call.take_inputs()?;
        let file = scalar::<Bytes>(&contents, "contents")?;
        let format = Format::of(file)?;
        let accepted = match &*op {
            "DecodeImage" => true,
            "DecodeAndCropJpeg" => format == Format::Jpeg,
            _ => (op == "DecodeBmp") == (format == Format::Bmp),
        };
        ensure!(
            accepted,
            "{op} cannot read a {format:?} file; convert it, or use `tf.io.decode_image`"
        );
        let mut image = match format {
            Format::Jpeg => {
                let window = call.take_rest().first();
                jpeg::decode(&**call, file, channels, &options, window)?
            }
            Format::Png => png::decode(file, channels, dtype != DType::U8)?,
            Format::Bmp => bmp::decode(file, channels)?,
            Format::Gif => gif::decode(file, channels, !all_frames && op == "DecodeImage")?,
        };
        let shape = image.shape().to_vec();
        if format == Format::Gif && !all_frames {
            ensure!(shape[0] == 1, "{op} cannot read an animation; use `tf.io.decode_image`");
            image = image.reshaped(&shape[1..])?;
        } else if format != Format::Gif && op == "DecodeGif" {
            image = image.reshaped(&[&[1], &shape[..]].concat())?;
        }

        Ok(vec![rescale(image, dtype)?])
    })
}

/// As `tf.image.convert_image_dtype`.
fn rescale(image: Tensor, dtype: DType) -> Result<Tensor> {
    let shape = image.shape();
    match (image.dtype(), dtype) {
        (DType::U8, DType::U16) => {
            collect(shape, image.bytes()?.iter().map(|&x| u16::from(x) << 8))
        }
        (DType::U8, DType::F32) => {
            collect(shape, image.bytes()?.iter().map(|&x| f32::from(x) * (1.0 / 255.0)))
        }
        (DType::U16, DType::F32) => {
            collect(shape, image.as_slice::<u16>()?.iter().map(|&x| f32::from(x) * (1.0 / 65535.0)))
        }
        _ => Ok(image),
    }
}
