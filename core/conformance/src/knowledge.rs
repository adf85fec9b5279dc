//! Tells a shape function more or less of a case's inputs.

use tenon_abi::{DType, PartialShape, Result, Tensor, TensorInfo};
use tenon_runtime::OpSchema;

use crate::cases::Case;
use crate::ledger::Ledger;

/// How much a shape function or a kernel's first step is told about the inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knowledge {
    Types,
    /// Every dimension is a symbol of its own.
    Ranks,
    /// The first input is as in `Ranks`, and the others are constants.
    Parameters,
    /// The first input's leading dimension is a symbol, and the others are constants, as in a layer.
    Weights,
    Shapes,
    Constants,
}

impl Knowledge {
    /// The inputs of a case, with the symbols among them entered in `ledger`.
    pub fn inputs(self, case: &Case, ledger: &Ledger) -> Vec<TensorInfo> {
        let describe = |(index, x): (usize, &Tensor)| {
            let symbols = match (self, index) {
                (Knowledge::Types, _) => {
                    return TensorInfo::new(x.dtype(), PartialShape::default());
                }
                (Knowledge::Ranks, _) | (Knowledge::Parameters, 0) => x.rank(),
                (Knowledge::Weights, 0) => 1,
                _ if self == Knowledge::Shapes || case.is_variable[index] => 0,
                _ => return TensorInfo::of_constant(x.clone()),
            };
            let dim = |(axis, &size): (usize, &usize)| match axis < symbols {
                true => ledger.symbol(Some(size as i64)),
                false => size.into(),
            };
            TensorInfo::new(x.dtype(), x.shape().iter().enumerate().map(dim).collect())
        };
        let behind_handle = |(info, &is_variable): (TensorInfo, &bool)| {
            if !is_variable {
                return info;
            }
            let mut handle = TensorInfo::new(DType::RESOURCE, PartialShape::of_rank(0));
            handle.set_held(info);
            handle
        };
        let infos = case.inputs.iter().enumerate().map(describe);
        infos.zip(&case.is_variable).map(behind_handle).collect()
    }
}

pub fn infer(
    op: &OpSchema,
    case: &Case,
    inputs: &[TensorInfo],
    ledger: &Ledger,
) -> Result<Vec<TensorInfo>> {
    let mut outputs = unknown_outputs(case);
    op.rules.infer(&case.node, &Vec::from_iter(inputs), &mut outputs, ledger)?;
    Ok(outputs)
}

pub fn unknown_outputs(case: &Case) -> Vec<TensorInfo> {
    case.output_types.iter().map(|&dtype| TensorInfo::new(dtype, Default::default())).collect()
}
