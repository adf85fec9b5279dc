//! Between TensorFlow's messages and Tenon's types.

use prost::encoding::decode_varint;
use tenon_abi::{
    Attr, Buffer, Bytes, Complex32, Complex64, DType, Dim, Element, FunctionRef, PartialShape,
    Result, Shape, Storage, Tensor, Values, bail, bf16, ensure, f16, status,
};

use crate::proto;
use crate::proto::attr_value::{ListValue, Value};

/// A reference type's number is its base type's plus this.
const REF_OFFSET: u32 = 100;

/// The most bytes that a constant may grow to by repeating its last value.
const MAX_FILL: usize = u32::MAX as usize;

/// The type with this `DataType` number. A TF1 reference type becomes its base type.
pub fn dtype_from_proto(number: i32) -> DType {
    let number = u32::try_from(number).unwrap_or_default();
    DType::from_number(if number > REF_OFFSET { number - REF_OFFSET } else { number })
}

/// A type's `DataType` number.
pub fn dtype_to_proto(dtype: DType) -> i32 {
    dtype.number() as i32
}

/// A shape in which negative dimensions are unknown.
pub fn shape_from_proto(shape: &proto::TensorShapeProto) -> PartialShape {
    let dims =
        shape.dim.iter().map(|dim| if dim.size < 0 { Dim::UNKNOWN } else { dim.size.into() });
    if shape.unknown_rank { PartialShape::default() } else { dims.collect() }
}

/// A shape in which unknown dimensions are -1.
pub fn shape_to_proto(shape: &PartialShape) -> proto::TensorShapeProto {
    let dim = |dim: &Dim| proto::tensor_shape_proto::Dim {
        size: dim.value().unwrap_or(-1),
        name: String::new(),
    };
    let dim = shape.dims().unwrap_or_default().iter().map(dim).collect();
    proto::TensorShapeProto { dim, unknown_rank: shape.rank().is_none() }
}

/// The shape of a stored tensor. Having none is being a scalar.
pub(crate) fn stored_shape(shape: Option<&proto::TensorShapeProto>) -> Result<Shape> {
    let shape = shape.map_or(PartialShape::of_rank(0), shape_from_proto);
    shape
        .known()
        .ok_or_else(|| status!(InvalidArgument, "a tensor cannot have the shape {shape:?}"))
}

/// Converts an attribute. One that refers to a function's attribute (`$T`) is an error: replace it
/// with its value first.
pub fn attr_from_proto(attr: &proto::AttrValue) -> Result<Attr> {
    Ok(match &attr.value {
        Some(Value::I(item)) => (*item).into(),
        Some(Value::F(item)) => (*item).into(),
        Some(Value::B(item)) => (*item).into(),
        Some(Value::S(item)) => Bytes::from(&item[..]).into(),
        Some(Value::Type(item)) => dtype_from_proto(*item).into(),
        Some(Value::Shape(item)) => shape_from_proto(item).into(),
        Some(Value::Tensor(item)) => tensor_from_proto(item)?.into(),
        Some(Value::Func(item)) => function_from_proto(item)?.into(),
        Some(Value::List(list)) => list_from_proto(list)?,
        Some(Value::Placeholder(name)) => bail!(InvalidArgument, "${name} has been given no value"),
        // Early graphs wrote empty lists so.
        None => Vec::<i64>::new().into(),
    })
}

fn list_from_proto(list: &ListValue) -> Result<Attr> {
    fn each<T, U>(items: &[T], convert: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
        items.iter().map(convert).collect()
    }
    Ok(match list {
        ListValue { f, .. } if !f.is_empty() => f.clone().into(),
        ListValue { b, .. } if !b.is_empty() => b.clone().into(),
        ListValue { s, .. } if !s.is_empty() => each(s, |s| Ok(Bytes::from(&s[..])))?.into(),
        ListValue { r#type: types, .. } if !types.is_empty() => {
            each(types, |&number| Ok(dtype_from_proto(number)))?.into()
        }
        ListValue { shape, .. } if !shape.is_empty() => {
            each(shape, |shape| Ok(shape_from_proto(shape)))?.into()
        }
        ListValue { tensor, .. } if !tensor.is_empty() => each(tensor, tensor_from_proto)?.into(),
        ListValue { func, .. } if !func.is_empty() => each(func, function_from_proto)?.into(),
        ListValue { i, .. } => i.clone().into(),
    })
}

