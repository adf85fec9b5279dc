//! What a rule is: the code that lowers an op, and the nodes that it takes.

use std::collections::HashMap;

use tenon_abi::{DType, Node, Result, TensorInfo, bail, ensure};

use super::{Lowering, Op, Operand};
use crate::element::{Element, is_signed};
use crate::hlo::{Combine, Value};

type Structure = for<'p> fn(&mut Lowering<'p>, &Node, &[Operand<'p>]) -> Result<Vec<Operand<'p>>>;

/// The forms that a rule's code can take.
#[derive(Clone, Copy)]
pub enum Lower {
    Unary(for<'p> fn(Value<'p>) -> Value<'p>),
    Binary(Combine),
    One(for<'p> fn(&Op<'p>) -> Result<Value<'p>>),
    Many(for<'p> fn(&Op<'p>) -> Result<Vec<Value<'p>>>),
    /// For what has to do with constants, lists or functions. It checks its own inputs.
    Structure(Structure),
}

/// A set of types.
pub type Types = fn(DType) -> bool;

pub const ALL: Types = |_| true;
pub const NUMBERS: Types = |dtype| dtype != DType::BOOL;
pub const REALS: Types = |dtype| dtype.is_float() || dtype.is_integer();
pub const SIGNED: Types = |dtype| dtype.is_float() || is_signed(dtype);
pub const INEXACT: Types = |dtype| dtype.is_float() || dtype.is_complex();
pub const FLOATS: Types = DType::is_float;
pub const INTEGERS: Types = DType::is_integer;

/// Looks at a node before its shapes are known.
type Question<T> = fn(&Node, &[&TensorInfo]) -> T;

#[derive(Clone, Copy)]
pub struct Rule {
    pub lower: Lower,
    /// What the attribute `T`, or else the first input, may be.
    types: Types,
    /// The inputs whose values the code reads. Negative positions count from the end.
    constants: &'static [isize],
    /// Those of them without which it can do, for some nodes.
    spared: Question<&'static [usize]>,
    objection: Question<Option<&'static str>>,
    /// Whether 16-bit floats arrive as `float32`. Results are rounded in any case.
    pub widens: bool,
    /// How many of the first inputs must have one shape, since the op does not broadcast them.
    alike: usize,
    /// Whether inputs and outputs may be lists.
    takes_lists: bool,
}

#[derive(Default)]
pub struct Rules(HashMap<&'static str, Rule>);

impl Rules {
    /// Gives a rule to each of the ops, whose names have spaces between them.
    pub fn add(&mut self, ops: &'static str, rule: impl Into<Rule>) {
        let rule = rule.into();
        self.0.extend(ops.split_whitespace().map(|op| (op, rule)));
    }

    pub fn get(&self, op: &str) -> Option<&Rule> {
        self.0.get(op)
    }
}

impl From<Lower> for Rule {
    fn from(lower: Lower) -> Self {
        Self {
            lower,
            types: ALL,
            constants: &[],
            spared: |_, _| &[],
            objection: |_, _| None,
            widens: false,
            alike: 0,
            takes_lists: false,
        }
    }
}

impl Lower {
    /// The rule of an op that computes with these types, and with 16-bit floats in `float32`.
    pub fn on(self, types: Types) -> Rule {
        Rule { types, widens: true, ..self.into() }
    }

    /// The rule of an op that only moves elements, and reads the values of these inputs.
    pub fn knowing(self, constants: &'static [isize]) -> Rule {
        Rule::from(self).knowing(constants)
    }

    pub fn with_lists(self) -> Rule {
        Rule { takes_lists: true, ..self.into() }
    }
}

impl Rule {
    pub fn knowing(self, constants: &'static [isize]) -> Self {
        Self { constants, ..self }
    }

    pub fn sparing(self, spared: Question<&'static [usize]>) -> Self {
        Self { spared, ..self }
    }

    /// Declines the nodes for which `objection` gives a reason.
    pub fn unless(self, objection: Question<Option<&'static str>>) -> Self {
        Self { objection, ..self }
    }

    pub fn alike(self, alike: usize) -> Self {
        Self { alike, ..self }
    }

    /// Leaves 16-bit floats as they are.
    pub fn narrow(self) -> Self {
        Self { widens: false, ..self }
    }

    pub fn constant_positions(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let position = move |&at: &isize| if at < 0 { at + count as isize } else { at } as usize;
        self.constants.iter().map(position).filter(move |&position| position < count)
    }

    /// The inputs of this node whose values must be known.
    pub fn needed_constants(&self, node: &Node, inputs: &[&TensorInfo]) -> Vec<usize> {
        let spared = (self.spared)(node, inputs);
        self.constant_positions(inputs.len()).filter(|at| !spared.contains(at)).collect()
    }

    pub fn accepts(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        outputs: &[TensorInfo],
    ) -> Result<()> {
        for info in inputs.iter().copied().chain(outputs) {
            if !(self.takes_lists && info.dtype == DType::VARIANT) {
                Element::of(info.dtype)?;
            }
        }
        let first = || inputs.first().map(|input| input.dtype);
        if let Some(dtype) = node.attr("T").ok().or_else(first).filter(|&t| !(self.types)(t)) {
            bail!(Unimplemented, "{} of {dtype} has no translation to XLA", node.op());
        }
        match (self.objection)(node, inputs) {
            Some(reason) => bail!(Unimplemented, "{reason}"),
            None => Ok(()),
        }
    }

    pub fn apply<'p>(&self, op: &Op<'p>) -> Result<Vec<Value<'p>>> {
        for other in op.inputs.iter().take(self.alike) {
            let (first, other) = (op[0].shape(), other.shape());
            ensure!(first == other, "the inputs must have one shape, not {first:?} and {other:?}");
        }
        Ok(match self.lower {
            Lower::Unary(lower) => vec![lower(op[0])],
            Lower::Binary(lower) => vec![lower(op[0], op[1])],
            Lower::One(lower) => vec![lower(op)?],
            Lower::Many(lower) => lower(op)?,
            Lower::Structure(_) => unreachable!("such a rule takes operands, not an op"),
        })
    }
}
