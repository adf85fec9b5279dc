//! `grappler.h`: an optimizer that takes a GraphDef and returns another.

mod export;
pub mod fused;
mod import;
mod item;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tenon_abi::{Graph, Host, Optimizer, PassDef, Registrar, Result, Toggle, ensure};
use tenon_c_types::{TF_Buffer, TF_Status, Text};
use tenon_formats::proto::{GraphDef, Message};

use self::export::Exported;
pub use self::export::node_def;
use self::item::TF_GrapplerItem;
use crate::catalog::decode;
use crate::strings::required_text;
use crate::table::{Form, Handle, Head, required, tables};
use crate::{host, lock};

const VERSION: [i32; 3] = [0, 0, 1];

/// After placement, and before `remapping` makes Tenon's fused ops.
const ORDER: i32 = 400;

/// For each field of `TP_OptimizerConfigs`, Tenon's pass for that work, if it has one.
const PASSES: [Option<&str>; 19] = [
    Some("model_pruning"),
    None, // implementation_selector
    Some("function_optimization"),
    Some("common_subgraph_elimination"),
    Some("arithmetic_optimization"),
    None, // debug_stripper
    Some("constant_folding"),
    Some("shape_optimization"),
    None, // auto_mixed_precision
    None, // auto_mixed_precision_onednn_bfloat16
    None, // auto_mixed_precision_mkl
    None, // pin_to_host_optimization
    Some("layout"),
    Some("remapping"),
    Some("loop_optimization"),
    Some("dependency_optimization"),
    None, // auto_parallel
    None, // memory_optimization
    None, // scoped_allocator_optimization
];

type Init = extern "C" fn(Form<TP_OptimizerRegistrationParams>, &mut TF_Status);
type Optimize = extern "C" fn(Handle, &TF_Buffer, &TF_GrapplerItem, &mut TF_Buffer, &mut TF_Status);

tables! {
    struct TP_OptimizerRegistrationParams {
        head: Head,
        version: [i32; 3],
        device_type: Text<'static>,
        optimizer_configs: *mut TP_OptimizerConfigs,
        optimizer: *mut TP_Optimizer,
    }

    struct TP_OptimizerConfigs {
        head: Head,
        wishes: [u32; PASSES.len()],
    }

    struct TP_Optimizer {
        head: Head,
        create_func: Option<extern "C" fn() -> Handle>,
        optimize_func: Option<Optimize>,
        destroy_func: Option<extern "C" fn(Handle)>,
    }
}

pub struct GraphOptimizer {
    device_type: String,
    recommendations: Vec<(&'static str, Toggle)>,
    create: Option<extern "C" fn() -> Handle>,
    optimize: Optimize,
    destroy: Option<extern "C" fn(Handle)>,
    /// Real optimizers keep their working state in globals.
    one_at_a_time: Mutex<()>,
}

impl GraphOptimizer {
    pub fn new(init: Init) -> Result<Self> {
        let (configs, optimizer) = (Form::blank(), Form::blank());
        let params = Form::new(|params: &mut TP_OptimizerRegistrationParams| {
            params.version = VERSION;
            (params.optimizer_configs, params.optimizer) = (configs.as_ptr(), optimizer.as_ptr());
        });
        TF_Status::check(|status| init(params, status))?;
        let (params, optimizer) = (params.filled()?, optimizer.filled()?);
        let major = params.version[0];
        ensure!(major == VERSION[0], "its major_version is {major}, and Tenon's {}", VERSION[0]);
        let field = "TP_OptimizerRegistrationParams.device_type";
        Ok(Self {
            device_type: required_text(params.device_type, field)?,
            recommendations: recommendations(configs.filled()?.wishes),
            create: optimizer.create_func,
            optimize: required!(optimizer.optimize_func)?,
            destroy: optimizer.destroy_func,
            one_at_a_time: Mutex::default(),
        })
    }

    pub fn register(self: &Arc<Self>, registrar: &mut Registrar, library: &Path) {
        let def = PassDef::new(&pass_name(library), "an optimizer written for TensorFlow");
        let pass = Pass { optimizer: self.clone(), host: registrar.host().into() };
        registrar.optimizer(def.for_device(&self.device_type).order(ORDER), pass);
        for &(pass, toggle) in &self.recommendations {
            registrar.recommend(pass, toggle);
        }
    }

    fn call(&self, graph: &GraphDef, item: &TF_GrapplerItem) -> Result<GraphDef> {
        let _turn = lock(&self.one_at_a_time);
        let (mut given, mut returned) =
            (TF_Buffer::owning(graph.encode_to_vec()), TF_Buffer::default());
        let state = self.create.map_or(Handle::NULL, |create| create());
        let outcome =
            TF_Status::check(|status| (self.optimize)(state, &given, item, &mut returned, status));
        let graph = outcome.and_then(|()| {
            decode(returned.bytes(), "GraphDef").map_err(|error| error.context("its result"))
        });
        returned.clear();
        given.clear();
        self.destroy.inspect(|destroy| destroy(state));
        graph
    }
}

fn recommendations(wishes: [u32; PASSES.len()]) -> Vec<(&'static str, Toggle)> {
    const OFF: u32 = 1;
    const ON: u32 = 2;
    let recommend = |(pass, wish): (Option<&'static str>, u32)| match (pass?, wish) {
        // That field is `disable_model_pruning`.
        (pass @ "model_pruning", ON) => Some((pass, Toggle::Off)),
        (pass @ "model_pruning", OFF) => Some((pass, Toggle::On)),
        (pass, ON) => Some((pass, Toggle::On)),
        (pass, OFF) => Some((pass, Toggle::Off)),
        _ => None,
    };
    PASSES.into_iter().zip(wishes).filter_map(recommend).collect()
}

/// The file's name, as far as a pass may have it: `libitex_cpu.so` gives `itex_cpu`.
fn pass_name(library: &Path) -> String {
    let file = library.file_name().unwrap_or_default().to_string_lossy();
    let stem = file.strip_prefix("lib").unwrap_or(&file).split('.').next().unwrap_or_default();
    let name = stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if starts_well { name } else { format!("pass{name}") }
}

struct Pass {
    optimizer: Arc<GraphOptimizer>,
    /// Unlike the one that each call is lent, the optimizer's threads can keep this.
    host: Arc<dyn Host>,
}

impl Optimizer for Pass {
    fn optimize(&self, graph: &mut dyn Graph, host: &dyn Host) -> Result<()> {
        let known: HashSet<String> = host.ops()?.into_iter().collect();
        if !graph.nodes().into_iter().all(|id| known.contains(graph[id].op())) {
            // TensorFlow never shows such a graph, and the host is about to refuse it.
            return Ok(());
        }
        export::expand_own_ops(graph)?;
        let exported = Exported::new(graph);
        let item = TF_GrapplerItem::new(graph, &exported);
        let rewritten =
            host::during(&self.host, || self.optimizer.call(&exported.graph_def, &item))?;
        import::apply(graph, host, &exported, &rewritten)
    }
}
