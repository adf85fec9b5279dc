//! Kernels that see only wide types.

use std::mem::take;

use tenon_abi::{
    CPU, Call, Context, DType, KernelDef, Prepare, Registrar, Result, Status, Tensor, ensure,
    status,
};

use super::{Ordered, cast, wide};

/// The host's allocator and threads.
pub type Cx<'a> = dyn Context + 'a;

/// A prepared kernel, which takes its inputs and leaves its outputs in slices.
pub type Compute = Box<dyn Fn(&Cx, &mut [Tensor], &mut [Tensor]) -> Result<()> + Send + Sync>;

const MAX_OUTPUTS: usize = 7;

/// A kernel from a function of arrays. So that one serves several versions of an op, inputs that a
/// node lacks are [`Tensor::default`], and outputs that it lacks are dropped.
pub fn compute<const INPUTS: usize, const OUTPUTS: usize>(
    function: impl Fn(&Cx, [Tensor; INPUTS]) -> Result<[Tensor; OUTPUTS]> + Send + Sync + 'static,
) -> Result<Compute> {
    Ok(Box::new(move |cx, inputs, outputs| {
        outputs[..OUTPUTS].swap_with_slice(&mut function(cx, first(inputs))?);
        Ok(())
    }))
}

fn first<const N: usize>(inputs: &mut [Tensor]) -> [Tensor; N] {
    std::array::from_fn(|index| inputs.get_mut(index).map(take).unwrap_or_default())
}

/// Registers a kernel for each of some ops. Its inputs come widened, and its outputs are cast to
/// the types that the node declares.
pub fn kernels(registrar: &mut Registrar, ops: &str, prepare: fn(&Prepare) -> Result<Compute>) {
    for op in ops.split_whitespace() {
        registrar.kernel(KernelDef::new(op, CPU), move |node| {
            let compute = prepare(node)?;
            let types: Vec<DType> = node.outputs.iter().map(|output| output.dtype).collect();
            Ok(move |call: &mut Call| {
                let inputs = call.take_rest();
                for input in inputs.iter_mut().filter(|input| wide(input.dtype()) != input.dtype())
                {
                    *input = cast(&**call, input, wide(input.dtype()))?;
                }
                let mut outputs: [Tensor; MAX_OUTPUTS] = Default::default();
                compute(&**call, inputs, &mut outputs)?;
                for (index, (output, &dtype)) in outputs.iter().zip(&types).enumerate() {
                    let output = cast(&**call, output, dtype)?;
                    call.set_output(index, output)?;
                }
                Ok(())
            })
        });
    }
}

/// The refusal of a type that an op allows but does not compute.
pub fn unsupported(dtype: DType) -> Status {
    status!(Unimplemented, "the CPU does not compute this op for {dtype}; cast to another type")
}

/// Evaluates a `Result` with a name for the type of `dtype`, which must be in a set of types:
/// `dispatch!(floats, x.dtype(), T => softmax::<T>(x))`.
macro_rules! dispatch {
    (@some single, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [f32] $($rest)+) };
    (@some double, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [f64] $($rest)+) };
    (@some floats, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [f32, f64] $($rest)+) };
    (@some signed, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [i32, i64] $($rest)+) };
    (@some integers, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [i32, i64, u64] $($rest)+) };
    (@some bytes, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [i8, u8] $($rest)+) };
    (@some signed_byte, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [i8] $($rest)+) };
    (@some half, $($rest:tt)+) => { $crate::numeric::dispatch!(@ [tenon_abi::f16] $($rest)+) };
    (@some bools, $($rest:tt)+) => {
        $crate::numeric::dispatch!(@ [$crate::numeric::Flag] $($rest)+)
    };
    (@some complex, $($rest:tt)+) => {
        $crate::numeric::dispatch!(@ [tenon_abi::Complex32, tenon_abi::Complex64] $($rest)+)
    };
    (@some inexact, $($rest:tt)+) => {
        $crate::numeric::dispatch!(@ [f32, f64, tenon_abi::Complex32, tenon_abi::Complex64] $($rest)+)
    };
    (@some ordered, $($rest:tt)+) => {
        $crate::numeric::dispatch!(@ [f32, f64, i32, i64, u64] $($rest)+)
    };
    (@some numbers, $($rest:tt)+) => {
        $crate::numeric::dispatch!(
            @ [f32, f64, i32, i64, u64, tenon_abi::Complex32, tenon_abi::Complex64] $($rest)+
        )
    };
    (@ [$($type:ty),+] $dtype:expr, $name:ident => $body:expr) => {
        match $dtype {
            $(<$type as $crate::numeric::Lane>::TYPE => {
                type $name = $type;
                Some($body)
            })+
            _ => None,
        }
    };
    ($types:ident, $dtype:expr, $name:ident => $body:expr) => {{
        let dtype = $dtype;
        $crate::numeric::dispatch!(@some $types, dtype, $name => $body)
            .unwrap_or_else(|| Err($crate::numeric::unsupported(dtype)))
    }};
}

pub(crate) use dispatch;

/// The dimensions of a tensor that must have rank `N`.
pub fn dims<const N: usize>(what: &str, tensor: &Tensor) -> Result<[usize; N]> {
    let shape = tensor.shape();
    let refusal =
        |_| status!(InvalidArgument, "{what} must have rank {N}, not the shape {shape:?}");
    shape.try_into().map_err(refusal)
}

/// The value of a scalar of any wide type that is not complex.
pub fn scalar(what: &str, tensor: &Tensor) -> Result<f64> {
    dims::<0>(what, tensor)?;
    dispatch!(ordered, tensor.dtype(), T => Ok(tensor.item::<T>()?.double()))
}

/// The value of an integer scalar that must not be negative.
pub fn integer(what: &str, tensor: &Tensor) -> Result<usize> {
    dims::<0>(what, tensor)?;
    let value = tensor.to_i64s()?[0];
    ensure!(value >= 0, "{what} must not be negative, but is {value}");
    Ok(value as usize)
}
