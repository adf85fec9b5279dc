//! When two results count as the same.

use tenon_abi::{Complex32, Complex64, DType, Result, Tensor, bf16, ensure, f16};

/// What may differ besides rounding.
#[derive(Clone, Copy, PartialEq)]
pub enum Leeway {
    Rounding,
    /// NaN may reach other outputs: a convolution may work on tiles, and multiply its padding or not.
    SpreadingNaN,
    /// Only types and shapes are fixed.
    AnyValues,
}

pub fn same_results(got: &[Tensor], want: &[Tensor], leeway: Leeway) -> Result<()> {
    ensure!(got.len() == want.len(), "{} results for {}", got.len(), want.len());
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        same(got, want, leeway).map_err(|error| error.context(format_args!("output {index}")))?;
    }
    Ok(())
}

fn same(got: &Tensor, want: &Tensor, leeway: Leeway) -> Result<()> {
    let (dtype, shape) = (want.dtype(), want.shape());
    let fits = got.dtype() == dtype && got.shape() == shape;
    ensure!(fits, "it is {}{:?}, not {dtype}{shape:?}", got.dtype(), got.shape());
    if leeway == Leeway::AnyValues || matches!(dtype, DType::RESOURCE | DType::VARIANT) {
        return Ok(());
    }
    let (Some(ours), Some(theirs)) = (reals(got), reals(want)) else {
        ensure!(got == want, "it is {got:?}, not {want:?}");
        return Ok(());
    };
    let tolerance = match dtype {
        DType::F64 | DType::C128 => 1e-8,
        DType::F16 => 1e-2,
        DType::BF16 => 5e-2,
        _ => 1e-4,
    };
    // Sums that cancel are only as exact as their terms, which are near 1 or the largest result.
    let largest =
        theirs.iter().filter(|x| x.is_finite()).fold(1.0, |most: f64, x| most.max(x.abs()));
    for (index, (&ours, &theirs)) in ours.iter().zip(&theirs).enumerate() {
        let close = ours == theirs || (ours - theirs).abs() <= tolerance * largest;
        let excused = match leeway {
            Leeway::SpreadingNaN => ours.is_nan() || theirs.is_nan(),
            _ => ours.is_nan() && theirs.is_nan(),
        };
        ensure!(close || excused, "element {index} is {}, not {}", ours as f32, theirs as f32);
    }
    Ok(())
}

pub fn has_nan(tensor: &Tensor) -> bool {
    reals(tensor).is_some_and(|reals| reals.iter().any(|x| x.is_nan()))
}

/// The elements of a floating-point tensor; of a complex one, their parts.
fn reals(tensor: &Tensor) -> Option<Vec<f64>> {
    macro_rules! of {
        ($type:ty, |$x:ident| $parts:expr) => {
            Some(tensor.as_slice::<$type>().ok()?.iter().flat_map(|&$x| $parts).collect())
        };
    }
    match tensor.dtype() {
        DType::F32 => of!(f32, |x| [f64::from(x)]),
        DType::F64 => of!(f64, |x| [x]),
        DType::F16 => of!(f16, |x| [x.to_f64()]),
        DType::BF16 => of!(bf16, |x| [x.to_f64()]),
        DType::C64 => of!(Complex32, |x| [f64::from(x.re), f64::from(x.im)]),
        DType::C128 => of!(Complex64, |x| [x.re, x.im]),
        _ => None,
    }
}
