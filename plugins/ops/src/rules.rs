//! Shape functions that stop, with `?`, at the first thing that is not known.

use tenon_abi::{Code, Dim, Infer, Op, Result, Status, TensorInfo};

/// What a rule needs in order to go on. If it is missing, the rule ends with what it has set.
pub fn known<T>(fact: Option<T>) -> Result<T> {
    fact.ok_or_else(|| Status::new(Code::Unavailable, String::new()))
}

/// Sets shape functions that may use [`known`].
pub trait Rules {
    /// A rule that sets the outputs itself.
    fn rule(self, rule: fn(&mut Infer) -> Result<()>) -> Op;
    /// A rule that returns the first output's dimensions.
    fn dims(self, rule: fn(&Infer) -> Result<Vec<Dim>>) -> Op;
    /// The first output has the first input's shape.
    fn unchanged(self) -> Op;
}

impl Rules for Op {
    fn rule(self, rule: fn(&mut Infer) -> Result<()>) -> Op {
        self.shape(move |op| rule(op).or_else(forgive_unknown))
    }

    fn dims(self, rule: fn(&Infer) -> Result<Vec<Dim>>) -> Op {
        self.shape(move |op| rule(op).map_or_else(forgive_unknown, |dims| op.set_shape(0, dims)))
    }

    fn unchanged(self) -> Op {
        self.shape(|op| op.same_shape_as(0))
    }
}

fn forgive_unknown(error: Status) -> Result<()> {
    if error.code() == Code::Unavailable { Ok(()) } else { Err(error) }
}

/// The value of an integer input with one element.
pub fn integer(op: &Infer, input: usize) -> Result<i64> {
    known(crate::dims::scalar(op, input).value())
}

/// The elements of a small integer tensor, known or not.
pub fn elements(info: &TensorInfo) -> Result<Vec<Dim>> {
    if let Some(values) = info.values() {
        return Ok(values.to_vec());
    }
    let count = tenon_abi::Shape::count(&known(info.shape.known())?)?;
    let followed = matches!(info.dtype, tenon_abi::DType::I32 | tenon_abi::DType::I64);
    known((followed && count <= TensorInfo::MAX_VALUES).then(|| vec![Dim::UNKNOWN; count]))
}

/// Sets an output's values, unless nothing is known of any.
pub fn set_values(op: &mut Infer, output: usize, values: &[Dim]) -> Result<()> {
    if values.is_empty() || values.iter().any(|&value| value != Dim::UNKNOWN) {
        op.outputs[output].set_values(values.iter().copied());
    }
    Ok(())
}

/// What is true of both of two shapes.
pub fn common(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let dims = a.iter().zip(b).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN });
    (a.len() == b.len()).then(|| dims.collect())
}
