//! Constants, shapes, calls, branches and loops.

use tenon_abi::{DType, Function, FunctionRef, Node, Result, Tensor, bail, ensure};

use super::rules::Lower::{Structure, Unary};
use super::rules::Rules;
use super::{Lowering, Operand};
use crate::hlo::{Region, Type, Value};

type Operands<'p> = Vec<Operand<'p>>;

pub fn register(rules: &mut Rules) {
    rules.add(
        "Const",
        Structure(|lowering, node, _| Ok(vec![lowering.constant(node.attr("value")?)])),
    );
    let unchanged = "Identity IdentityN StopGradient PreventGradient Snapshot DeepCopy NoOp
        PlaceholderWithDefault GuaranteeConst";
    rules.add(unchanged, Structure(|_, _, inputs| Ok(inputs.to_vec())).with_lists());
    rules.add("ToBool", Unary(truth));
    rules.add("Shape ShapeN Size Rank", Structure(measure));
    rules.add(
        "BroadcastArgs BroadcastGradientArgs InvertPermutation",
        Structure(fold).knowing(&[0, 1]),
    );
    rules.add("PartitionedCall StatefulPartitionedCall", Structure(call).with_lists());
    rules.add("If StatelessIf Case StatelessCase", Structure(branch).with_lists());
    rules.add("While StatelessWhile", Structure(repeat).with_lists());
}

fn measure<'p>(
    lowering: &mut Lowering<'p>,
    node: &Node,
    inputs: &[Operand<'p>],
) -> Result<Operands<'p>> {
    let dtype = node.attr("out_type").unwrap_or(DType::I32);
    let measure = |input: &Operand| {
        let x = input.value()?;
        match node.op() {
            "Size" => lowering.sizes(dtype, &[], &[x.len()]),
            "Rank" => lowering.sizes(dtype, &[], &[x.rank()]),
            _ => lowering.sizes(dtype, &[x.rank()], &x.shape()),
        }
    };
    inputs.iter().map(measure).collect()
}

/// Runs an op of shape arithmetic on the host, now.
fn fold<'p>(
    lowering: &mut Lowering<'p>,
    node: &Node,
    inputs: &[Operand<'p>],
) -> Result<Operands<'p>> {
    let values: Vec<Tensor> =
        inputs.iter().map(|input| lowering.value_of(input)).collect::<Result<_>>()?;
    let outputs = lowering.host.evaluate(node, &values)?;
    Ok(outputs.into_iter().map(|output| lowering.constant(output)).collect())
}

fn call<'p>(
    lowering: &mut Lowering<'p>,
    node: &Node,
    inputs: &[Operand<'p>],
) -> Result<Operands<'p>> {
    lowering.function(&lowering.callee(&node.attr("f")?)?, inputs)
}

fn branch<'p>(
    lowering: &mut Lowering<'p>,
    node: &Node,
    inputs: &[Operand<'p>],
) -> Result<Operands<'p>> {
    let (program, (selector, args)) = (lowering.program, (&inputs[0], &inputs[1..]));
    let (names, index) = if node.op().ends_with("Case") {
        ensure!(selector.value()?.rank() == 0, "the branch index must be a scalar");
        (node.attr::<Vec<FunctionRef>>("branches")?, selector.value()?)
    } else {
        let names = vec![node.attr("else_branch")?, node.attr("then_branch")?];
        (names, truth(selector.value()?).convert(DType::I32))
    };
    let branches: Vec<Function> =
        names.iter().map(|name| lowering.callee(name)).collect::<Result<_>>()?;
    // The branch that is not taken may not even suit these shapes.
    if selector.known().is_some() && selector.value()?.rank() == 0 {
        let choice = lowering.value_of(selector)?;
        if let Ok(&is_true) = choice.item::<bool>() {
            return lowering.function(&branches[usize::from(is_true)], args);
        } else if node.op().ends_with("Case") {
            let chosen = (*choice.item::<i32>()? as usize).min(branches.len() - 1);
            return lowering.function(&branches[chosen], args);
        }
    }

    let mut forms: Operands = Vec::new();
    let regions = loop {
        let mut has_grown = false;
        let mut region = |function| {
            program.region(&[], |_| {
                let results = lowering.function(function, args)?;
                if forms.is_empty() {
                    forms.clone_from(&results);
                }
                has_grown |= lowering.unify(&mut forms, &results, "branches")?;
                Ok(lowering.pack(&results, &forms))
            })
        };
        let regions: Vec<Region> = branches.iter().map(&mut region).collect::<Result<_>>()?;
        if !has_grown {
            break regions;
        }
    };
    let values = program.write("case", &[index], &regions, "", &regions[0].results);
    Ok(lowering.unpack(&values, &forms))
}

