//! One step of an optimizer, which changes each of its variables in place and in turn.

use num_traits::Float;
use tenon_abi::{CPU, Call, DType, Element, KernelDef, Registrar, Result, Tensor, ensure};

use super::{read, require_type, return_reference};
use crate::args::require_scalar;
use crate::cell::task_len;
use crate::numeric::{cast, vectorised, wide};

#[derive(Clone, Copy, Debug)]
enum Rule {
    GradientDescent,
    Momentum,
    KerasMomentum,
    Adagrad,
    Adadelta,
    RMSProp,
    Adam,
}

pub fn register(registrar: &mut Registrar) {
    use Rule::{Adadelta, Adagrad, Adam, GradientDescent, KerasMomentum, Momentum, RMSProp};
    let both = [GradientDescent, Momentum, Adagrad, Adadelta, RMSProp, Adam];
    let ops = both.into_iter().flat_map(|rule| [("Apply", rule), ("ResourceApply", rule)]);
    for (prefix, rule) in ops.chain([("ResourceApply", KerasMomentum)]) {
        let def = KernelDef::new(&format!("{prefix}{rule:?}"), CPU)
            .types("T", &[DType::F16, DType::BF16, DType::F32, DType::F64]);
        registrar.kernel(def, move |node| {
            let flag = node.attr("use_nesterov").or_else(|_| node.attr("update_slots"));
            let flag = flag.unwrap_or(false);
            let apply =
                if node.attr::<DType>("T")? == DType::F64 { apply::<f64> } else { apply::<f32> };
            Ok(move |call: &mut Call| {
                let inputs = call.take_rest();
                apply(&Step { call, inputs }, rule, flag)?;
                return_reference(call, inputs[0].clone())
            })
        });
    }
}

/// The inputs of a step: handles, and then scalars with the gradient among them.
struct Step<'a> {
    call: &'a Call<'a>,
    inputs: &'a [Tensor],
}

/// Changes some of a variable's elements, given the same elements of up to three other inputs.
type Pass<'a, T> = dyn Fn(&mut [T], [&[T]; 3]) + Sync + 'a;

impl Step<'_> {
    fn dtype(&self) -> DType {
        self.inputs[self.inputs.len() - 1].dtype()
    }

    /// An input's value, or that of the variable behind it, in the type for arithmetic.
    fn value(&self, input: usize) -> Result<Tensor> {
        let (context, given) = (&**self.call, &self.inputs[input]);
        match given.dtype() {
            DType::RESOURCE => {
                cast(context, &read(context, given, self.dtype())?, wide(self.dtype()))
            }
            dtype => cast(context, given, wide(dtype)),
        }
    }

    /// The scalar inputs, once every variable is found to have the gradient's shape.
    fn scalars<T: Element + Copy, const N: usize>(&self, gradient: usize) -> Result<[T; N]> {
        let variables = self.inputs.len() - N - 1;
        for handle in &self.inputs[..variables] {
            let value = read(&**self.call, handle, self.dtype())?;
            let (ours, theirs) = (value.shape(), self.inputs[gradient].shape());
            ensure!(ours == theirs, "a gradient of shape {theirs:?} does not fit {ours:?}");
        }
        let mut scalars = [T::default(); N];
        for (scalar, input) in
            scalars.iter_mut().zip((variables..).filter(|&input| input != gradient))
        {
            require_scalar("a hyperparameter", &self.inputs[input])?;
            *scalar = *self.value(input)?.item()?;
        }
        Ok(scalars)
    }

    /// Replaces each element of a variable by a function of it and of the elements of `others`.
    fn set<T: Element + Copy, const N: usize>(
        &self,
        variable: usize,
        others: [usize; N],
        new: impl Fn(T, [T; N]) -> T + Sync,
    ) -> Result<()> {
        self.run(variable, &others, &|own: &mut [T], others| {
            vectorised(
                #[inline(always)]
                || {
                    let others: [&[T]; N] =
                        std::array::from_fn(|input| &others[input][..own.len()]);
                    for (index, own) in own.iter_mut().enumerate() {
                        *own = new(*own, std::array::from_fn(|input| others[input][index]));
                    }
                },
            )
        })
    }

    fn run<T: Element>(&self, variable: usize, others: &[usize], pass: &Pass<T>) -> Result<()> {
        let values: Vec<Tensor> =
            others.iter().map(|&input| self.value(input)).collect::<Result<_>>()?;
        let slices: Vec<&[T]> = values.iter().map(Tensor::as_slice).collect::<Result<_>>()?;
        let context = &**self.call;
        let change = |own: &mut Tensor| {
            context.parallel_chunks(own.as_mut_slice()?, task_len::<T>(), |start, own| {
                pass(own, std::array::from_fn(|input| &slices[input % slices.len()][start..]));
                Ok(())
            })
        };
        context.update_variable(&self.inputs[variable], |own| {
            require_type(own, self.dtype())?;
            let fits = values.iter().all(|value| value.shape() == own.shape());
            ensure!(fits, "a variable's shape changed during the step");
            if own.dtype() == T::DTYPE {
                return change(own);
            }
            let mut widened = cast(context, own, T::DTYPE)?;
            change(&mut widened)?;
            *own = cast(context, &widened, own.dtype())?;
            Ok(())
        })
    }
}

