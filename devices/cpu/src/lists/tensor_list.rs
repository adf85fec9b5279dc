//! Lists of tensors. A list is a value, which is changed in place when nothing else holds it.

use tenon_abi::{
    CPU, Call, Context, DType, Dim, KernelDef, Node, Object, PartialShape, Registrar, Result,
    Tensor, bail, ensure,
};

use super::elements::{
    definite, merge, partial_shape, resize, scattered, set_joined, set_stacked, split, unstack,
};
use super::nested::release;
use crate::args::{int_tensor, ints, joined, plain, prepared, scalar_int, size};
use crate::change::{Change, change_all};

#[derive(Clone)]
pub struct List {
    dtype: DType,
    shape: PartialShape,
    /// The most elements that may be pushed.
    limit: Option<usize>,
    /// An element that was never set reads as zeros.
    pub items: Vec<Option<Tensor>>,
}

impl Drop for List {
    fn drop(&mut self) {
        release(self.items.drain(..).flatten());
    }
}

pub fn register(registrar: &mut Registrar) {
    type Compute = fn(&mut Call, &DType) -> Result<()>;
    let typed: [(&str, Compute); 13] = [
        ("EmptyTensorList", empty),
        ("TensorListReserve", reserve),
        ("TensorListFromTensor", from_tensor),
        ("TensorListSplit", from_runs),
        ("TensorListScatter", scatter),
        ("TensorListScatterV2", scatter),
        ("TensorListScatterIntoExistingList", scatter_into),
        ("TensorListPushBack", push_back),
        ("TensorListPopBack", pop_back),
        ("TensorListGetItem", get_item),
        ("TensorListGather", gather),
        ("TensorListConcatLists", concat_lists),
        ("TensorListConcatV2", |call, &dtype| {
            let [list, shape, lengths] = call.take_inputs()?;
            concat(call, List::of(&list, dtype)?, &partial_shape(&shape)?, &ints(&lengths)?)
        }),
    ];
    typed.into_iter().for_each(|(op, compute)| prepared(registrar, op, element_dtype, compute));
    let shaped = |node: &Node| Ok((element_dtype(node)?, node.attr("element_shape")?));
    prepared(registrar, "TensorListConcat", shaped, |call, (dtype, shape)| {
        let [list] = call.take_inputs()?;
        concat(call, List::of(&list, *dtype)?, shape, &[])
    });
    let growing =
        |node: &Node| Ok((element_dtype(node)?, node.attr("resize_if_index_out_of_bounds")?));
    prepared(registrar, "TensorListSetItem", growing, set_item);
    let counted = |node: &Node| Ok((element_dtype(node)?, node.attr("num_elements")?));
    prepared(registrar, "TensorListStack", counted, stack);
    prepared(registrar, "TensorListElementShape", |node| node.attr("shape_type"), element_shape);
    let of_lists = KernelDef::new("AddN", CPU).types("T", &[DType::VARIANT]).rank(1);
    registrar.function_kernel(of_lists, add);
    plain(registrar, "TensorListLength", |call| {
        let [list] = call.take_inputs()?;
        let len = list.item::<Object>()?.get::<List>()?.items.len();
        call.set_output(0, int_tensor(call, DType::I32, &[], [len as i64])?)
    });
    plain(registrar, "TensorListResize", |call| {
        let [mut list, len] = call.take_inputs()?;
        let dtype = list.item::<Object>()?.get::<List>()?.dtype;
        let len = size("the size", scalar_int("the size", &len)?)?;
        resize(&**call, &mut List::of_mut(&mut list, dtype)?.items, len)?;
        call.set_output(0, list)
    });
}

fn element_dtype(node: &Node) -> Result<DType> {
    node.attr("element_dtype")
}

impl List {
    fn new(dtype: DType, shape: &Tensor) -> Result<Self> {
        Ok(Self { dtype, shape: partial_shape(shape)?, limit: None, items: Vec::new() })
    }

    fn of(handle: &Tensor, dtype: DType) -> Result<&Self> {
        let list: &Self = handle.item::<Object>()?.get()?;
        ensure!(list.dtype == dtype, "the list holds {}, not {dtype}", list.dtype);
        Ok(list)
    }

    fn of_mut(handle: &mut Tensor, dtype: DType) -> Result<&mut Self> {
        Self::of(handle, dtype)?;
        handle.as_mut_slice::<Object>()?[0].make_mut()
    }

    fn set_as_output(self, call: &mut Call) -> Result<()> {
        call.set_output(0, Tensor::scalar(Object::new(self)))
    }

    fn position(&self, index: i64) -> Result<usize> {
        let len = self.items.len();
        ensure!(
            (0..len as i64).contains(&index),
            "index {index} is out of range for a list of {len}"
        );
        Ok(index as usize)
    }

    fn admit(&self, shape: &[usize]) -> Result<()> {
        ensure!(self.shape.admits(shape), "a list of {:?} cannot hold {shape:?}", self.shape);
        Ok(())
    }

