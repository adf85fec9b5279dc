//! One step of an optimizer. Concurrent steps may overlap, as TensorFlow's do by default.

use tenon_abi::{
    CPU, Call, DType, Element, KernelDef, Registrar, Result, Tensor, bf16, ensure, f16,
};

use super::{read, return_reference};
use crate::args::require_scalar;

/// One element of each variable, the weight first.
type State = [f64; 3];

/// An update rule. Its op's inputs are variables, and then scalars with the gradient among them.
#[derive(Clone, Copy)]
struct Rule {
    name: &'static str,
    variables: usize,
    /// The gradient's place among the inputs that follow the variables.
    gradient: usize,
    /// Takes the scalars in order, and the op's flag: `use_nesterov` or `update_slots`.
    step: fn(&mut [State], &[f64], &[f64], bool),
}

macro_rules! rule {
    ($name:ident($($variable:ident),+; $($scalar:ident),+) gradient $place:literal, |$g:ident, $flag:pat_param| $body:block) => {
        Rule {
            name: stringify!($name),
            variables: [$(stringify!($variable)),+].len(),
            gradient: $place,
            step: |states, gradients, scalars, $flag| {
                let &[$($scalar),+] = scalars else { return };
                for ([$($variable),+, ..], &$g) in states.iter_mut().zip(gradients) $body
            },
        }
    };
}

const RULES: [Rule; 6] = [
    rule!(GradientDescent(weight; rate) gradient 1, |g, _| {
        *weight -= rate * g;
    }),
    rule!(Momentum(weight, velocity; rate, momentum) gradient 1, |g, nesterov| {
        *velocity = *velocity * momentum + g;
        *weight -= rate * if nesterov { g + *velocity * momentum } else { *velocity };
    }),
    rule!(Adagrad(weight, squares; rate) gradient 1, |g, accumulate| {
        *squares += if accumulate { g * g } else { 0.0 };
        *weight -= rate * g / squares.sqrt();
    }),
    rule!(Adadelta(weight, squares, steps; rate, rho, epsilon) gradient 3, |g, _| {
        *squares = *squares * rho + g * g * (1.0 - rho);
        let step = (*steps + epsilon).sqrt() / (*squares + epsilon).sqrt() * g;
        *weight -= rate * step;
        *steps = *steps * rho + step * step * (1.0 - rho);
    }),
    rule!(RMSProp(weight, squares, velocity; rate, rho, momentum, epsilon) gradient 4, |g, _| {
        *squares += (g * g - *squares) * (1.0 - rho);
        *velocity = *velocity * momentum + rate * g / (*squares + epsilon).sqrt();
        *weight -= *velocity;
    }),
    rule!(Adam(weight, m, v; power1, power2, rate, beta1, beta2, epsilon) gradient 6, |g, nesterov| {
        *m += (g - *m) * (1.0 - beta1);
        *v += (g * g - *v) * (1.0 - beta2);
        let direction = if nesterov { g * (1.0 - beta1) + beta1 * *m } else { *m };
        *weight -= rate * (1.0 - power2).sqrt() / (1.0 - power1) * direction / (v.sqrt() + epsilon);
    }),
];

pub fn register(registrar: &mut Registrar) {
    for (prefix, rule) in
        ["Apply", "ResourceApply"].into_iter().flat_map(|prefix| RULES.map(|rule| (prefix, rule)))
    {
        let def = KernelDef::new(&format!("{prefix}{}", rule.name), CPU);
        registrar.kernel(
            def.types("T", &[DType::F16, DType::BF16, DType::F32, DType::F64]),
            move |node| {
                let flag = node
                    .attr("use_nesterov")
                    .or_else(|_| node.attr("update_slots"))
                    .unwrap_or(false);
                let apply: fn(&mut Call, Rule, bool) -> Result<()> = match node.attr("T")? {
                    DType::F16 => |call, rule, flag| apply(call, rule, flag, f16::from_f64),
                    DType::BF16 => |call, rule, flag| apply(call, rule, flag, bf16::from_f64),
                    DType::F32 => |call, rule, flag| apply(call, rule, flag, |value| value as f32),
                    _ => |call, rule, flag| apply(call, rule, flag, |value| value),
                };
                Ok(move |call: &mut Call| apply(call, rule, flag))
            },
        );
    }
}

fn apply<T: Element + Copy + Into<f64>>(
    call: &mut Call,
    rule: Rule,
    flag: bool,
    narrow: impl Fn(f64) -> T,
) -> Result<()> {
    const CHUNK: usize = 256;
    let (handles, values) = call.take_rest().split_at(rule.variables);
    let gradient = &values[rule.gradient];
    let mut scalars = Vec::new();
    for scalar in values[..rule.gradient].iter().chain(&values[rule.gradient + 1..]) {
        require_scalar("a hyperparameter", scalar)?;
        scalars.push((*scalar.item::<T>()?).into());
    }
    let (mut old, mut new): (Vec<Tensor>, Vec<Tensor>) = Default::default();
    for handle in handles {
        let value = read(&**call, handle, T::DTYPE)?;
        let (ours, theirs) = (value.shape(), gradient.shape());
        ensure!(
            ours == theirs,
            "a gradient of shape {theirs:?} does not fit a variable of {ours:?}"
        );
        new.push(call.allocate(T::DTYPE, ours)?);
        old.push(value);
    }

    let (mut states, mut gradients) = ([State::default(); CHUNK], [0.0; CHUNK]);
    for (start, chunk) in (0..).step_by(CHUNK).zip(gradient.as_slice::<T>()?.chunks(CHUNK)) {
        gradients.iter_mut().zip(chunk).for_each(|(wide, &value)| *wide = value.into());
        for (slot, old) in old.iter().enumerate() {
            let values = &old.as_slice::<T>()?[start..];
            states.iter_mut().zip(values).for_each(|(state, &value)| state[slot] = value.into());
        }
        (rule.step)(&mut states[..chunk.len()], &gradients, &scalars, flag);
        for (slot, new) in new.iter_mut().enumerate() {
            let values = &mut new.as_mut_slice::<T>()?[start..];
            values.iter_mut().zip(&states).for_each(|(value, state)| *value = narrow(state[slot]));
        }
    }
    for (handle, new) in handles.iter().zip(new) {
        call.update_variable(handle, |value| {
            *value = new.clone();
            Ok(())
        })?;
    }
    return_reference(call, handles[0].clone())
}
