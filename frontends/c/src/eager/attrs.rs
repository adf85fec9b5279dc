//! Setting and reading the attributes of an op.

use std::ffi::c_int;

use tenon_abi::{Bytes, DType, Dim, FunctionRef, MAX_RANK, PartialShape, Result, bail, ensure};
use tenon_c_types::{StatusOut, TF_Buffer, TF_Tensor, Text, guard, slice};
use tenon_formats::convert::{attr_from_proto, attr_to_proto};
use tenon_formats::proto::{Message, NameAttrList};
use tenon_runtime::AttrKind;

use super::TFE_Context;
use super::functions::{Callee, Definition};
use super::op::TFE_Op;
use crate::graph::decode;

/// An op, seen only for its attributes.
type TFE_OpAttrs = TFE_Op;

/// A shape in which -1 stands for a rank or a dimension that is not known.
///
/// # Safety
///
/// `dims` must point to `rank` dimensions.
pub unsafe fn partial_shape(dims: *const i64, rank: c_int) -> Result<PartialShape> {
    let Ok(rank) = usize::try_from(rank) else { return Ok(PartialShape::default()) };
    ensure!(rank <= MAX_RANK, "rank {rank} is over the limit of {MAX_RANK}");
    // SAFETY: the caller's promise.
    let dims = unsafe { slice(dims, rank) };
    ensure!(dims.len() == rank, "no dimensions were given for rank {rank}");
    Ok(dims.iter().map(|&dim| if dim < 0 { Dim::UNKNOWN } else { dim.into() }).collect())
}

fn function_of(op: &TFE_Op) -> FunctionRef {
    let mut function = FunctionRef::new(&op.callee.name.to_string_lossy());
    function.attrs = op.attrs();
    function
}

impl Callee {
    /// An attribute's `TF_AttrType`, and whether it is a list.
    fn attr_type(&self, name: &str) -> Result<(c_int, bool)> {
        let found = match &self.definition {
            Definition::Op(schema) => schema.attr(name).map(|attr| (attr.kind, attr.is_list)),
            Definition::Function { .. } => matches!(name, "executor_type" | "config_proto")
                .then_some((AttrKind::String, false)),
        };
        let Some((kind, is_list)) = found else {
            bail!(InvalidArgument, "{:?} has no attribute '{name}'", self.name);
        };
        let number = match kind {
            AttrKind::String => 0,
            AttrKind::Int => 1,
            AttrKind::Float => 2,
            AttrKind::Bool => 3,
            AttrKind::Type => 4,
            AttrKind::Shape => 5,
            AttrKind::Tensor => 6,
            AttrKind::Function => 8,
        };
        Ok((number, is_list))
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetAttrType(
    op: &TFE_Op,
    name: Text,
    is_list: &mut u8,
    status: StatusOut,
) -> c_int {
    TFE_OpNameGetAttrType(op.context, op.callee.name.as_c_str().into(), name, is_list, status)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpNameGetAttrType(
    context: &TFE_Context,
    op: Text,
    name: Text,
    is_list: &mut u8,
    status: StatusOut,
) -> c_int {
    guard(status, || {
        let (number, list) = context.callee(op)?.attr_type(name.to_str()?)?;
        *is_list = list.into();
        Ok(number)
    })
}

/// Defines the setters for one item and for a list, from how an item is converted.
macro_rules! setters {
    ($($one:ident, $list:ident: $type:ty => $convert:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $one(op: &mut TFE_Op, name: Text, value: $type) {
            op.set(&name.lossy(), $convert(value));
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $list(op: &mut TFE_Op, name: Text, values: *const $type, len: c_int) {
            // SAFETY: by the header.
            let values = unsafe { slice(values, len) };
            op.set(&name.lossy(), values.iter().copied().map($convert).collect::<Vec<_>>());
        }
    )*};
}

setters! {
    TFE_OpSetAttrInt, TFE_OpSetAttrIntList: i64 => i64::from;
    TFE_OpSetAttrFloat, TFE_OpSetAttrFloatList: f32 => f32::from;
    TFE_OpSetAttrBool, TFE_OpSetAttrBoolList: u8 => |byte| byte != 0;
    TFE_OpSetAttrType, TFE_OpSetAttrTypeList: DType => DType::from;
    TFE_OpSetAttrFunction, TFE_OpSetAttrFunctionList: &TFE_Op => function_of;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrString(
    op: &mut TFE_Op,
    name: Text,
    value: *const u8,
    len: usize,
) {
    // SAFETY: by the header.
    op.set(&name.lossy(), Bytes::from(unsafe { slice(value, len) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrStringList(
    op: &mut TFE_Op,
    name: Text,
    values: *const *const u8,
    lengths: *const usize,
    count: c_int,
) {
    // SAFETY: by the header.
    let strings: Vec<Bytes> = unsafe {
        let pairs = slice(values, count).iter().zip(slice(lengths, count));
        pairs.map(|(&start, &len)| slice(start, len).into()).collect()
    };
    op.set(&name.lossy(), strings);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrShape(
    op: &mut TFE_Op,
    name: Text,
    dims: *const i64,
    rank: c_int,
    status: StatusOut,
) {
    // SAFETY: by the header.
    guard(status, || unsafe { partial_shape(dims, rank) }.map(|shape| op.set(&name.lossy(), shape)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrShapeList(
    op: &mut TFE_Op,
    name: Text,
    dims: *const *const i64,
    ranks: *const c_int,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let shapes: Result<Vec<PartialShape>> = unsafe {
            let pairs = slice(dims, count).iter().zip(slice(ranks, count));
            pairs.map(|(&dims, &rank)| partial_shape(dims, rank)).collect()
        };
        shapes.map(|shapes| op.set(&name.lossy(), shapes))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrFunctionName(
    op: &mut TFE_Op,
    name: Text,
    function: *const u8,
    len: usize,
) {
    // SAFETY: by the header.
    let function = String::from_utf8_lossy(unsafe { slice(function, len) });
    op.set(&name.lossy(), FunctionRef::new(&function));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetAttrTensor(
    op: &mut TFE_Op,
    name: Text,
    tensor: &TF_Tensor,
    status: StatusOut,
) {
    guard(status, || {
        // A kernel is kept for this value, so the caller's later writes must not reach it.
        let copy = TF_Tensor::exclusive(tensor.to_tensor()?)?.to_tensor()?;
        op.set(name.to_str()?, copy);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrValueProto(
    op: &mut TFE_Op,
    name: Text,
    proto: *const u8,
    len: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let value = decode("AttrValue proto", unsafe { slice(proto, len) })?;
        op.set(name.to_str()?, attr_from_proto(&value)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetAttrs(op: &TFE_Op) -> &TFE_OpAttrs {
    op
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpAddAttrs(op: *mut TFE_Op, from: *const TFE_OpAttrs) {
    // SAFETY: by the header. They may be one op, so the reading ends before the writing starts.
    let (attrs, op) = unsafe { ((*from).attrs(), &mut *op) };
    attrs.iter().for_each(|(name, value)| op.set(name, value.clone()));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpAttrsSerialize(op: &TFE_OpAttrs, buffer: &mut TF_Buffer, status: StatusOut) {
    guard(status, || {
        let node = op.with_defaults();
        let attr = node.attrs.iter().map(|(name, value)| (name.to_owned(), attr_to_proto(value)));
        let name = op.callee.name.to_string_lossy().into_owned();
        buffer.fill(NameAttrList { name, attr: attr.collect() }.encode_to_vec())
    })
}
