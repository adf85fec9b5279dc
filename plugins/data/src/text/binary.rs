//! Strings that hold binary data: Base64, raw numbers, compressed bytes and whole tensors.

use std::io::Read;

use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use tenon_abi::{Bytes, Call, DType, Infer, Node, Result, Tensor, bail, ensure, status};
use tenon_formats::convert::{tensor_from_proto, tensor_to_proto};
use tenon_formats::proto::{Message, TensorProto};

use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{ANY, elementwise, scalars, unknown};
use crate::tensors::{count, map, quoted, scalar, string};

pub fn define(ops: &mut Ops) {
    const RAW: &str = "half, bfloat16, float, double, uint8, uint16, int8, int16, int32, int64";
    ops.pure(
        "EncodeBase64(input: string) -> (output: string) [pad: bool = false]",
        elementwise,
        encode_base64,
    );
    ops.pure("DecodeBase64(input: string) -> (output: string)", elementwise, |_| {
        kernel(decode_base64)
    });
    ops.pure(
        &format!(
            "DecodeRaw(bytes: string) -> (output: out_type) \
             [out_type: {{{RAW}, complex64, complex128, bool}}; little_endian: bool = true]"
        ),
        one_more_axis,
        decode_raw,
    );
    ops.pure(
        &format!(
            "DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> (output: out_type) \
             [out_type: {{{RAW}}}; little_endian: bool = true]"
        ),
        one_more_axis,
        decode_raw,
    );
    ops.pure(
        "DecodeCompressed(bytes: string) -> (output: string) [compression_type: string = '']",
        elementwise,
        decompress,
    );
    ops.pure("SerializeTensor(tensor: T) -> (serialized: string) [T: type]", scalars, |_| {
        kernel(serialize)
    });
    ops.pure(
        "ParseTensor(serialized: string) -> (output: out_type) [out_type: type]",
        unknown,
        parse,
    );
}

fn encode_base64(node: &Node) -> Result<Kernel> {
    let engine = if node.attr("pad")? { URL_SAFE } else { URL_SAFE_NO_PAD };
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        map(&**call, &input, |bytes: &Bytes| Ok(Bytes::from(engine.encode(&**bytes))))
    })
}

fn decode_base64(call: &mut Call) -> Result<Vec<Tensor>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    const ENGINE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);
    let [input] = call.take_inputs()?;
    map(&**call, &input, |text: &Bytes| {
        ENGINE.decode(&**text).map(Bytes::from).map_err(|error| {
            status!(
                InvalidArgument,
                "{} is not Base64 with - and _ for + and /: {error}",
                quoted(text)
            )
        })
    })
}

fn one_more_axis(op: &mut Infer) -> Result<()> {
    op.dims(0).map_or(Ok(()), |dims| op.set_shape(0, [dims, &[ANY]].concat()))
}

fn decode_raw(node: &Node) -> Result<Kernel> {
    let (dtype, little_endian): (DType, bool) =
        (node.attr("out_type")?, node.attr("little_endian")?);
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let strings = input.as_slice::<Bytes>()?;
        let len = match call.take_rest() {
            [fixed] => count(fixed, "fixed_length").ok().filter(|&len| len > 0),
            _ => Some(strings.first().map_or(0, |first| first.len()))
                .filter(|&len| strings.iter().all(|other| other.len() == len)),
        };
        let Some(len) = len else {
            bail!(
                InvalidArgument,
                "the strings must be equally long, or have a positive fixed_length"
            );
        };
        ensure!(len % dtype.size() == 0, "{len} bytes are not a whole number of {dtype}s");
        let mut output = call.zeros(dtype, &[input.shape(), &[len / dtype.size()]].concat())?;
        let bytes = output.bytes_mut()?;
        for (row, string) in bytes.chunks_exact_mut(len.max(1)).zip(strings) {
            let given = len.min(string.len());
            row[..given].copy_from_slice(&string[..given]);
        }
        if dtype == DType::BOOL {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if !little_endian {
            let word = dtype.size() / if dtype.is_complex() { 2 } else { 1 };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(vec![output])
    })
}

fn decompress(node: &Node) -> Result<Kernel> {
    let kind: String = node.attr("compression_type")?;
    let open: fn(&[u8]) -> Box<dyn Read + '_> = match &*kind {
        "" => |bytes| Box::new(bytes),
        "ZLIB" => |bytes| Box::new(ZlibDecoder::new(bytes)),
        "GZIP" => |bytes| Box::new(MultiGzDecoder::new(bytes)),
        _ => bail!(InvalidArgument, "compression_type must be '', 'ZLIB' or 'GZIP', not {kind:?}"),
    };
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        map(&**call, &input, |bytes: &Bytes| {
            let mut plain = Vec::new();
            let read = open(bytes).read_to_end(&mut plain);
            read.map_err(|error| status!(DataLoss, "a string is not whole {kind} data: {error}"))?;
            Ok(Bytes::from(plain))
        })
    })
}

/// A tensor of numbers or strings as a message.
pub fn serializable(tensor: &Tensor) -> Result<TensorProto> {
    let dtype = tensor.dtype();
    ensure!(dtype.is_plain() || dtype == DType::STRING, "a tensor of {dtype} cannot be serialized");
    Ok(tensor_to_proto(tensor))
}

fn serialize(call: &mut Call) -> Result<Vec<Tensor>> {
    let [tensor] = call.take_inputs()?;
    Ok(vec![string(serializable(&tensor)?.encode_to_vec())])
}

fn parse(node: &Node) -> Result<Kernel> {
    let dtype: DType = node.attr("out_type")?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let message = TensorProto::decode(&**scalar::<Bytes>(&input, "serialized")?);
        let message =
            message.map_err(|e| status!(InvalidArgument, "this is not a TensorProto: {e}"))?;
        let tensor = tensor_from_proto(&message)?;
        ensure!(
            tensor.dtype() == dtype,
            "the tensor is {}, but out_type is {dtype}",
            tensor.dtype()
        );
        Ok(vec![tensor])
    })
}
