//! What the fuzzer runs. Each function takes any bytes, and may fail in any way but a panic, an
//! abort, a hang or running out of memory. `README.md` says how to run them.

mod arrays;
mod attributes;
mod checkpoints;
mod graphs;
mod kernels;
mod paths;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use tenon_abi::{FileSystem, Result};
use tenon_runtime::{Options, Runtime};
use {tenon_cpu as _, tenon_data as _, tenon_ops as _, tenon_optimizers as _, tenon_ram as _};

pub use self::arrays::arrays;
pub use self::attributes::attributes;
pub use self::checkpoints::checkpoints;
pub use self::graphs::graphs;
pub use self::kernels::kernels;
pub use self::paths::paths;

/// It has no filesystem but `ram://`, so that no input can reach a real file.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(runtime);

fn runtime() -> Runtime {
    Runtime::builder().threads(1).build().expect("the linked plugins register")
}

/// Sets up for the fuzzer, whose own panic hook would abort on what a plugin's guard catches.
pub fn start() {
    LazyLock::force(&RUNTIME);
}

fn files() -> &'static dyn FileSystem {
    &**RUNTIME.files()
}

fn limits() -> Options {
    let mut options = Options::default();
    options.timeout = Some(Duration::from_millis(100));
    options.max_memory = Some(16 << 20);
    options
}

/// A file of the repository.
fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The value, if there is one. A panic that the boundary turned into an error is a panic again.
fn survive<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.message().contains(" panicked at "), "{error}")).ok()
}
