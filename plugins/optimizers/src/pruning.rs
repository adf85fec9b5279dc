//! `model_pruning`: removes nodes that only pass values on. The host drops what then has no use.

use tenon_abi::{Dim, Graph, Output, PartialShape, Result};
use tenon_patterns::Site;

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    crate::apply_rules(graph, &[passed_on])
}

fn passed_on(site: &Site) -> Option<Output> {
    let input = *site.node.inputs().get(site.value.index as usize)?;
    let passes = match site.node.op() {
        "Identity" | "IdentityN" | "StopGradient" | "PreventGradient" | "Snapshot" => true,
        // One that is fed is an `_Arg` by now.
        "PlaceholderWithDefault" => true,
        "EnsureShape" => {
            let asserted: PartialShape = site.node.attr("shape").ok()?;
            let holds =
                |(asserted, dim): (&Dim, &Dim)| asserted.size().is_none() || asserted == dim;
            let (asserted, dims) = (asserted.dims()?, site.dims(input)?);
            asserted.len() == dims.len() && asserted.iter().zip(dims).all(holds)
        }
        _ => false,
    };
    (passes && site.dtype(input) == site.dtype(site.value)).then_some(input)
}
