//! What the fused ops do to their sums before they store them.

use std::sync::LazyLock;

use tenon_abi::{Context, DType, Node, Prepare, Result, Tensor, bail, ensure};

use super::formula::Formula;
use crate::launch::{Launch, Operand};

/// Each with its expression, as a [`Formula`] takes it.
const ACTIVATIONS: [(&str, &str); 10] = [
    ("Identity", "$0"),
    ("Relu", "relu($0)"),
    ("Relu6", "relu6($0)"),
    ("LeakyRelu", "leaky_relu($0, bitcast<f32>(p.alpha))"),
    ("Sigmoid", "sigmoid($0)"),
    ("Tanh", "hyperbolic_tangent($0)"),
    ("Silu", "silu($0)"),
    ("HardSwish", "hard_swish($0)"),
    ("Gelu", "gelu($0)"),
    ("GeluTanh", "gelu_tanh($0)"),
];

/// The end of the function `epilogue`. Products are slow to compile and all threads take the same
/// case, so one pipeline serves every activation.
static ACTIVATE: LazyLock<String> = LazyLock::new(|| {
    let case = |(index, (_, expression)): (usize, &(&str, &str))| {
        format!("        case {index}: {{ y = {}; }}\n", expression.replace("$0", "y"))
    };
    let cases: String = ACTIVATIONS.iter().enumerate().map(case).collect();
    format!("    switch p.activation {{\n{cases}        default: {{}}\n    }}\n    return y;\n}}\n")
});

#[derive(Clone, Copy, Default)]
pub struct Activation {
    index: usize,
    alpha: f32,
}

impl Activation {
    pub fn of(node: &Node) -> Result<Self> {
        Self::named(&node.attr::<String>("activation")?, node.attr("alpha")?)
    }

    pub fn named(name: &str, alpha: f32) -> Result<Self> {
        match ACTIVATIONS.iter().position(|&(known, _)| known == name) {
            Some(index) => Ok(Self { index, alpha }),
            None => bail!(Unimplemented, "the GPU has no formula for {name}"),
        }
    }

    /// An activation as a step of a program, which has no place for `alpha`.
    pub fn step(name: &str) -> Result<&'static str> {
        ensure!(name != "LeakyRelu", "a program has no slope for LeakyRelu");
        Ok(ACTIVATIONS[Self::named(name, 0.0)?.index].1)
    }

    pub fn formula(self) -> Formula {
        Formula::new(ACTIVATIONS[self.index].1).with("alpha", self.alpha.to_bits())
    }
}

/// `activation((sums + earlier) * scales + bias + residual)`. The default changes nothing.
#[derive(Clone, Default)]
pub struct Epilogue {
    /// The sums over the part of the depth that earlier dispatches took.
    earlier: Option<Tensor>,
    scales: Option<Tensor>,
    bias: Option<Tensor>,
    residual: Option<Tensor>,
    activation: Activation,
}

impl Epilogue {
    /// The part that a node's attributes give, which is nothing for a standard op.
    pub fn of(node: &Prepare) -> Result<Self> {
        if !node.node.op().starts_with("_Tenon") {
            return Ok(Self::default());
        }
        let scales: Vec<f32> = node.attr("scales").unwrap_or_default();
        let scales = (!scales.is_empty()).then(|| node.upload(&Tensor::vector(&scales)));
        let (scales, activation) = (scales.transpose()?, Activation::of(node.node)?);
        Ok(Self { scales, activation, ..Self::default() })
    }

    /// The same, for the last part of a product whose earlier parts gave these sums.
    pub fn after(&self, earlier: Option<Tensor>) -> Self {
        Self { earlier, ..self.clone() }
    }

    /// Makes an output of this shape by `compute`, with `terms`, the bias and any residuals, added.
    pub fn around(
        &self,
        context: &dyn Context,
        shape: &[usize],
        terms: &[Tensor],
        compute: impl FnOnce(&Tensor, &Self) -> Result<()>,
    ) -> Result<Tensor> {
        let channels = &shape[shape.len() - 1..];
        if let Some(scales) = self.scales.as_ref().map(Tensor::shape) {
            ensure!(scales == channels, "there are {scales:?} scales for {channels:?} channels");
        }
        let mut y = context.allocate(DType::F32, shape)?;
        let fits = |(term, shape): (&Tensor, &[usize])| term.shape() == shape;
        if terms.len() <= 2 && terms.iter().zip([channels, shape]).all(fits) {
            let (bias, residual) = (terms.first().cloned(), terms.get(1).cloned());
            compute(&y, &Self { bias, residual, ..self.clone() })?;
            return Ok(y);
        }
        // Terms that broadcast may even enlarge the output, so they get passes of their own.
        compute(&y, &Self { scales: self.scales.clone(), ..Self::default() })?;
        for term in terms {
            y = Formula::new("$0 + $1").map(context, &[y, term.clone()], DType::F32)?;
        }
        self.activation.formula().map(context, &[y], DType::F32)
    }

    /// Gives a launch its output, and the function `epilogue`. The output's `axes` end with `rows`
    /// and `columns`, and `per_channel` lays a vector over the outer axes and the columns.
    pub fn attach(
        &self,
        mut launch: Launch,
        y: Operand,
        axes: &'static [&'static str],
        per_channel: impl Fn(&Tensor) -> Operand,
    ) -> Launch {
        let mut code =
            "fn epilogue(sums: vec4f, at: Starts, row: u32, column: u32) -> vec4f {\n".to_owned();
        code += "    var y = sums;\n";
        let steps = [
            ("earlier", &self.earlier, '+', false),
            ("scales", &self.scales, '*', true),
            ("bias", &self.bias, '+', true),
            ("residual", &self.residual, '+', false),
        ];
        for (name, tensor, operator, is_per_channel) in steps {
            let Some(tensor) = tensor else { continue };
            let row =
                if is_per_channel { String::new() } else { format!(" + row * p.{name}_rows") };
            code += &format!("    y {operator}= {name}_load(at.{name}{row}, column);\n");
            launch = match is_per_channel {
                true => launch.read(name, per_channel(tensor), &["columns"]),
                false => launch.read(name, Operand::new(tensor, y.view.clone()), axes),
            };
        }
        code += &ACTIVATE;
        let Activation { index, alpha } = self.activation;
        launch.write(y, axes).code(&code).parameter("activation", index).float("alpha", alpha)
    }
}
