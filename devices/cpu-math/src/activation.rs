//! The functions that layers end with.

use crate::Isa;
use crate::simd::{Vector, dispatch, for_vectors, functions};

/// A function applied to each element of a layer's result.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    /// `x`
    #[default]
    Identity,
    /// `max(x, 0)`
    Relu,
    /// `min(max(x, 0), 6)`
    Relu6,
    /// `x` if it is positive, or else `x` times the slope
    LeakyRelu(f32),
    /// `1 / (1 + exp(-x))`
    Sigmoid,
    /// `tanh(x)`
    Tanh,
    /// `x * sigmoid(x)`
    Silu,
    /// `x * relu6(x + 3) / 6`
    HardSwish,
    /// `x * erfc(-x / sqrt(2)) / 2`
    Gelu,
    /// The approximation of `Gelu` by tanh.
    GeluTanh,
}

/// Evenly spaced runs of floats.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    pub(crate) count: usize,
    pub(crate) len: usize,
    pub(crate) stride: usize,
}

impl Runs {
    pub(crate) fn one(len: usize) -> Self {
        Runs { count: 1, len, stride: len }
    }

    /// Writes `function` of each float of `from` to the same place in `to`.
    ///
    /// # Safety
    /// Both must hold the runs; they may be the same memory.
    #[inline(always)]
    pub(crate) unsafe fn map<V: Vector>(
        self,
        from: *const f32,
        to: *mut f32,
        function: impl Fn(V) -> V,
    ) {
        for run in 0..self.count {
            let start = run * self.stride;
            // SAFETY: as the caller promises.
            unsafe {
                for_vectors!(V, self.len, |at, count| {
                    let x = V::load_first(from.add(start + at), count);
                    function(x).store_first(to.add(start + at), count)
                });
            }
        }
    }
}

/// Calls [`Runs::map`] with a function that is sure to be compiled for the back end.
macro_rules! map_runs {
    ($runs:expr, $from:expr, $to:expr, |$x:ident: $vector:ty| $body:expr) => {
        $runs.map(
            $from,
            $to,
            #[inline(always)]
            |$x: $vector| $body,
        )
    };
}
pub(crate) use map_runs;

/// The activations that kernels apply before their sums leave the registers.
#[derive(Clone, Copy)]
pub(crate) enum InRegisters {
    Nothing,
    Relu,
    Relu6,
    /// Its divisions then overlap with the kernel's next multiplications.
    Silu,
}

impl InRegisters {
    #[inline(always)]
    pub(crate) fn apply<V: Vector, const ROWS: usize, const COLUMNS: usize>(
        self,
        sums: &mut [[V; COLUMNS]; ROWS],
    ) {
        macro_rules! map {
            (|$x:ident| $body:expr) => {
                for row in sums {
                    for sum in row {
                        let $x = *sum;
                        *sum = $body;
                    }
                }
            };
        }
        match self {
            InRegisters::Nothing => {}
            InRegisters::Relu => map!(|x| x.at_least(V::zero())),
            InRegisters::Relu6 => map!(|x| functions::clamp(x, 0.0, 6.0)),
            InRegisters::Silu => map!(|x| functions::silu(x)),
        }
    }
}

impl Activation {
    /// Splits it into what kernels apply in registers, and what is left to do after.
    pub(crate) fn split(self) -> (InRegisters, Activation) {
        match self {
            Activation::Relu => (InRegisters::Relu, Activation::Identity),
            Activation::Relu6 => (InRegisters::Relu6, Activation::Identity),
            Activation::Silu => (InRegisters::Silu, Activation::Identity),
            other => (InRegisters::Nothing, other),
        }
    }

    /// # Safety
    /// `data` must hold the runs.
    pub(crate) unsafe fn apply_in_place(self, isa: Isa, data: *mut f32, runs: Runs) {
        if self != Activation::Identity {
            // SAFETY: as the caller promises.
            unsafe { self.apply(isa, data, data, runs) }
        }
    }

    /// # Safety
    /// Both must hold the runs; they may be the same memory.
    pub(crate) unsafe fn apply(self, isa: Isa, from: *const f32, to: *mut f32, runs: Runs) {
        // SAFETY: as the caller promises.
        unsafe { dispatch!(isa, V => self.apply_with::<V>(from, to, runs)) }
    }

    #[inline(always)]
    unsafe fn apply_with<V: Vector>(self, from: *const f32, to: *mut f32, runs: Runs) {
        // SAFETY: as for `apply`.
        unsafe {
            match self {
                Self::Identity => map_runs!(runs, from, to, |x: V| x),
                Self::Relu => map_runs!(runs, from, to, |x: V| x.at_least(V::zero())),
                Self::Relu6 => map_runs!(runs, from, to, |x: V| functions::clamp(x, 0.0, 6.0)),
                Self::LeakyRelu(slope) => map_runs!(runs, from, to, |x: V| {
                    V::select(V::zero().less(x), x, x * V::splat(slope))
                }),
                Self::Sigmoid => map_runs!(runs, from, to, |x: V| functions::sigmoid(x)),
                Self::Tanh => map_runs!(runs, from, to, |x: V| functions::tanh(x)),
                Self::Silu => map_runs!(runs, from, to, |x: V| functions::silu(x)),
                Self::HardSwish => map_runs!(runs, from, to, |x: V| functions::hard_swish(x)),
                Self::Gelu => map_runs!(runs, from, to, |x: V| functions::gelu(x)),
                Self::GeluTanh => map_runs!(runs, from, to, |x: V| functions::gelu_tanh(x)),
            }
        }
    }
}

/// What a product adds to its result.
#[derive(Clone, Copy, Debug, Default)]
pub enum Residual<'a> {
    /// Nothing.
    #[default]
    None,
    /// These values, laid out as the output is.
    Values(&'a [f32]),
    /// What the output held before.
    Output,
}

/// The end of a layer: its result is `activation(product + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column or output channel.
    pub bias: Option<&'a [f32]>,
    /// One value for each element of the output.
    pub residual: Residual<'a>,
    /// Applied last.
    pub activation: Activation,
}