    /// Sets an element, and makes room for it if need be.
    fn put(&mut self, context: &dyn Context, position: usize, item: Tensor) -> Result<()> {
        self.admit(item.shape())?;
        if position >= self.items.len() {
            resize(context, &mut self.items, position + 1)?;
        }
        self.items[position] = Some(item);
        Ok(())
    }

    /// The elements at these positions, and what is known of their shape.
    fn read(
        &self,
        call: &Call,
        positions: &[usize],
        shape: &Tensor,
    ) -> Result<(Vec<Tensor>, PartialShape)> {
        let mut shape = merge(&self.shape, &partial_shape(shape)?)?;
        let items = || positions.iter().map(|&position| &self.items[position]);
        let mut unset = Tensor::default();
        if items().any(Option::is_none) {
            if shape.known().is_none() {
                let own = items().flatten().next().or_else(|| self.items.iter().flatten().next());
                shape = merge(&shape, &own.map(|item| item.shape().into()).unwrap_or_default())?;
            }
            unset = call.zeros(self.dtype, &definite(&shape)?)?;
        }
        Ok((items().map(|item| item.as_ref().unwrap_or(&unset).clone()).collect(), shape))
    }

    fn item(&self, call: &Call, position: usize, shape: &Tensor) -> Result<Tensor> {
        match &self.items[position] {
            Some(item) => Ok(item.clone()),
            None => Ok(self.read(call, &[position], shape)?.0.remove(0)),
        }
    }
}

fn empty(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [shape, limit] = call.take_inputs()?;
    let limit = usize::try_from(scalar_int("max_num_elements", &limit)?).ok();
    let mut list = List::new(dtype, &shape)?;
    list.limit = limit;
    list.set_as_output(call)
}

fn reserve(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [shape, len] = call.take_inputs()?;
    let mut list = List::new(dtype, &shape)?;
    resize(&**call, &mut list.items, size("num_elements", scalar_int("num_elements", &len)?)?)?;
    list.set_as_output(call)
}

fn from_tensor(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [x, shape] = call.take_inputs()?;
    let mut list = List::new(dtype, &shape)?;
    list.items = unstack(&**call, &x)?.into_iter().map(Some).collect();
    list.admit(&x.shape()[1..])?;
    list.set_as_output(call)
}

fn from_runs(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [x, shape, lengths] = call.take_inputs()?;
    let mut list = List::new(dtype, &shape)?;
    list.items = split(&x, &lengths)?.into_iter().map(Some).collect();
    let rows = x.shape()[1..].iter().map(|&dim| dim.into());
    merge(&list.shape, &std::iter::once(Dim::UNKNOWN).chain(rows).collect())?;
    list.set_as_output(call)
}

fn scatter(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [x, indices, shape] = call.take_inputs()?;
    let len = call.take_rest().first().map_or(Ok(-1), |len| scalar_int("num_elements", len))?;
    let mut list = List::new(dtype, &shape)?;
    if len != -1 {
        resize(&**call, &mut list.items, size("num_elements", len)?)?;
    }
    for (position, item) in scattered(&**call, &x, &indices)? {
        if len != -1 {
            list.position(position as i64)?;
        }
        list.put(&**call, position, item)?;
    }
    list.admit(&x.shape()[1..])?;
    list.set_as_output(call)
}

fn scatter_into(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [mut handle, x, indices] = call.take_inputs()?;
    let list = List::of_mut(&mut handle, dtype)?;
    scattered(&**call, &x, &indices)?
        .into_iter()
        .try_for_each(|(position, item)| list.put(&**call, position, item))?;
    call.set_output(0, handle)
}

fn push_back(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [mut handle, item] = call.take_inputs()?;
    let list = List::of_mut(&mut handle, dtype)?;
    let len = list.items.len();
    ensure!(list.limit.is_none_or(|limit| len < limit), "the list is full at {len} elements");
    list.put(&**call, len, item)?;
    call.set_output(0, handle)
}

fn pop_back(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [mut handle, shape] = call.take_inputs()?;
    let list = List::of_mut(&mut handle, dtype)?;
    ensure!(!list.items.is_empty(), "cannot pop from an empty list");
    call.set_output(1, list.item(call, list.items.len() - 1, &shape)?)?;
    list.items.pop();
    call.set_output(0, handle)
}

fn set_item(call: &mut Call, &(dtype, grows): &(DType, bool)) -> Result<()> {
    let [mut handle, index, item] = call.take_inputs()?;
    let (list, index) = (List::of_mut(&mut handle, dtype)?, scalar_int("the index", &index)?);
    list.put(&**call, if grows { size("the index", index)? } else { list.position(index)? }, item)?;
    call.set_output(0, handle)
}

fn get_item(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [handle, index, shape] = call.take_inputs()?;
    let list = List::of(&handle, dtype)?;
    call.set_output(0, list.item(call, list.position(scalar_int("the index", &index)?)?, &shape)?)
}

