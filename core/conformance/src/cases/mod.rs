//! Seeded cases for any op: from a recipe if it has one, and otherwise from its definition.

mod arrays;
mod dice;
mod layers;
mod patterns;
mod sketch;

use std::fmt;

use tenon_abi::{Attr, Constraint, DType, Node, PartialShape, Result, Tensor, bail, ensure};
use tenon_runtime::{ArgType, AttrKind, AttrSchema, OpSchema};

use self::dice::tensor_of;
pub use self::dice::{Dice, Flavor};
use self::sketch::{Input, Sketch};
use crate::compare::has_nan;

/// Sets the attributes and inputs of a valid call. Inputs that the op lacks are dropped.
type Recipe = fn(&mut Sketch);

/// The types tried where neither the op nor the kernel limits them.
const ANY_TYPE: [DType; 8] = {
    use DType as T;
    [T::F32, T::I32, T::U8, T::F16, T::F64, T::C128, T::BOOL, T::STRING]
};

/// One call of an op.
#[derive(Clone)]
pub struct Case {
    /// It has every attribute.
    pub node: Node,
    /// For a variable, this is its value.
    pub inputs: Vec<Tensor>,
    pub is_variable: Vec<bool>,
    pub output_types: Vec<DType>,
}

impl Case {
    pub fn new(op: &OpSchema, mut node: Node, inputs: Vec<Tensor>) -> Result<Self> {
        let is_handle =
            |(arg, dtype): &(&tenon_runtime::Arg, _)| arg.is_ref || *dtype == DType::RESOURCE;
        let declared = OpSchema::spread(&op.inputs, &node).unwrap_or_default();
        let is_variable: Vec<bool> =
            (0..inputs.len()).map(|index| declared.get(index).is_some_and(is_handle)).collect();
        let types = inputs.iter().zip(&is_variable);
        let types = types.map(|(x, &is)| if is { DType::RESOURCE } else { x.dtype() });
        let output_types = op.complete(&mut node, &types.collect::<Vec<_>>())?;
        Ok(Self { node, inputs, is_variable, output_types })
    }

    /// A call that suits the definition and the dice's flavor, though a kernel may still refuse it.
    /// Successive `turn`s go through the types.
    pub fn draw(
        op: &OpSchema,
        limits: &[Constraint],
        turn: usize,
        dice: &mut Dice,
    ) -> Result<Self> {
        let recipe = layers::recipe(&op.name).or_else(|| arrays::recipe(&op.name));
        let recipe = recipe.or(patterns::pattern(&op.name).map(|_| patterns::recipe as Recipe));
        let mut node = Node::new(&op.name, &[]);
        for attr in &op.attrs {
            let value = match attr.kind {
                AttrKind::Type => draw_types(op, attr, limits, turn, dice)?,
                _ => draw_attr(attr, recipe.is_some(), dice)?,
            };
            node.attrs.set(&attr.name, value);
        }
        let mut sketch = Sketch { dice, node, inputs: Vec::new() };
        match recipe {
            Some(recipe) => recipe(&mut sketch),
            None => guess_inputs(op, &mut sketch)?,
        }
        let Sketch { node, inputs, .. } = sketch;
        let held = node.attr("dtype").or_else(|_| node.attr("T")).unwrap_or(DType::F32);
        let fill = |(input, (_, dtype)): (Input, _)| {
            let dtype = if dtype == DType::RESOURCE { held } else { dtype };
            match input.numbers {
                Some(numbers) => tensor_of(dtype, &input.shape, &numbers),
                None => dice.tensor(dtype, &input.shape),
            }
        };
        let inputs = inputs.into_iter().zip(OpSchema::spread(&op.inputs, &node)?).map(fill);
        let case = Self::new(op, node, inputs.collect::<Result<_>>()?)?;
        let has_flavor = match dice.flavor {
            Flavor::Empty => case.inputs.iter().any(Tensor::is_empty),
            Flavor::NaN => case.inputs.iter().any(has_nan),
            Flavor::Ordinary | Flavor::Odd => true,
        };
        ensure!(has_flavor, "the case has no {}", dice.flavor.name());
        Ok(case)
    }

    /// Changes one input's shape, and its elements with it, which will likely make the call invalid.
    pub fn spoil(mut self, dice: &mut Dice) -> Result<Self> {
        let index = dice.below(self.inputs.len());
        let Some(input) = self.inputs.get_mut(index) else { return Ok(self) };
        let mut shape = input.shape().to_vec();
        let axis = dice.below(shape.len());
        match (dice.below(5), shape.get_mut(axis)) {
            (0, _) => {}
            (1 | 2, Some(size)) => *size += 2,
            (3, Some(_)) => _ = shape.remove(axis),
            _ => shape.insert(axis, 2),
        }
        *input = dice.tensor(input.dtype(), &shape)?;
        Ok(self)
    }
}

/// Enough to write the call again.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input = |x: &Tensor| match x.len() {
            1..=8 => format!("{x:?}"),
            _ => format!("{}{:?}", x.dtype(), x.shape()),
        };
        let attr = |(name, value)| format!(", {name}={value:?}");
        let inputs: Vec<String> = self.inputs.iter().map(input).collect();
        let attrs: String = self.node.attrs.iter().map(attr).collect();
        write!(f, "{}({}{attrs})", self.node.op(), inputs.join(", "))
    }
}

