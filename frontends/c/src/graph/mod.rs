//! Graphs and the sessions that run them: `c_api.h`, and its part of `c_api_experimental.h`.
//!
//! A `TF_Graph` is a list of checked `NodeDef`s (`store`). A session hands the new ones to the
//! runtime whenever a run asks for something that it has not compiled yet.

mod api_def;
mod checkpoint;
mod config;
mod constant;
mod deprecated;
mod description;
mod devices;
mod edit;
mod extract;
mod function;
mod get_attr;
mod gradients;
mod handles;
mod import;
mod import_options;
mod infer;
mod inspect;
mod loops;
mod partial;
mod queries;
mod run;
mod session;
mod set_attr;
mod shapes;
mod signature;
mod store;

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{Result, status};
use tenon_formats::proto::Message;

pub use self::config::{Config, TF_SessionOptions};
pub use self::description::{
    TF_AddInput, TF_AddInputList, TF_FinishOperation, TF_NewOperation, TF_OperationDescription,
};
pub use self::devices::TF_DeviceList;
pub use self::extract::TF_GraphToFunction;
pub use self::function::{TF_Function, TF_GraphCopyFunction};
pub use self::handles::{TF_Graph, TF_GraphOperationByName, TF_NewGraph, TF_Output};
pub use self::inspect::{TF_OperationNumOutputs, TF_OperationOutputType};
pub use self::run::{deliver, node_stats};

/// Locks a mutex whose data stays consistent even if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads a caller's message, which errors call `name`.
pub fn decode<M: Message + Default>(name: &str, bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|error| status!(InvalidArgument, "Unparseable {name}: {error}"))
}

/// Writes as many items as fit into a caller's array, and says how many that was.
///
/// # Safety
///
/// `array` must be null or have room for `room` items.
unsafe fn fill<T>(array: *mut T, room: c_int, items: impl IntoIterator<Item = T>) -> c_int {
    // SAFETY: the caller's promise.
    let slots = unsafe { tenon_c_types::slice_mut(array.cast::<std::mem::MaybeUninit<T>>(), room) };
    slots.iter_mut().zip(items).fold(0, |count, (slot, item)| {
        slot.write(item);
        count + 1
    })
}
