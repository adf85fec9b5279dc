//! Optimizers, on TensorFlow's apply ops.

use tenon_abi::{Node, Result, Tensor, ensure};
use tenon_runtime::eager::{Tape, Value, Variable};

/// A rule for changing a variable, given its gradient. Each takes the learning `rate` first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method(Rule);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Sgd { rate: f64 },
    Momentum { rate: f64, momentum: f64, nesterov: bool },
    Adam { rate: f64, beta1: f64, beta2: f64, epsilon: f64 },
}

impl Method {
    /// Gradient descent.
    pub fn sgd(rate: f64) -> Self {
        Self(Rule::Sgd { rate })
    }

    /// Gradient descent that keeps the share `momentum` of its last step.
    pub fn momentum(rate: f64, momentum: f64) -> Self {
        Self(Rule::Momentum { rate, momentum, nesterov: false })
    }

    /// As [`momentum`](Self::momentum), with Nesterov's look ahead.
    pub fn nesterov(rate: f64, momentum: f64) -> Self {
        Self(Rule::Momentum { rate, momentum, nesterov: true })
    }

    /// Adam, with Keras's defaults: betas of 0.9 and 0.999, and an epsilon of 1e-7.
    pub fn adam(rate: f64) -> Self {
        Self::adam_with(rate, 0.9, 0.999, 1e-7)
    }

    /// Adam, whose means of the gradient and of its square decay by `beta1` and `beta2`.
    pub fn adam_with(rate: f64, beta1: f64, beta2: f64, epsilon: f64) -> Self {
        Self(Rule::Adam { rate, beta1, beta2, epsilon })
    }

    /// The names of what it remembers about each variable.
    fn slots(self) -> &'static [&'static str] {
        match self.0 {
            Rule::Sgd { .. } => &[],
            Rule::Momentum { .. } => &["momentum"],
            Rule::Adam { .. } => &["m", "v"],
        }
    }
}

/// Trains some variables. It works eagerly, in a trace, and on a parallel device.
#[derive(Debug)]
pub struct Optimizer {
    method: Method,
    /// Each variable, with its slots.
    trained: Vec<(Variable, Vec<Variable>)>,
    steps: Variable,
}

impl Optimizer {
    /// An optimizer for `variables`, whose own state goes on their devices.
    pub fn new(method: Method, variables: &[Variable]) -> Result<Self> {
        ensure!(!variables.is_empty(), "an optimizer needs at least one variable to train");
        let with_slots = |variable: &Variable| {
            let (name, dtype) = (variable.name(), variable.dtype());
            ensure!(dtype.is_float(), "the variable {name} is {dtype}, and cannot be trained");
            let slot =
                |slot| Variable::new(&format!("{name}/{slot}"), &variable.read()?.zeros_like()?);
            Ok((variable.clone(), method.slots().iter().map(slot).collect::<Result<_>>()?))
        };
        let (trained, beside) =
            (variables.iter().map(with_slots).collect::<Result<_>>()?, variables[0].handle());
        let zero = beside.context().constant(Tensor::scalar(0f64));
        let zero = beside
            .device()
            .map_or(Ok(zero.clone()), |device| zero.to_device(&device.to_string()))?;
        Ok(Self { method, trained, steps: Variable::new("optimizer/steps", &zero)? })
    }

    /// The variables that it trains and its own: what a checkpoint needs for training to go on.
    pub fn state(&self) -> Vec<Variable> {
        let trained =
            self.trained.iter().flat_map(|(variable, slots)| [variable].into_iter().chain(slots));
        trained.chain([&self.steps]).cloned().collect()
    }

    /// The gradients of `loss` for its variables, in order.
    pub fn gradients(&self, tape: Tape, loss: &Value) -> Result<Vec<Option<Value>>> {
        tape.gradient(
            loss,
            &Vec::from_iter(self.trained.iter().map(|(variable, _)| variable.handle())),
        )
    }

    /// Takes one step that lowers `loss`, which `tape` saw computed.
    pub fn minimize(&self, tape: Tape, loss: &Value) -> Result<()> {
        self.apply(&self.gradients(tape, loss)?)
    }

    /// Takes one step, with a gradient for each variable. One with `None` stays as it is.
    pub fn apply(&self, gradients: &[Option<Value>]) -> Result<()> {
        let count = self.trained.len();
        ensure!(gradients.len() == count, "expected {count} gradients, not {}", gradients.len());
        ensure!(gradients.iter().any(Option::is_some), "the loss depends on none of the variables");
        let context = self.steps.handle().context();
        let number = |value: f64| context.constant(Tensor::scalar(value));
        self.steps.assign_add(&number(1.0))?;
        let (node, numbers, gradient_at) = match self.method.0 {
            Rule::Sgd { rate } => {
                (Node::new("ResourceApplyGradientDescent", &[]), vec![number(rate)], 1)
            }
            Rule::Momentum { rate, momentum, nesterov } => {
                let node =
                    Node::new("ResourceApplyMomentum", &[]).with_attr("use_nesterov", nesterov);
                (node, vec![number(rate), number(momentum)], 1)
            }
            Rule::Adam { rate, beta1, beta2, epsilon } => {
                let steps = self.steps.read()?;
                let mut numbers = vec![number(beta1).pow(&steps)?, number(beta2).pow(&steps)?];
                numbers.extend([rate, beta1, beta2, epsilon].map(number));
                (Node::new("ResourceApplyAdam", &[]), numbers, 6)
            }
        };
        for ((variable, slots), gradient) in self.trained.iter().zip(gradients) {
            let Some(gradient) = gradient else { continue };
            let cast = numbers.iter().map(|number| number.cast(variable.dtype()));
            let mut operands: Vec<Value> = cast.collect::<Result<_>>()?;
            operands.insert(gradient_at, gradient.clone());
            let handles = [variable].into_iter().chain(slots).map(Variable::handle);
            context.execute(&node, &Vec::from_iter(handles.chain(&operands)))?;
        }
        Ok(())
    }
}
