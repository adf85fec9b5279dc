//! Reads the notation that [`tenon_abi::Op`] describes.

use tenon_abi::{
    Attr, Bytes, DType, Dim, FunctionRef, OpDef, OpRules, PartialShape, Result, Status, Tensor,
    bail, ensure, status,
};
use tenon_formats::convert::{shape_from_proto, tensor_from_proto};
use tenon_formats::proto::{Message, from_text};

use super::{Arg, ArgType, AttrKind, AttrSchema, OpSchema};

impl OpSchema {
    pub(crate) fn parse(plugin: &str, def: &OpDef, rules: Box<dyn OpRules>) -> Result<Self> {
        let parse = || {
            let malformed = || status!(InvalidArgument, "expected Name(inputs) -> (outputs)");
            let (head, outputs) = def.signature.split_once("->").unwrap_or((&def.signature, "()"));
            let (name, inputs) = head.split_at(head.find('(').ok_or_else(malformed)?);
            let attrs: Vec<_> = split(&def.attrs, ';').map(attr).collect::<Result<_>>()?;
            let args = |list: &str| -> Result<Vec<Arg>> {
                let list = between(list, "(", ")").ok_or_else(malformed)?;
                split(list, ',').map(|text| arg(text, &attrs)).collect()
            };
            let (name, inputs, outputs) = (identifier(name)?, args(inputs)?, args(outputs)?);
            let (plugin, effect, expands) = (plugin.to_owned(), def.effect, def.expands);
            Ok(Self { name, plugin, inputs, outputs, attrs, effect, expands, rules })
        };
        parse().map_err(|error: Status| error.context(format_args!("the op {}", def.signature)))
    }
}

/// The non-empty parts of `text` between separators that are outside quotes and brackets.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0, None);
    let is_separator = move |c: char| {
        match (c, quote) {
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('\'' | '"', None) => quote = Some(c),
            ('(' | '[' | '{', None) => depth += 1,
            (')' | ']' | '}', None) => depth -= 1,
            (_, None) => return depth == 0 && c == separator,
        }
        false
    };
    text.split(is_separator).map(str::trim).filter(|part| !part.is_empty())
}

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.trim().strip_prefix(open)?.strip_suffix(close).map(str::trim)
}

fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|&c| c == '\'' || c == '"')?;
    text[1..].strip_suffix(quote)
}

/// A name, in which TensorFlow lets `>` mark off a namespace, as in `Addons>Gelu`.
fn identifier(text: &str) -> Result<String> {
    let text = text.trim();
    let valid = text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_>".contains(c));
    ensure!(valid, "{text:?} is not a name");
    Ok(text.to_owned())
}

fn named(text: &str) -> Result<(String, &str)> {
    let Some((name, rest)) = text.split_once(':') else {
        bail!(InvalidArgument, "expected NAME: TYPE, not {text:?}");
    };
    Ok((identifier(name)?, rest.trim()))
}

fn dtype(name: &str) -> Option<DType> {
    match name.trim_start_matches("DT_").to_ascii_lowercase().as_str() {
        "float" => Some(DType::F32),
        "double" => Some(DType::F64),
        "half" => Some(DType::F16),
        "invalid" => Some(DType::INVALID),
        name => DType::from_name(name),
    }
}

fn type_family(name: &str) -> Option<Vec<DType>> {
    use DType as D;
    let floats = [D::F32, D::F64, D::F16, D::BF16];
    let integers = [D::I8, D::I16, D::I32, D::I64, D::U8, D::U16, D::U32, D::U64];
    let quantized = [D::QI8, D::QU8, D::QI32, D::QI16, D::QU16];
    match name {
        "realnumbertype" => Some([&floats[..], &integers].concat()),
        "quantizedtype" => Some(quantized.to_vec()),
        "numbertype" => Some([&floats[..], &integers, &quantized, &[D::C64, D::C128]].concat()),
        _ => None,
    }
}

fn arg(text: &str, attrs: &[AttrSchema]) -> Result<Arg> {
    let (name, spec) = named(text)?;
    let inner = between(spec, "Ref(", ")");
    let spec = inner.unwrap_or(spec);
    let (count, spec) = match spec.split_once('*') {
        Some((count, spec)) => (Some(count.trim().to_owned()), spec.trim()),
        None => (None, spec),
    };
    let shape_of = |name: &str| attrs.iter().find(|a| a.name == name).map(|a| (a.kind, a.is_list));
    if let Some(count) = &count {
        ensure!(shape_of(count) == Some((AttrKind::Int, false)), "{count} is no int attribute");
    }
    let arg_type = match (shape_of(spec), dtype(spec)) {
        (Some((AttrKind::Type, false)), _) => ArgType::Attr(spec.to_owned()),
        (Some((AttrKind::Type, true)), _) if count.is_none() => ArgType::List(spec.to_owned()),
        (_, Some(dtype)) => ArgType::Fixed(dtype),
        _ => bail!(InvalidArgument, "{spec} is neither a type nor a type attribute"),
    };
    Ok(Arg { name, arg_type, count, is_ref: inner.is_some() })
}

