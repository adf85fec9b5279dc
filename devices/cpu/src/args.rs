//! Registering kernels, and reading the small integer inputs that steer them.

use smallvec::SmallVec;
use tenon_abi::{
    CPU, Call, DType, KernelDef, Node, Registrar, Result, Shape, Tensor, bail, ensure,
};

/// Axes, sizes or bounds, which are seldom enough to need the heap.
pub type Ints = SmallVec<[i64; 8]>;

/// Registers a kernel that reads no attribute.
pub fn plain(registrar: &mut Registrar, op: &str, compute: fn(&mut Call) -> Result<()>) {
    registrar.function_kernel(KernelDef::new(op, CPU), compute);
}

/// Registers a kernel whose every run gets what `read` made of the node.
pub fn prepared<A: Send + Sync + 'static>(
    registrar: &mut Registrar,
    op: &str,
    read: fn(&Node) -> Result<A>,
    compute: fn(&mut Call, &A) -> Result<()>,
) {
    prepared_as(registrar, KernelDef::new(op, CPU), read, compute);
}

/// As [`prepared`], with the whole definition.
pub fn prepared_as<A: Send + Sync + 'static>(
    registrar: &mut Registrar,
    def: KernelDef,
    read: fn(&Node) -> Result<A>,
    compute: fn(&mut Call, &A) -> Result<()>,
) {
    registrar.kernel(def, move |prepare| {
        let attrs = read(prepare.node)?;
        Ok(move |call: &mut Call| compute(call, &attrs))
    });
}

/// The elements of an integer tensor of any shape.
pub fn ints(tensor: &Tensor) -> Result<Ints> {
    Ok(match tensor.dtype() {
        DType::I32 => tensor.as_slice::<i32>()?.iter().map(|&value| value.into()).collect(),
        DType::I64 => Ints::from_slice(tensor.as_slice()?),
        _ => tensor.to_i64s()?.into(),
    })
}

/// The elements of an integer vector.
pub fn vector(what: &str, tensor: &Tensor) -> Result<Ints> {
    ensure!(tensor.rank() == 1, "{what} must be a vector, but its shape is {:?}", tensor.shape());
    ints(tensor)
}

/// Refuses anything but a scalar.
pub fn require_scalar(what: &str, tensor: &Tensor) -> Result<()> {
    ensure!(tensor.rank() == 0, "{what} must be a scalar, but its shape is {:?}", tensor.shape());
    Ok(())
}

/// The value of an integer scalar.
pub fn scalar_int(what: &str, tensor: &Tensor) -> Result<i64> {
    require_scalar(what, tensor)?;
    single_int(what, tensor)
}

/// The value of an integer tensor with one element, for ops that take `[3]` as well as `3`.
pub fn single_int(what: &str, tensor: &Tensor) -> Result<i64> {
    ensure!(tensor.len() == 1, "{what} must be one number, but its shape is {:?}", tensor.shape());
    Ok(ints(tensor)?[0])
}

/// A size, which cannot be negative.
pub fn size(what: &str, value: i64) -> Result<usize> {
    ensure!(value >= 0, "{what} cannot be negative, but is {value}");
    Ok(value as usize)
}

/// The shape that an integer vector spells. A scalar counts as a vector of one.
pub fn shape_of(tensor: &Tensor) -> Result<Shape> {
    ensure!(tensor.rank() <= 1, "a shape must be a vector, not of shape {:?}", tensor.shape());
    let shape: Shape =
        ints(tensor)?.iter().map(|&dim| size("a dimension", dim)).collect::<Result<_>>()?;
    Shape::count(&shape)?;
    Ok(shape)
}

/// A host tensor of `int32` or `int64`, which `values` must fill.
pub fn int_tensor(
    call: &Call,
    dtype: DType,
    shape: &[usize],
    values: impl IntoIterator<Item = i64>,
) -> Result<Tensor> {
    let mut tensor = call.allocate_host(dtype, shape)?;
    if dtype == DType::I64 {
        tensor
            .as_mut_slice::<i64>()?
            .iter_mut()
            .zip(values)
            .for_each(|(slot, value)| *slot = value);
        return Ok(tensor);
    }
    for (slot, value) in tensor.as_mut_slice::<i32>()?.iter_mut().zip(values) {
        let Ok(value) = i32::try_from(value) else {
            bail!(InvalidArgument, "{value} does not fit int32; ask for int64");
        };
        *slot = value;
    }
    Ok(tensor)
}

/// A shape made of several runs of dimensions.
pub fn joined(runs: &[&[usize]]) -> Shape {
    runs.iter().flat_map(|run| run.iter().copied()).collect()
}

/// A shape with one dimension changed.
pub fn resized(shape: &[usize], axis: usize, size: usize) -> Shape {
    joined(&[&shape[..axis], &[size], &shape[axis + 1..]])
}
