//! Finds clusters of nodes that a compiling device accepts, and compiles each for the shapes that
//! it meets. It knows no compiler; `docs/jit.md` is its manual.
#![forbid(unsafe_code)]

mod admission;
mod candidates;
mod kernel;
mod outline;
mod partition;
mod settings;
mod weights;

use tenon_abi::{
    ANY_COMPILER, Graph, Host, Infer, KernelDef, Op, Optimizer, PartialShape, PassDef, Registrar,
    Result, export_plugin,
};

use self::settings::Settings;

/// The op of a cluster. Its function takes `args` and then `fixed`, whose values are compiled in.
const CLUSTER: &str = "_TenonCluster";

fn register(registrar: &mut Registrar) -> Result<()> {
    Settings::declare(registrar);
    registrar.op(Op::new(&format!("{CLUSTER}(args: Targs, fixed: Tfixed) -> (results: Tresults)"))
        .attrs("Targs: list(type) >= 0; Tfixed: list(type) >= 0; Tresults: list(type) >= 0")
        .attrs("f: func; shapes: list(shape); optional: bool")
        .shape(declared_shapes));
    registrar
        .kernel(KernelDef::new(CLUSTER, ANY_COMPILER).host_memory(&["fixed"]), kernel::prepare);
    let auto = PassDef::new("auto_clustering", "compiles whatever can be: the global JIT level");
    registrar.optimizer(auto.clustering().order(100).off_by_default(), Clustering { asked: true });
    let placed = PassDef::new("clustering", "compiles the nodes that are on a compiling device");
    registrar.optimizer(placed.clustering().order(200), Clustering { asked: false });
    Ok(())
}

export_plugin!(register);

fn declared_shapes(op: &mut Infer) -> Result<()> {
    let shapes: Vec<PartialShape> = op.attr("shapes")?;
    op.outputs.iter_mut().zip(shapes).for_each(|(output, shape)| output.shape = shape);
    Ok(())
}

struct Clustering {
    /// Whether the session asks for nodes to be compiled wherever they are.
    asked: bool,
}

impl Optimizer for Clustering {
    fn optimize(&self, graph: &mut dyn Graph, host: &dyn Host) -> Result<()> {
        let settings = Settings::read(host)?;
        // Where the setting overrules the session, the other pass does all that there is to do.
        if self.asked && settings.auto != 0 {
            return Ok(());
        }
        let auto = self.asked || settings.auto > 0;
        let mut candidates = candidates::find(graph, host, &settings, auto)?;
        for members in partition::partition(graph, &mut candidates) {
            outline::replace(graph, &members, &candidates, &settings)?;
        }
        Ok(())
    }
}
