//! The contract between Tenon and its plugins, and all that a plugin depends on.
//!
//! A plugin is a crate with `crate-type = ["rlib", "cdylib"]` and one function, which registers
//! any number of [`Op`]s, [`Kernel`]s, [`Device`]s, [`Optimizer`]s and [`FileSystem`]s. The same
//! crate can be linked into a program or loaded by it at run time.
//!
//! ```
//! #![forbid(unsafe_code)]
//! use tenon_abi::{CPU, Call, DType, KernelDef, Op, Registrar, Result, export_plugin};
//!
//! fn register(registrar: &mut Registrar) -> Result<()> {
//!     registrar.op(Op::new("Twice(x: float) -> (y: float)").shape(|op| op.same_shape_as(0)));
//!     registrar.function_kernel(KernelDef::new("Twice", CPU), twice);
//!     Ok(())
//! }
//!
//! fn twice(call: &mut Call) -> Result<()> {
//!     let [x] = call.take_inputs()?;
//!     let mut y = call.allocate(DType::F32, x.shape())?;
//!     for (y, x) in y.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?) {
//!         *y = 2.0 * x;
//!     }
//!     call.set_output(0, y)
//! }
//!
//! export_plugin!(register);
//! # fn main() {}
//! ```
//!
//! Both sides write ordinary traits; the private `boundary` module carries calls between
//! libraries and turns a panic on the far side into an error. Traits grow only at the end, and
//! only by methods with defaults. Structs and enums that cross the boundary are frozen.

// abi_stable's derive macro implements traits inside constants.
#![allow(non_local_definitions)]

#[macro_use]
mod status;
#[macro_use]
mod boundary;

mod attr;
mod buffer;
mod bytes;
mod cluster;
mod compiler;
mod context;
mod custom;
mod device;
mod dtype;
mod filesystem;
mod gradient;
mod graph;
mod info;
mod kernel;
mod node;
mod object;
mod op;
mod optimizer;
mod plugin;
mod service;
mod shape;
mod tensor;

pub use attr::{Attr, Attrs, FromAttr, FunctionRef, Values};
pub use boundary::header::{Header, SYMBOL_PREFIX, VERSION};
pub use buffer::{Buffer, Recycler, Storage};
pub use bytes::Bytes;
pub use cluster::{Connection, Connector};
pub use compiler::{ANY_COMPILER, Compiler};
pub use context::{Context, Host, Level, Task, Update};
pub use custom::{CustomDevice, CustomPlatform, Dispatcher, Pending, Started};
pub use device::{ANY_DEVICE, CPU, Device, Platform};
pub use dtype::{DType, Element};
pub use filesystem::{Entry, FileSystem, Progress, Reader, Stat, Writer};
pub use gradient::Gradient;
pub use graph::{Edit, Graph, Patch, Use};
pub use info::{Dim, DimOp, PartialShape, Symbols, TensorInfo};
pub use kernel::{Call, Constraint, Kernel, KernelDef, KernelFactory, Prepare};
pub use node::{Function, Node, NodeId, Output};
pub use object::Object;
pub use op::{Effect, Expand, Infer, Op, OpDef, OpRules};
pub use optimizer::{Optimizer, PassDef, Stage, Toggle};
pub use plugin::{Adapter, Registrar, Registry};
pub use service::{Engine, Server, Service};
pub use shape::{MAX_RANK, Shape};
pub use status::{Code, Result, Status};
pub use tensor::Tensor;

pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};

#[doc(hidden)]
pub use inventory;
