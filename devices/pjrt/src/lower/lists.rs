//! Tensor lists of a fixed length, as one array with an axis more than the elements.

use tenon_abi::{DType, Dim, Node, PartialShape, Result, Tensor, bail, ensure};

use super::rules::Lower::Structure;
use super::rules::Rules;
use super::{Lowering, Operand, label};
use crate::element::Element;
use crate::hlo::Value;

#[derive(Clone)]
pub struct List<'p> {
    dtype: DType,
    len: usize,
    /// What the graph says of the elements' shape.
    declared: PartialShape,
    /// Absent until the first element tells the shape. One that was never set reads as zeros.
    items: Option<Value<'p>>,
}

pub fn register(rules: &mut Rules) {
    let reserve = Structure(|lowering, node, inputs| {
        let len = *lowering.value_of(&inputs[1])?.item::<i32>()?;
        ensure!(len >= 0 && inputs[1].value()?.rank() == 0, "a list cannot have {len} elements");
        let (dtype, declared) = (node.attr("element_dtype")?, element_shape(lowering, &inputs[0])?);
        Ok(vec![Operand::List(List { dtype, len: len as usize, declared, items: None })])
    });
    let has_other_elements = |node: &Node, _: &[&_]| {
        let is_known = node.attr("element_dtype").and_then(Element::of).is_ok();
        (!is_known).then_some("XLA has no lists of such elements")
    };
    rules
        .add("TensorListReserve", reserve.with_lists().knowing(&[0, 1]).unless(has_other_elements));

    let from_tensor = Structure(|lowering, _, inputs| {
        let (x, declared) = (inputs[0].value()?, element_shape(lowering, &inputs[1])?);
        ensure!(x.rank() > 0, "cannot cut a scalar into elements");
        let list = List { dtype: x.dtype(), len: x.shape()[0], declared, items: Some(x) };
        list.admit(&x.shape()[1..]).map(|()| vec![Operand::List(list)])
    });
    rules.add("TensorListFromTensor", from_tensor.with_lists().knowing(&[1]));

    let length = Structure(|lowering, node, inputs| {
        Ok(vec![lowering.sizes(DType::I32, &[], &[List::of(node, &inputs[0])?.len])?])
    });
    rules.add("TensorListLength", length.with_lists());

    let get = Structure(|lowering, node, inputs| {
        let list = List::of(node, &inputs[0])?;
        let items = list.items(lowering, &inputs[2])?;
        let starts = list.starts(node, inputs[1].value()?, items.rank())?;
        let item = &items.shape()[1..];
        Ok(vec![match list.len {
            0 => lowering.program.zeros(list.dtype, item).into(),
            _ => items.block(&starts, &[&[1], item].concat()).reshape(item).into(),
        }])
    });
    rules.add("TensorListGetItem", get.with_lists().knowing(&[2]));

    let gather = Structure(|lowering, node, inputs| {
        let (list, indices) = (List::of(node, &inputs[0])?, inputs[1].value()?);
        list.require(node, indices);
        let indices = indices.reshape(&[indices.len()]);
        Ok(vec![list.items(lowering, &inputs[2])?.take(0, indices).into()])
    });
    rules.add("TensorListGather", gather.with_lists().knowing(&[2]));

    let stack = Structure(|lowering, node, inputs| {
        let (list, expected) = (List::of(node, &inputs[0])?, node.attr::<i64>("num_elements")?);
        let len = list.len;
        ensure!(
            [-1, len as i64].contains(&expected),
            "the list has {len} elements, not {expected}"
        );
        Ok(vec![list.items(lowering, &inputs[1])?.into()])
    });
    rules.add("TensorListStack", stack.with_lists().knowing(&[1]));

    let grows = |node: &Node, _: &[&_]| {
        (node.attr("resize_if_index_out_of_bounds") == Ok(true))
            .then_some("XLA has no lists that grow")
    };
    rules.add("TensorListSetItem", Structure(set_item).with_lists().unless(grows));
}