fn attr(text: &str) -> Result<AttrSchema> {
    let (name, spec) = named(text)?;
    let kind_end = match spec.find(['}', ')']).filter(|_| spec.starts_with(['{', 'l'])) {
        Some(_) if spec.starts_with('l') => spec.find(')').map_or(spec.len(), |end| end + 1),
        Some(end) => end + 1,
        None => spec.find(['>', '=']).unwrap_or(spec.len()),
    };
    let (kind, mut rest) = (spec[..kind_end].trim(), spec[kind_end..].trim());
    let element = between(kind, "list(", ")");
    let mut schema = AttrSchema {
        name,
        kind: AttrKind::Type,
        is_list: element.is_some(),
        allowed_types: Vec::new(),
        allowed_strings: Vec::new(),
        minimum: None,
        default: None,
    };
    read_kind(element.unwrap_or(kind), &mut schema)?;
    let invalid = || status!(InvalidArgument, "cannot read the attribute {text:?}");
    if let Some(bound) = rest.strip_prefix(">=") {
        let (minimum, after) = bound.split_at(bound.find('=').unwrap_or(bound.len()));
        (schema.minimum, rest) = (Some(minimum.trim().parse().map_err(|_| invalid())?), after);
    }
    if !rest.is_empty() {
        let value = rest.strip_prefix('=').and_then(|value| default(value.trim(), &schema));
        schema.default = Some(value.ok_or_else(invalid)?);
    }
    Ok(schema)
}

fn read_kind(text: &str, schema: &mut AttrSchema) -> Result<()> {
    schema.kind = match text {
        "int" => AttrKind::Int,
        "float" => AttrKind::Float,
        "bool" => AttrKind::Bool,
        "string" => AttrKind::String,
        "type" => AttrKind::Type,
        "shape" => AttrKind::Shape,
        "tensor" => AttrKind::Tensor,
        "func" => AttrKind::Function,
        _ => {
            ensure!(text.starts_with('{') || type_family(text).is_some(), "{text:?} is no kind");
            for member in split(between(text, "{", "}").unwrap_or(text), ',') {
                match (quoted(member), type_family(member), dtype(member)) {
                    (Some(string), ..) => schema.allowed_strings.push(string.to_owned()),
                    (_, Some(family), _) => schema.allowed_types.extend(family),
                    (.., Some(dtype)) => schema.allowed_types.push(dtype),
                    _ => bail!(InvalidArgument, "{member} is neither a type nor a quoted string"),
                }
            }
            if schema.allowed_strings.is_empty() { AttrKind::Type } else { AttrKind::String }
        }
    };
    Ok(())
}

fn default(text: &str, schema: &AttrSchema) -> Option<Attr> {
    fn read<T>(text: &str, is_list: bool, item: fn(&str) -> Option<T>) -> Option<Attr>
    where
        Attr: From<T> + From<Vec<T>>,
    {
        if !is_list {
            return item(text).map(Attr::from);
        }
        split(between(text, "[", "]")?, ',').map(item).collect::<Option<Vec<T>>>().map(Attr::from)
    }
    let list = schema.is_list;
    match schema.kind {
        AttrKind::Int => read::<i64>(text, list, |text| text.parse().ok()),
        AttrKind::Float => read::<f32>(text, list, |text| text.parse().ok()),
        AttrKind::Bool => read::<bool>(text, list, |text| text.parse().ok()),
        AttrKind::String => read(text, list, |text| quoted(text).map(Bytes::from)),
        AttrKind::Type => read(text, list, dtype),
        AttrKind::Shape => read(text, list, shape),
        AttrKind::Tensor => read(text, list, tensor),
        AttrKind::Function => read(text, list, |text| quoted(text).map(FunctionRef::new)),
    }
}

/// A shape, which TensorFlow's own definitions write as a message in braces.
fn shape(text: &str) -> Option<PartialShape> {
    if text == "unknown" {
        return Some(PartialShape::default());
    }
    if text.starts_with('{') {
        return Some(shape_from_proto(&message(text, "TensorShapeProto")?));
    }
    let dim = |text: &str| {
        Some(if text == "-1" { Dim::UNKNOWN } else { text.parse::<usize>().ok()?.into() })
    };
    split(between(text, "[", "]")?, ',').map(dim).collect()
}

fn tensor(text: &str) -> Option<Tensor> {
    tensor_from_proto(&message(text, "TensorProto")?).ok()
}

fn message<M: Message + Default>(text: &str, name: &str) -> Option<M> {
    from_text(name, between(text, "{", "}")?).ok()
}