fn draw_types(
    op: &OpSchema,
    attr: &AttrSchema,
    limits: &[Constraint],
    turn: usize,
    dice: &mut Dice,
) -> Result<Attr> {
    let limit = limits.iter().find(|limit| limit.attr == *attr.name).map(|limit| &limit.types[..]);
    let allowed = Some(&attr.allowed_types[..]).filter(|types| !types.is_empty());
    let mut types = limit.or(allowed).unwrap_or(&ANY_TYPE).to_vec();
    types.retain(|dtype| dtype.size() > 0 && allowed.is_none_or(|all| all.contains(dtype)));
    types.sort();
    ensure!(!types.is_empty(), "no type suits both the op and the kernel");
    if attr.is_list {
        let len = dice.between(attr.minimum.unwrap_or(0).max(1) as usize, 2);
        return Ok((0..len).map(|_| dice.pick(&types)).collect::<Vec<_>>().into());
    }
    let leading = op.inputs.iter().chain(&op.outputs).find_map(|arg| match &arg.arg_type {
        ArgType::Attr(name) => Some(name),
        _ => None,
    });
    let usual = attr.default.as_ref().and_then(Attr::get).filter(|dtype| types.contains(dtype));
    // The first type, float32 if it is there, has every other turn.
    let in_turn = types[turn % 2 * (turn / 2 % types.len())];
    Ok(match usual {
        _ if leading == Some(&attr.name) => in_turn,
        Some(usual) if !dice.one_in(4) => usual,
        _ if dice.one_in(2) => in_turn,
        _ => dice.pick(&types),
    }
    .into())
}

fn draw_attr(attr: &AttrSchema, has_recipe: bool, dice: &mut Dice) -> Result<Attr> {
    let least = attr.minimum.unwrap_or(0).max(0);
    let is_choice = attr.kind == AttrKind::Bool || !attr.allowed_strings.is_empty();
    let varies = !attr.is_list && (is_choice || !has_recipe && attr.kind != AttrKind::String);
    if let Some(default) = attr.default.as_ref().filter(|_| !varies || dice.one_in(2)) {
        return Ok(default.clone());
    }
    let len = dice.between(least as usize, 4);
    macro_rules! one_or_list {
        ($item:expr) => {
            if attr.is_list {
                (0..len).map(|_| $item).collect::<Vec<_>>().into()
            } else {
                $item.into()
            }
        };
    }
    Ok(match attr.kind {
        AttrKind::Int if attr.is_list => vec![dice.between(1, 2) as i64; len].into(),
        AttrKind::Int => (least + dice.below(3) as i64).into(),
        AttrKind::Float => one_or_list!(dice.between(1, 16) as f32 / 8.0),
        AttrKind::Bool => one_or_list!(dice.one_in(2)),
        AttrKind::String if is_choice => {
            let words: Vec<&str> = attr.allowed_strings.iter().map(String::as_str).collect();
            one_or_list!(dice.pick(&words))
        }
        AttrKind::String => one_or_list!(dice.pick(&["a", "1"])),
        AttrKind::Shape => one_or_list!(PartialShape::default()),
        AttrKind::Tensor => one_or_list!(Tensor::scalar(1f32)),
        AttrKind::Type | AttrKind::Function => match &attr.default {
            Some(default) => default.clone(),
            None => bail!(Unimplemented, "the suite cannot draw the function {}", attr.name),
        },
    })
}

/// Tries the ways in which ops' shapes are commonly related. The kernel tells which are valid.
fn guess_inputs(op: &OpSchema, s: &mut Sketch) -> Result<()> {
    let mut base = if s.one_in(2) { s.shape(1, 2) } else { s.shape(0, 4) };
    if let [.., rows, columns] = &mut base[..] {
        match s.below(6) {
            0 => [*rows, *columns] = [(*rows).min(5); 2],
            1 => *columns = s.between(2, 4),
            _ => {}
        }
    }
    let (style, declared) = (s.below(5), OpSchema::spread(&op.inputs, &s.node)?);
    for (index, &(arg, dtype)) in declared.iter().enumerate() {
        let is_parameter = arg.arg_type != declared[0].0.arg_type && !dtype.is_float();
        let ends = [base.first(), base.last()].map(|dim| Vec::from_iter(dim.copied()));
        let shape = match style {
            0 if s.flavor == Flavor::Ordinary => Vec::new(),
            _ if index == 0 => base.clone(),
            0 | 1 if !is_parameter => base.clone(),
            2 if !is_parameter => s.part_of(&base),
            3 if !is_parameter && base.len() > 1 => [&[s.dim(9)], &base[1..]].concat(),
            _ if s.one_in(2) => Vec::new(),
            _ => s.pick(&[&ends[..], &[base.clone(), vec![base.len()], vec![1], vec![2]]].concat()),
        };
        s.data(&shape);
    }
    Ok(())
}
