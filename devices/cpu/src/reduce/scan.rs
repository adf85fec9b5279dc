//! Running sums and products.

use tenon_abi::{Prepare, Registrar, Result, Tensor};

use super::around;
use crate::numeric::{Cx, Number, Real, compute, dispatch, kernels, rows};

pub fn register(registrar: &mut Registrar) {
    macro_rules! scan {
        ($op:literal, $types:ident, $identity:expr, $combine:expr) => {
            kernels(registrar, $op, |node| {
                let scan = Scan::of(node)?;
                compute(move |cx, [x, axis]| {
                    Ok([dispatch!($types, x.dtype(), T => scan.run(cx, &x, &axis, $identity, $combine))?])
                })
            })
        };
    }
    scan!("Cumsum", numbers, T::ZERO, T::plus);
    scan!("Cumprod", numbers, T::ONE, T::times);
    scan!("CumulativeLogsumexp", floats, T::NEG_INFINITY, log_add_exp);
}

fn log_add_exp<T: Real>(a: T, b: T) -> T {
    let (low, high) = (a.smaller(b), a.larger(b));
    if high == T::BOTTOM { high } else { high + (low - high).exp().ln_1p() }
}

struct Scan {
    is_exclusive: bool,
    is_reversed: bool,
}

impl Scan {
    fn of(node: &Prepare) -> Result<Self> {
        Ok(Self { is_exclusive: node.attr("exclusive")?, is_reversed: node.attr("reverse")? })
    }

    fn run<T: Number>(
        &self,
        cx: &Cx,
        x: &Tensor,
        axis: &Tensor,
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<Tensor> {
        let (_, [_, len, inner]) = around(x, axis)?;
        let (values, size) = (x.as_slice::<T>()?, len * inner);
        let at = |step: usize| if self.is_reversed { len - 1 - step } else { step } * inner;
        rows(cx, x.shape(), size, 2 * size, |outer, results: &mut [T]| {
            let values = &values[outer * size..][..size];
            let lag = usize::from(self.is_exclusive);
            if inner == 1 {
                results[at(0)] = identity;
                let mut total = identity;
                for step in lag..len {
                    total = combine(total, values[at(step - lag)]);
                    results[at(step)] = total;
                }
                return;
            }
            match self.is_exclusive {
                true => results[at(0)..][..inner].fill(identity),
                false => results[at(0)..][..inner].copy_from_slice(&values[at(0)..][..inner]),
            }
            for step in 1..len {
                let (low, high) = results.split_at_mut(at(step).max(at(step - 1)));
                let (low, high) = (&mut low[at(step).min(at(step - 1))..], &mut high[..inner]);
                let (last, next) = if self.is_reversed { (high, low) } else { (low, high) };
                for ((next, &last), &value) in
                    next.iter_mut().zip(&*last).zip(&values[at(step - lag)..])
                {
                    *next = combine(last, value);
                }
            }
        })
    }
}
