use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};
use tenon_abi::{Attr, Bytes, DType, Dim, Node, PartialShape, Tensor, TensorInfo, Values};
use tenon_runtime::Session;
use tenon_runtime::eager::{Context, Value};

use self::cases::{Case, Input};
use crate::{RUNTIME, limits, repository, survive};

#[allow(dead_code)]
#[path = "../../tests/differential/replay/cases.rs"]
mod cases;

/// The recorded cases of each op, in order of name.
static OPS: LazyLock<Vec<Vec<Case>>> = LazyLock::new(|| {
    let mut ops = std::collections::BTreeMap::<String, Vec<Case>>::new();
    for case in cases::read(&repository("tests/differential/recorded")) {
        ops.entry(case.op().to_owned()).or_default().push(case);
    }
    ops.into_values().collect()
});

/// Picks one of the differential test's cases, and changes its shapes, elements and attributes.
pub fn kernels(data: &[u8]) {
    // Running out of bytes only ends the changes.
    let _ = run(&mut Unstructured::new(data));
}

fn run(random: &mut Unstructured) -> Result<()> {
    let case = random.choose(&OPS)?;
    let case = random.choose(case)?;
    let sizes = Substitution::draw(random)?;
    let session = Session::new(&RUNTIME, Default::default(), &limits());
    let context = Context::with_session(&session, &Default::default()).unwrap();
    let mut results: Vec<Vec<Value>> = Vec::new();
    for step in &case.steps {
        let (mut inputs, mut infos) = (Vec::new(), Vec::new());
        for input in &step.inputs {
            let value = match input {
                Input::Tensor(tensor) => {
                    Some(context.constant(change_tensor(tensor, &sizes, random)?))
                }
                Input::Result { step, output } => results[*step].get(*output).cloned(),
            };
            let Some(value) = value else { return Ok(()) };
            infos.push(TensorInfo::of_constant(value.tensor().unwrap()));
            inputs.push(value);
        }
        let mut node = Node::new(step.node.op(), &[]);
        for (name, attr) in step.node.attrs.iter() {
            node.attrs.set(name, change_attr(attr, random)?);
        }
        if std::env::var_os("TENON_FUZZ_SHOW").is_some() {
            eprintln!(
                "{} {:?} {:?}",
                node.op(),
                node.attrs,
                infos.iter().map(TensorInfo::constant).collect::<Vec<_>>()
            );
        }
        survive(RUNTIME.infer(&node, &infos));
        results.push(survive(context.execute(&node, &Vec::from_iter(&inputs))).unwrap_or_default());
    }
    Ok(())
}

/// Whether to make one more change. Exhausted input says no.
fn again(random: &mut Unstructured) -> Result<bool> {
    Ok(random.arbitrary::<u8>()? >= 192)
}

fn integer(random: &mut Unstructured) -> Result<i64> {
    let edge = 1_i64 << random.choose(&[0, 0, 0, 8, 16, 31, 32, 62, 63])?;
    let near = edge.wrapping_add(random.int_in_range(-3..=4)?);
    Ok(if random.arbitrary()? { near.wrapping_neg() } else { near })
}

fn float(random: &mut Unstructured) -> Result<f32> {
    random.choose(&[0.0, -1.0, 0.5, 1e-30, 3e9, 1e30, -1e30, f32::INFINITY, f32::NAN]).copied()
}

fn size(random: &mut Unstructured) -> Result<usize> {
    // A vast dimension fits only beside one of 0.
    random.choose(&[0, 0, 0, 1, 2, 3, 5, 17, (1 << 31) - 1, 1 << 31, 1 << 40]).copied()
}

/// Sizes that change in every input at once, which gets past the checks that they agree.
struct Substitution {
    pairs: Vec<(usize, usize)>,
    /// Whether integers change too, as those that spell a shape must.
    in_elements: bool,
}

