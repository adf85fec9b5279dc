//! The kernels. Each checks its inputs as the CPU's does, and then only queues work.

mod convolution;
mod elementwise;
mod epilogue;
mod formula;
mod gather;
mod matmul;
mod movement;
mod product;
mod reduce;
mod rows;

use tenon_abi::{
    Call, Context, DType, KernelDef, Prepare, Registrar, Result, Shape, Tensor, TensorInfo, bail,
    ensure,
};

use crate::GPU;
use crate::adapter::Gpu;

/// The types that kernels which only move elements take.
const MOVABLE: [DType; 6] =
    [DType::F32, DType::I32, DType::I64, DType::F64, DType::BOOL, DType::U8];

/// A node's kernel: from its inputs to its outputs.
type Compute = Box<dyn Fn(&dyn Context, &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

pub fn register(registrar: &mut Registrar) {
    convolution::register(registrar);
    elementwise::register(registrar);
    gather::register(registrar);
    matmul::register(registrar);
    movement::register(registrar);
    reduce::register(registrar);
    rows::register(registrar);
}

/// Adds a kernel, which declines a node that is known to have a tensor that no buffer holds.
fn add(
    registrar: &mut Registrar,
    def: KernelDef,
    prepare: impl Fn(&Prepare) -> Result<Compute> + Send + Sync + 'static,
) {
    registrar.kernel(def, move |node| {
        let largest = Gpu::of(&**node)?.pool.largest();
        for info in node.inputs.iter().copied().chain(node.outputs) {
            decline_over(info, largest, "buffer")?;
        }
        let compute = prepare(node)?;
        Ok(move |call: &mut Call| {
            let inputs = call.take_rest();
            let mut outputs = compute(&**call, inputs)?.into_iter().enumerate();
            outputs.try_for_each(|(index, output)| call.set_output(index, output))
        })
    });
}

fn decline_over(info: &TensorInfo, limit: u64, what: &str) -> Result<()> {
    let size = info.shape.known().and_then(|shape| Tensor::size_of(info.dtype, &shape).ok());
    match size.filter(|&size| size as u64 > limit) {
        Some(size) => {
            bail!(Unimplemented, "{size} bytes are over the limit of {limit} for a {what}")
        }
        None => Ok(()),
    }
}

/// A kernel with one output.
fn single(
    compute: impl Fn(&dyn Context, &[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Compute> {
    Ok(Box::new(move |context, inputs| Ok(vec![compute(context, inputs)?])))
}

/// For an op with no attribute `T`.
fn untyped(op: &str) -> KernelDef {
    KernelDef::new(op, GPU)
}

fn on_floats(op: &str) -> KernelDef {
    untyped(op).types("T", &[DType::F32])
}

fn dims<const RANK: usize>(what: &str, tensor: &Tensor) -> Result<[usize; RANK]> {
    let shape = tensor.shape();
    ensure!(shape.len() == RANK, "{what} must have rank {RANK}, not the shape {shape:?}");
    Ok(std::array::from_fn(|axis| shape[axis]))
}

/// A vector of integers in host memory.
fn ints(what: &str, tensor: &Tensor) -> Result<Vec<i64>> {
    dims::<1>(what, tensor)?;
    tensor.to_i64s()
}

/// Integers in host memory, of which none may be negative.
fn sizes(what: &str, tensor: &Tensor) -> Result<Shape> {
    let numbers = tensor.to_i64s()?;
    ensure!(numbers.iter().all(|&size| size >= 0), "{what} cannot be negative: {numbers:?}");
    Ok(numbers.into_iter().map(|size| size as usize).collect())
}

/// A scalar integer in host memory.
fn int(what: &str, tensor: &Tensor) -> Result<i64> {
    dims::<0>(what, tensor)?;
    Ok(tensor.to_i64s()?[0])
}

/// The axes of a tensor of this rank that `numbers` name, each at most once.
fn distinct_axes(numbers: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes = numbers.iter().map(|&number| tenon_geometry::axis(number, rank));
    let axes = axes.collect::<Result<Vec<_>>>()?;
    let is_new = |(index, axis)| !axes[..index].contains(axis);
    ensure!(axes.iter().enumerate().all(is_new), "{numbers:?} names an axis twice");
    Ok(axes)
}

fn product_of(dims: &[usize]) -> usize {
    dims.iter().product()
}