fn gather(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [handle, indices, shape] = call.take_inputs()?;
    let list = List::of(&handle, dtype)?;
    let positions: Vec<_> =
        ints(&indices)?.iter().map(|&index| list.position(index)).collect::<Result<_>>()?;
    let (items, shape) = list.read(call, &positions, &shape)?;
    set_stacked(call, dtype, &shape, &items)
}

fn stack(call: &mut Call, &(dtype, expected): &(DType, i64)) -> Result<()> {
    let [handle, shape] = call.take_inputs()?;
    let list = List::of(&handle, dtype)?;
    let len = list.items.len();
    ensure!(
        expected == -1 || expected == len as i64,
        "the list has {len} elements, not {expected}"
    );
    let (items, shape) = list.read(call, &Vec::from_iter(0..len), &shape)?;
    set_stacked(call, dtype, &shape, &items)
}

/// `lengths` gives the first dimension of elements that were never set.
fn concat(call: &mut Call, list: &List, shape: &PartialShape, lengths: &[i64]) -> Result<()> {
    let row_of = |shape: &PartialShape| match shape.dims() {
        Some([]) => bail!(InvalidArgument, "cannot join scalars; stack them"),
        dims => Ok(dims.map(|dims| dims[1..].iter().copied().collect()).unwrap_or_default()),
    };
    let mut row = merge(&row_of(shape)?, &row_of(&list.shape)?)?;
    let first = list.items.iter().flatten().next();
    if let Some(first) = first {
        row = merge(&row, &row_of(&first.shape().into())?)?;
    }
    let declared = [&list.shape, shape].into_iter().find_map(|shape| shape.dims()?[0].size());
    let mut own = list.items.iter().flatten().map(|item| item.shape().first().copied());
    let common = own.next().flatten().filter(|&len| own.all(|other| other == Some(len)));
    let item = |(position, item): (usize, &Option<Tensor>)| {
        if let Some(item) = item {
            return Ok(item.clone());
        }
        let given = lengths.get(position).and_then(|&len| usize::try_from(len).ok());
        let Some(len) = declared.or(common).or(given) else {
            bail!(InvalidArgument, "element {position} was never set, and its length is not known");
        };
        call.zeros(list.dtype, &joined(&[&[len], &definite(&row)?]))
    };
    let items: Vec<Tensor> = list.items.iter().enumerate().map(item).collect::<Result<_>>()?;
    if let Some(item) = items.iter().find(|item| !shape.admits(item.shape())) {
        bail!(InvalidArgument, "expected elements of {shape:?}, not {:?}", item.shape());
    }
    set_joined(call, list.dtype, &row, &items)
}

fn concat_lists(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [mut heads, tails] = call.take_inputs()?;
    ensure!(
        heads.shape() == tails.shape(),
        "the shapes {:?} and {:?} differ",
        heads.shape(),
        tails.shape()
    );
    for (head, tail) in heads.as_mut_slice::<Object>()?.iter_mut().zip(tails.as_slice::<Object>()?)
    {
        let (head, tail) = (head.make_mut::<List>()?, tail.get::<List>()?);
        let alike = head.dtype == dtype && tail.dtype == dtype && head.shape == tail.shape;
        ensure!(alike, "both lists must hold {dtype} of one element shape");
        let start = head.items.len();
        resize(&**call, &mut head.items, start + tail.items.len())?;
        head.items[start..].clone_from_slice(&tail.items);
    }
    call.set_output(0, heads)
}

fn element_shape(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [handle] = call.take_inputs()?;
    let sizes = match handle.item::<Object>()?.get::<List>()?.shape.dims() {
        Some(dims) => {
            int_tensor(call, dtype, &[dims.len()], dims.iter().map(|dim| dim.value().unwrap_or(-1)))
        }
        None => int_tensor(call, dtype, &[], [-1]),
    };
    call.set_output(0, sizes?)
}

/// `AddN` of lists, as their gradients need it. An element that was never set adds nothing.
fn add(call: &mut Call) -> Result<()> {
    let [mut handle] = call.take_inputs()?;
    let dtype = handle.item::<Object>()?.get::<List>()?.dtype;
    let sum = List::of_mut(&mut handle, dtype)?;
    for other in call.take_rest() {
        let other = List::of(other, dtype)?;
        let (ours, theirs) = (sum.items.len(), other.items.len());
        ensure!(ours == theirs, "cannot add lists of {ours} and {theirs} elements");
        sum.shape = merge(&sum.shape, &other.shape)?;
        for (total, item) in sum.items.iter_mut().zip(&other.items) {
            match (total, item) {
                (_, None) => {}
                (Some(total), Some(item)) => change_all(&**call, total, Change::Add, item)?,
                (unset, item) => unset.clone_from(item),
            }
        }
    }
    call.set_output(0, handle)
}
