//! Holds shape functions to their promise: whatever they say is true of the real outputs.

use std::cell::RefCell;
use std::collections::HashMap;

use tenon_abi::{Code, DType, Dim, DimOp, PartialShape, Symbols, Tensor, TensorInfo};
use tenon_runtime::Runtime;

use crate::cases::{Input, Step};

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

/// Symbols whose values are known, so that every claim about them can be checked.
#[derive(Default)]
struct Ledger {
    values: RefCell<Vec<Option<i64>>>,
    combined: RefCell<HashMap<(DimOp, Dim, Dim), Dim>>,
}

impl Ledger {
    fn symbol(&self, value: Option<i64>) -> Dim {
        let mut values = self.values.borrow_mut();
        values.push(value);
        Dim::symbol(values.len() as u32 - 1)
    }

    fn value(&self, dim: Dim) -> Option<i64> {
        let values = self.values.borrow();
        let named = || (0..values.len()).find(|&index| Dim::symbol(index as u32) == dim);
        dim.value().or_else(|| values[named()?])
    }

    fn describe(&self, tensor: &Tensor, told: Told) -> TensorInfo {
        let constant = TensorInfo::of_constant(tensor.clone());
        let symbols =
            || tensor.shape().iter().map(|&size| self.symbol(Some(size as i64))).collect();
        let shaped = |shape| TensorInfo::new(tensor.dtype(), shape);
        match (told, constant.values()) {
            (Told::Constant, _) | (Told::SymbolicShape, Some(_)) => constant,
            (Told::Symbols, Some(_)) => {
                let mut info = shaped(tensor.shape().into());
                info.set_values(
                    tensor.to_i64s().unwrap().into_iter().map(|value| self.symbol(Some(value))),
                );
                info
            }
            (Told::Shape, _) => shaped(tensor.shape().into()),
            (Told::SymbolicShape | Told::Symbols, None) => shaped(symbols()),
            (Told::Nothing, _) => shaped(PartialShape::default()),
        }
    }

    fn holds(&self, info: &TensorInfo, tensor: &Tensor) -> bool {
        let agree = |claimed: &[Dim], real: &[i64]| {
            let agrees = |(&dim, &real)| self.value(dim).is_none_or(|value| value == real);
            claimed.len() == real.len() && claimed.iter().zip(real).all(agrees)
        };
        let shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
        // A symbolic count of windows goes below zero where none fits.
        let floored = |&dim: &Dim| {
            if dim.value().is_none()
                && self.value(dim).is_some_and(i64::is_negative)
                && tensor.is_empty()
            {
                0_i64.into()
            } else {
                dim
            }
        };
        info.shape
            .dims()
            .is_none_or(|dims| agree(&Vec::from_iter(dims.iter().map(floored)), &shape))
            && info
                .values()
                .is_none_or(|values| tensor.to_i64s().is_ok_and(|real| agree(values, &real)))
            && info.constant().is_none_or(|constant| constant == tensor)
    }
}

impl Symbols for Ledger {
    fn combine(&self, op: DimOp, a: Dim, b: Dim) -> Dim {
        let value = self.value(a).zip(self.value(b)).and_then(|(a, b)| match op {
            DimOp::Add => a.checked_add(b),
            DimOp::Sub => a.checked_sub(b),
            DimOp::Mul => a.checked_mul(b),
            DimOp::FloorDiv => {
                Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
            }
            DimOp::Broadcast => Some(if a == 1 { b } else { a }),
        });
        match (value, a.value(), b.value()) {
            (Some(value), Some(_), Some(_)) => value.into(),
            _ if a == Dim::UNKNOWN || b == Dim::UNKNOWN => self.symbol(None),
            _ => {
                *self.combined.borrow_mut().entry((op, a, b)).or_insert_with(|| self.symbol(value))
            }
        }
    }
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
        let describe = |(index, input): (usize, &Input)| match input {
            Input::Tensor(tensor) => ledger.describe(tensor, told[index.min(1)]),
            &Input::Result { step, output } => earlier[step][output].clone(),
        };
        let infos: Vec<TensorInfo> = step.inputs.iter().enumerate().map(describe).collect();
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
                    facts.iter().zip(outputs).find(|(info, output)| !ledger.holds(info, output))
                {
                    let (shape, values) = (&info.shape, info.values().unwrap_or_default());
                    return fault(format!("says {shape:?} {values:?} of {output:?}"));
                }
            }
            (_, None) => {}
        }
    }
    // Symbols would mean something else in the next step's ledger.
    let vague =
        |dims: &[Dim]| dims.iter().map(|dim| dim.value().map_or(Dim::UNKNOWN, Dim::from)).collect();
    facts.iter_mut().for_each(|info| info.shape = info.shape.dims().map(vague).unwrap_or_default());
    Ok(facts)
}
