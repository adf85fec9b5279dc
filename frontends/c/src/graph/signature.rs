//! What an op's or a function's signature says of a node.

use std::fmt;
use std::iter::repeat_n;
use std::sync::{Arc, LazyLock};

use dashmap::DashMap;
use tenon_abi::{DType, Result, bail, status};
use tenon_formats::convert::dtype_from_proto;
use tenon_formats::proto::attr_value::Value;
use tenon_formats::proto::op_def::ArgDef;
use tenon_formats::proto::{NodeDef, OpDef};
use tenon_runtime::MAX_LIST;

/// A reference type's number is its base type's plus this.
const REF_OFFSET: u32 = 100;

/// One tensor among a node's inputs or outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Port {
    /// Which of the signature's inputs or outputs it is, or is a part of.
    pub arg: usize,
    /// `INVALID` if no plugin defines the op.
    pub dtype: DType,
    /// Whether it is a TF1 variable that holds such a value.
    pub is_ref: bool,
}

impl Port {
    /// Its `TF_DataType`.
    pub fn c_type(self) -> DType {
        DType::from_number(self.dtype.number() + if self.is_ref { REF_OFFSET } else { 0 })
    }

    /// Whether this input can read that output.
    pub fn accepts(self, output: Port) -> bool {
        let is_unknown = self.dtype == DType::INVALID || output.dtype == DType::INVALID;
        is_unknown || (self.dtype == output.dtype && (output.is_ref || !self.is_ref))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, if self.is_ref { "_ref" } else { "" })
    }
}

/// The signature of a registered op.
pub fn of_op(op: &str) -> Result<Arc<OpDef>> {
    static KNOWN: LazyLock<DashMap<String, Arc<OpDef>>> = LazyLock::new(DashMap::new);
    if let Some(known) = KNOWN.get(op) {
        return Ok(known.clone());
    }
    let Some(schema) = crate::runtime()?.op(op) else {
        bail!(NotFound, "Op type not registered '{op}': load a plugin that defines it");
    };
    Ok(KNOWN.entry(op.to_owned()).or_insert(Arc::new(schema.to_proto())).clone())
}

/// A stand-in for an op that no plugin defines, with tensors of no known type.
pub fn opaque(inputs: usize, outputs: usize) -> Arc<OpDef> {
    let [input_arg, output_arg] = [inputs, outputs].map(|count| vec![ArgDef::default(); count]);
    Arc::new(OpDef { input_arg, output_arg, is_stateful: true, ..OpDef::default() })
}

pub fn add_defaults(signature: &OpDef, def: &mut NodeDef) {
    for attr in &signature.attr {
        if let Some(default) = &attr.default_value
            && !def.attr.contains_key(&attr.name)
        {
            def.attr.insert(attr.name.clone(), default.clone());
        }
    }
}

pub fn attr<'a>(def: &'a NodeDef, name: &str) -> Option<&'a Value> {
    def.attr.get(name)?.value.as_ref()
}

/// One port for each tensor that `args` stand for in this node.
pub fn ports(args: &[ArgDef], def: &NodeDef) -> Result<Vec<Port>> {
    let wrong = |name: &str, kind: &str| match def.attr.contains_key(name) {
        true => status!(InvalidArgument, "the attribute {name} must be {kind}"),
        false => status!(InvalidArgument, "the attribute {name} is missing"),
    };
    let mut ports = Vec::with_capacity(args.len());
    for (position, arg) in args.iter().enumerate() {
        let port = |number: i32| Port {
            arg: position,
            dtype: dtype_from_proto(number),
            is_ref: arg.is_ref || number > REF_OFFSET as i32,
        };
        if !arg.type_list_attr.is_empty() {
            match def.attr.get(&arg.type_list_attr).map(|attr| &attr.value) {
                Some(Some(Value::List(list))) => {
                    ports.extend(list.r#type.iter().copied().map(port))
                }
                // Early graphs wrote empty lists so.
                Some(None) => {}
                _ => return Err(wrong(&arg.type_list_attr, "a list of types")),
            }
            continue;
        }
        let count = match attr(def, &arg.number_attr) {
            _ if arg.number_attr.is_empty() => 1,
            Some(&Value::I(count)) if (0..=MAX_LIST as i64).contains(&count) => count as usize,
            _ => return Err(wrong(&arg.number_attr, &format!("from 0 to {MAX_LIST}"))),
        };
        let dtype = match attr(def, &arg.type_attr) {
            _ if arg.type_attr.is_empty() => arg.r#type,
            Some(&Value::Type(dtype)) => dtype,
            _ => return Err(wrong(&arg.type_attr, "a type")),
        };
        ports.extend(repeat_n(port(dtype), count));
    }
    Ok(ports)
}
