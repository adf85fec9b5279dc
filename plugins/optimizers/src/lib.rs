//! Tenon's graph passes, named as Grappler's are. `docs/optimizers.md` says what each does.
#![forbid(unsafe_code)]

mod arithmetic;
mod dependency;
mod duplicates;
mod einsum;
mod folding;
mod inlining;
mod layout;
mod loops;
mod pruning;
mod remapping;
mod shapes;
mod transposes;
mod views;

use tenon_abi::{Graph, Output, PassDef, Registrar, Result, export_plugin};
use tenon_patterns::{Site, rewrite};

type Pass = fn(&mut dyn Graph) -> Result<()>;
type Rule = fn(&Site) -> Option<Output>;

const BEFORE_PLACEMENT: [(&str, &str, Pass); 8] = [
    ("constant_folding", "computes constants and frozen variables once", folding::run),
    ("dependency_optimization", "removes control edges that order nothing", dependency::run),
    ("model_pruning", "removes nodes that only pass values on", pruning::run),
    ("shape_optimization", "computes each dimension once, and merges reshapes", shapes::run),
    ("arithmetic_optimization", "simplifies arithmetic", arithmetic::run),
    ("layout", "moves to NHWC, and cancels transposes and padding", layout::run),
    ("common_subgraph_elimination", "computes equal nodes once", duplicates::run),
    ("loop_optimization", "moves work out of loops, and drops dead branches", loops::run),
];

fn register(registrar: &mut Registrar) -> Result<()> {
    let inlining =
        PassDef::new("function_optimization", "inlines calls, and branches on constants");
    registrar.optimizer(inlining.order(100), inlining::Inlining);
    for (order, (name, summary, pass)) in (200..).step_by(100).zip(BEFORE_PLACEMENT) {
        registrar.optimizer(PassDef::new(name, summary).order(order), pass);
    }
    let remapping = PassDef::new("remapping", "fuses ops where their device has the fused kernel");
    registrar.optimizer(remapping.after_placement().order(500), remapping::run);
    Ok(())
}

export_plugin!(register);

/// One sweep, in which the first rule that fits a value rewrites it. What the rules add is folded.
fn apply_rules(graph: &mut dyn Graph, rules: &[Rule]) -> Result<()> {
    rewrite_and_fold(graph, &|site| rules.iter().find_map(|rule| rule(site)))
}

fn rewrite_and_fold(graph: &mut dyn Graph, rule: &dyn Fn(&Site) -> Option<Output>) -> Result<()> {
    let (first_added, mut folder) = (graph.patch().next_id(), folding::Folder::default());
    rewrite(graph, |site| {
        (site.value.node >= first_added).then(|| folder.fold(site)).flatten().or_else(|| rule(site))
    })
}
