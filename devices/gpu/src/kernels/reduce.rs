//! Reductions over axes.

use tenon_abi::{Context, DType, Prepare, Registrar, Result, Tensor};
use tenon_geometry::{Axis, View};

use super::rows::team_for;
use super::{Compute, add, distinct_axes, on_floats, product_of, single};
use crate::adapter::Gpu;
use crate::driver::THREADS;
use crate::launch::{Launch, Operand, Shader};

/// A longer axis is folded in parts, so that many teams share it, and then the parts are folded.
const PART: usize = 4096;

/// As numbered in `common.wgsl`.
#[derive(Clone, Copy)]
pub enum Fold {
    Sum,
    Product,
    Maximum,
    Minimum,
}

pub fn register(registrar: &mut Registrar) {
    let folds = [
        ("Sum", Fold::Sum),
        ("Mean", Fold::Sum),
        ("Prod", Fold::Product),
        ("Max", Fold::Maximum),
        ("Min", Fold::Minimum),
    ];
    for (op, fold) in folds {
        let def = on_floats(op).host_memory(&["reduction_indices"]);
        add(registrar, def, move |node| reduction(node, fold));
    }
}

fn reduction(node: &Prepare, fold: Fold) -> Result<Compute> {
    let (keeps_dims, is_mean): (bool, _) = (node.attr("keep_dims")?, node.node.op() == "Mean");
    single(move |context, inputs| {
        let (mut x, mut shape) = (inputs[0].clone(), inputs[0].shape().to_vec());
        let mut axes = distinct_axes(&inputs[1].to_i64s()?, shape.len())?;
        axes.sort_unstable();
        for neighbours in axes.chunk_by(|a, b| a + 1 == *b).rev() {
            let (first, end) = (neighbours[0], neighbours[0] + neighbours.len());
            let sizes = [&shape[..first], &shape[first..end], &shape[end..]].map(product_of);
            let divisor = if is_mean { sizes[1] as f32 } else { 1.0 };
            x = fold.middle_axis(context, x, sizes, divisor)?;
            shape.splice(first..end, neighbours.iter().map(|_| 1));
        }
        let is_kept = |axis: &usize| keeps_dims || !axes.contains(axis);
        x.reshaped(&Vec::from_iter((0..shape.len()).filter(is_kept).map(|axis| shape[axis])))
    })
}

impl Fold {
    /// Folds the second of the three axes that `x` is taken to have, and divides the results.
    fn middle_axis(
        self,
        context: &dyn Context,
        mut x: Tensor,
        [outer, mut depth, inner]: [usize; 3],
        divisor: f32,
    ) -> Result<Tensor> {
        let binding = Gpu::of(context)?.driver.limits.max_storage_buffer_binding_size as usize;
        let part = (binding / 8 / inner.max(1)).clamp(2, PART);
        while depth != 1 {
            let (whole, parts) = (depth / part, depth.div_ceil(part).max(1));
            let y = context.allocate(DType::F32, &[outer, parts, inner])?;
            let divisor = if parts == 1 { divisor } else { 1.0 };
            // All the whole parts go in one launch, and what is left over in another.
            for (first, count, len) in [(0, whole, part), (whole, parts - whole, depth % part)] {
                let mut view = View::of(&[outer, depth, inner]).narrow(1, first * part, len);
                view.axes.insert(1, Axis { len: count, stride: (part * inner) as isize });
                let target = Operand::of(&y).narrow(1, first, count);
                self.launch(context, Operand::new(&x, view), target, divisor)?;
            }
            (x, depth) = (y, parts);
        }
        Ok(x)
    }

    /// `x` is `[outer, parts, depth, columns]`, and `y` lacks the depth.
    fn launch(self, context: &dyn Context, mut x: Operand, y: Operand, divisor: f32) -> Result<()> {
        let ([depth, columns], outer) = (x.matrix(), &y.view.shape()[..2]);
        let (team, spacing, axes): (_, _, &[_]) = if columns == 1 {
            x.view.axes.pop();
            (team_for(depth.div_ceil(4)), 1, &["depth"])
        } else {
            let team = team_for(depth).min(16);
            (team, THREADS / team, &["depth", "columns"])
        };
        Launch::new(Shader::Reduce, outer)
            .whole_axis("depth", depth)
            .axis("columns", columns)
            .read("x", x, axes)
            .write(y.clone(), &["columns"])
            .float("divisor", divisor)
            .constant("FOLD", self as usize)
            .constant("IS_INNERMOST", (columns == 1).into())
            .constant("TEAM", team)
            .constant("SPACING", spacing)
            .run(context, |piece| piece.vectors("columns").div_ceil(THREADS / team))
    }
}