fn set_item<'p>(
    lowering: &mut Lowering<'p>,
    node: &Node,
    inputs: &[Operand<'p>],
) -> Result<Vec<Operand<'p>>> {
    let (list, item) = (List::of(node, &inputs[0])?, inputs[2].value()?);
    list.admit(&item.shape())?;
    let shape = [&[list.len], &item.shape()[..]].concat();
    let mut items = list.items.unwrap_or_else(|| lowering.program.zeros(list.dtype, &shape));
    if *items.shape() != *shape {
        bail!(Unimplemented, "XLA has no lists whose elements differ in shape");
    }
    let starts = list.starts(node, inputs[1].value()?, shape.len())?;
    if list.len > 0 {
        items = items.with_block(&starts, item.expand(0));
    }
    Ok(vec![Operand::List(List { items: Some(items), ..list.clone() })])
}

/// Reads sizes with -1 for any, or the scalar -1 for any rank.
fn element_shape(lowering: &mut Lowering, operand: &Operand) -> Result<PartialShape> {
    let given: Tensor = lowering.value_of(operand)?;
    let size = |&size: &i64| if size < 0 { Dim::UNKNOWN } else { size.into() };
    match (given.rank(), &given.to_i64s()?[..]) {
        (0, [-1]) => Ok(PartialShape::default()),
        (1, sizes) if sizes.iter().all(|&size| size >= -1) => Ok(sizes.iter().map(size).collect()),
        _ => bail!(InvalidArgument, "{given:?} is no shape of an element"),
    }
}

impl<'p> List<'p> {
    fn of<'a>(node: &Node, operand: &'a Operand<'p>) -> Result<&'a Self> {
        let Operand::List(list) = operand else { bail!(InvalidArgument, "expected a list") };
        let dtype = node.attr("element_dtype").unwrap_or(list.dtype);
        ensure!(dtype == list.dtype, "the list holds {}, not {dtype}", list.dtype);
        Ok(list)
    }

    fn admit(&self, shape: &[usize]) -> Result<()> {
        ensure!(self.declared.admits(shape), "a list of {:?} cannot hold {shape:?}", self.declared);
        Ok(())
    }

    /// The elements, stacked, for a reader that expects them to have the shape `expected`.
    fn items(&self, lowering: &mut Lowering<'p>, expected: &Operand) -> Result<Value<'p>> {
        let expected = element_shape(lowering, expected)?;
        let items = match (self.items, self.declared.known().or_else(|| expected.known())) {
            (Some(items), _) => items,
            (None, Some(shape)) => {
                lowering.program.zeros(self.dtype, &[&[self.len], &shape[..]].concat())
            }
            (None, None) => bail!(Unimplemented, "XLA must know the shape of a list's elements"),
        };
        let shape = &items.shape()[1..];
        ensure!(expected.admits(shape), "expected elements of {expected:?}, not {shape:?}");
        self.admit(shape).map(|()| items)
    }

    fn require(&self, node: &Node, indices: Value) {
        let what = format!("{}: the list index", label(node));
        indices.program.require_within(indices, [0, self.len as i64], what);
    }

    /// Where an element starts among the items.
    fn starts(&self, node: &Node, index: Value<'p>, rank: usize) -> Result<Vec<Value<'p>>> {
        ensure!(index.rank() == 0, "the index must be a scalar, not of shape {:?}", index.shape());
        self.require(node, index);
        let mut starts = vec![index.like(0.0); rank];
        starts[0] = index;
        Ok(starts)
    }

    /// Makes this a form for `other` too, and tells whether that changed it.
    pub fn unify(&mut self, other: &Self) -> Result<bool> {
        let types = self.items.zip(other.items).map(|(ours, theirs)| (ours.ty(), theirs.ty()));
        if (self.dtype, self.len) != (other.dtype, other.len) || types.is_some_and(|(a, b)| a != b)
        {
            bail!(Unimplemented, "XLA has no lists that change in length or shape");
        }
        let grows = self.items.is_none() && other.items.is_some();
        self.items = self.items.or(other.items);
        Ok(grows)
    }

    pub fn packed_like(&self, form: &Self) -> Option<Value<'p>> {
        let zeros = |form: Value<'p>| form.program.zeros(self.dtype, &form.shape());
        form.items.map(|form| self.items.unwrap_or_else(|| zeros(form)))
    }

    pub fn unpacked(&self, next: &mut dyn FnMut() -> Value<'p>) -> Self {
        Self { items: self.items.map(|_| next()), ..self.clone() }
    }
}
