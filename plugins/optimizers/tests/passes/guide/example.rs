use tenon_abi::{Graph, Node, PassDef, Registrar, Result};
use tenon_patterns::{Pattern, rewrite};

pub fn register(registrar: &mut Registrar) -> Result<()> {
    let pass = PassDef::new("use_log_softmax", "fuses the logarithm of a softmax");
    registrar.optimizer(pass.after_placement().order(400).off_by_default(), use_log_softmax);
    Ok(())
}

fn use_log_softmax(graph: &mut dyn Graph) -> Result<()> {
    let short = Pattern::new("Log(Softmax(x))")?;
    let long = Pattern::new("Log(RealDiv(e@Exp(x), total@Sum(e, -1)))")?;
    rewrite(graph, |site| {
        let found = short.find(site).or_else(|| {
            let found = long.find(site)?;
            site.source(found["total"])?.attr::<bool>("keep_dims").ok()?.then_some(found)
        })?;
        site.add_if_supported(Node::new("LogSoftmax", &[found["x"]]))
    })
}
