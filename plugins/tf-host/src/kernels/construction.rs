//! `kernels.h`: what a kernel can ask while it is created.

use std::cell::OnceCell;
use std::ffi::{CStr, c_int, c_void};

use tenon_abi::{
    Attr, Bytes, DType, FromAttr, FunctionRef, Node, PartialShape, Result, Status, Tensor, Values,
    bail, ensure, status,
};
use tenon_c_types::{StatusOut, TF_Buffer, TF_Status, TF_Tensor, Text, guard, guard_or, slice_mut};
use tenon_formats::convert::attr_to_proto;
use tenon_formats::proto::attr_value::Value;

use crate::catalog::encoded;
use crate::optimizer::node_def;
use crate::strings::{StringList, TF_StringView};

pub struct TF_OpKernelConstruction<'a> {
    node: &'a Node,
    name: &'a CStr,
    failure: OnceCell<Status>,
}

type Construction<'a> = TF_OpKernelConstruction<'a>;

impl<'a> Construction<'a> {
    pub fn new(node: &'a Node, name: &'a CStr) -> Self {
        Self { node, name, failure: OnceCell::new() }
    }

    pub fn finish(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn find(&self, name: Text) -> Result<&Attr> {
        let name = name.to_str()?;
        let absent = || status!(InvalidArgument, "{} has no attribute {name}", self.node.op());
        self.node.attrs.find(name).ok_or_else(absent)
    }

    fn get<T: FromAttr>(&self, name: Text) -> Result<T> {
        self.node.attr(name.to_str()?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelConstruction_Failure(kernel: &Construction, status: &TF_Status) {
    if let Err(error) = status.to_result() {
        kernel.failure.get_or_init(|| error);
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelConstruction_GetName(kernel: &Construction) -> TF_StringView {
    kernel.name.into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelConstruction_GetNodeDef(
    kernel: &Construction,
    status: StatusOut,
) -> Option<Box<TF_Buffer>> {
    guard(status, || Ok(encoded(&node_def(kernel.node))))
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelConstruction_HasAttr(
    kernel: &Construction,
    name: Text,
    status: StatusOut,
) -> bool {
    guard(status, || Ok(kernel.find(name).is_ok()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelConstruction_GetAttrSize(
    kernel: &Construction,
    name: Text,
    list_size: &mut i32,
    total_size: &mut i32,
    status: StatusOut,
) {
    (*list_size, *total_size) = guard_or(status, (-1, -1), || {
        let attr = kernel.find(name)?;
        let total = match attr.values() {
            _ if attr.count() == 0 => Some(0),
            Values::String(strings) => Some(strings.iter().map(|string| string.len()).sum()),
            Values::Shape([shape]) if !attr.is_list() => shape.rank(),
            Values::Shape(shapes) => Some(shapes.iter().filter_map(PartialShape::rank).sum()),
            _ => None,
        };
        let size = |size: Option<usize>| size.map_or(Ok(-1), |size| narrowed(size as i64));
        Ok((size(attr.is_list().then(|| attr.count()))?, size(total)?))
    });
}

fn narrowed(value: i64) -> Result<i32> {
    value.try_into().map_err(|_| status!(InvalidArgument, "{value} does not fit an int32"))
}

fn owned(tensor: Tensor) -> Result<*mut TF_Tensor> {
    TF_Tensor::exclusive(tensor).map(Box::into_raw)
}

/// For each kind of attribute, the function for one item and the function for a list.
macro_rules! getters {
    ($($one:ident, $list:ident: $kind:ty => $c_type:ty, $convert:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $one(
            kernel: &Construction,
            name: Text,
            value: &mut $c_type,
            status: StatusOut,
        ) {
            guard(status, || {
                *value = $convert(kernel.get::<$kind>(name)?)?;
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $list(
            kernel: &Construction,
            name: Text,
            values: *mut $c_type,
            room: c_int,
            status: StatusOut,
        ) {
            // SAFETY: by the header there is that much room.
            let values = unsafe { slice_mut(values, room) };
            guard(status, || {
                for (value, item) in values.iter_mut().zip(kernel.get::<Vec<$kind>>(name)?) {
                    *value = $convert(item)?;
                }
                Ok(())
            })
        }
    )*};
}

getters! {
    TF_OpKernelConstruction_GetAttrType, TF_OpKernelConstruction_GetAttrTypeList:
        DType => DType, Result::<_>::Ok;
    TF_OpKernelConstruction_GetAttrInt32, TF_OpKernelConstruction_GetAttrInt32List:
        i64 => i32, narrowed;
    TF_OpKernelConstruction_GetAttrInt64, TF_OpKernelConstruction_GetAttrInt64List:
        i64 => i64, Result::<_>::Ok;
    TF_OpKernelConstruction_GetAttrFloat, TF_OpKernelConstruction_GetAttrFloatList:
        f32 => f32, Result::<_>::Ok;
    TF_OpKernelConstruction_GetAttrBool, TF_OpKernelConstruction_GetAttrBoolList:
        bool => u8, |flag| Result::<_>::Ok(u8::from(flag));
    TF_OpKernelConstruction_GetAttrTensor, TF_OpKernelConstruction_GetAttrTensorList:
        Tensor => *mut TF_Tensor, owned;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OpKernelConstruction_GetAttrString(
    kernel: &Construction,
    name: Text,
    value: *mut u8,
    room: usize,
    status: StatusOut,
) {
    let string: Bytes = guard(status, || kernel.get(name));
    let len = room.min(string.len());
    // SAFETY: by the header there is that much room.
    unsafe { slice_mut(value, len) }.iter_mut().zip(&*string).for_each(|(to, from)| *to = *from);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OpKernelConstruction_GetAttrStringList(
    kernel: &Construction,
    name: Text,
    starts: *mut *mut u8,
    lengths: *mut usize,
    count: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: StatusOut,
) {
    guard(status, || {
        let strings: Vec<Bytes> = kernel.get(name)?;
        let list = StringList { starts, lengths, count, storage, storage_size };
        // SAFETY: by the header there is that much room.
        unsafe { list.fill(strings.iter().map(|string| &string[..])) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensorShape(
    kernel: &Construction,
    name: Text,
    dims: *mut i64,
    rank: usize,
    status: StatusOut,
) {
    guard(status, || {
        let shape: PartialShape = kernel.get(name)?;
        ensure!(shape.rank() == Some(rank), "the shape {shape:?} is not of rank {rank}");
        // SAFETY: by the header there is that much room.
        let room = unsafe { slice_mut(dims, rank) }.iter_mut();
        let dims = shape.dims().unwrap_or_default();
        room.zip(dims).for_each(|(to, dim)| *to = dim.value().unwrap_or(-1));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelConstruction_GetAttrFunction(
    kernel: &Construction,
    name: Text,
    status: StatusOut,
) -> Option<Box<TF_Buffer>> {
    guard(status, || match attr_to_proto(&kernel.get::<FunctionRef>(name)?.into()).value {
        Some(Value::Func(function)) => Ok(encoded(&function)),
        _ => bail!(InvalidArgument, "the attribute {} is no function", name.lossy()),
    })
}
