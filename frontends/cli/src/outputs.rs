//! Tensors as text, JSON and files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tenon_abi::{Bytes, Complex32, Complex64, DType, Result, Tensor, bail, bf16, f16};
use tenon_formats::{npy, values};

use crate::names::{ending, has_ending};
use crate::table::printable;

/// A summary shows a tensor of up to this many elements whole.
const WHOLE: usize = 64;
/// Of a larger one, it shows this many, and statistics.
const FIRST: usize = 8;
/// An empty tensor can have any number of empty rows, which would take as long to print.
const MAX_EMPTY_ROWS: usize = 1 << 16;

/// A tensor's name, type and shape.
pub fn title(name: &str, tensor: &Tensor) -> String {
    format!("{}: {}{:?}", printable(name), tensor.dtype(), tensor.shape())
}

/// A few lines on a tensor, for people.
pub fn summary(name: &str, tensor: &Tensor) -> Result<String> {
    let title = title(name, tensor);
    if tensor.is_empty() || matches!(tensor.dtype(), DType::RESOURCE | DType::VARIANT) {
        return Ok(title);
    }
    if tensor.len() > WHOLE {
        let first = texts(&tensor.view(0, &[FIRST])?)?.join(", ");
        return Ok(format!("{title}\n  [{first}, ...]{}", statistics(tensor)?));
    }
    let texts = texts(tensor)?;
    let rows: Vec<String> = match tensor.shape().last() {
        Some(&width) => texts.chunks(width).map(|row| format!("[{}]", row.join(", "))).collect(),
        None => texts,
    };
    Ok(format!("{title}\n  {}", rows.join("\n  ")))
}

fn texts(tensor: &Tensor) -> Result<Vec<String>> {
    let text = |element: Value| match &element {
        Value::String(special) if tensor.dtype() != DType::STRING => special.clone(),
        Value::Object(coded) => {
            let bytes = coded["b64"].as_str().and_then(|text| STANDARD.decode(text).ok());
            format!("<{} bytes>", bytes.map_or(0, |bytes| bytes.len()))
        }
        _ => element.to_string(),
    };
    Ok(elements(tensor)?.into_iter().map(text).collect())
}

fn statistics(tensor: &Tensor) -> Result<String> {
    let Ok(wide) = values::coerce(tensor.clone(), DType::F64) else { return Ok(String::new()) };
    let all = wide.as_slice::<f64>()?;
    let numbers = || all.iter().copied().enumerate().filter(|(_, x)| !x.is_nan());
    let first_best = |beats: fn(&f64, &f64) -> bool| {
        numbers().reduce(|best, x| if beats(&x.1, &best.1) { x } else { best }).map(|best| best.0)
    };
    let (Some(least), Some(most)) = (first_best(f64::lt), first_best(f64::gt)) else {
        return Ok("\n  all nan".into());
    };
    let count = numbers().count();
    let mean = numbers().map(|(_, x)| x).sum::<f64>() / count as f64;
    // More digits than the elements have would be noise.
    let is_narrow = matches!(tensor.dtype(), DType::F32 | DType::F16 | DType::BF16);
    let mean = if is_narrow { format!("{:?}", mean as f32) } else { format!("{mean:?}") };
    let (mut place, mut index) = (tensor.shape().to_vec(), most);
    for size in place.iter_mut().rev() {
        (*size, index) = (index % *size, index / *size);
    }
    let nans = if count < all.len() { format!(", {} nan", all.len() - count) } else { "".into() };
    let element = |index| texts(&tensor.view(index, &[])?).map(|texts| texts.concat());
    let (least, most) = (element(least)?, element(most)?);
    Ok(format!("\n  min {least}, mean {mean}, max {most} at {place:?}{nans}"))
}

/// Nested lists, in the form that `--input` reads.
pub fn to_json(tensor: &Tensor) -> Result<Value> {
    fn nest(shape: &[usize], elements: &mut dyn Iterator<Item = Value>) -> Value {
        match shape {
            [] => elements.next().unwrap_or_default(),
            [count, inner @ ..] => (0..*count).map(|_| nest(inner, elements)).collect(),
        }
    }
    let rows: usize = tensor.shape().iter().take_while(|&&size| size > 0).product();
    if tensor.is_empty() && rows > MAX_EMPTY_ROWS {
        return Ok(json!([]));
    }
    Ok(nest(tensor.shape(), &mut elements(tensor)?.into_iter()))
}

fn elements(tensor: &Tensor) -> Result<Vec<Value>> {
    macro_rules! convert {
        ($($($type:ty),+: |$x:ident| $json:expr;)*) => {$($(
            if let Ok(elements) = tensor.as_slice::<$type>() {
                return Ok(elements.iter().map(|$x| $json).collect());
            }
        )+)*};
    }
    convert! {
        f32, f64, f16, bf16: |x| real(x);
        bool, i8, i16, i32, i64, u8, u16, u32, u64: |x| json!(x);
        Complex32, Complex64: |x| json!([real(x.re), real(x.im)]);
        Bytes: |x| str::from_utf8(x).map_or(json!({ "b64": STANDARD.encode(&x[..]) }), Value::from);
    }
    let stored_as = match tensor.dtype() {
        DType::QI8 => DType::I8,
        DType::QU8 => DType::U8,
        DType::QI16 => DType::I16,
        DType::QU16 => DType::U16,
        DType::QI32 => DType::I32,
        dtype => bail!(InvalidArgument, "a {dtype} has no values to show; fetch another tensor"),
    };
    elements(&tensor.clone().bitcast(stored_as, tensor.shape())?)
}

/// Goes through text, so that a float32's 0.1 does not become 0.10000000149011612.
fn real(number: impl std::fmt::Debug) -> Value {
    let text = format!("{number:?}");
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        _ => text.to_lowercase().into(),
    }
}

/// A file's bytes: JSON for `.json`, a lone string as it is but for `.npy`, and otherwise `.npy`.
pub fn encode(tensor: &Tensor, uri: &str) -> Result<Vec<u8>> {
    match tensor.as_slice::<Bytes>() {
        _ if has_ending(uri, "json") => Ok(format!("{}\n", to_json(tensor)?).into()),
        _ if has_ending(uri, "npy") => npy::write(tensor),
        Ok([string]) => Ok(string.to_vec()),
        _ if ending(uri).is_none() => npy::write(tensor),
        _ => bail!(InvalidArgument, "{uri}: an array is written as .npy or .json; name it so"),
    }
}
