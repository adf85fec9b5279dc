//! Runs TensorFlow models, with no TensorFlow.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let model = tenon::load("examples/digits/saved_model")?;
//! println!("{:?}", model.signatures().keys());
//! let image = tenon::read_npy("examples/digits/digit.npy")?;
//! let outputs = model.run(&[("image", image)])?;
//! println!("{:?}", outputs["probabilities"].as_slice::<f32>()?);
//! # Ok::<(), tenon::Status>(())
//! ```
//!
//! This crate links in the standard plugins. The functions here share one [`runtime`]; to choose
//! threads, plugins or a device, build your own and call [`Model::load`].
//!
//! ```no_run
//! let runtime = tenon::Runtime::builder().threads(2).plugin("libtenon_gpu.so").build()?;
//! let mut options = tenon::Options::default();
//! options.device = "gpu:0".parse()?;
//! let model = tenon::Model::load(&runtime, "gs://bucket/model", &options)?;
//! # Ok::<(), tenon::Status>(())
//! ```
//!
//! [`eager`] runs ops one at a time, traces and differentiates them, and [`train`] has optimizers
//! and checkpoints. The types that describe plugins and what they register are in the crates
//! `tenon-runtime` and `tenon-abi`.
#![forbid(unsafe_code)]

pub mod train;

use once_cell::sync::OnceCell;
use tenon_formats::npy;
use tenon_runtime::log::public_error;
// Naming a plugin's crate is what links it in.
use {tenon_cpu as _, tenon_data as _, tenon_ops as _, tenon_optimizers as _};
#[cfg(feature = "network")]
use {tenon_gcs as _, tenon_http as _};
use {tenon_local as _, tenon_parallel as _, tenon_ram as _};

pub use tenon_abi::{
    Bytes, Code, Complex32, Complex64, DType, Dim, Element, FileSystem, Node, PartialShape, Result,
    Shape, Status, Tensor, TensorInfo, Toggle, bf16, f16,
};
pub use tenon_formats::graph::GraphFile;
pub use tenon_formats::saved_model::TensorSpec;
pub use tenon_runtime::{
    Callable, Cancellation, Cluster, DeviceName, Model, NodeReport, NodeTiming, Options, Outputs,
    Passes, Runtime, RuntimeBuilder, Session, Signature, TaskName, default_search_path, dlpack,
    eager,
};

/// The runtime that this crate's functions share: the standard plugins, those on the
/// [search path](default_search_path), and a thread for each core.
pub fn runtime() -> Result<&'static Runtime> {
    static SHARED: OnceCell<Runtime> = OnceCell::new();
    SHARED.get_or_try_init(|| Runtime::builder().search_path(default_search_path()).build())
}

/// Loads a SavedModel or a frozen graph from a path or URI, to run on the CPU.
pub fn load(uri: &str) -> Result<Model> {
    Model::load(runtime()?, uri, &Options::default())
}

/// Reads a NumPy `.npy` file from a path or URI.
pub fn read_npy(uri: &str) -> Result<Tensor> {
    // A copy, so that the tensor outlives any later change to the file.
    let file = tenon_abi::Buffer::from_storage(
        runtime()?.files().map(uri).map_err(public_error)?.bytes().to_vec(),
    );
    npy::read(file).map_err(|error| public_error(error.context(uri)))
}

/// Writes a NumPy `.npy` file to a path or URI.
pub fn write_npy(uri: &str, tensor: &Tensor) -> Result<()> {
    let files: &dyn FileSystem = &**runtime()?.files();
    files.write(uri, &npy::write(tensor)?).map_err(public_error)
}
