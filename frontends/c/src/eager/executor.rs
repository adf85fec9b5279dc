//! Executors. A `TFE_Executor` is one clone of the runtime's.

use std::ffi::c_int;

use tenon_c_types::{StatusOut, guard};
use tenon_runtime::eager::Executor;

use super::TFE_Context;

#[unsafe(no_mangle)]
extern "C" fn TFE_NewExecutor(
    asynchronous: bool,
    _streaming: bool,
    limit: c_int,
) -> Option<Box<Executor>> {
    let limit = if limit > 0 { limit as usize } else { usize::MAX };
    match asynchronous {
        true => Executor::asynchronous(limit).ok().map(Box::new),
        false => Some(Box::new(Executor::synchronous())),
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteExecutor(_executor: Option<Box<Executor>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_ExecutorIsAsync(executor: &Executor) -> bool {
    executor.is_asynchronous()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ExecutorWaitForAllPendingNodes(executor: &Executor, status: StatusOut) {
    guard(status, || executor.wait())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ExecutorClearError(executor: &Executor) {
    executor.clear_error();
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetExecutorForThread(context: &TFE_Context, executor: &Executor) {
    context.choose(|choices| choices.executor = executor.clone());
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetExecutorForThread(context: &TFE_Context) -> Box<Executor> {
    Box::new(context.choices().executor)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextAsyncWait(context: &TFE_Context, status: StatusOut) {
    guard(status, || {
        let outcome = context.wait();
        context.executors().iter().for_each(Executor::clear_error);
        outcome
    })
}
