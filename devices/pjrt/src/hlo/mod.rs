//! Writes StableHLO programs as text.
//!
//! A [`Value`] knows its program, so that arithmetic on values reads as arithmetic. Nothing here
//! returns an error for operands that do not fit: the program keeps the first, and cannot finish.
//! Ops are in MLIR's generic form, which every version reads alike.

mod checks;
mod elementwise;
mod layout;
mod literal;
mod regions;

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};

use tenon_abi::{DType, Result, Shape, Status, Tensor};

pub use checks::Checks;
pub use regions::{Combine, Reach};

use crate::element::Element;

/// The type of a value: that of its elements, and its shape.
#[derive(Clone, PartialEq)]
pub struct Type {
    pub dtype: DType,
    pub shape: Shape,
}

#[derive(Default)]
pub struct Program {
    /// Of every value, by its number.
    types: RefCell<Vec<Type>>,
    /// The lines of the innermost open region.
    lines: RefCell<String>,
    parameters: RefCell<Vec<usize>>,
    checks: RefCell<Checks>,
    /// The numbers of the values that tell which check has failed so far.
    fault: Cell<Option<[usize; 2]>>,
    error: RefCell<Option<Status>>,
}

#[derive(Clone, Copy)]
pub struct Value<'p> {
    pub program: &'p Program,
    number: usize,
}

/// The body of an op such as a loop or a reduction. It may read the values around it.
pub struct Region {
    text: String,
    pub results: Vec<Type>,
}

/// A finished program.
pub struct Module {
    text: String,
    results: Vec<Type>,
    checks: Checks,
}

impl Type {
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.into() }
    }
}

impl Program {
    /// Adds a parameter, which the caller passes flat.
    pub fn parameter(&self, dtype: DType, shape: &[usize]) -> Result<Value<'_>> {
        let flat = self.declare(Type::new(dtype, &[Shape::count(shape)?]));
        self.parameters.borrow_mut().push(flat.number);
        Ok(flat.reshape(shape))
    }

    /// Ends the program. It returns `results` flat and then, if it has checks, their verdict.
    pub fn finish(&self, results: &[Value<'_>]) -> Result<Module> {
        let flat = results.iter().map(|result| result.reshape(&[result.len()]));
        let results: Vec<Value> = flat.chain(self.verdict()).collect();
        self.write("func.return", &results, &[], "", &[]);
        self.result()?;
        let parameters = self.parameters.take().into_iter().map(|number| self.value(number));
        let results: Vec<Type> = results.iter().map(|result| result.ty()).collect();
        let (parameters, types, lines) =
            (declarations(parameters), list(&results), self.lines.take());
        let text = format!("func.func @main({parameters}) -> ({types}) {{\n{lines}}}\n");
        Ok(Module { text, results, checks: self.checks.take() })
    }

    /// The first error so far.
    pub fn result(&self) -> Result<()> {
        self.error.borrow().clone().map_or(Ok(()), Err)
    }

    /// Writes a comment, for those who read the program.
    pub fn comment(&self, text: &str) {
        let _ = writeln!(self.lines.borrow_mut(), "  // {}", text.escape_default());
    }

    /// Adds an op with one result. A name with no dialect is StableHLO's.
    pub fn op(&self, name: &str, operands: &[Value<'_>], attrs: &str, result: Type) -> Value<'_> {
        self.write(name, operands, &[], attrs, &[result])[0]
    }

    /// Adds any op.
    pub fn write(
        &self,
        name: &str,
        operands: &[Value<'_>],
        regions: &[Region],
        attrs: &str,
        types: &[Type],
    ) -> Vec<Value<'_>> {
        let results: Vec<Value> = types.iter().map(|ty| self.declare(ty.clone())).collect();
        let mut line = String::from("  ");
        if !results.is_empty() {
            line += &format!("{} = ", list(&results));
        }
        let dialect = if name.contains('.') { "" } else { "stablehlo." };
        line += &format!("\"{dialect}{name}\"({})", list(operands));
        if !regions.is_empty() {
            line += &format!(" ({})", list(regions.iter().map(|region| &region.text)));
        }
        if !attrs.is_empty() {
            line += &format!(" {{{attrs}}}");
        }
        let operands = list(operands.iter().map(|operand| operand.ty()));
        let _ = writeln!(self.lines.borrow_mut(), "{line} : ({operands}) -> ({})", list(types));
        results
    }

    /// Writes a region apart from the program, which it enters only with the op that has it.
    pub fn region<'p>(
        &'p self,
        parameters: &[Type],
        body: impl FnOnce(&[Value<'p>]) -> Result<Vec<Value<'p>>>,
    ) -> Result<Region> {
        let parameters: Vec<Value> = parameters.iter().map(|ty| self.declare(ty.clone())).collect();
        let (outer, fault) = (self.lines.take(), self.fault.get());
        let results = body(&parameters);
        let results = results.inspect(|results| drop(self.write("return", results, &[], "", &[])));
        let lines = self.lines.replace(outer).replace('\n', "\n  ");
        self.fault.set(fault);
        Ok(Region {
            text: format!("{{\n  ^bb({}):\n  {lines}}}", declarations(parameters)),
            results: results?.iter().map(|result| result.ty()).collect(),
        })
    }

    fn declare(&self, ty: Type) -> Value<'_> {
        self.or(Element::of(ty.dtype).and(Tensor::size_of(ty.dtype, &ty.shape)), 0);
        let mut types = self.types.borrow_mut();
        types.push(ty);
        self.value(types.len() - 1)
    }

    fn value(&self, number: usize) -> Value<'_> {
        Value { program: self, number }
    }

    /// Notes an error, and goes on with a stand-in.
    fn or<T>(&self, result: Result<T>, stand_in: T) -> T {
        result.unwrap_or_else(|error| {
            self.error.borrow_mut().get_or_insert(error);
            stand_in
        })
    }
}

impl<'p> Value<'p> {
    pub fn ty(self) -> Type {
        self.program.types.borrow()[self.number].clone()
    }

    pub fn dtype(self) -> DType {
        self.ty().dtype
    }

    pub fn shape(self) -> Shape {
        self.ty().shape
    }

    pub fn rank(self) -> usize {
        self.shape().len()
    }

    pub fn len(self) -> usize {
        Shape::count(&self.shape()).unwrap_or(0)
    }

    /// Adds an op of this one operand, whose result has elements of the same type.
    fn moved(self, name: &str, attrs: &str, shape: &[usize]) -> Self {
        self.program.op(name, &[self], attrs, Type::new(self.dtype(), shape))
    }
}

impl Module {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn results(&self) -> &[Type] {
        &self.results
    }

    pub fn into_checks(self) -> Checks {
        self.checks
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.number)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tensor<")?;
        self.shape.iter().try_for_each(|dim| write!(f, "{dim}x"))?;
        write!(f, "{}>", Element::of(self.dtype).map_or("?", |element| element.name))
    }
}

/// The items, with commas between them.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An attribute that is a list of integers.
pub fn integers(name: &str, items: impl IntoIterator<Item: Display>) -> String {
    match list(items) {
        items if items.is_empty() => format!("{name} = array<i64>"),
        items => format!("{name} = array<i64: {items}>"),
    }
}

fn declarations<'p>(values: impl IntoIterator<Item = Value<'p>>) -> String {
    list(values.into_iter().map(|value| format!("{value}: {}", value.ty())))
}
