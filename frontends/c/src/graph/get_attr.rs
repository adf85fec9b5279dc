//! Reading an operation's attributes.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use tenon_abi::{Code, DType, Result, Status, bail, ensure, status};
use tenon_c_types::{StatusOut, TF_Buffer, TF_Tensor, Text, guard, slice_mut};
use tenon_formats::convert::tensor_from_proto;
use tenon_formats::proto::attr_value::{ListValue, Value};
use tenon_formats::proto::{AttrValue, Message, TensorProto, TensorShapeProto};

use super::fill;
use super::handles::Operation;

/// The kinds of attribute as signatures name them, in the order of `TF_AttrType`.
const KINDS: [&str; 9] =
    ["string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func"];

#[repr(C)]
#[derive(Default)]
pub struct TF_AttrMetadata {
    is_list: u8,
    list_size: i64,
    kind: c_int,
    total_size: i64,
}

/// TensorFlow's getters differ in the code that they give a missing attribute.
fn find(operation: Operation, name: Text, if_missing: Code) -> Result<AttrValue> {
    let name = name.lossy();
    operation.read(|_, entry| {
        let missing = || format!("Operation '{}' has no attr named '{name}'.", entry.def.name);
        entry.def.attr.get(&*name).cloned().ok_or_else(|| Status::new(if_missing, missing()))
    })
}

/// The attribute's value, which must be this variant.
macro_rules! value {
    ($operation:expr, $name:expr, $variant:ident, $kind:literal, $if_missing:ident) => {
        match find($operation, $name, Code::$if_missing)?.value {
            Some(Value::$variant(value)) => value,
            _ => bail!(InvalidArgument, "the attribute '{}' is not {}", $name.lossy(), $kind),
        }
    };
}

fn list(operation: Operation, name: Text) -> Result<ListValue> {
    Ok(value!(operation, name, List, "a list", InvalidArgument))
}

fn rank(shape: &TensorShapeProto) -> i64 {
    if shape.unknown_rank { -1 } else { shape.dim.len() as i64 }
}

fn tensor(proto: &TensorProto) -> Result<Box<TF_Tensor>> {
    TF_Tensor::exclusive(tensor_from_proto(proto)?)
}

