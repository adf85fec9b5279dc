//! `kernels_experimental.h`: variables.
//!
//! TensorFlow lets a kernel write into a variable's memory. Tenon's variables are in host memory,
//! and others may share their value, so a kernel gets a copy, which goes back if it has changed.

use std::ffi::c_int;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use tenon_abi::{DType, Result, Tensor, bail, ensure};
use tenon_c_types::{StatusOut, TF_Tensor, guard};

use super::context::{Run, shown};
use super::host_copy;
use crate::lock;
use crate::table::Unused;

/// A variable's value, lent to a kernel.
pub struct Loan {
    handle: Tensor,
    before: Tensor,
    copy: Box<TF_Tensor>,
}

impl Run<'_> {
    pub(super) fn borrow_variable(&self, input: c_int) -> Result<Box<TF_Tensor>> {
        let handle = self.input(input)?;
        let mut state = self.state();
        if let Some(loan) = state.loans.iter().find(|loan| loan.handle == handle) {
            return Ok(loan.copy.clone());
        }
        let before = self.context.read_variable(&handle)?;
        let copy = shown(match (before.dtype().is_plain(), &self.kernel.queue) {
            (false, _) => before.clone(),
            (true, None) => host_copy(&before, self.context)?,
            (true, Some(_)) => self.context.upload(&before)?,
        })?;
        state.loans.push(Loan { handle, before, copy: copy.clone() });
        Ok(copy)
    }

    pub(super) fn return_loans(&self) -> Result<()> {
        let loans = std::mem::take(&mut self.state().loans);
        let is_locked = self.state().turn.strong_count() > 0;
        for Loan { handle, before, copy } in loans {
            let mut after = self.context.download(&copy.to_tensor()?)?;
            if after == before {
                continue;
            }
            self.context.update_variable(&handle, |value| {
                // The lock keeps out only other C kernels.
                if is_locked && *value != before {
                    bail!(Aborted, "another run changed the variable while the kernel had it");
                }
                *value = std::mem::take(&mut after);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A kernel that has the lock already does not wait for itself.
    fn take_turn(&self) -> Arc<Turn> {
        let held = self.state().turn.upgrade();
        let turn = held.unwrap_or_else(|| Arc::new(Turn::take()));
        self.state().turn = Arc::downgrade(&turn);
        turn
    }

    fn assign_input(&self, variable: c_int, value: c_int, keep_shape: bool) -> Result<()> {
        let mut new = self.context.download(&self.input(value)?)?;
        self.context.update_variable(&self.input(variable)?, |old| {
            let is_first = old.dtype() == DType::INVALID;
            let fits = old.dtype() == new.dtype() && (!keep_shape || old.shape() == new.shape());
            ensure!(is_first || fits, "the variable holds {old:?}, and cannot take {new:?}");
            *old = std::mem::take(&mut new);
            Ok(())
        })
    }

    fn forward(&self, input: c_int, output: c_int) -> Result<()> {
        self.set_output(output, shown(self.input(input)?)?)
    }
}

/// Kernels that ask for a lock take turns. It may be given up on another thread than took it.
pub struct Turn;

static IS_TAKEN: Mutex<bool> = Mutex::new(false);
static GIVEN_UP: Condvar = Condvar::new();

impl Turn {
    fn take() -> Self {
        let free = GIVEN_UP.wait_while(lock(&IS_TAKEN), |is_taken| *is_taken);
        *free.unwrap_or_else(PoisonError::into_inner) = true;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *lock(&IS_TAKEN) = false;
        GIVEN_UP.notify_one();
    }
}

struct TF_VariableInputLockHolder<'a> {
    run: &'a Run<'a>,
    turn: Option<Arc<Turn>>,
}

#[unsafe(no_mangle)]
extern "C" fn TF_MaybeLockVariableInputMutexesInOrder<'a>(
    run: &'a Run<'a>,
    wants_lock: bool,
    _sparse: bool,
    _inputs: *const c_int,
    _count: usize,
    _copy: Unused,
    holder: &mut *mut TF_VariableInputLockHolder<'a>,
    status: StatusOut,
) {
    *holder = guard(status, || {
        let turn = wants_lock.then(|| run.take_turn());
        Ok(Box::into_raw(Box::new(TF_VariableInputLockHolder { run, turn })))
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_ReleaseVariableInputLockHolder(holder: Option<Box<TF_VariableInputLockHolder>>) {
    let is_last = |turn: &Arc<Turn>| Arc::strong_count(turn) == 1;
    if let Some(holder) = holder.filter(|holder| holder.turn.as_ref().is_some_and(is_last)) {
        holder.run.fail(tenon_c_types::catch(|| holder.run.return_loans()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetInputTensorFromVariable(
    run: &Run,
    input: c_int,
    _lock_is_held: bool,
    _is_variant: bool,
    _sparse: bool,
    _copy: Unused,
    tensor: &mut *mut TF_Tensor,
    status: StatusOut,
) {
    *tensor = guard(status, || run.borrow_variable(input).map(Box::into_raw));
}

#[unsafe(no_mangle)]
extern "C" fn TF_AssignVariable(
    run: &Run,
    variable: c_int,
    value: c_int,
    keep_shape: bool,
    _copy: Unused,
    status: StatusOut,
) {
    guard(status, || run.assign_input(variable, value, keep_shape))
}

#[unsafe(no_mangle)]
extern "C" fn TF_AssignRefVariable(
    run: &Run,
    variable: c_int,
    output: c_int,
    value: c_int,
    _use_locking: bool,
    keep_shape: bool,
    _copy: Unused,
    status: StatusOut,
) {
    guard(status, || {
        run.assign_input(variable, value, keep_shape).and(run.forward(variable, output))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_AssignUpdateVariable(
    run: &Run,
    variable: c_int,
    value: c_int,
    operation: c_int,
    _is_variant: c_int,
    _copy: Unused,
    update: extern "C" fn(&Run, Box<TF_Tensor>, Box<TF_Tensor>, c_int),
    status: StatusOut,
) {
    guard(status, || {
        let turn = run.take_turn();
        let (variable, value) = (run.borrow_variable(variable)?, shown(run.input(value)?)?);
        let shapes = (variable.shape(), value.shape());
        ensure!(shapes.0 == shapes.1, "the variable and its update have the shapes {shapes:?}");
        update(run, variable, value, operation);
        // Under a lock of the kernel's own, it may still be writing to other variables.
        if Arc::strong_count(&turn) == 1 { run.return_loans() } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_IsRefInput(run: &Run, input: c_int, status: StatusOut) -> bool {
    guard(status, || Ok(run.input_port(input)?.is_ref))
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelContext_ForwardRefInputToRefOutput(run: &Run, input: i32, output: i32) {
    // TensorFlow ignores the call for a resource, so that one kernel serves both kinds of variable.
    if run.input_port(input).is_ok_and(|port| port.is_ref) {
        run.fail(run.forward(input, output));
    }
}
