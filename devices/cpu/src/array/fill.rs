//! Kernels that make a tensor by repeating elements.

use tenon_abi::{
    Call, Complex32, Complex64, DType, Node, PartialShape, Registrar, Result, Shape, Tensor, bf16,
    ensure, f16,
};
use tenon_geometry::{View, axis};

use crate::args::{joined, plain, prepared, require_scalar, scalar_int, shape_of, size, vector};
use crate::change::{Change, change_blocks};
use crate::copy::{broadcast_to, filled, read};
use crate::lists::zeros_like;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Fill", |call| {
        let [shape, value] = call.take_inputs()?;
        let single = matches!(value.shape(), [] | [1]);
        ensure!(single, "the value must be a scalar, but its shape is {:?}", value.shape());
        call.set_output(0, filled(&**call, &shape_of(&shape)?, &value)?)
    });
    // Recycled memory could hold another run's data, so this never leaves it as it is.
    prepared(
        registrar,
        "Empty",
        |node| node.attr("dtype"),
        |call, &dtype| {
            let [shape] = call.take_inputs()?;
            vector("the shape", &shape)?;
            call.set_output(0, call.zeros(dtype, &shape_of(&shape)?)?)
        },
    );
    // It stands for a result that only the other branch of an `If` has, and that nothing reads.
    prepared(registrar, "FakeParam", stand_in, |call, (dtype, shape)| {
        call.set_output(0, call.zeros(*dtype, shape)?)
    });
    plain(registrar, "ZerosLike", |call| {
        let [x] = call.take_inputs()?;
        call.set_output(0, zeros_like(&**call, &x)?)
    });
    prepared(
        registrar,
        "OnesLike",
        |node| one(node.attr("T")?),
        |call, one| {
            let [x] = call.take_inputs()?;
            call.set_output(0, filled(&**call, x.shape(), one)?)
        },
    );
    plain(registrar, "BroadcastTo", |call| {
        let [x, shape] = call.take_inputs()?;
        vector("the shape", &shape)?;
        call.set_output(0, broadcast_to(&**call, &x, &shape_of(&shape)?)?)
    });
    plain(registrar, "Tile", tile);
    prepared(registrar, "OneHot", |node| node.attr("axis"), one_hot);
}

fn one(dtype: DType) -> Result<Tensor> {
    let same_width = match (dtype, dtype.size()) {
        (DType::F16, _) => Tensor::scalar(f16::ONE),
        (DType::BF16, _) => Tensor::scalar(bf16::ONE),
        (DType::F32, _) => Tensor::scalar(1_f32),
        (DType::F64, _) => Tensor::scalar(1_f64),
        (DType::C64, _) => Tensor::scalar(Complex32::ONE),
        (DType::C128, _) => Tensor::scalar(Complex64::ONE),
        (_, 1) => Tensor::scalar(1_u8),
        (_, 2) => Tensor::scalar(1_u16),
        (_, 4) => Tensor::scalar(1_u32),
        _ => Tensor::scalar(1_u64),
    };
    same_width.bitcast(dtype, &[])
}

fn tile(call: &mut Call) -> Result<()> {
    let [x, multiples] = call.take_inputs()?;
    let (multiples, rank) = (vector("multiples", &multiples)?, x.rank());
    ensure!(multiples.len() == rank, "multiples must have {rank} entries, not {multiples:?}");
    let (mut view, mut shape) = (View::of(x.shape()), Shape::from(x.shape()));
    for (axis, &times) in multiples.iter().enumerate() {
        let times = size("a multiple", times)?;
        view = view.repeat(2 * axis, times);
        shape[axis] = shape[axis].saturating_mul(times);
    }
    call.set_output(0, read(&**call, &x, &view, &shape)?)
}

fn one_hot(call: &mut Call, &along: &i64) -> Result<()> {
    let [indices, depth, on, off] = call.take_inputs()?;
    require_scalar("on_value", &on)?;
    require_scalar("off_value", &off)?;
    ensure!(along >= -1, "the axis must be -1 or more, not {along}");
    let depth = size("the depth", scalar_int("the depth", &depth)?)?;
    let (before, after) = indices.shape().split_at(axis(along, indices.rank() + 1)?);
    let mut y = filled(&**call, &joined(&[before, &[depth], after]), &off)?;
    let inner: usize = after.iter().product();
    let place = |(position, index): (usize, i64)| {
        let index = usize::try_from(index).ok().filter(|&index| index < depth)?;
        Some((position / inner * depth + index) * inner + position % inner)
    };
    let places: Vec<usize> = indices.to_i64s()?.into_iter().enumerate().filter_map(place).collect();
    change_blocks(&mut y, &places, Change::Update, &filled(&**call, &[places.len()], &on)?)?;
    call.set_output(0, y)
}

fn stand_in(node: &Node) -> Result<(DType, Shape)> {
    let shape: PartialShape = node.attr("shape")?;
    let sizes = shape.dims().unwrap_or_default().iter().map(|dim| dim.size().unwrap_or(0));
    Ok((node.attr("dtype")?, sizes.collect()))
}
