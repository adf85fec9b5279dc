//! Resources whose handles are plain strings, as those of the second version of TF1's arrays are.

use std::sync::{Mutex, PoisonError};

use tenon_abi::{Bytes, Context, DType, Object, Result, Tensor, status};

/// Each handle that was given out, with the resource that it stands for.
#[derive(Default)]
struct Names {
    live: Vec<(Tensor, Tensor)>,
    given: u64,
}

fn with_names<T>(context: &dyn Context, work: impl FnOnce(&mut Names) -> T) -> Result<T> {
    let names = context.resource("string handles", Object::new(Mutex::new(Names::default())));
    let mut names = names.get::<Mutex<Names>>()?.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(work(&mut names))
}

/// A string handle for a resource. Those that no run holds any more are forgotten.
pub fn name(context: &dyn Context, resource: Tensor) -> Result<Tensor> {
    with_names(context, |names| {
        names.live.retain(|(handle, _)| !handle.is_unique());
        names.given += 1;
        let handle = Tensor::vector(&["_tensor_arrays", &names.given.to_string()].map(Bytes::from));
        names.live.push((handle.clone(), resource));
        handle
    })
}

/// The resource behind a handle of either kind.
pub fn resolve(context: &dyn Context, handle: Tensor) -> Result<Tensor> {
    if handle.dtype() != DType::STRING {
        return Ok(handle);
    }
    let find = |names: &mut Names| names.live.iter().find(|live| live.0 == handle).cloned();
    let found = with_names(context, find)?.map(|(_, resource)| resource);
    found.ok_or_else(|| status!(NotFound, "no array has the handle {handle:?}"))
}
