//! Holds shape functions to their promise: whatever they say is true of the real outputs.

use tenon_abi::{Code, DType, Dim, PartialShape, Tensor, TensorInfo};
use tenon_runtime::Runtime;

use crate::cases::{Input, Step};
use crate::ledger::Ledger;

/// What a step's shape function said of its outputs, given constant inputs.
pub type Facts = Vec<TensorInfo>;

/// How much a shape function is told of an input.
#[derive(Clone, Copy, Debug)]
enum Told {
    Constant,
    Shape,
    /// Symbols for the dimensions; small integer tensors stay constants.
    SymbolicShape,
    /// Symbols for the elements of small integer tensors too.
    Symbols,
    Nothing,
}

fn describe(ledger: &Ledger, tensor: &Tensor, told: Told) -> TensorInfo {
    let constant = TensorInfo::of_constant(tensor.clone());
    let symbol = |value| ledger.symbol(Some(value));
    let symbols = || tensor.shape().iter().map(|&size| symbol(size as i64)).collect();
    let shaped = |shape| TensorInfo::new(tensor.dtype(), shape);
    match (told, constant.values()) {
        (Told::Constant, _) | (Told::SymbolicShape, Some(_)) => constant,
        (Told::Symbols, Some(_)) => {
            let mut info = shaped(tensor.shape().into());
            info.set_values(tensor.to_i64s().unwrap().into_iter().map(symbol));
            info
        }
        (Told::Shape, _) => shaped(tensor.shape().into()),
        (Told::SymbolicShape | Told::Symbols, None) => shaped(symbols()),
        (Told::Nothing, _) => shaped(PartialShape::default()),
    }
}

/// As [`Ledger::holds`], but a symbolic count of windows may go below zero where none fits.
fn holds(ledger: &Ledger, claim: &TensorInfo, tensor: &Tensor) -> bool {
    let mut claim = claim.clone();
    if let Some(dims) = claim.shape.dims().filter(|_| tensor.is_empty()) {
        let floored = |&dim: &Dim| match (dim.value(), ledger.value(dim)) {
            (None, Some(..0)) => 0_i64.into(),
            _ => dim,
        };
        claim.shape = dims.iter().map(floored).collect();
    }
    ledger.holds(&claim, tensor)
}

/// Runs a step's shape function on ever vaguer inputs. It must never panic, and if the step had
/// `outputs`, it must neither refuse it nor be wrong about them.
pub fn check(
    runtime: &Runtime,
    step: &Step,
    inputs: &[Tensor],
    outputs: Option<&[Tensor]>,
    earlier: &[Facts],
) -> Result<Facts, String> {
    let schema = runtime.op(step.node.op()).ok_or("the op is not defined")?;
    let mut node = step.node.clone();
    let types: Vec<DType> = inputs.iter().map(Tensor::dtype).collect();
    let Ok(types) = schema.complete(&mut node, &types) else { return Ok(Facts::new()) };

    use Told::{Constant, Nothing, Shape, SymbolicShape, Symbols};
    let uniform = [Nothing, Shape, Symbols, SymbolicShape].map(|told| [told; 2]);
    let mixed =
        [[Nothing, Constant], [Constant, Nothing], [Symbols, Constant], [Constant, Symbols]];
    let mut facts = Facts::new();
    for told in uniform.into_iter().chain(mixed).chain([[Constant; 2]]) {
        let ledger = Ledger::default();
        let info = |(index, input): (usize, &Input)| match input {
            Input::Tensor(tensor) => describe(&ledger, tensor, told[index.min(1)]),
            &Input::Result { step, output } => earlier[step][output].clone(),
        };
        let infos: Vec<TensorInfo> = step.inputs.iter().enumerate().map(info).collect();
        facts =
            types.iter().map(|&dtype| TensorInfo::new(dtype, PartialShape::default())).collect();
        let fault = |why| Err(format!("{}'s shape function, told {told:?}, {why}", node.op()));
        match (schema.rules.infer(&node, &Vec::from_iter(&infos), &mut facts, &ledger), outputs) {
            (Err(error), _) if error.code() == Code::Internal => {
                return fault(format!("fails: {error}"));
            }
            (Err(error), Some(_)) => return fault(format!("refuses it: {error}")),
            (Ok(()), Some(outputs)) => {
                if let Some((info, output)) =
                    facts.iter().zip(outputs).find(|(info, output)| !holds(&ledger, info, output))
                {
                    let (shape, values) = (&info.shape, info.values().unwrap_or_default());
                    return fault(format!("says {shape:?} {values:?} of {output:?}"));
                }
            }
            (_, None) => {}
        }
    }
    // Symbols would mean something else in the next step's ledger.
    facts.iter_mut().for_each(|info| info.shape = info.shape.without_symbols());
    Ok(facts)
}
