//! Runs shape functions over symbols whose values the suite knows.

use std::cell::RefCell;

use tenon_abi::{DType, Dim, DimOp, PartialShape, Result, Symbols, Tensor, TensorInfo};
use tenon_runtime::OpSchema;

use crate::cases::Case;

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

/// What each symbol stands for in one case, if the arithmetic that made it has a result.
#[derive(Default)]
pub struct Table(RefCell<Vec<Option<i64>>>);

impl Table {
    fn symbol(&self, value: Option<i64>) -> Dim {
        let mut values = self.0.borrow_mut();
        values.push(value);
        Dim::symbol(values.len() as u32 - 1)
    }

    pub fn value(&self, dim: Dim) -> Option<i64> {
        let values = self.0.borrow();
        let index = || (0..values.len()).find(|&index| Dim::symbol(index as u32) == dim);
        dim.value().or_else(|| values[index()?])
    }

    pub fn inputs(&self, case: &Case, knowledge: Knowledge) -> Vec<TensorInfo> {
        let describe = |(index, x): (usize, &Tensor)| {
            let symbols = match (knowledge, index) {
                (Knowledge::Types, _) => {
                    return TensorInfo::new(x.dtype(), PartialShape::default());
                }
                (Knowledge::Ranks, _) | (Knowledge::Parameters, 0) => x.rank(),
                (Knowledge::Weights, 0) => 1,
                _ if knowledge == Knowledge::Shapes || case.is_variable[index] => 0,
                _ => return TensorInfo::of_constant(x.clone()),
            };
            let dim = |(axis, &size): (usize, &usize)| match axis < symbols {
                true => self.symbol(Some(size as i64)),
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

    pub fn infer(
        &self,
        op: &OpSchema,
        case: &Case,
        inputs: &[TensorInfo],
    ) -> Result<Vec<TensorInfo>> {
        let mut outputs = unknown_outputs(case);
        op.rules.infer(&case.node, &Vec::from_iter(inputs), &mut outputs, self)?;
        Ok(outputs)
    }
}

pub fn unknown_outputs(case: &Case) -> Vec<TensorInfo> {
    case.output_types.iter().map(|&dtype| TensorInfo::new(dtype, Default::default())).collect()
}

impl Symbols for Table {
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
            _ => self.symbol(value),
        }
    }
}
