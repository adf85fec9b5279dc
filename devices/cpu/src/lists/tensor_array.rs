//! TF1's arrays of tensors: resources whose elements are written once each.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{
    Call, Context, DType, Node, Object, PartialShape, Registrar, Result, Tensor, bail, ensure,
};

use super::elements::{definite, merge, resize, scattered, set_joined, set_stacked, split};
use crate::args::{int_tensor, plain, prepared, scalar_int, size, vector};
use crate::copy::zeros;

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Unwritten,
    Written(Tensor),
    /// Read, and then freed.
    Cleared,
}

#[derive(Clone)]
struct Array {
    dtype: DType,
    shape: PartialShape,
    grows: bool,
    clears: bool,
    /// Whether the first element written fixes the shape of all.
    uniform: bool,
    closed: bool,
    slots: Vec<Slot>,
}

pub fn register(registrar: &mut Registrar) {
    prepared(registrar, "TensorArrayV3", Array::declared_by, create);
    plain(registrar, "TensorArrayWriteV3", |call| {
        let [handle, index, value, flow] = call.take_inputs()?;
        Array::of(&handle)?.write(size("the index", scalar_int("the index", &index)?)?, value)?;
        call.set_output(0, flow)
    });
    plain(registrar, "TensorArrayScatterV3", |call| {
        let [handle, indices, value, flow] = call.take_inputs()?;
        let mut array = Array::of(&handle)?;
        scattered(&value, &indices)?
            .into_iter()
            .try_for_each(|(index, row)| array.write(index, row))?;
        call.set_output(0, flow)
    });
    plain(registrar, "TensorArraySplitV3", |call| {
        let [handle, value, lengths, flow] = call.take_inputs()?;
        let (mut array, runs) = (Array::of(&handle)?, split(&value, &lengths)?);
        let (len, count) = (array.slots.len(), runs.len());
        ensure!(
            count == len || (count > len && array.grows),
            "{count} runs cannot fill {len} elements"
        );
        runs.into_iter().enumerate().try_for_each(|(index, run)| array.write(index, run))?;
        call.set_output(0, flow)
    });
    prepared(
        registrar,
        "TensorArrayReadV3",
        |node| node.attr("dtype"),
        |call, &dtype| {
            let [handle, index] = call.take_inputs()?;
            let index = scalar_int("the index", &index)?;
            call.set_output(0, Array::holding(&handle, dtype)?.read(&**call, index)?)
        },
    );
    let shaped = |node: &Node| Ok((node.attr("dtype")?, node.attr("element_shape")?));
    prepared(registrar, "TensorArrayGatherV3", shaped, |call, (dtype, shape)| {
        let [handle, indices] = call.take_inputs()?;
        let mut array = Array::holding(&handle, *dtype)?;
        array.shape = merge(&array.shape, shape)?;
        let items = array.read_all(&**call, &vector("indices", &indices)?)?;
        set_stacked(call, *dtype, &array.shape, &items)
    });
    let rows = |node: &Node| Ok((node.attr("dtype")?, node.attr("element_shape_except0")?));
    prepared(registrar, "TensorArrayConcatV3", rows, |call, (dtype, row)| {
        let [handle] = call.take_inputs()?;
        let mut array = Array::holding(&handle, *dtype)?;
        let indices = Vec::from_iter(0..array.slots.len() as i64);
        let items = array.read_all(&**call, &indices)?;
        set_joined(call, *dtype, row, &items)
    });
    plain(registrar, "TensorArraySizeV3", |call| {
        let [handle] = call.take_inputs()?;
        let len = Array::of(&handle)?.slots.len();
        call.set_output(0, int_tensor(call, DType::I32, &[], [len as i64])?)
    });
    plain(registrar, "TensorArrayCloseV3", |call| {
        let [handle] = call.take_inputs()?;
        let mut array = Array::of(&handle)?;
        (array.closed, array.slots) = (true, Vec::new());
        Ok(())
    });
}

fn create(call: &mut Call, declared: &Array) -> Result<()> {
    let [len] = call.take_inputs()?;
    let mut array = declared.clone();
    resize(&mut array.slots, size("the size", scalar_int("the size", &len)?)?)?;
    call.set_output(0, Tensor::resource(Object::new(Mutex::new(array))))?;
    call.set_output(1, Tensor::scalar(0_f32))
}

impl Array {
    fn declared_by(node: &Node) -> Result<Self> {
        Ok(Self {
            dtype: node.attr("dtype")?,
            shape: node.attr("element_shape")?,
            grows: node.attr("dynamic_size")?,
            clears: node.attr("clear_after_read")?,
            uniform: node.attr("identical_element_shapes")?,
            closed: false,
            slots: Vec::new(),
        })
    }

    fn of(handle: &Tensor) -> Result<MutexGuard<'_, Self>> {
        let array = handle.item::<Object>()?.get::<Mutex<Self>>()?;
        let array = array.lock().unwrap_or_else(PoisonError::into_inner);
        ensure!(!array.closed, "the array has been closed");
        Ok(array)
    }

    fn holding(handle: &Tensor, dtype: DType) -> Result<MutexGuard<'_, Self>> {
        let array = Self::of(handle)?;
        ensure!(array.dtype == dtype, "the array holds {}, not {dtype}", array.dtype);
        Ok(array)
    }

    fn write(&mut self, index: usize, value: Tensor) -> Result<()> {
        let fits = value.dtype() == self.dtype && self.shape.admits(value.shape());
        ensure!(
            fits,
            "an array of {}{:?} cannot hold {}{:?}",
            self.dtype,
            self.shape,
            value.dtype(),
            value.shape()
        );
        if self.uniform && self.shape.known().is_none() {
            self.shape = value.shape().into();
        }
        let len = self.slots.len();
        if index >= len {
            ensure!(self.grows, "index {index} is out of range for an array of {len}");
            resize(&mut self.slots, index + 1)?;
        }
        ensure!(matches!(self.slots[index], Slot::Unwritten), "element {index} is already written");
        self.slots[index] = Slot::Written(value);
        Ok(())
    }

    fn read(&mut self, context: &dyn Context, index: i64) -> Result<Tensor> {
        let len = self.slots.len();
        let Some(slot) = self.slots.get_mut(index as usize) else {
            bail!(InvalidArgument, "index {index} is out of range for an array of {len}");
        };
        let value = match slot {
            Slot::Written(value) => value.clone(),
            Slot::Unwritten => zeros(context, self.dtype, &definite(&self.shape)?)?,
            Slot::Cleared => bail!(
                InvalidArgument,
                "element {index} was read before; set clear_after_read to false"
            ),
        };
        *slot = if self.clears { Slot::Cleared } else { Slot::Written(value.clone()) };
        Ok(value)
    }

    fn read_all(&mut self, context: &dyn Context, indices: &[i64]) -> Result<Vec<Tensor>> {
        indices.iter().map(|&index| self.read(context, index)).collect()
    }
}
