//! Elementwise programs, each of which becomes one shader that makes one pass over memory.

use tenon_abi::{Context, DType, Result, Shape, Tensor};
use tenon_geometry::{Axis, broadcast};

use crate::driver::THREADS;
use crate::launch::{Launch, Operand, Shader, merge_axes, vector_type};

/// What the shader calls a formula's inputs.
pub const INPUTS: [&str; 16] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15",
];

/// WGSL on vectors of four. Its values are numbered: first the inputs, then the steps.
#[derive(Clone, Default)]
pub struct Formula {
    steps: String,
    result: String,
    parameters: Vec<(&'static str, u32)>,
}

impl Formula {
    /// One expression, in which `$0`, `$1` and so on are the inputs.
    pub fn new(expression: &str) -> Self {
        Self { result: expression.replace('$', "v"), ..Self::default() }
    }

    /// A program on floats, to which [`then`](Self::then) adds steps.
    pub fn program() -> Self {
        Self::default().with("zero0", 0).with("zero1", 0)
    }

    /// Adds a step as the value with this number, and makes it the result. In `expression`, `$0`
    /// and `$1` are the values that `operands` number.
    pub fn then(mut self, value: usize, expression: &str, operands: &[usize]) -> Self {
        let mut text = expression.to_owned();
        for (position, operand) in operands.iter().enumerate() {
            let value = format!("opaque(v{operand}, p.zero{position})");
            text = text.replace(&format!("${position}"), &value);
        }
        self.steps += &format!("    let v{value} = {text};\n");
        Self { result: format!("v{value}"), ..self }
    }

    /// Gives the formula the word `p.NAME`.
    pub fn with(mut self, name: &'static str, word: u32) -> Self {
        self.parameters.push((name, word));
        self
    }

    /// Computes a tensor of the shape that the inputs broadcast to.
    pub fn map(&self, context: &dyn Context, inputs: &[Tensor], dtype: DType) -> Result<Tensor> {
        let shape =
            inputs.iter().try_fold(Shape::default(), |all, x| broadcast(&all, x.shape()))?;
        let y = context.allocate(dtype, &shape)?;
        let inputs = inputs.iter().map(|x| Operand::broadcast(x, &shape));
        self.apply(context, inputs.collect::<Result<_>>()?, Operand::of(&y))?;
        Ok(y)
    }

    /// Fills `y` from inputs that have its shape.
    pub fn apply(
        &self,
        context: &dyn Context,
        mut inputs: Vec<Operand>,
        mut y: Operand,
    ) -> Result<()> {
        if y.is_empty() {
            return Ok(());
        }
        let rank = y.view.axes.len();
        let mut operands: Vec<&mut Operand> = inputs.iter_mut().chain([&mut y]).collect();
        let mut outer = merge_axes(&mut operands, rank);
        let columns = outer.pop().unwrap_or_else(|| {
            operands
                .iter_mut()
                .for_each(|scalar| scalar.view.axes.push(Axis { len: 1, stride: 0 }));
            1
        });
        let code = self.code(inputs.len(), y.dtype);
        let mut launch =
            Launch::new(Shader::Elementwise, &outer).axis("columns", columns).code(&code);
        for &(name, word) in &self.parameters {
            launch = launch.parameter(name, word as usize);
        }
        for (input, name) in inputs.into_iter().zip(INPUTS) {
            launch = launch.read(name, input, &["columns"]);
        }
        launch
            .write(y, &["columns"])
            .run(context, |piece| piece.vectors("columns").div_ceil(THREADS))
    }

    fn code(&self, inputs: usize, dtype: DType) -> String {
        let load = |index| format!("    let v{index} = x{index}_load(at.x{index}, column);\n");
        let (loads, Self { steps, result, .. }) = ((0..inputs).map(load).collect::<String>(), self);
        let header = format!("fn formula(at: Starts, column: u32) -> {}", vector_type(dtype));
        format!("{header} {{\n{loads}{steps}    return {result};\n}}\n")
    }
}

/// Copies elements of any type between two views of one shape.
pub fn copy(context: &dyn Context, from: Operand, to: Operand) -> Result<()> {
    Formula::new("$0").apply(context, vec![from.bits()], to.bits())
}

/// Sets all the bits of a tensor to zero.
pub fn clear(context: &dyn Context, tensor: &Tensor) -> Result<()> {
    Formula::new("vec4u()").apply(context, Vec::new(), Operand::of(tensor).bits())
}
