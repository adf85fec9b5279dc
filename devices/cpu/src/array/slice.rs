//! Slices.

use tenon_abi::{Call, Context, Registrar, Result, Shape, Tensor, ensure};
use tenon_geometry::{SliceMasks, Subscript, slice_position, slice_range};

use crate::args::{plain, prepared, shape_of, vector};
use crate::copy::{broadcast_view, read, write, zeros};
use crate::strided::copy;
use crate::view::View;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Slice", slice);
    prepared(registrar, "StridedSlice", SliceMasks::of, |call, &masks| {
        let [x, bounds @ ..] = call.take_inputs::<4>()?;
        let view = locate(x.shape(), masks, &bounds)?;
        call.set_output(0, read(&**call, &x, &view, &view.shape())?)
    });
    prepared(registrar, "StridedSliceGrad", SliceMasks::of, |call, &masks| {
        let [shape, bounds @ .., slice] = call.take_inputs::<5>()?;
        let mut y = zeros(&**call, slice.dtype(), &shape_of(&shape)?)?;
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
    let (begin, size, rank) = (vector("begin", &begin)?, vector("size", &size)?, x.rank());
    ensure!(begin.len() == rank && size.len() == rank, "begin and size must have {rank} entries");
    let mut view = View::of(x.shape());
    for (axis, &dim) in x.shape().iter().enumerate() {
        let room = (dim as i64).saturating_sub(begin[axis]);
        let len = if size[axis] == -1 { room } else { size[axis] };
        let fits = begin[axis] >= 0 && (0..=room).contains(&len);
        ensure!(fits, "the slice of size {size:?} from {begin:?} lies outside {:?}", x.shape());
        view = view.narrow(axis, begin[axis] as usize, len as usize);
    }
    call.set_output(0, read(&**call, &x, &view, &view.shape())?)
}

/// The elements that a strided slice picks from a tensor of this shape.
fn locate(shape: &[usize], masks: SliceMasks, [begin, end, strides]: &[Tensor; 3]) -> Result<View> {
    let (begin, end) = (vector("begin", begin)?, vector("end", end)?);
    let strides = vector("strides", strides)?;
    let even = begin.len() == end.len() && end.len() == strides.len();
    ensure!(even, "begin {begin:?}, end {end:?} and strides {strides:?} differ in length");
    let mut view = View::of(shape);
    let mut axis = 0;
    for subscript in masks.subscripts(begin.len(), shape.len())? {
        view = match subscript {
            Subscript::Whole => view,
            Subscript::NewAxis => view.repeat(axis, 1),
            Subscript::Position(entry) => {
                let position = slice_position(begin[entry], strides[entry], view.axes[axis].len)?;
                view.pick(axis, position)
            }
            Subscript::Range(entry) => {
                let bounds = masks.bounds(entry, begin[entry], end[entry]);
                let (start, len) = slice_range(bounds, strides[entry], view.axes[axis].len)?;
                view.step(axis, start, len, strides[entry] as isize)
            }
        };
        axis += usize::from(!matches!(subscript, Subscript::Position(_)));
    }
    Ok(view)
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
    copy(context, (target, &view), (value, &broadcast_view(&from, &view.shape())?))
}
