//! Shape functions that stop, with `?`, at the first thing that is not known.

use tenon_abi::{Code, DType, Dim, Infer, Result, Shape, Status, TensorInfo};

use crate::dims::{merge_all, scalar, spelled};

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
        Err(error) if error.code() == Code::Unavailable => {}
        result => result?.finish(op)?,
    }
    for output in &mut *op.outputs {
        let Some(dims) = output.shape.dims() else { continue };
        // A negative size is for the kernel to refuse, and must not be folded into a `Shape`.
        let is_negative = |dim: &Dim| dim.value().is_some_and(i64::is_negative);
        if dims.iter().any(is_negative) {
            let doubted = dims.iter().map(|dim| if is_negative(dim) { Dim::UNKNOWN } else { *dim });
            output.shape = doubted.collect();
        }
    }
    Ok(())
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
    known(scalar(op, input).value())
}

/// How many elements a value has, if it is an integer tensor small enough to have them followed.
pub fn followed_count(info: &TensorInfo) -> Option<usize> {
    let is_followed = matches!(info.dtype, DType::I32 | DType::I64) && info.is_small();
    Shape::count(&info.shape.known().filter(|_| is_followed)?).ok()
}

/// The elements of a small integer tensor, known or not.
pub fn elements(info: &TensorInfo) -> Result<Vec<Dim>> {
    match info.values() {
        Some(values) => Ok(values.to_vec()),
        None => Ok(vec![Dim::UNKNOWN; known(followed_count(info))?]),
    }
}

/// Sets an output's values, if they fit its type and the shape that it has been given, and anything
/// is known of them. So other rules can index values by their shape.
pub fn set_values(op: &mut Infer, output: usize, values: &[Dim]) -> Result<()> {
    let output = &mut op.outputs[output];
    let wraps = |value: &Dim| value.value().is_some_and(|value| i32::try_from(value).is_err());
    let fit = followed_count(output) == Some(values.len())
        && !(output.dtype == DType::I32 && values.iter().any(wraps));
    if fit && (values.is_empty() || values.iter().any(|&value| value != Dim::UNKNOWN)) {
        output.set_values(values.iter().copied());
    }
    Ok(())
}

/// The dimensions that an input lists.
pub fn shaped_by(op: &Infer, input: usize) -> Result<Vec<Dim>> {
    known(spelled(op, input))
}

/// The shape of several values that must have one shape.
pub fn shared_shape(values: &[&TensorInfo]) -> Result<Vec<Dim>> {
    let mut shapes = values.iter().filter_map(|value| value.shape.dims());
    let first = known(shapes.next())?.to_vec();
    shapes.try_fold(first, |dims, other| merge_all(&dims, other))
}
