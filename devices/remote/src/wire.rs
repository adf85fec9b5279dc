//! Between Tenon's values and what travels.

use bytes::Bytes;
use tenon_abi::{DType, Dispatcher, Result, Tensor, bail, ensure, status};
use tenon_formats::convert::{
    dtype_from_proto, dtype_to_proto, shape_from_proto, shape_to_proto, tensor_from_proto,
    tensor_to_proto,
};
use tenon_formats::proto::TensorProto;

use crate::framing::LARGE;

struct Elements(Tensor);

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes().unwrap_or_default()
    }
}

/// Refuses what means nothing in another process.
pub fn check_movable(dtype: DType) -> Result<()> {
    if matches!(dtype, DType::RESOURCE | DType::VARIANT) {
        bail!(
            Unimplemented,
            "a {dtype} cannot move between tasks: make it on the task that uses it, and move what \
             is read from it"
        );
    }
    Ok(())
}

/// A host tensor's message, which shares its elements.
pub fn encode(tensor: Tensor) -> Result<TensorProto> {
    check_movable(tensor.dtype())?;
    if !tensor.dtype().is_plain() {
        return Ok(tensor_to_proto(&tensor));
    }
    Ok(TensorProto {
        dtype: dtype_to_proto(tensor.dtype()),
        tensor_shape: Some(shape_to_proto(&tensor.shape().into())),
        tensor_content: Bytes::from_owner(Elements(tensor)),
        ..TensorProto::default()
    })
}

/// A message's tensor, in memory that `context` has granted.
pub fn decode(proto: &TensorProto, context: &dyn Dispatcher) -> Result<Tensor> {
    let (dtype, content) = (dtype_from_proto(proto.dtype), &proto.tensor_content);
    check_movable(dtype)?;
    let shape = shape_of(proto)?;
    let mut tensor = context.allocate(dtype, &shape)?;
    if !dtype.is_plain() {
        let is_whole = !content.is_empty() || proto.string_val.len() == tensor.len();
        ensure!(is_whole, "a string tensor of shape {shape:?} has too few or too many elements");
        return tensor_from_proto(proto);
    }
    if content.len() == tensor.size() {
        tensor.bytes_mut()?.copy_from_slice(content);
    } else {
        tensor.bytes_mut()?.copy_from_slice(tensor_from_proto(proto)?.bytes()?);
    }
    Ok(tensor)
}

/// As [`decode`], but a large tensor stays in the message's own memory, and is granted nothing.
pub fn adopt(proto: &TensorProto, context: &dyn Dispatcher) -> Result<Tensor> {
    let is_large = dtype_from_proto(proto.dtype).is_plain() && proto.tensor_content.len() >= LARGE;
    if is_large { tensor_from_proto(proto) } else { decode(proto, context) }
}

/// The bytes that a message's tensor takes, which is far more than the message if it repeats one value.
pub fn decoded_size(proto: &TensorProto) -> Result<usize> {
    let (dtype, shape) = (dtype_from_proto(proto.dtype), shape_of(proto)?);
    let text = proto.string_val.last().map_or(0, Bytes::len);
    let repeats = tenon_abi::Shape::count(&shape)?.saturating_sub(proto.string_val.len());
    Ok(Tensor::size_of(dtype, &shape)?.saturating_add(repeats.saturating_mul(text)))
}

fn shape_of(proto: &TensorProto) -> Result<tenon_abi::Shape> {
    let shape = shape_from_proto(&proto.tensor_shape.clone().unwrap_or_default());
    shape
        .known()
        .ok_or_else(|| status!(InvalidArgument, "a tensor cannot have the shape {shape:?}"))
}

/// The task in a device's name, and the rest, as in `/device:CPU:0`. Either may be empty.
pub fn split_device(name: &str) -> (&str, &str) {
    let locates = |part: &str| ["/job:", "/replica:", "/task:"].iter().any(|p| part.starts_with(p));
    name.split_at(name.rfind('/').filter(|&last| !locates(&name[last..])).unwrap_or(name.len()))
}
