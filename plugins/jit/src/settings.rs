//! The plugin's settings, which are TensorFlow's controls.

use tenon_abi::{FromAttr, Host, Registrar, Result, status};

pub struct Settings {
    pub auto: i64,
    pub cpu_global_jit: bool,
    pub min_cluster_size: usize,
    pub lazy: bool,
    pub constant_folding: bool,
    pub cache_size: usize,
}

impl Settings {
    pub fn declare(registrar: &mut Registrar) {
        let auto = "Compile whatever can be: 1 always, -1 never, 0 if the session asks for it";
        registrar.setting("auto", auto, 0);
        registrar.setting("cpu_global_jit", "Whether jit.auto takes the CPU's nodes too", false);
        registrar.setting("min_cluster_size", "The fewest nodes that jit.auto compiles", 4);
        registrar.setting("lazy", "Whether jit.auto waits until a shape recurs", true);
        registrar.setting("constant_folding", "Whether a cluster is folded first", true);
        registrar.setting("cache_size", "How many executables a cluster keeps", 32);
    }

    pub fn read(host: &dyn Host) -> Result<Self> {
        Ok(Self {
            auto: read(host, "jit.auto")?,
            cpu_global_jit: read(host, "jit.cpu_global_jit")?,
            min_cluster_size: count(host, "jit.min_cluster_size")?,
            lazy: read(host, "jit.lazy")?,
            constant_folding: read(host, "jit.constant_folding")?,
            cache_size: count(host, "jit.cache_size")?,
        })
    }
}

fn read<T: FromAttr>(host: &dyn Host, name: &str) -> Result<T> {
    host.setting(name)?.get().ok_or_else(|| status!(Internal, "{name} has changed its type"))
}

fn count(host: &dyn Host, name: &str) -> Result<usize> {
    Ok(usize::try_from(read::<i64>(host, name)?).unwrap_or(0).max(1))
}