/// The numbers are the op's inputs; 0 is the weight. The flag is `use_nesterov` or `update_slots`.
fn apply<T: Element + Float>(step: &Step, rule: Rule, flag: bool) -> Result<()> {
    let one = T::one();
    match rule {
        Rule::GradientDescent => {
            let [rate]: [T; 1] = step.scalars(2)?;
            step.set(0, [2], move |weight, [g]| weight - rate * g)
        }
        Rule::Momentum | Rule::KerasMomentum => {
            let [rate, momentum]: [T; 2] = step.scalars(3)?;
            // Keras keeps the rate inside the velocity.
            let (inner, outer) =
                if matches!(rule, Rule::Momentum) { (one, -rate) } else { (-rate, one) };
            step.set(1, [3], move |velocity: T, [g]| velocity * momentum + inner * g)?;
            step.set(0, [1, 3], move |weight: T, [velocity, g]| {
                weight + outer * if flag { velocity * momentum + inner * g } else { velocity }
            })
        }
        Rule::Adagrad => {
            let [rate]: [T; 1] = step.scalars(3)?;
            if flag {
                step.set(1, [3], |squares: T, [g]| squares + g * g)?;
            }
            step.set(0, [1, 3], move |weight: T, [squares, g]| weight - rate * g / squares.sqrt())
        }
        Rule::Adadelta => {
            let [rate, rho, epsilon]: [T; 3] = step.scalars(6)?;
            let decayed = move |mean: T, value: T| mean * rho + value * value * (one - rho);
            let delta = move |squares: T, deltas: T, g: T| {
                (deltas + epsilon).sqrt() / (squares + epsilon).sqrt() * g
            };
            step.set(1, [6], move |squares, [g]| decayed(squares, g))?;
            step.set(0, [1, 2, 6], move |weight: T, [squares, deltas, g]| {
                weight - rate * delta(squares, deltas, g)
            })?;
            step.set(2, [1, 6], move |deltas, [squares, g]| {
                decayed(deltas, delta(squares, deltas, g))
            })
        }
        Rule::RMSProp => {
            let [rate, rho, momentum, epsilon]: [T; 4] = step.scalars(7)?;
            step.set(1, [7], move |squares: T, [g]| squares + (g * g - squares) * (one - rho))?;
            step.set(2, [1, 7], move |velocity: T, [squares, g]| {
                velocity * momentum + rate * g / (squares + epsilon).sqrt()
            })?;
            step.set(0, [2], |weight: T, [velocity]| weight - velocity)
        }
        Rule::Adam => {
            let [power1, power2, rate, beta1, beta2, epsilon]: [T; 6] = step.scalars(9)?;
            let rate = rate * (one - power2).sqrt() / (one - power1);
            step.set(1, [9], move |m: T, [g]| m + (g - m) * (one - beta1))?;
            step.set(2, [9], move |v: T, [g]| v + (g * g - v) * (one - beta2))?;
            step.set(0, [1, 2, 9], move |weight: T, [m, v, g]| {
                let direction = if flag { g * (one - beta1) + beta1 * m } else { m };
                weight - rate * direction / (v.sqrt() + epsilon)
            })
        }
    }
}