fn function_from_proto(function: &proto::NameAttrList) -> Result<FunctionRef> {
    let mut reference = FunctionRef::new(&function.name);
    for (name, attr) in &function.attr {
        reference.attrs.set(name, attr_from_proto(attr)?);
    }
    Ok(reference)
}

/// Converts an attribute; see [`tensor_to_proto`] for what is kept of tensors.
pub fn attr_to_proto(attr: &Attr) -> proto::AttrValue {
    let mut list = ListValue::default();
    macro_rules! convert {
        ($($kind:ident => $field:ident, $single:ident, $convert:expr;)*) => {
            match attr.values() {$(
                Values::$kind(items) => {
                    list.$field = items.iter().map($convert).collect();
                    if attr.is_list() { Some(Value::List(list)) } else { list.$field.pop().map(Value::$single) }
                }
            )*}
        };
    }
    let value = convert! {
        Int => i, I, Clone::clone;
        Float => f, F, Clone::clone;
        Bool => b, B, Clone::clone;
        String => s, S, |item| item.to_vec().into();
        Type => r#type, Type, |&item| dtype_to_proto(item);
        Shape => shape, Shape, shape_to_proto;
        Tensor => tensor, Tensor, tensor_to_proto;
        Function => func, Func, function_to_proto;
    };
    proto::AttrValue { value }
}

fn function_to_proto(function: &FunctionRef) -> proto::NameAttrList {
    let attr = function.attrs.iter().map(|(name, attr)| (name.to_owned(), attr_to_proto(attr)));
    proto::NameAttrList { name: function.name().to_owned(), attr: attr.collect() }
}

struct Content(bytes::Bytes);

