//! Symbols whose values are known, so that every claim of a shape function can be checked.
//!
//! `tests/differential` includes this file too, so it uses only `tenon-abi`.

use std::cell::RefCell;
use std::collections::HashMap;

use tenon_abi::{Dim, DimOp, Symbols, Tensor, TensorInfo};

#[derive(Default)]
pub struct Ledger {
    /// What each symbol stands for, if the arithmetic that made it has a result.
    values: RefCell<HashMap<Dim, Option<i64>>>,
    combined: RefCell<HashMap<(DimOp, Dim, Dim), Dim>>,
}

impl Ledger {
    pub fn symbol(&self, value: Option<i64>) -> Dim {
        let mut values = self.values.borrow_mut();
        let symbol = Dim::symbol(values.len() as u32);
        values.insert(symbol, value);
        symbol
    }

    pub fn value(&self, dim: Dim) -> Option<i64> {
        dim.value().or_else(|| *self.values.borrow().get(&dim)?)
    }

    /// Whether all that `claim` says of a tensor's shape and elements is true.
    pub fn holds(&self, claim: &TensorInfo, tensor: &Tensor) -> bool {
        let agree = |claimed: &[Dim], real: &[i64]| {
            let agrees = |(&dim, &real)| self.value(dim).is_none_or(|value| value == real);
            claimed.len() == real.len() && claimed.iter().zip(real).all(agrees)
        };
        let shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
        let are_true = |values| tensor.to_i64s().is_ok_and(|real| agree(values, &real));
        claim.shape.dims().is_none_or(|dims| agree(dims, &shape))
            && claim.values().is_none_or(are_true)
            && claim.constant().is_none_or(|constant| constant == tensor)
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
