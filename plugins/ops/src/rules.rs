//! Shape functions that stop, with `?`, at the first thing that is not known.

use tenon_abi::{Code, DType, Dim, Infer, Result, Shape, Status, TensorInfo};

/// What a rule needs in order to go on. If it is missing, the rule ends with what it has set.
pub fn known<T>(fact: Option<T>) -> Result<T> {
    fact.ok_or_else(|| Status::new(Code::Unavailable, String::new()))
}

/// What a shape function returns: nothing if it has set the outputs, or else the first one's
/// dimensions.
pub trait Inferred {
    fn finish(self, op: &mut Infer) -> Result<()>;
}

impl Inferred for () {
    fn finish(self, _: &mut Infer) -> Result<()> {
        Ok(())
    }
}

impl Inferred for Vec<Dim> {
    fn finish(self, op: &mut Infer) -> Result<()> {
        op.set_shape(0, self)
    }
}

/// Runs a shape function, for which it is no failure to stop at something not [`known`].
pub fn run<R: Inferred>(op: &mut Infer, rule: fn(&mut Infer) -> Result<R>) -> Result<()> {
    match rule(op) {
        Err(error) if error.code() == Code::Unavailable => Ok(()),
        result => result?.finish(op),
    }
}

/// Gives every output one shape.
pub fn set_all(op: &mut Infer, dims: &[Dim]) -> Result<()> {
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, dims.iter().copied()))
}

/// Makes every output a vector of some length.
pub fn vectors(op: &mut Infer) -> Result<()> {
    set_all(op, &[Dim::UNKNOWN])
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
    let count = Shape::count(&known(info.shape.known())?)?;
    let followed = matches!(info.dtype, DType::I32 | DType::I64);
    known((followed && count <= TensorInfo::MAX_VALUES).then(|| vec![Dim::UNKNOWN; count]))
}

/// Sets an output's values, unless nothing is known of any.
pub fn set_values(op: &mut Infer, output: usize, values: &[Dim]) -> Result<()> {
    if values.is_empty() || values.iter().any(|&value| value != Dim::UNKNOWN) {
        op.outputs[output].set_values(values.iter().copied());
    }
    Ok(())
}