fn list_metadata(
    operation: Operation,
    name: &str,
    list: &ListValue,
) -> Result<(usize, usize, i64)> {
    let ListValue { s, i, f, b, r#type, shape, tensor, func } = list;
    let lengths = [
        s.len(),
        i.len(),
        f.len(),
        b.len(),
        r#type.len(),
        shape.len(),
        tensor.len(),
        0,
        func.len(),
    ];
    let declared = || {
        operation.read(|_, entry| {
            let attr = entry.signature.attr.iter().find(|attr| attr.name == name)?;
            KINDS.iter().position(|kind| attr.r#type == format!("list({kind})"))
        })
    };
    let kind =
        lengths.iter().position(|&length| length > 0).or_else(declared).ok_or_else(|| {
            status!(
                InvalidArgument,
                "Attribute '{name}' has an empty value of an unrecognized type"
            )
        })?;
    let total = match KINDS[kind] {
        "string" => s.iter().map(|text| text.len() as i64).sum(),
        "shape" => shape.iter().map(|shape| rank(shape).max(0)).sum(),
        _ => -1,
    };
    Ok((kind, lengths[kind], total))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrMetadata(
    operation: Operation,
    name: Text,
    status: StatusOut,
) -> TF_AttrMetadata {
    guard(status, || {
        let (kind, total_size) = match find(operation, name, Code::InvalidArgument)?.value {
            Some(Value::S(text)) => ("string", text.len() as i64),
            Some(Value::I(_)) => ("int", -1),
            Some(Value::F(_)) => ("float", -1),
            Some(Value::B(_)) => ("bool", -1),
            Some(Value::Type(_)) => ("type", -1),
            Some(Value::Shape(shape)) => ("shape", rank(&shape)),
            Some(Value::Tensor(_)) => ("tensor", -1),
            Some(Value::Placeholder(_)) => ("placeholder", -1),
            Some(Value::Func(_)) => ("func", -1),
            Some(Value::List(list)) => {
                let (kind, length, total_size) = list_metadata(operation, &name.lossy(), &list)?;
                let (kind, list_size) = (kind as c_int, length as i64);
                return Ok(TF_AttrMetadata { is_list: 1, list_size, kind, total_size });
            }
            None => bail!(InvalidArgument, "Attribute '{}' has no value set", name.lossy()),
        };
        let kind = KINDS.iter().take_while(|&&other| other != kind).count() as c_int;
        Ok(TF_AttrMetadata { is_list: 0, list_size: -1, kind, total_size })
    })
}

/// Defines the getters of one value and of a list, for a type of fixed size.
macro_rules! plain_getters {
    ($($one:ident, $many:ident, $type:ty, $variant:ident, $field:ident, $kind:literal, $convert:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $one(
            operation: Operation,
            name: Text,
            value: &mut MaybeUninit<$type>,
            status: StatusOut,
        ) {
            guard(status, || {
                value.write($convert(value!(operation, name, $variant, $kind, NotFound)));
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $many(
            operation: Operation,
            name: Text,
            values: *mut $type,
            room: c_int,
            status: StatusOut,
        ) {
            guard(status, || {
                let items = list(operation, name)?.$field.into_iter().map($convert);
                // SAFETY: by the header.
                Ok(unsafe { fill(values, room, items) })
            });
        }
    )*};
}

plain_getters! {
    TF_OperationGetAttrInt, TF_OperationGetAttrIntList, i64, I, i, "an int", i64::from;
    TF_OperationGetAttrFloat, TF_OperationGetAttrFloatList, f32, F, f, "a float", f32::from;
    TF_OperationGetAttrBool, TF_OperationGetAttrBoolList, u8, B, b, "a bool", u8::from;
    TF_OperationGetAttrType, TF_OperationGetAttrTypeList, DType, Type, r#type, "a type",
        |number: i32| DType::from_number(number as u32);
}

/// Copies `items` to the front of `storage`, which then starts after them.
fn store<T: Copy>(storage: &mut &mut [MaybeUninit<T>], items: &[T]) -> Result<*mut T> {
    let short = || status!(InvalidArgument, "Not enough storage to hold the requested list");
    let room = storage.split_off_mut(..items.len()).ok_or_else(short)?;
    room.iter_mut().zip(items).for_each(|(slot, &item)| _ = slot.write(item));
    Ok(room.as_mut_ptr().cast())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrString(
    operation: Operation,
    name: Text,
    value: *mut MaybeUninit<u8>,
    room: usize,
    status: StatusOut,
) {
    guard(status, || {
        let text = value!(operation, name, S, "a string", InvalidArgument);
        let text = &text[..room.min(text.len())];
        // SAFETY: by the header.
        store(&mut unsafe { slice_mut(value, text.len()) }, text).map(drop)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrStringList(
    operation: Operation,
    name: Text,
    values: *mut *mut u8,
    lengths: *mut usize,
    room: c_int,
    storage: *mut MaybeUninit<u8>,
    storage_size: usize,
    status: StatusOut,
) {
    guard(status, || {
        let texts = list(operation, name)?.s;
        let texts = texts.iter().take(room.max(0) as usize);
        // SAFETY: by the header.
        unsafe {
            let mut storage = slice_mut(storage, storage_size);
            let starts = texts.clone().map(|text| store(&mut storage, text));
            fill(values, room, starts.collect::<Result<Vec<_>>>()?);
            fill(lengths, room, texts.map(|text| text.len()));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrShape(
    operation: Operation,
    name: Text,
    dims: *mut i64,
    room: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let shape = value!(operation, name, Shape, "a shape", NotFound);
        // SAFETY: by the header.
        Ok(unsafe { fill(dims, room, shape.dim.iter().map(|dim| dim.size)) })
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrShapeList(
    operation: Operation,
    name: Text,
    dims: *mut *mut i64,
    ranks: *mut c_int,
    room: c_int,
    storage: *mut MaybeUninit<i64>,
    storage_size: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let shapes = value!(operation, name, List, "a list", NotFound).shape;
        let shapes = shapes.iter().take(room.max(0) as usize);
        let sizes = |shape: &TensorShapeProto| Vec::from_iter(shape.dim.iter().map(|dim| dim.size));
        // SAFETY: by the header.
        unsafe {
            let mut storage = slice_mut(storage, storage_size);
            let starts = shapes.clone().map(|shape| store(&mut storage, &sizes(shape)));
            fill(dims, room, starts.collect::<Result<Vec<_>>>()?);
            fill(ranks, room, shapes.map(|shape| rank(shape) as c_int));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTensorShapeProto(
    operation: Operation,
    name: Text,
    value: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || {
        value.fill(value!(operation, name, Shape, "a shape", InvalidArgument).encode_to_vec())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorShapeProtoList(
    operation: Operation,
    name: Text,
    values: *mut Box<TF_Buffer>,
    room: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let shapes = list(operation, name)?.shape;
        let buffers = shapes.iter().map(|shape| Box::new(TF_Buffer::owning(shape.encode_to_vec())));
        // SAFETY: by the header.
        Ok(unsafe { fill(values, room, buffers) })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTensor(
    operation: Operation,
    name: Text,
    value: &mut MaybeUninit<Option<Box<TF_Tensor>>>,
    status: StatusOut,
) {
    value.write(guard(status, || {
        tensor(&value!(operation, name, Tensor, "a tensor", NotFound)).map(Some)
    }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorList(
    operation: Operation,
    name: Text,
    values: *mut Box<TF_Tensor>,
    room: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let protos = value!(operation, name, List, "a list", NotFound).tensor;
        let tensors = protos.iter().take(room.max(0) as usize).map(tensor);
        // SAFETY: by the header.
        Ok(unsafe { fill(values, room, tensors.collect::<Result<Vec<_>>>()?) })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrValueProto(
    operation: Operation,
    name: Text,
    value: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || value.fill(find(operation, name, Code::InvalidArgument)?.encode_to_vec()))
}

fn name_at(operation: Operation, index: c_int) -> Option<String> {
    operation.read(|_, entry| entry.def.attr.keys().nth(index.try_into().ok()?).cloned())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetNumAttrs(operation: Operation) -> c_int {
    operation.read(|_, entry| entry.def.attr.len() as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrNameLength(operation: Operation, index: c_int) -> c_int {
    name_at(operation, index).map_or(-1, |name| name.len() as c_int)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrName(
    operation: Operation,
    index: c_int,
    output: *mut u8,
    status: StatusOut,
) {
    guard(status, || {
        let beyond = || status!(OutOfRange, "the operation has no attribute number {index}");
        let name = name_at(operation, index).ok_or_else(beyond)?;
        ensure!(!output.is_null(), "there is no room for the name");
        // SAFETY: by the header.
        Ok(unsafe { fill(output, name.len() as c_int, name.bytes()) })
    });
}
