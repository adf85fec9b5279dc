//! Cancellation managers: the runtime's flag, and callbacks for the caller's own work.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, OnceLock};

use tenon_c_types::{StatusOut, Text, guard};
use tenon_runtime::Cancellation;

use super::op::TFE_Op;
use crate::graph::lock;

pub struct TFE_CancellationManager {
    flag: Cancellation,
    tokens: AtomicI64,
    /// By token. They are taken out when cancelling starts.
    callbacks: Mutex<Option<BTreeMap<i64, Callback>>>,
    /// Set when the callbacks have returned.
    finished: OnceLock<()>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Callback {
    function: extern "C" fn(*mut c_void),
    context: *mut c_void,
}

type Manager = TFE_CancellationManager;

#[unsafe(no_mangle)]
extern "C" fn TFE_NewCancellationManager() -> Box<Manager> {
    let (flag, tokens, finished) = Default::default();
    Box::new(Manager { flag, tokens, callbacks: Mutex::new(Some(BTreeMap::new())), finished })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_DeleteCancellationManager(manager: Option<NonNull<Manager>>) {
    let Some(manager) = manager else { return };
    // SAFETY: it came from `TFE_NewCancellationManager`, and is boxed after its callbacks have run.
    unsafe {
        TFE_CancellationManagerStartCancel(manager.as_ref());
        drop(Box::from_raw(manager.as_ptr()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerStartCancel(manager: &Manager) {
    manager.flag.cancel();
    let Some(callbacks) = lock(&manager.callbacks).take() else { return };
    callbacks.values().for_each(|callback| (callback.function)(callback.context));
    manager.finished.get_or_init(|| ());
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerIsCancelled(manager: &Manager) -> bool {
    manager.finished.get().is_some()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerIsCancelling(manager: &Manager) -> bool {
    lock(&manager.callbacks).is_none() && manager.finished.get().is_none()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerGetToken(manager: &Manager) -> i64 {
    manager.tokens.fetch_add(1, Ordering::Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerRegisterCallback(
    manager: &Manager,
    token: i64,
    callback: &Callback,
    _name: Text,
) -> bool {
    lock(&manager.callbacks).as_mut().map(|waiting| waiting.insert(token, *callback)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerTryDeregisterCallback(manager: &Manager, token: i64) -> bool {
    lock(&manager.callbacks).as_mut().map(|waiting| waiting.remove(&token)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerDeregisterCallback(manager: &Manager, token: i64) -> bool {
    let in_time = TFE_CancellationManagerTryDeregisterCallback(manager, token);
    if !in_time {
        manager.finished.wait();
    }
    in_time
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetCancellationManager(
    op: &mut TFE_Op,
    manager: Option<&Manager>,
    status: StatusOut,
) {
    op.cancellation = manager.map(|manager| manager.flag.clone());
    guard(status, || Ok(()))
}
