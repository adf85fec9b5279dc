//! TensorFlow's controls of XLA, which are the settings of the plugin `jit`.

use std::ffi::{c_int, c_uint};

use tenon_abi::{CPU, FromAttr, Result, status};
use tenon_c_types::{TF_Buffer, Text, catch};
use tenon_formats::proto::optimizer_options::GlobalJitLevel;
use tenon_formats::proto::{GpuOptions, Message};

use crate::graph::TF_SessionOptions;
use crate::runtime;

/// These functions have no status, so a failure is logged.
fn logged<T: Default>(body: impl FnOnce() -> Result<T>) -> T {
    catch(body).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

fn get<T: FromAttr + Default>(name: &str) -> T {
    logged(|| Ok(runtime()?.host().setting(name)?.get().unwrap_or_default()))
}

fn set(name: &str, value: impl ToString) {
    logged(|| runtime()?.set(name, &value.to_string()));
}

/// Sets a flag, and returns what it was.
fn swap(name: &str, enable: u8) -> u8 {
    let before: bool = get(name);
    set(name, enable != 0);
    before.into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_EnableXLACompilation(options: &mut TF_SessionOptions, enable: u8) {
    let graph = options.config.0.graph_options.get_or_insert_default();
    let level = if enable != 0 { GlobalJitLevel::On1 } else { GlobalJitLevel::Off };
    graph.optimizer_options.get_or_insert_default().set_global_jit_level(level);
    if enable != 0 {
        // As in TensorFlow, this also changes the whole process.
        set("jit.cpu_global_jit", true);
        set("jit.min_cluster_size", 1);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateConfig(
    enable_xla: u8,
    allow_growth: u8,
    cpus: c_uint,
) -> Box<TF_Buffer> {
    let mut options = TF_SessionOptions::default();
    TF_EnableXLACompilation(&mut options, enable_xla);
    let mut config = options.config.0;
    config.gpu_options = Some(GpuOptions { allow_growth: allow_growth != 0 });
    config.device_count.insert(CPU.to_owned(), cpus.try_into().unwrap_or(i32::MAX));
    Box::new(TF_Buffer::owning(config.encode_to_vec()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaEnableLazyCompilation(enable: u8) -> u8 {
    swap("jit.lazy", enable)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetTfXlaCpuGlobalJit(enable: u8) -> u8 {
    swap("jit.cpu_global_jit", enable)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaAutoJitMode(mode: Text) {
    logged(|| {
        let mode = mode.to_str()?;
        let level = mode.strip_prefix("single-gpu(").and_then(|rest| rest.strip_suffix(')'));
        let level = if mode == "fusible" { Ok(1) } else { level.unwrap_or(mode).parse::<i32>() };
        let refusal = |_| status!(InvalidArgument, "{mode:?} is no auto JIT mode: try -1, 0 or 1");
        set("jit.auto", level.map_err(refusal)?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetXlaAutoJitEnabled() -> u8 {
    (get::<i64>("jit.auto") > 0).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaMinClusterSize(size: c_int) {
    set("jit.min_cluster_size", size);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetXlaConstantFoldingDisabled() -> u8 {
    (!get::<bool>("jit.constant_folding")).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaConstantFoldingDisabled(disabled: u8) {
    set("jit.constant_folding", disabled == 0);
}
