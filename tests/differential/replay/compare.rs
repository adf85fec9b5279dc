//! Whether Tenon's outputs are TensorFlow's.

use tenon_abi::{Bytes, DType, Element, Tensor, bf16, f16};

pub fn outputs(ours: &[Tensor], theirs: &[Option<Tensor>], slack: f32) -> Result<(), String> {
    if ours.len() != theirs.len() {
        return Err(format!("{} outputs, not {}", ours.len(), theirs.len()));
    }
    for (output, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        if let Some(why) = theirs.as_ref().and_then(|theirs| difference(ours, theirs, slack.into()))
        {
            return Err(format!("output {output} is {why}"));
        }
    }
    Ok(())
}

/// A floating-point tensor's real numbers, and the relative error that its type allows.
fn reals(tensor: &Tensor) -> Option<(Vec<f64>, f64)> {
    fn widened<T: Element + Copy + Into<f64>>(tensor: &Tensor) -> Vec<f64> {
        let flat = tensor.clone().bitcast(T::DTYPE, &[tensor.size() / size_of::<T>()]).unwrap();
        flat.as_slice::<T>().unwrap().iter().map(|&value| value.into()).collect()
    }
    match tensor.dtype() {
        DType::BF16 => Some((widened::<bf16>(tensor), 4e-2)),
        DType::F16 => Some((widened::<f16>(tensor), 5e-3)),
        DType::F32 | DType::C64 => Some((widened::<f32>(tensor), 2e-5)),
        DType::F64 | DType::C128 => Some((widened::<f64>(tensor), 1e-10)),
        _ => None,
    }
}

fn difference(ours: &Tensor, theirs: &Tensor, slack: f64) -> Option<String> {
    let whole = || format!("{ours:?}, not {theirs:?}");
    if (ours.dtype(), ours.shape()) != (theirs.dtype(), theirs.shape()) {
        return Some(whole());
    }
    let (Some((got, precision)), Some((want, _))) = (reals(ours), reals(theirs)) else {
        let element = |tensor: &Tensor, index| tensor.view(index, &[]).unwrap();
        let index =
            (0..ours.len()).find(|&index| element(ours, index) != element(theirs, index))?;
        let shown = |tensor: &Tensor| match tensor.as_slice::<Bytes>() {
            Ok(strings) => strings[index].escape_ascii().to_string(),
            Err(_) => format!("{:?}", element(tensor, index)),
        };
        return Some(format!("{} for {} at {index}", shown(ours), shown(theirs)));
    };
    // Sums cancel, so a small value may be out by a share of the usual size of its neighbours.
    let usual = want
        .iter()
        .filter(|value| value.is_finite())
        .fold(0.0, |most, value| value.abs().max(most));
    let agree = |got: f64, want: f64| {
        let allowed = slack * precision * (want.abs() + usual.min(1.0));
        let close = slack > 0.0 && want.is_finite() && (got - want).abs() <= allowed;
        close || got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan())
    };
    let index = (0..want.len()).find(|&index| !agree(got[index], want[index]))?;
    Some(format!("{:?} for {:?} at {index}, in {}", got[index], want[index], whole()))
}
