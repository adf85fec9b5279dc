//! Op definitions as the host holds them.

mod check;
mod parse;
mod proto;

use tenon_abi::{Attr, DType, Effect, OpRules};

/// The most tensors that one input or output of an op can stand for.
pub const MAX_LIST: usize = 1 << 16;

/// A registered op.
#[non_exhaustive]
pub struct OpSchema {
    /// Its name.
    pub name: String,
    /// The plugin that defines it.
    pub plugin: String,
    /// Its inputs.
    pub inputs: Vec<Arg>,
    /// Its outputs.
    pub outputs: Vec<Arg>,
    /// Its attributes, in the order written.
    pub attrs: Vec<AttrSchema>,
    /// What running it does.
    pub effect: Effect,
    /// Whether it can be written in other ops.
    pub expands: bool,
    /// Its shape function, expansion and gradient.
    pub rules: Box<dyn OpRules>,
}

/// An input or output of an op, which may stand for several tensors.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Arg {
    /// Its name.
    pub name: String,
    /// Its type.
    pub arg_type: ArgType,
    /// The attribute that says how many tensors it is, as in `N * T`.
    pub count: Option<String>,
    /// Whether it is a TF1 variable, which at run time is a resource handle.
    pub is_ref: bool,
}

/// Where an input or output gets its type.
#[derive(Clone, Debug, PartialEq)]
pub enum ArgType {
    /// It is always this.
    Fixed(DType),
    /// From a `type` attribute.
    Attr(String),
    /// From a `list(type)` attribute, with a tensor for each.
    List(String),
}

/// The kind of an attribute's items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttrKind {
    /// `int`, of 64 bits.
    Int,
    /// `float`, of 32 bits.
    Float,
    /// `bool`.
    Bool,
    /// `string`, of any bytes.
    String,
    /// `type`, an element type.
    Type,
    /// `shape`, which may be partly unknown.
    Shape,
    /// `tensor`, a constant.
    Tensor,
    /// `func`, the name of a function.
    Function,
}

/// An attribute of an op.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AttrSchema {
    /// Its name.
    pub name: String,
    /// The kind of its items.
    pub kind: AttrKind,
    /// Whether it is a list.
    pub is_list: bool,
    /// The types that it may be; any, if this is empty.
    pub allowed_types: Vec<DType>,
    /// The strings that it may be; any, if this is empty.
    pub allowed_strings: Vec<String>,
    /// The least value of an integer, or the least length of a list.
    pub minimum: Option<i64>,
    /// Its value when a node has none.
    pub default: Option<Attr>,
}

impl OpSchema {
    /// The attribute with this name.
    pub fn attr(&self, name: &str) -> Option<&AttrSchema> {
        self.attrs.iter().find(|attr| attr.name == name)
    }
}
