//! TF1's arrays of tensors: resources whose elements are written once each.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{
    Call, Context, DType, Node, Object, PartialShape, Registrar, Result, Tensor, bail, ensure,
};

use super::elements::{
    definite, merge, resize, scattered, set_joined, set_stacked, split, unstack,
};
use super::named;
use super::nested::release;
use crate::args::{int_tensor, plain, prepared, scalar_int, size, vector};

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

impl Drop for Array {
    fn drop(&mut self) {
        let written = |slot| if let Slot::Written(value) = slot { Some(value) } else { None };
        release(self.slots.drain(..).filter_map(written));
    }
}

pub fn register(registrar: &mut Registrar) {
    ["", "V2", "V3"].into_iter().for_each(|version| register_version(registrar, version));
    plain(registrar, "TensorArrayUnpack", |call| {
        let [handle, value, flow] = call.take_inputs()?;
        Array::of(&handle)?.fill(&**call, unstack(&**call, &value)?)?;
        call.set_output(0, flow)
    });
    prepared(registrar, "TensorArrayPack", shaped, |call, shaped| {
        let [handle] = call.take_inputs()?;
        gather(call, &handle, None, shaped)
    });
}

fn register_version(registrar: &mut Registrar, version: &str) {
    let op = |name: &str| format!("TensorArray{name}{version}");
    prepared(
        registrar,
        &op(""),
        |node| Ok((Array::declared_by(node)?, node.op() == "TensorArrayV2")),
        create,
    );
    plain(registrar, &op("Write"), |call| {
        let (handle, [index, value, flow]) = (take_handle(call)?, call.take_inputs()?);
        Array::of(&handle)?.write(
            &**call,
            size("the index", scalar_int("the index", &index)?)?,
            value,
        )?;
        call.set_output(0, flow)
    });
    plain(registrar, &op("Scatter"), |call| {
        let (handle, [indices, value, flow]) = (take_handle(call)?, call.take_inputs()?);
        let mut array = Array::of(&handle)?;
        scattered(&**call, &value, &indices)?
            .into_iter()
            .try_for_each(|(index, row)| array.write(&**call, index, row))?;
        call.set_output(0, flow)
    });
    plain(registrar, &op("Split"), |call| {
        let (handle, [value, lengths, flow]) = (take_handle(call)?, call.take_inputs()?);
        Array::of(&handle)?.fill(&**call, split(&value, &lengths)?)?;
        call.set_output(0, flow)
    });
    prepared(
        registrar,
        &op("Read"),
        |node| node.attr("dtype"),
        |call, &dtype| {
            let (handle, [index]) = (take_handle(call)?, call.take_inputs()?);
            let index = scalar_int("the index", &index)?;
            call.set_output(0, Array::holding(&handle, dtype)?.read(&**call, index)?)
        },
    );
    prepared(registrar, &op("Gather"), shaped, |call, shaped| {
        let (handle, [indices]) = (take_handle(call)?, call.take_inputs()?);
        gather(call, &handle, Some(&vector("indices", &indices)?), shaped)
    });
    let rows = |node: &Node| Ok((node.attr("dtype")?, node.attr("element_shape_except0")?));
    prepared(registrar, &op("Concat"), rows, |call, (dtype, row)| {
        let handle = take_handle(call)?;
        let mut array = Array::holding(&handle, *dtype)?;
        let items = array.read_all(&**call, None)?;
        set_joined(call, *dtype, row, &items)
    });
    plain(registrar, &op("Size"), |call| {
        let handle = take_handle(call)?;
        let len = Array::of(&handle)?.slots.len();
        call.set_output(0, int_tensor(call, DType::I32, &[], [len as i64])?)
    });
    plain(registrar, &op("Close"), |call| {
        let handle = take_handle(call)?;
        let mut array = Array::of(&handle)?;
        (array.closed, array.slots) = (true, Vec::new());
        Ok(())
    });
}

fn take_handle(call: &mut Call) -> Result<Tensor> {
    let [handle] = call.take_inputs()?;
    named::resolve(&**call, handle)
}

fn create(call: &mut Call, (declared, is_named): &(Array, bool)) -> Result<()> {
    let [len] = call.take_inputs()?;
    let mut array = declared.clone();
    resize(&**call, &mut array.slots, size("the size", scalar_int("the size", &len)?)?)?;
    let handle = Tensor::resource(Object::new(Mutex::new(array)));
    call.set_output(0, if *is_named { named::name(&**call, handle)? } else { handle })?;
    (1..call.output_count()).try_for_each(|flow| call.set_output(flow, Tensor::scalar(0_f32)))
}

fn shaped(node: &Node) -> Result<(DType, PartialShape)> {
    Ok((node.attr("dtype")?, node.attr("element_shape")?))
}

fn gather(
    call: &mut Call,
    handle: &Tensor,
    indices: Option<&[i64]>,
    (dtype, shape): &(DType, PartialShape),
) -> Result<()> {
    let mut array = Array::holding(handle, *dtype)?;
    array.shape = merge(&array.shape, shape)?;
    let items = array.read_all(&**call, indices)?;
    set_stacked(call, *dtype, &array.shape, &items)
}

impl Array {
    fn declared_by(node: &Node) -> Result<Self> {
        Ok(Self {
            dtype: node.attr("dtype")?,
            shape: node.attr("element_shape")?,
            grows: node.attr("dynamic_size")?,
            clears: node.attr("clear_after_read")?,
            uniform: node.attr("identical_element_shapes").unwrap_or(false),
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

    fn write(&mut self, context: &dyn Context, index: usize, value: Tensor) -> Result<()> {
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
            resize(context, &mut self.slots, index + 1)?;
        }
        ensure!(matches!(self.slots[index], Slot::Unwritten), "element {index} is already written");
        self.slots[index] = Slot::Written(value);
        Ok(())
    }

    /// Writes every element.
    fn fill(&mut self, context: &dyn Context, values: Vec<Tensor>) -> Result<()> {
        let (len, count) = (self.slots.len(), values.len());
        let fits = count == len || (count > len && self.grows);
        ensure!(fits, "{count} values cannot fill {len} elements");
        values
            .into_iter()
            .enumerate()
            .try_for_each(|(index, value)| self.write(context, index, value))
    }

    fn read(&mut self, context: &dyn Context, index: i64) -> Result<Tensor> {
        let len = self.slots.len();
        let Some(slot) = self.slots.get_mut(index as usize) else {
            bail!(InvalidArgument, "index {index} is out of range for an array of {len}");
        };
        let value = match slot {
            Slot::Written(value) => value.clone(),
            Slot::Unwritten => context.zeros(self.dtype, &definite(&self.shape)?)?,
            Slot::Cleared => bail!(
                InvalidArgument,
                "element {index} was read before; set clear_after_read to false"
            ),
        };
        *slot = if self.clears { Slot::Cleared } else { Slot::Written(value.clone()) };
        Ok(value)
    }

    /// The elements at some indices, or else all.
    fn read_all(&mut self, context: &dyn Context, indices: Option<&[i64]>) -> Result<Vec<Tensor>> {
        match indices {
            Some(indices) => indices.iter().map(|&index| self.read(context, index)).collect(),
            None => (0..self.slots.len() as i64).map(|index| self.read(context, index)).collect(),
        }
    }
}
