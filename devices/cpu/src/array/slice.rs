//! Slices.

use tenon_abi::{Call, Context, Registrar, Result, Shape, Tensor, ensure};
use tenon_geometry::{SliceMasks, View};

use crate::args::{plain, prepared, shape_of, vector};
use crate::copy::{read, write};
use crate::strided::copy;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Slice", slice);
    prepared(registrar, "StridedSlice", SliceMasks::of, |call, &masks| {
        let [x, bounds @ ..] = call.take_inputs::<4>()?;
        let view = locate(x.shape(), masks, &bounds)?;
        call.set_output(0, read(&**call, &x, &view, &view.shape())?)
    });
    prepared(registrar, "StridedSliceGrad", SliceMasks::of, |call, &masks| {
        let [shape, bounds @ .., slice] = call.take_inputs::<5>()?;
        let mut y = call.zeros(slice.dtype(), &shape_of(&shape)?)?;
        let view = locate(y.shape(), masks, &bounds)?;
        let expected = view.shape();
        ensure!(*expected == *slice.shape(), "dy must be {expected:?}, not {:?}", slice.shape());
        write(&**call, &mut y, &view, &slice)?;
        call.set_output(0, y)
    });
    prepared(registrar, "TensorStridedSliceUpdate", SliceMasks::of, |call, &masks| {
        let [mut x, bounds @ .., value] = call.take_inputs::<5>()?;
        assign(&**call, &mut x, masks, &bounds, &value)?;
        call.set_output(0, x)
    });
}

fn slice(call: &mut Call) -> Result<()> {
    let [x, begin, size] = call.take_inputs()?;
    let view = View::slice(x.shape(), &vector("begin", &begin)?, &vector("size", &size)?)?;
    call.set_output(0, read(&**call, &x, &view, &view.shape())?)
}

/// The elements that a strided slice picks from a tensor of this shape.
fn locate(shape: &[usize], masks: SliceMasks, [begin, end, strides]: &[Tensor; 3]) -> Result<View> {
    let (begin, end) = (vector("begin", begin)?, vector("end", end)?);
    View::strided_slice(shape, masks, [&begin, &end, &vector("strides", strides)?])
}

/// Writes `value`, broadcast, to a strided slice of `target`.
pub fn assign(
    context: &dyn Context,
    target: &mut Tensor,
    masks: SliceMasks,
    bounds: &[Tensor; 3],
    value: &Tensor,
) -> Result<()> {
    let view = locate(target.shape(), masks, bounds)?;
    // As in NumPy, the value may have more axes than the slice if the first are ones.
    let from: Shape = value.shape().iter().copied().skip_while(|&dim| dim == 1).collect();
    copy(context, (target, &view), (value, &View::broadcast(&from, &view.shape())?))
}
