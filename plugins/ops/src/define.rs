//! A table notation for ops that differ in little but their names.

use tenon_abi::{Infer, Op, Result};

use crate::rules::{Inferred, run};

pub const FLOAT: &str = "T: {half, bfloat16, float, double}";
pub const FLOAT_OR_COMPLEX: &str = "T: {half, bfloat16, float, double, complex64, complex128}";
pub const REAL: &str = "T: realnumbertype";
pub const NUMBER: &str = "T: numbertype";

/// Registers rows of `Name | Name "(inputs) -> (outputs)" [attributes] => shape_function;`.
/// A method of [`Op`], such as `stateful`, may follow the attributes. The rows share a gradient
/// function, which goes by the op's name.
macro_rules! define {
    ($registrar:ident, $gradient:path; $(
        $($name:ident)|+ $signature:literal [$($attrs:expr),*] $($mark:ident)? => $shape:expr;
    )*) => {$(
        for name in [$(stringify!($name)),+] {
            let op = $crate::define::op(name, $signature, &[$($attrs),*], $shape);
            $registrar.op(op.gradient($gradient)$(.$mark())?);
        }
    )*};
}

pub(crate) use define;

pub fn op<R: Inferred + 'static>(
    name: &str,
    signature: &str,
    attrs: &[&str],
    shape: fn(&mut Infer) -> Result<R>,
) -> Op {
    // Long rows are wrapped.
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let op = Op::new(&format!("{name}{}", one_line(signature)));
    attrs.iter().fold(op, |op, attrs| op.attrs(&one_line(attrs))).shape(move |op| run(op, shape))
}

/// The shape function of an op whose first output is shaped like its first input.
pub fn unchanged(op: &mut Infer) -> Result<()> {
    op.same_shape_as(0)
}
