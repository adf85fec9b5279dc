//! Ops in which a team of threads works along each row: softmax, layer norm and arg max.

use tenon_abi::{Context, DType, Prepare, Registrar, Result, Shape, Tensor, bail, ensure};
use tenon_geometry::{axis, broadcast};

use super::reduce::Fold;
use super::{Compute, add, int, on_floats, product_of, single, untyped};
use crate::driver::THREADS;
use crate::launch::{Launch, Operand, Shader, require_at_most};

/// The longest row, which keeps a whole workgroup's loops within `MAX_TURNS`.
const MAX_WIDTH: usize = 1 << 23;

pub fn register(registrar: &mut Registrar) {
    for (op, is_log) in [("Softmax", false), ("LogSoftmax", true)] {
        add(registrar, on_floats(op), move |_| {
            let softmax = Softmax { scale: 1.0, mask: None, gate: None, is_log };
            single(move |context, inputs| softmax.run(context, &inputs[0]))
        });
    }
    add(registrar, untyped("_TenonLayerNorm"), layer_norm);
    for (op, fold) in [("ArgMax", Fold::Maximum), ("ArgMin", Fold::Minimum)] {
        let def = on_floats(op).types("output_type", &[DType::I32, DType::I64]);
        add(registrar, def.host_memory(&["dimension"]), move |node| arg_extreme(node, fold));
    }
}

/// How many threads share out so many steps.
pub fn team_for(steps: usize) -> usize {
    match steps {
        0..=8 => 1,
        9..=1024 => 32,
        _ => THREADS,
    }
}

/// Runs a shader on each row of a shape. `operands` adds them to the launch.
fn by_rows(
    context: &dyn Context,
    shader: Shader,
    shape: &[usize],
    operands: impl FnOnce(Launch) -> Result<Launch>,
) -> Result<()> {
    let Some((&width, outer)) = shape.split_last() else {
        bail!(InvalidArgument, "the input cannot be a scalar");
    };
    require_at_most("a row", width, MAX_WIDTH)?;
    let team = team_for(width.div_ceil(4));
    let launch = Launch::new(shader, outer).whole_axis("columns", width);
    operands(launch.constant("TEAM", team).constant("SPACING", 1))?
        .run(context, |piece| piece.items().div_ceil(THREADS / team))
}

fn broadcast_all<'a>(x: &Tensor, others: impl IntoIterator<Item = &'a Tensor>) -> Result<Shape> {
    others
        .into_iter()
        .try_fold(x.shape().into(), |all: Shape, other| broadcast(&all, other.shape()))
}

/// The softmax of `x * scale * gate + mask`, or its logarithm.
pub struct Softmax<'a> {
    pub scale: f32,
    pub mask: Option<&'a Tensor>,
    pub gate: Option<&'a Tensor>,
    pub is_log: bool,
}

impl Softmax<'_> {
    pub fn run(&self, context: &dyn Context, x: &Tensor) -> Result<Tensor> {
        let shape = broadcast_all(x, self.mask.into_iter().chain(self.gate))?;
        let y = context.allocate(DType::F32, &shape)?;
        by_rows(context, Shader::Softmax, &shape, |mut launch| {
            let mut logits = "bitcast<f32>(p.scale)".to_owned();
            let terms = [("x", '*', Some(x)), ("gate", '*', self.gate), ("mask", '+', self.mask)];
            for (name, operator, tensor) in terms {
                let Some(tensor) = tensor else { continue };
                logits += &format!(" {operator} {name}_load(at.{name}, column)");
                launch = launch.read(name, Operand::broadcast(tensor, &shape)?, &["columns"]);
            }
            let code =
                format!("fn logits(at: Starts, column: u32) -> vec4f {{ return {logits}; }}\n");
            let launch = launch.code(&code).float("scale", self.scale);
            Ok(launch.constant("IS_LOG", self.is_log.into()).write(Operand::of(&y), &["columns"]))
        })?;
        Ok(y)
    }
}

fn layer_norm(node: &Prepare) -> Result<Compute> {
    let epsilon: f32 = node.attr("epsilon")?;
    single(move |context, inputs| {
        ensure!(inputs[0].rank() > 0, "the input cannot be a scalar");
        let shape = broadcast_all(&inputs[0], &inputs[1..])?;
        let y = context.allocate(DType::F32, &shape)?;
        by_rows(context, Shader::LayerNorm, &shape, |mut launch| {
            for (name, input) in ["x", "scale", "offset"].into_iter().zip(inputs) {
                launch = launch.read(name, Operand::broadcast(input, &shape)?, &["columns"]);
            }
            Ok(launch.float("epsilon", epsilon).write(Operand::of(&y), &["columns"]))
        })?;
        Ok(y)
    })
}

fn arg_extreme(node: &Prepare, fold: Fold) -> Result<Compute> {
    let dtype: DType = node.attr("output_type")?;
    single(move |context, inputs| {
        let (x, shape) = (&inputs[0], inputs[0].shape());
        let axis = axis(int("the axis", &inputs[1])?, x.rank())?;
        let (before, len, after) = (&shape[..axis], shape[axis], &shape[axis + 1..]);
        ensure!(len > 0, "axis {axis} of {shape:?} is empty");
        let y = context.allocate(dtype, &[before, after].concat())?;
        let [before, after] = [before, after].map(product_of);
        by_rows(context, Shader::ArgMax, &[before, after, len], |launch| {
            Ok(launch
                .whole_axis("words", dtype.size() / 4)
                .constant("FOLD", fold as usize)
                .read(
                    "x",
                    Operand::shaped(x, &[before, len, after]).transpose_if(true),
                    &["columns"],
                )
                .write(Operand::shaped(&y, &[before, after]).bits(), &["words"]))
        })?;
        Ok(y)
    })
}
