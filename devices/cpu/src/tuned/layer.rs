//! What dense and convolution kernels share: weights packed once, and the bias, residual and
//! activation that follow the product.

use tenon_abi::{Context, DType, Prepare, Result, Tensor, ensure};
use tenon_cpu_math::{Activation, Binary, Cpu, Epilogue, OutOfMemory, Residual, Step, Unary};

use super::elementwise::{activation, evaluate};
use crate::backend::Backend;

/// Packs input `index` if it is a constant, and then lets the host free it.
pub(super) fn pack_constant<T>(
    node: &mut Prepare,
    index: usize,
    pack: impl FnOnce(&dyn Context, &Tensor) -> Result<T>,
) -> Result<Option<T>> {
    let Some(weights) = node.constant(index) else { return Ok(None) };
    let packed = pack(&**node, weights)?;
    weights.evict();
    node.release(index);
    Ok(Some(packed))
}

/// Writes a product, with an epilogue, to an output.
type Product<'a> = dyn Fn(&mut Cpu, &Epilogue, &mut [f32]) -> Result<(), OutOfMemory> + 'a;

/// A product's attributes. The standard ops have none of them.
pub(super) struct Layer {
    pub(super) backend: Backend,
    activation: Activation,
    scales: Vec<f32>,
}

impl Layer {
    pub(super) fn of(node: &Prepare) -> Result<Self> {
        let fused = node.node.op().starts_with("_Tenon");
        let name = if fused { node.attr("activation")? } else { "Identity".to_owned() };
        let scales = if fused { node.attr("scales").unwrap_or_default() } else { Vec::new() };
        Ok(Layer {
            backend: Backend::of(&**node)?,
            activation: activation(node.node, &name)?,
            scales,
        })
    }

    /// What the weights of each output channel are to be multiplied by, if anything.
    pub(super) fn scales(&self, channels: usize) -> Result<Option<&[f32]>> {
        let count = self.scales.len();
        ensure!(
            count == 0 || count == channels,
            "there are {count} scales for {channels} channels"
        );
        Ok((count > 0).then_some(&self.scales))
    }

    /// Computes a product of `shape`, adds `terms` (a bias, then residuals) and activates the sum.
    pub(super) fn run(
        &self,
        context: &dyn Context,
        shape: &[usize],
        terms: &mut [Tensor],
        product: &Product,
    ) -> Result<Tensor> {
        let fused_shapes = [&shape[shape.len() - 1..], shape];
        if terms.len() > 2
            || terms.iter().zip(fused_shapes).any(|(term, shape)| term.shape() != shape)
        {
            return self.run_unfused(context, shape, terms, product);
        }
        let (bias, residual) = terms.split_at_mut(terms.len().min(1));
        let (mut output, residual) = match residual {
            [residual] if residual.is_unique() => (std::mem::take(residual), Residual::Output),
            [residual] => {
                (context.allocate(DType::F32, shape)?, Residual::Values(residual.as_slice()?))
            }
            _ => (context.allocate(DType::F32, shape)?, Residual::None),
        };
        let bias = bias.first().map(Tensor::as_slice).transpose()?;
        let (epilogue, values) =
            (Epilogue { bias, residual, activation: self.activation }, output.as_mut_slice()?);
        if !values.is_empty() {
            self.backend.run(context, |cpu| product(cpu, &epilogue, values))?;
        }
        Ok(output)
    }

    /// For terms that broadcast in other ways.
    fn run_unfused(
        &self,
        context: &dyn Context,
        shape: &[usize],
        terms: &mut [Tensor],
        product: &Product,
    ) -> Result<Tensor> {
        let plain = Layer { activation: Activation::Identity, scales: Vec::new(), ..*self };
        let mut sum = plain.run(context, shape, &mut [], product)?;
        let steps =
            [Step::Binary(Binary::Add, 0, 1), Step::Unary(Unary::Activation(self.activation), 2)];
        let count = terms.len();
        for (index, term) in terms.iter_mut().enumerate() {
            let steps = if index + 1 == count { &steps[..] } else { &steps[..1] };
            sum = evaluate(self.backend, context, steps, &mut [sum, std::mem::take(term)])?;
        }
        Ok(sum)
    }
}
