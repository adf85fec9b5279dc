//! Session options, and what a `ConfigProto` means to Tenon.

use std::time::Duration;

use tenon_abi::{CPU, Result, Toggle, ensure};
use tenon_c_types::{StatusOut, TF_Buffer, Text, guard, slice};
use tenon_formats::proto::optimizer_options::GlobalJitLevel;
use tenon_formats::proto::rewriter_config::Toggle as Wish;
use tenon_formats::proto::run_options::TraceLevel;
use tenon_formats::proto::{ConfigProto, Message, RewriterConfig, RunOptions};
use tenon_runtime::{Options, Passes, Runtime};

use super::decode;

/// The most CPU devices that a config may ask for.
const MAX_CPUS: usize = 1024;

#[derive(Default)]
pub struct TF_SessionOptions {
    pub target: String,
    pub config: Config,
}

#[derive(Clone, Default)]
pub struct Config(pub ConfigProto);

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        decode("ConfigProto", bytes).map(Self)
    }

    /// The most devices of a type that may be used, if the config says.
    pub fn device_limit(&self, device_type: &str) -> Option<usize> {
        self.0.device_count.get(device_type).map(|&count| count.max(0) as usize)
    }

    /// How many CPU devices there are. They share the machine's memory and threads.
    pub fn cpus(&self) -> Result<usize> {
        let cpus = self.device_limit(CPU).unwrap_or(1);
        ensure!((1..=MAX_CPUS).contains(&cpus), "device_count must give 1 to {MAX_CPUS} CPUs");
        Ok(cpus)
    }

    /// How long a run may take, unless its own options say.
    pub fn timeout(&self) -> Option<Duration> {
        timeout(self.0.operation_timeout_in_ms)
    }

    pub fn options(&self, runtime: &Runtime) -> Result<Options> {
        let mut options = Options::default();
        options.soft_placement = self.0.allow_soft_placement;
        options.threads = match self.0.intra_op_parallelism_threads {
            0 => None,
            threads => Some(threads.max(1) as usize),
        };
        let graph = self.0.graph_options.unwrap_or_default();
        options.passes = passes(&graph.rewrite_options.unwrap_or_default(), runtime);
        let level = graph.optimizer_options.unwrap_or_default().global_jit_level();
        if level != GlobalJitLevel::Default {
            let toggle = if level == GlobalJitLevel::Off { Toggle::Off } else { Toggle::On };
            options.passes = options.passes.with("auto_clustering", toggle);
        }
        Ok(options)
    }
}

/// None but a positive time is a limit.
pub fn timeout(milliseconds: i64) -> Option<Duration> {
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds.unsigned_abs()))
}

fn passes(rewriter: &RewriterConfig, runtime: &Runtime) -> Passes {
    if rewriter.disable_meta_optimizer {
        return Passes::none();
    }
    let wishes = runtime.passes().into_iter().map(|pass| {
        let wish = match pass.def.name.as_str() {
            "arithmetic_optimization" => rewriter.arithmetic_optimization(),
            "common_subgraph_elimination" => rewriter.common_subgraph_elimination(),
            "constant_folding" => rewriter.constant_folding(),
            "dependency_optimization" => rewriter.dependency_optimization(),
            "function_optimization" => rewriter.function_optimization(),
            "layout" => rewriter.layout_optimizer(),
            "loop_optimization" => rewriter.loop_optimization(),
            "model_pruning" if rewriter.disable_model_pruning => Wish::Off,
            "remapping" => rewriter.remapping(),
            "shape_optimization" => rewriter.shape_optimization(),
            _ if ["optimizers", "jit"].contains(&&*pass.plugin) => Wish::Default,
            _ if rewriter.use_plugin_optimizers() == Wish::Off => Wish::Off,
            _ => Wish::Default,
        };
        (pass, wish)
    });
    wishes.fold(Passes::default(), |passes, (pass, wish)| match wish {
        Wish::Default => passes,
        Wish::Off => passes.with(&pass.def.name, Toggle::Off),
        _ => passes.with(&pass.def.name, Toggle::On),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewSessionOptions() -> Box<TF_SessionOptions> {
    Box::default()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSessionOptions(_options: Option<Box<TF_SessionOptions>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetTarget(options: &mut TF_SessionOptions, target: Text) {
    options.target = target.lossy().into();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetConfig(
    options: &mut TF_SessionOptions,
    proto: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        options.config = Config::parse(unsafe { slice(proto, length) })?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateRunOptions(enable_full_trace: u8) -> Box<TF_Buffer> {
    let level = if enable_full_trace != 0 { TraceLevel::FullTrace } else { TraceLevel::NoTrace };
    let options = RunOptions { trace_level: level.into(), ..RunOptions::default() };
    Box::new(TF_Buffer::owning(options.encode_to_vec()))
}