impl Substitution {
    fn draw(random: &mut Unstructured) -> Result<Self> {
        let mut pairs = Vec::new();
        while random.arbitrary()? {
            pairs.push((random.int_in_range(1..=8)?, size(random)?));
        }
        Ok(Self { pairs, in_elements: random.arbitrary()? })
    }

    fn of(&self, size: usize) -> usize {
        self.pairs.iter().find(|pair| pair.0 == size).map_or(size, |pair| pair.1)
    }

    fn apply_to_elements(&self, tensor: &mut Tensor) {
        for x in tensor.as_mut_slice::<i32>().unwrap_or_default() {
            *x = self.of(*x as usize) as i32;
        }
        for x in tensor.as_mut_slice::<i64>().unwrap_or_default() {
            *x = self.of(*x as usize) as i64;
        }
    }
}

/// Inserts, removes or replaces items.
fn change_list<T: Clone>(
    items: &[T],
    random: &mut Unstructured,
    draw: impl Fn(&mut Unstructured) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = items.to_vec();
    while again(random)? {
        let start = random.int_in_range(0..=items.len())?;
        let end = items.len().min(start + usize::from(random.ratio(2, 3)?));
        let new = random.ratio(2, 3)?.then(|| draw(random)).transpose()?;
        items.splice(start..end, new);
    }
    Ok(items)
}

fn change_attr(attr: &Attr, random: &mut Unstructured) -> Result<Attr> {
    Ok(match attr.values() {
        Values::Int(items) if attr.is_list() => change_list(items, random, integer)?.into(),
        Values::Float(items) if attr.is_list() => change_list(items, random, float)?.into(),
        _ if attr.is_list() || !again(random)? => attr.clone(),
        Values::Int(_) => integer(random)?.into(),
        Values::Float(_) => float(random)?.into(),
        Values::Bool(items) => (!items[0]).into(),
        Values::String(items) => change_text(&items[0], random)?.into(),
        Values::Shape(items) => {
            let dim =
                |random: &mut Unstructured| integer(random).map(|size| Dim::from(size & i64::MAX));
            PartialShape::from_iter(change_list(items[0].dims().unwrap_or_default(), random, dim)?)
                .into()
        }
        _ => attr.clone(),
    })
}

fn change_text(text: &[u8], random: &mut Unstructured) -> Result<Bytes> {
    Ok(Bytes::from(&change_list(text, random, |random| random.arbitrary())?[..]))
}

fn change_tensor(old: &Tensor, sizes: &Substitution, random: &mut Unstructured) -> Result<Tensor> {
    let shape = Vec::from_iter(old.shape().iter().map(|&size| sizes.of(size)));
    let (dtype, shape) = (old.dtype(), change_list(&shape, random, size)?);
    let fits = Tensor::size_of(dtype, &shape).is_ok_and(|size| size < 1 << 14);
    let Some(mut new) = fits.then(|| Tensor::zeros(dtype, &shape).ok()).flatten() else {
        return Ok(old.clone());
    };
    if let (Ok(to), Ok(from)) = (new.as_mut_slice::<Bytes>(), old.as_slice::<Bytes>()) {
        for (to, from) in to.iter_mut().zip(from.iter().cycle()) {
            *to = change_text(from, random)?;
        }
    }
    let (Ok(to), Ok(from)) = (new.bytes_mut(), old.bytes()) else { return Ok(new) };
    to.iter_mut().zip(from.iter().cycle()).for_each(|(to, from)| *to = *from);
    while !to.is_empty() && dtype != DType::BOOL && again(random)? {
        let element = match dtype {
            DType::F32 => u64::from(float(random)?.to_bits()).to_le_bytes(),
            DType::F64 => f64::from(float(random)?).to_le_bytes(),
            _ => integer(random)?.to_le_bytes(),
        };
        let start = random.choose_index(to.len() / dtype.size())? * dtype.size();
        to[start..].iter_mut().take(dtype.size()).zip(element).for_each(|(to, byte)| *to = byte);
    }
    if sizes.in_elements {
        sizes.apply_to_elements(&mut new);
    }
    Ok(new)
}
