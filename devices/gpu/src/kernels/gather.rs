//! Reading slices by index.
//!
//! Indices stay on the device, and a shader checks them. Its verdict comes back with the run's
//! results, so a bad index is an error, as on the CPU, and a good one costs no wait.

use std::sync::Arc;

use tenon_abi::{Context, DType, Prepare, Registrar, Result, Tensor, bail, ensure};
use tenon_geometry::gather_axes;

use super::{Compute, MOVABLE, add, int, product_of, single, untyped};
use crate::adapter::Gpu;
use crate::driver::THREADS;
use crate::launch::{Launch, MAX_TURNS, Operand, Shader, require_at_most};

pub fn register(registrar: &mut Registrar) {
    let def =
        |op, dtype| untyped(op).types(dtype, &MOVABLE).types("Tindices", &[DType::I32, DType::I64]);
    add(registrar, def("Gather", "Tparams"), |node| {
        let gather = Gather::of(node);
        single(move |context, inputs| gather.run(context, &inputs[0], &inputs[1], 0))
    });
    add(registrar, def("GatherV2", "Tparams").host_memory(&["axis"]), |node| {
        let gather = Gather::of(node);
        single(move |context, inputs| {
            gather.run(context, &inputs[0], &inputs[1], int("the axis", &inputs[2])?)
        })
    });
    add(registrar, def("ResourceGather", "dtype"), from_variable);
}

/// A variable that changes lives on the host, where it is cheaper to gather than to upload.
fn from_variable(node: &Prepare) -> Result<Compute> {
    let (gather, dtype) = (Gather::of(node), node.attr("dtype")?);
    let table = node.inputs[0].held().and_then(|held| held.constant());
    let Some(table) = table.filter(|table| table.dtype() == dtype && gather.batch_dims >= 0) else {
        bail!(Unimplemented, "the GPU gathers only from variables that do not change");
    };
    let table = node.upload(table)?;
    single(move |context, inputs| gather.run(context, &table, &inputs[1], gather.batch_dims))
}

struct Gather {
    /// By the time that a bad index is found, the host has moved on from the node.
    node: Arc<str>,
    batch_dims: i64,
}

impl Gather {
    fn of(Prepare { node, .. }: &Prepare) -> Self {
        let batch_dims = node.attr("batch_dims").unwrap_or(0);
        Self { node: format!("node {:?} ({})", node.name(), node.op()).into(), batch_dims }
    }

    fn run(
        &self,
        context: &dyn Context,
        table: &Tensor,
        indices: &Tensor,
        axis: i64,
    ) -> Result<Tensor> {
        let (axis, batch) = gather_axes(axis, self.batch_dims, table.rank(), indices.rank())?;
        let (shape, (shared, own)) = (table.shape(), indices.shape().split_at(batch));
        ensure!(shape.starts_with(shared), "params {shape:?} must start with the batch {shared:?}");
        let y =
            context.allocate(table.dtype(), &[&shape[..axis], own, &shape[axis + 1..]].concat())?;
        if y.is_empty() {
            return Ok(y);
        }
        let rows = shape[axis];
        require_at_most("an axis", rows, i32::MAX as usize)?;
        self.check(context, indices, rows)?;

        let [batch, planes, count, columns] =
            [shared, &shape[batch..axis], own, &shape[axis + 1..]].map(product_of);
        let table = Operand::shaped(table, &[batch, planes, 1, rows, columns]).joined_bits();
        let target = Operand::shaped(&y, &[batch, planes, count, columns]).joined_bits();
        Launch::new(Shader::Gather, &[batch, planes, count])
            .axis("rows", rows)
            .axis("columns", table.matrix()[1])
            .whole_axis("words", 1)
            .read("indices", Operand::shaped(indices, &[batch, 1, count]).bits(), &["words"])
            .read("table", table, &["rows", "columns"])
            .write(target, &["columns"])
            .run(context, |piece| piece.vectors("columns").div_ceil(THREADS))?;
        Ok(y)
    }

    fn check(&self, context: &dyn Context, indices: &Tensor, limit: usize) -> Result<()> {
        let gpu = Gpu::of(context)?;
        let binding = gpu.driver.limits.max_storage_buffer_binding_size as usize;
        let (count, most) = (indices.len(), (binding / 16).min(MAX_TURNS * THREADS));
        for first in (0..count).step_by(most) {
            let len = most.min(count - first);
            let part = Operand::shaped(indices, &[count]).narrow(0, first, len).bits();
            let verdict = Operand::of(&context.allocate(DType::U32, &[4])?);
            Launch::new(Shader::CheckIndices, &[])
                .whole_axis("positions", len)
                .whole_axis("words", part.matrix()[1])
                .whole_axis("verdict", 4)
                .parameter("limit", limit)
                .read("indices", part, &["positions", "words"])
                .write(verdict.clone(), &["verdict"])
                .run(context, |_| 1)?;
            let node = self.node.clone();
            gpu.queue.check_later(verdict.memory()?, move |[is_bad, position, low, high]| {
                let (at, index) =
                    (first + position as usize, i64::from(high) << 32 | i64::from(low));
                ensure!(
                    is_bad == 0,
                    "{node}: indices[{at}] = {index} is out of range: not in [0, {limit})"
                );
                Ok(())
            })?;
        }
        Ok(())
    }
}
