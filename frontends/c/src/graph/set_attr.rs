//! Setting the attributes of an operation that is being described.

use std::ffi::c_int;

use tenon_abi::{DType, Result, ensure};
use tenon_c_types::{StatusOut, TF_Tensor, Text, guard, slice};
use tenon_formats::convert::{dtype_to_proto, tensor_to_proto};
use tenon_formats::proto::attr_value::{ListValue, Value};
use tenon_formats::proto::tensor_shape_proto::Dim;
use tenon_formats::proto::{AttrValue, Bytes, NameAttrList, TensorProto, TensorShapeProto};

use super::decode;
use super::description::{COLOCATION, TF_OperationDescription};

type Description<'a> = &'a mut TF_OperationDescription;

/// Defines the setters of one value and of a list, for a type that needs no checking.
macro_rules! plain_setters {
    ($($one:ident, $many:ident, $type:ty, $variant:ident, $field:ident, $convert:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $one(description: Description, name: Text, value: $type) {
            description.set(&name.lossy(), Value::$variant($convert(value)));
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $many(
            description: Description,
            name: Text,
            values: *const $type,
            count: c_int,
        ) {
            // SAFETY: by the header.
            let $field = unsafe { slice(values, count) }.iter().copied().map($convert).collect();
            description.set(&name.lossy(), Value::List(ListValue { $field, ..Default::default() }));
        }
    )*};
}

plain_setters! {
    TF_SetAttrInt, TF_SetAttrIntList, i64, I, i, i64::from;
    TF_SetAttrFloat, TF_SetAttrFloatList, f32, F, f, f32::from;
    TF_SetAttrBool, TF_SetAttrBoolList, u8, B, b, |byte: u8| byte != 0;
    TF_SetAttrType, TF_SetAttrTypeList, DType, Type, r#type, dtype_to_proto;
}

/// The arrays that `starts` and `lengths` describe.
///
/// # Safety
///
/// Both must have `count` items, and each start as many items as its length says.
unsafe fn arrays<'a, T: 'a, L: Copy + TryInto<usize> + 'a>(
    starts: *const *const T,
    lengths: *const L,
    count: c_int,
) -> impl Iterator<Item = (&'a [T], L)> {
    // SAFETY: the caller's promise.
    unsafe {
        let pairs = slice(starts, count).iter().zip(slice(lengths, count));
        pairs.map(|(&start, &length)| (slice(start, length), length))
    }
}

fn shape_proto(dims: &[i64], rank: c_int) -> TensorShapeProto {
    let dim = dims.iter().map(|&size| Dim { size: size.max(-1), name: String::new() }).collect();
    TensorShapeProto { dim, unknown_rank: rank < 0 }
}

fn tensor_proto(tensor: &TF_Tensor) -> Result<TensorProto> {
    let dtype = tensor.dtype();
    ensure!(dtype.is_plain() || dtype == DType::STRING, "an attribute cannot hold a {dtype}");
    Ok(tensor_to_proto(&tensor.to_tensor()?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrString(
    description: Description,
    name: Text,
    value: *const u8,
    length: usize,
) {
    // SAFETY: by the header.
    let value = unsafe { slice(value, length) };
    description.set(&name.lossy(), Value::S(Bytes::copy_from_slice(value)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrStringList(
    description: Description,
    name: Text,
    values: *const *const u8,
    lengths: *const usize,
    count: c_int,
) {
    // SAFETY: by the header.
    let values = unsafe { arrays(values, lengths, count) };
    let s = values.map(|(value, _)| Bytes::copy_from_slice(value)).collect();
    description.set(&name.lossy(), Value::List(ListValue { s, ..Default::default() }));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrPlaceholder(description: Description, name: Text, placeholder: Text) {
    description.set(&name.lossy(), Value::Placeholder(placeholder.lossy().into()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFuncName(
    description: Description,
    name: Text,
    value: *const u8,
    length: usize,
) {
    // SAFETY: by the header.
    let function = String::from_utf8_lossy(unsafe { slice(value, length) }).into();
    description
        .set(&name.lossy(), Value::Func(NameAttrList { name: function, ..Default::default() }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrShape(
    description: Description,
    name: Text,
    dims: *const i64,
    rank: c_int,
) {
    // SAFETY: by the header.
    description.set(&name.lossy(), Value::Shape(shape_proto(unsafe { slice(dims, rank) }, rank)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrShapeList(
    description: Description,
    name: Text,
    dims: *const *const i64,
    ranks: *const c_int,
    count: c_int,
) {
    // SAFETY: by the header.
    let shapes = unsafe { arrays(dims, ranks, count) };
    let shape = shapes.map(|(dims, rank)| shape_proto(dims, rank)).collect();
    description.set(&name.lossy(), Value::List(ListValue { shape, ..Default::default() }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorShapeProto(
    description: Description,
    name: Text,
    proto: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let shape = decode("TensorShapeProto", unsafe { slice(proto, length) })?;
        description.set(name.to_str()?, Value::Shape(shape));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorShapeProtoList(
    description: Description,
    name: Text,
    protos: *const *const u8,
    lengths: *const usize,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let protos = unsafe { arrays(protos, lengths, count) };
        let shape =
            protos.map(|(proto, _)| decode("TensorShapeProto", proto)).collect::<Result<_>>()?;
        description.set(name.to_str()?, Value::List(ListValue { shape, ..Default::default() }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrTensor(
    description: Description,
    name: Text,
    value: &TF_Tensor,
    status: StatusOut,
) {
    guard(status, || {
        description.set(name.to_str()?, Value::Tensor(tensor_proto(value)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorList(
    description: Description,
    name: Text,
    values: *const &TF_Tensor,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let values = unsafe { slice(values, count) };
        let tensor = values.iter().map(|value| tensor_proto(value)).collect::<Result<_>>()?;
        description.set(name.to_str()?, Value::List(ListValue { tensor, ..Default::default() }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrValueProto(
    description: Description,
    name: Text,
    proto: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let attr: AttrValue = decode("AttrValue proto", unsafe { slice(proto, length) })?;
        let (name, is_list) = (name.to_str()?, matches!(attr.value, None | Some(Value::List(_))));
        ensure!(
            name != COLOCATION || is_list,
            "Expected \"list\" field for \"{COLOCATION}\" attribute"
        );
        description.def.attr.insert(name.to_owned(), attr);
        Ok(())
    })
}
