//! The operations of elementwise programs, over contiguous floats.

use crate::activation::{Runs, map_runs};
use crate::simd::{Vector, dispatch, for_vectors, functions};
use crate::{Activation, Isa};

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `-x`
    Neg,
    /// `|x|`
    Abs,
    /// `x * x`
    Square,
    /// The square root.
    Sqrt,
    /// One over the square root.
    Rsqrt,
    /// `1 / x`
    Reciprocal,
    /// `e^x`
    Exp,
    /// The natural logarithm.
    Log,
    /// The error function.
    Erf,
    /// `1 - erf(x)`
    Erfc,
    /// An activation function.
    Activation(Activation),
}

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`
    Div,
    /// `a / b`, or zero where `b` is.
    DivNoNan,
    /// The larger, or NaN if either is.
    Maximum,
    /// The smaller, or NaN if either is.
    Minimum,
    /// `(a - b)^2`
    SquaredDifference,
}

impl Unary {
    /// Writes the function of each of `from` to `to`, on this thread.
    ///
    /// # Panics
    /// If their lengths differ.
    pub fn map(self, isa: Isa, from: &[f32], to: &mut [f32]) {
        assert_eq!(from.len(), to.len(), "there is a result for each value");
        // SAFETY: both hold so many floats.
        unsafe { self.apply(isa, from.as_ptr(), to.as_mut_ptr(), to.len()) }
    }

    /// About how many cycles a vector takes.
    pub(super) fn cycles(self) -> usize {
        use Activation::{Identity, LeakyRelu, Relu, Relu6};
        match self {
            Unary::Neg | Unary::Abs | Unary::Square => 2,
            Unary::Activation(Identity | Relu | Relu6 | LeakyRelu(_)) => 2,
            _ => 12,
        }
    }

    /// # Safety
    /// Both must hold `len` floats; they may be the same memory.
    pub(super) unsafe fn apply(self, isa: Isa, from: *const f32, to: *mut f32, len: usize) {
        let runs = Runs::one(len);
        // SAFETY: as the caller promises.
        unsafe {
            if let Unary::Activation(activation) = self {
                return activation.apply(isa, from, to, runs);
            }
            dispatch!(isa, V => match self {
                Unary::Neg => map_runs!(runs, from, to, |x: V| functions::neg(x)),
                Unary::Abs => map_runs!(runs, from, to, |x: V| functions::abs(x)),
                Unary::Square => map_runs!(runs, from, to, |x: V| x * x),
                Unary::Sqrt => map_runs!(runs, from, to, |x: V| x.sqrt()),
                Unary::Rsqrt => map_runs!(runs, from, to, |x: V| V::splat(1.0) / x.sqrt()),
                Unary::Reciprocal => map_runs!(runs, from, to, |x: V| V::splat(1.0) / x),
                Unary::Exp => map_runs!(runs, from, to, |x: V| functions::exp(x)),
                Unary::Log => map_runs!(runs, from, to, |x: V| functions::log(x)),
                Unary::Erf => map_runs!(runs, from, to, |x: V| functions::erf(x)),
                Unary::Erfc => map_runs!(runs, from, to, |x: V| functions::erfc(x)),
                Unary::Activation(_) => {}
            })
        }
    }
}

impl Binary {
    /// # Safety
    /// All three must hold `len` floats; they may be the same memory.
    pub(super) unsafe fn apply(self, isa: Isa, from: [*const f32; 2], to: *mut f32, len: usize) {
        // SAFETY: as the caller promises.
        unsafe { dispatch!(isa, V => self.apply_with::<V>(from, to, len)) }
    }

    #[inline(always)]
    unsafe fn apply_with<V: Vector>(
        self,
        [left, right]: [*const f32; 2],
        to: *mut f32,
        len: usize,
    ) {
        macro_rules! zip {
            (|$a:ident, $b:ident| $body:expr) => {
                for_vectors!(V, len, |at, count| {
                    let ($a, $b) =
                        (V::load_first(left.add(at), count), V::load_first(right.add(at), count));
                    $body.store_first(to.add(at), count)
                })
            };
        }
        // SAFETY: as for `apply`.
        unsafe {
            match self {
                Binary::Add => zip!(|a, b| a + b),
                Binary::Sub => zip!(|a, b| a - b),
                Binary::Mul => zip!(|a, b| a * b),
                Binary::Div => zip!(|a, b| a / b),
                Binary::DivNoNan => zip!(|a, b| V::select(b.equal(V::zero()), V::zero(), a / b)),
                Binary::Maximum => zip!(|a, b| functions::maximum(a, b)),
                Binary::Minimum => zip!(|a, b| functions::minimum(a, b)),
                Binary::SquaredDifference => zip!(|a, b| (a - b) * (a - b)),
            }
        }
    }
}
