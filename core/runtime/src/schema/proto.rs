//! Op definitions as TensorFlow writes them.

use tenon_abi::{Attr, Bytes, Effect};
use tenon_formats::convert::{attr_to_proto, dtype_to_proto};
use tenon_formats::proto::OpDef;
use tenon_formats::proto::op_def::{ArgDef, AttrDef};

use super::{Arg, ArgType, AttrKind, AttrSchema, OpSchema};

impl OpSchema {
    /// The definition as TensorFlow's message.
    pub fn to_proto(&self) -> OpDef {
        OpDef {
            name: self.name.clone(),
            input_arg: self.inputs.iter().map(arg_def).collect(),
            output_arg: self.outputs.iter().map(arg_def).collect(),
            attr: self.attrs.iter().map(attr_def).collect(),
            is_stateful: self.effect != Effect::Pure,
            ..OpDef::default()
        }
    }
}

fn arg_def(arg: &Arg) -> ArgDef {
    let def = ArgDef {
        name: arg.name.clone(),
        number_attr: arg.count.clone().unwrap_or_default(),
        is_ref: arg.is_ref,
        ..ArgDef::default()
    };
    match arg.arg_type.clone() {
        ArgType::Fixed(dtype) => ArgDef { r#type: dtype_to_proto(dtype), ..def },
        ArgType::Attr(type_attr) => ArgDef { type_attr, ..def },
        ArgType::List(type_list_attr) => ArgDef { type_list_attr, ..def },
    }
}

fn attr_def(attr: &AttrSchema) -> AttrDef {
    let item = match attr.kind {
        AttrKind::Int => "int",
        AttrKind::Float => "float",
        AttrKind::Bool => "bool",
        AttrKind::String => "string",
        AttrKind::Type => "type",
        AttrKind::Shape => "shape",
        AttrKind::Tensor => "tensor",
        AttrKind::Function => "func",
    };
    let strings = attr.allowed_strings.iter().map(|text| Bytes::from(text.as_bytes()));
    let allowed = [Attr::from(attr.allowed_types.clone()), Vec::from_iter(strings).into()];
    AttrDef {
        name: attr.name.clone(),
        r#type: if attr.is_list { format!("list({item})") } else { item.to_owned() },
        default_value: attr.default.as_ref().map(attr_to_proto),
        has_minimum: attr.minimum.is_some(),
        minimum: attr.minimum.unwrap_or_default(),
        allowed_values: allowed.iter().find(|list| list.count() > 0).map(attr_to_proto),
        ..AttrDef::default()
    }
}
