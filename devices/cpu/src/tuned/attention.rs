//! Fused attention.

use tenon_abi::{Call, Context, DType, Prepare, Registrar, Result, Shape, Tensor, bail, ensure};
use tenon_cpu_math::{Attention, Mask};
use tenon_geometry::broadcast;

use super::def;
use super::elementwise::broadcast_to;
use super::window::four_dims;
use crate::backend::Backend;

pub(super) fn register(registrar: &mut Registrar) {
    registrar.kernel(def("_TenonAttention"), prepare);
}

fn prepare(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let (backend, scale) = (Backend::of(&**node)?, node.attr("scale")?);
    let (masks, gates): (usize, usize) = (node.attr("num_masks")?, node.attr("num_gates")?);
    if masks > 1 || gates > 1 {
        bail!(Unimplemented, "there is more than one mask or gate");
    }
    Ok(move |call: &mut Call| {
        let (inputs, terms) = (call.take_inputs()?, call.take_rest());
        let (mask, gate) = terms.split_at_mut(masks);
        let terms = [gate, mask].map(|term| term.first_mut().map(std::mem::take));
        let output = attend(backend, &**call, scale, inputs, terms)?;
        call.set_output(0, output)
    })
}

fn attend(
    backend: Backend,
    context: &dyn Context,
    scale: f32,
    [query, key, value]: [Tensor; 3],
    mut terms: [Option<Tensor>; 2],
) -> Result<Tensor> {
    let (q, k, v) = (
        four_dims("the query", &query)?,
        four_dims("the key", &key)?,
        four_dims("the value", &value)?,
    );
    let (depth, value_depth) = (q[3], v[3]);
    let mut scores = broadcast(&[q[0], q[2], q[1], 1], &[k[0], k[2], 1, k[1]])?;
    for term in terms.iter().flatten() {
        scores = broadcast(&scores, term.shape())?;
    }
    let [batch, heads, queries, keys] = *broadcast(&scores, &[v[0], v[2], 1, 1])? else {
        bail!(
            InvalidArgument,
            "a mask must have at most 4 dimensions, but gives scores of {scores:?}"
        );
    };
    ensure!(
        k[3] == depth && v[1] == keys,
        "the query {q:?}, the key {k:?} and the value {v:?} do not fit"
    );

    let full = |tensor, positions, depth| {
        broadcast_to(backend, context, tensor, &[batch, positions, heads, depth])
    };
    let (query, key, value) =
        (full(query, queries, depth)?, full(key, keys, depth)?, full(value, keys, value_depth)?);
    for term in terms.iter_mut().flatten() {
        let whole_rows = broadcast(term.shape(), &[keys])?;
        *term = broadcast_to(backend, context, std::mem::take(term), &whole_rows)?;
    }
    let [gate, mask] = terms.each_ref().map(|term| term.as_ref().map(as_mask).transpose());
    let (terms, inputs) = ([gate?, mask?], [query.as_slice()?, key.as_slice()?, value.as_slice()?]);
    let sizes = Attention { batch, heads, queries, keys, depth, value_depth, scale };
    let mut output = context.allocate(DType::F32, &[batch, queries, heads, value_depth])?;
    let values = output.as_mut_slice()?;
    backend.run(context, |cpu| cpu.attention(&sizes, inputs, terms, values))?;
    Ok(output)
}

/// A tensor of rank 4 or less, whose last axis is the keys'.
fn as_mask(term: &Tensor) -> Result<Mask<'_>> {
    let dims: Shape =
        std::iter::repeat_n(&1, 4 - term.rank()).chain(term.shape()).copied().collect();
    let strides =
        [0, 1, 2].map(|axis| if dims[axis] == 1 { 0 } else { dims[axis + 1..].iter().product() });
    Ok(Mask { values: term.as_slice()?, strides })
}