/// The condition is computed before the loop and at the end of its body, and travels with the
/// variables. It can then have checks of its own, and a failed check ends the loop.
fn repeat<'p>(
    lowering: &mut Lowering<'p>,
    node: &Node,
    inputs: &[Operand<'p>],
) -> Result<Operands<'p>> {
    let program = lowering.program;
    let (condition, body) =
        (lowering.callee(&node.attr("cond")?)?, lowering.callee(&node.attr("body")?)?);
    // The body reads the others from outside, so that those that are known stay so.
    let invariants = body.invariants();
    let changing: Vec<usize> = (0..inputs.len()).filter(|at| !invariants.contains(at)).collect();
    let changed = |all: &[Operand<'p>]| Vec::from_iter(changing.iter().map(|&at| all[at].clone()));
    let with_others = |changed: Operands<'p>| {
        let mut all = inputs.to_vec();
        changing.iter().zip(changed).for_each(|(&at, operand)| all[at] = operand);
        all
    };
    let state = |lowering: &mut Lowering<'p>, all: &[Operand<'p>], forms: &[Operand<'p>]| {
        let [goes_on] = &lowering.function(&condition, all)?[..] else {
            bail!(InvalidArgument, "the condition must have one result");
        };
        let goes_on = truth(goes_on.value()?) & program.fault()[0].eq(0.0);
        Ok([vec![goes_on], lowering.pack(&changed(all), forms)].concat())
    };

    let mut forms = changed(inputs);
    loop {
        let start = state(lowering, inputs, &forms)?;
        let types: Vec<Type> = start.iter().map(|value| value.ty()).collect();
        let mut has_grown = false;
        let step = program.region(&types, |values| {
            let args = with_others(lowering.unpack(&values[1..], &forms));
            let results = lowering.function(&body, &args)?;
            ensure!(results.len() == args.len(), "the body must have a result for each variable");
            has_grown = lowering.unify(&mut forms, &changed(&results), "turns of a loop")?;
            state(lowering, &results, &forms)
        })?;
        if !has_grown {
            let test = program.region(&types, |values| Ok(vec![values[0]]))?;
            let end = program.write("while", &start, &[test, step], "", &types);
            return Ok(with_others(lowering.unpack(&end[1..], &forms)));
        }
    }
}

/// A scalar is true unless it is zero, and anything else unless it is empty.
fn truth(x: Value) -> Value {
    match x.rank() {
        0 if x.dtype() == DType::BOOL => x,
        0 => x.ne(0.0),
        _ => x.program.constant(&Tensor::scalar(x.len() > 0)),
    }
}

/// Regions pass only values, each of one type. *Forms* are operands that say which: an operand is
/// packed into values like those of its form, and the program's fault follows them.
impl<'p> Lowering<'p> {
    fn callee(&self, name: &FunctionRef) -> Result<Function> {
        self.context.function(name.name())
    }

    /// Checks that operands fit their forms. A list that had no elements may have some now: then
    /// its form grows, and whatever was packed before must be lowered again.
    fn unify(
        &self,
        forms: &mut [Operand<'p>],
        operands: &[Operand<'p>],
        among: &str,
    ) -> Result<bool> {
        ensure!(forms.len() == operands.len(), "the {among} differ in their number of results");
        let mut has_grown = false;
        for pair in forms.iter_mut().zip(operands) {
            match pair {
                (Operand::List(form), Operand::List(list)) => has_grown |= form.unify(list)?,
                (form, operand) => {
                    let (first, second) = (form.value()?.ty(), operand.value()?.ty());
                    if first != second {
                        let (first, second) = (first.shape, second.shape);
                        bail!(
                            Unimplemented,
                            "XLA needs one shape in all {among}, not {first:?} and {second:?}"
                        );
                    }
                }
            }
        }
        Ok(has_grown)
    }

    fn pack(&self, operands: &[Operand<'p>], forms: &[Operand<'p>]) -> Vec<Value<'p>> {
        let value = |pair: (&Operand<'p>, &Operand<'p>)| match pair {
            (Operand::List(list), Operand::List(form)) => list.packed_like(form),
            (operand, _) => operand.value().ok(),
        };
        operands.iter().zip(forms).filter_map(value).chain(self.program.fault()).collect()
    }

    fn unpack(&self, values: &[Value<'p>], forms: &[Operand<'p>]) -> Operands<'p> {
        let (values, &fault) = values.split_last_chunk().expect("a fault ends what is packed");
        self.program.set_fault(fault);
        let mut values = values.iter().copied();
        let mut next = || values.next().expect("the values were packed by these forms");
        let operand = |form: &Operand<'p>| match form {
            Operand::List(form) => Operand::List(form.unpacked(&mut next)),
            Operand::Tensor(..) => next().into(),
        };
        forms.iter().map(operand).collect()
    }
}