impl Storage for Content {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Converts a tensor. It shares the message's `tensor_content`, if that is aligned.
pub fn tensor_from_proto(tensor: &proto::TensorProto) -> Result<Tensor> {
    let (dtype, shape) =
        (dtype_from_proto(tensor.dtype), stored_shape(tensor.tensor_shape.as_ref())?);
    let size = Tensor::size_of(dtype, &shape)?;
    let content = &tensor.tensor_content;
    if content.is_empty() {
        return from_listed_values(tensor, dtype, &shape);
    }
    if dtype == DType::STRING {
        let (lengths, rest) = split_lengths(content, Shape::count(&shape)?)?;
        return split_strings(&lengths, rest, &shape);
    }
    let len = content.len();
    ensure!(len == size, "a tensor of {dtype}{shape:?} takes {size} bytes, but has {len}");
    Tensor::from_buffer(dtype, &shape, Buffer::from_storage(Content(content.clone())), 0)
}

fn from_listed_values(
    tensor: &proto::TensorProto,
    dtype: DType,
    shape: &[usize],
) -> Result<Tensor> {
    let ints = &tensor.int_val;
    let stored = match dtype {
        DType::F32 => filled(shape, &tensor.float_val, |&x| x),
        DType::F64 => filled(shape, &tensor.double_val, |&x| x),
        DType::F16 => filled(shape, &tensor.half_val, |&x| f16::from_bits(x as u16)),
        DType::BF16 => filled(shape, &tensor.half_val, |&x| bf16::from_bits(x as u16)),
        DType::C64 => {
            filled(shape, tensor.scomplex_val.as_chunks().0, |&[a, b]| Complex32::new(a, b))
        }
        DType::C128 => {
            filled(shape, tensor.dcomplex_val.as_chunks().0, |&[a, b]| Complex64::new(a, b))
        }
        DType::I8 | DType::U8 | DType::QI8 | DType::QU8 => filled(shape, ints, |&x| x as u8),
        DType::I16 | DType::U16 | DType::QI16 | DType::QU16 => filled(shape, ints, |&x| x as u16),
        DType::I32 | DType::QI32 => filled(shape, ints, |&x| x),
        DType::U32 => filled(shape, &tensor.uint32_val, |&x| x),
        DType::I64 => filled(shape, &tensor.int64_val, |&x| x),
        DType::U64 => filled(shape, &tensor.uint64_val, |&x| x),
        DType::BOOL => filled(shape, &tensor.bool_val, |&x| x),
        DType::STRING => {
            let last_len = tensor.string_val.last().map_or(0, |last| last.len());
            check_fill(shape, tensor.string_val.len(), size_of::<Bytes>() + last_len)?;
            return filled(shape, &tensor.string_val, |x| Bytes::from(&x[..]));
        }
        _ if shape.contains(&0) => return Tensor::zeros(dtype, shape),
        _ => {
            bail!(Unimplemented, "Tenon cannot read a constant of {dtype}; export without freezing")
        }
    };
    stored?.bitcast(dtype, shape)
}

/// A list may stop short, and then its last value repeats.
fn filled<T, U: Element>(shape: &[usize], listed: &[T], convert: fn(&T) -> U) -> Result<Tensor> {
    let Some(last) = listed.last().map(convert) else { return Tensor::zeros(U::DTYPE, shape) };
    check_fill(shape, listed.len(), size_of_val(&last))?;
    let mut tensor = Tensor::zeros(U::DTYPE, shape)?;
    let given = listed.len().min(tensor.len());
    let (head, tail) = tensor.as_mut_slice::<U>()?.split_at_mut(given);
    head.iter_mut().zip(listed).for_each(|(element, value)| *element = convert(value));
    tail.fill(last);
    Ok(tensor)
}

fn check_fill(shape: &[usize], listed: usize, element_size: usize) -> Result<()> {
    if Shape::count(shape)?.saturating_sub(listed).saturating_mul(element_size) > MAX_FILL {
        bail!(
            ResourceExhausted,
            "a constant of shape {shape:?} is too large to allocate (over 4 GiB)"
        );
    }
    Ok(())
}

/// Packed strings start with their lengths. Returns `count` of those, and what follows.
pub(crate) fn split_lengths(mut packed: &[u8], count: usize) -> Result<(Vec<u64>, &[u8])> {
    let lengths: Result<_, _> = (0..count).map(|_| decode_varint(&mut packed)).collect();
    Ok((lengths.map_err(|_| status!(DataLoss, "a string tensor is cut short"))?, packed))
}

pub(crate) fn split_strings(lengths: &[u64], mut packed: &[u8], shape: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(DType::STRING, shape)?;
    for (string, &len) in tensor.as_mut_slice::<Bytes>()?.iter_mut().zip(lengths) {
        let bytes = usize::try_from(len).ok().and_then(|len| packed.split_off(..len));
        *string = bytes.ok_or_else(|| status!(DataLoss, "a string tensor is cut short"))?.into();
    }
    ensure!(packed.is_empty(), "a string tensor is longer than its strings");
    Ok(tensor)
}

/// Converts a tensor in host memory. Resources and variants keep only their type and shape, which
/// [`tensor_from_proto`] refuses.
pub fn tensor_to_proto(tensor: &Tensor) -> proto::TensorProto {
    let strings =
        if tensor.dtype() == DType::STRING { tensor.as_slice::<Bytes>().ok() } else { None };
    proto::TensorProto {
        dtype: dtype_to_proto(tensor.dtype()),
        tensor_shape: Some(shape_to_proto(&tensor.shape().into())),
        tensor_content: tensor.bytes().unwrap_or_default().to_vec().into(),
        string_val: strings.unwrap_or_default().iter().map(|text| text.to_vec().into()).collect(),
        ..Default::default()
    }
}
