//! `kernels.h`: what a kernel can ask while it computes.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use tenon_abi::{Context, DType, Result, Shape, Status, Tensor, bail, ensure, status};
use tenon_c_types::{StatusOut, TF_Status, TF_Tensor, Text, guard, shape, slice};

use super::deferred::Pending;
use super::variables::{Loan, Turn};
use super::{Kernel, Port, address, host_copy};
use crate::device::Memory;
use crate::lock;
use crate::strings::TF_StringView;
use crate::table::Handle;

/// One run of a kernel, whose own threads may use it at once.
pub struct TF_OpKernelContext<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) context: &'a dyn Context,
    state: Mutex<State<'a>>,
    /// Where the inputs in host memory start that have other readers, or are read-only.
    shared: Vec<usize>,
    failure: OnceLock<Status>,
    step: OnceLock<i64>,
    deferred: OnceLock<Arc<Pending>>,
}

pub(super) struct State<'a> {
    pub inputs: &'a mut [Tensor],
    /// The kernel may write to these until it returns.
    pub outputs: Vec<Option<Box<TF_Tensor>>>,
    pub loans: Vec<Loan>,
    /// The lock on variables, while the kernel has it.
    pub turn: Weak<Turn>,
}

pub(super) type Run<'a> = TF_OpKernelContext<'a>;

impl<'a> Run<'a> {
    pub(super) fn new(
        kernel: &'a Kernel,
        context: &'a dyn Context,
        inputs: &'a mut [Tensor],
    ) -> Self {
        let shared = inputs.iter().filter(|input| !input.is_unique()).filter_map(address).collect();
        let state = State {
            inputs,
            outputs: vec![None; kernel.outputs.len()],
            loans: Vec::new(),
            turn: Weak::new(),
        };
        let (failure, step, deferred) = Default::default();
        Self { kernel, context, state: Mutex::new(state), shared, failure, step, deferred }
    }

    /// The kernel's threads still have this context's address, so it must not move meanwhile.
    pub(super) fn wait_for_deferred(&self) {
        self.deferred.get().inspect(|pending| pending.wait());
    }

    /// The outputs. The host refuses a run that left one unset.
    pub(super) fn finish(self) -> Result<Vec<Tensor>> {
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        self.return_loans()?;
        let outputs = std::mem::take(&mut self.state().outputs);
        outputs.into_iter().map(|x| x.map_or(Ok(Tensor::default()), |x| x.to_tensor())).collect()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State<'a>> {
        lock(&self.state)
    }

    pub(super) fn fail(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_init(|| error);
        }
    }

    pub(super) fn input_port(&self, index: c_int) -> Result<&Port> {
        let port = self.kernel.inputs.get(index as usize);
        port.ok_or_else(|| status!(OutOfRange, "there is no input {index}"))
    }

    fn output_port(&self, index: c_int) -> Result<&Port> {
        let port = self.kernel.outputs.get(index as usize);
        port.ok_or_else(|| status!(OutOfRange, "there is no output {index}"))
    }

    /// An input as the host gave it, so that a `Ref` is its variable's handle.
    pub(super) fn input(&self, index: c_int) -> Result<Tensor> {
        self.input_port(index)?;
        Ok(self.state().inputs[index as usize].clone())
    }

    fn shown_input(&self, index: c_int) -> Result<*mut TF_Tensor> {
        let is_ref = self.input_port(index)?.is_ref;
        let tensor = if is_ref { self.borrow_variable(index)? } else { shown(self.input(index)?)? };
        Ok(Box::into_raw(tensor))
    }

    pub(super) fn set_output(&self, index: c_int, tensor: Box<TF_Tensor>) -> Result<()> {
        self.output_port(index)?;
        self.state().outputs[index as usize] = Some(tensor);
        Ok(())
    }

    /// A kernel that makes an input its output may go on to write there, as Intel's do when the
    /// graph shows one reader. But a `Reshape` hides the others, so such an input is copied.
    fn unshare(&self, tensor: &mut TF_Tensor) -> Result<()> {
        let elements = tensor.dtype().is_plain().then(|| tensor.to_tensor()).transpose()?;
        let is_shared = |x: &Tensor| address(x).is_some_and(|start| self.shared.contains(&start));
        if let Some(elements) = elements.filter(is_shared) {
            *tensor = *shown(host_copy(&elements, self.context)?)?;
        }
        Ok(())
    }

    fn allocate(&self, dtype: DType, shape: &[usize], on_host: bool) -> Result<Box<TF_Tensor>> {
        shown(match on_host {
            true => self.context.allocate_host(dtype, shape)?,
            false => self.context.allocate(dtype, shape)?,
        })
    }

    fn allocate_output(&self, index: c_int, shape: &[usize]) -> Result<Box<TF_Tensor>> {
        let port = self.output_port(index)?;
        let tensor = self.allocate(port.dtype, shape, port.is_on_host)?;
        self.set_output(index, tensor.clone()).map(|()| tensor)
    }

    /// The input under a new shape, if nothing else will read it and it suits the output.
    fn reusable(&self, input: c_int, output: &Port, shape: &[usize]) -> Option<Tensor> {
        let port = self.input_port(input).ok()?;
        let state = self.state();
        let tensor = &state.inputs[input as usize];
        let suits = (port.dtype, port.is_on_host) == (output.dtype, output.is_on_host)
            && port.dtype.is_plain()
            && Shape::count(shape) == Ok(tensor.len());
        (suits && tensor.is_unique()).then(|| tensor.clone().reshaped(shape).ok())?
    }

    fn inputs_named(&self, name: Text) -> Result<(c_int, c_int)> {
        let (name, mut start) = (name.to_str()?, 0);
        for (arg, length) in &self.kernel.input_args {
            if arg == name {
                return Ok((start as c_int, (start + length) as c_int));
            }
            start += length;
        }
        bail!(InvalidArgument, "the node has no input named {name}")
    }
}

/// A tensor as a kernel sees it, wherever it is.
pub(super) fn shown(tensor: Tensor) -> Result<Box<TF_Tensor>> {
    match tensor.device_memory().map(|memory| memory.get::<Memory>().map(Memory::address)) {
        Some(address) => TF_Tensor::at(tensor, address?),
        None => TF_Tensor::sharing(tensor),
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpKernelContext_Failure(run: &Run, status: &TF_Status) {
    run.fail(status.to_result());
}

#[unsafe(no_mangle)]
extern "C" fn TF_NumInputs(run: &Run) -> c_int {
    run.kernel.inputs.len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn TF_NumOutputs(run: &Run) -> c_int {
    run.kernel.outputs.len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetInput(run: &Run, index: c_int, tensor: &mut *mut TF_Tensor, status: StatusOut) {
    *tensor = guard(status, || run.shown_input(index));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetInputByName(
    run: &Run,
    name: Text,
    tensor: &mut *mut TF_Tensor,
    status: StatusOut,
) {
    *tensor = guard(status, || {
        let (start, stop) = run.inputs_named(name)?;
        ensure!(stop == start + 1, "the input {} is a list", name.lossy());
        run.shown_input(start)
    });
}

#[repr(C)]
struct TF_InputRange_Args<'a> {
    struct_size: usize,
    private: *mut c_void,
    start: c_int,
    stop: c_int,
    status: StatusOut<'a>,
}

#[unsafe(no_mangle)]
extern "C" fn TF_InputRange(run: &Run, name: Text, range: &mut TF_InputRange_Args) {
    (range.start, range.stop) = guard(range.status.as_deref_mut(), || run.inputs_named(name));
}

#[unsafe(no_mangle)]
extern "C" fn TF_InputDatatype(run: &Run, index: c_int) -> DType {
    run.input_port(index).map_or(DType::INVALID, |port| port.dtype)
}

#[unsafe(no_mangle)]
extern "C" fn TF_ExpectedOutputDataType(run: &Run, index: c_int) -> DType {
    run.output_port(index).map_or(DType::INVALID, |port| port.dtype)
}

#[unsafe(no_mangle)]
extern "C" fn TF_IsHostMemoryInput(run: &Run, index: c_int, status: StatusOut) -> bool {
    guard(status, || Ok(run.input_port(index)?.is_on_host))
}

#[unsafe(no_mangle)]
extern "C" fn TF_IsHostMemoryOutput(run: &Run, index: c_int, status: StatusOut) -> bool {
    guard(status, || Ok(run.output_port(index)?.is_on_host))
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetOutput(
    run: &Run,
    index: c_int,
    tensor: Option<&mut TF_Tensor>,
    status: StatusOut,
) {
    guard(status, || {
        let tensor = tensor.ok_or_else(|| status!(InvalidArgument, "output {index} is null"))?;
        run.unshare(tensor)?;
        run.set_output(index, Box::new(tensor.clone()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetMutableOutput(
    run: &Run,
    index: c_int,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        run.output_port(index)?;
        let output = run.state().outputs[index as usize].clone();
        ensure!(output.is_some(), "output {index} has not been set");
        Ok(output)
    })
}

/// As in TensorFlow, the op's definition decides the type, and the shape decides the size.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AllocateOutput(
    run: &Run,
    index: c_int,
    _dtype: DType,
    dims: *const i64,
    rank: c_int,
    _size: usize,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: by the header there are `rank` dimensions.
    guard(status, || run.allocate_output(index, &unsafe { shape(dims, rank) }?).map(Some))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ForwardInputOrAllocateOutput(
    run: &Run,
    candidates: *const c_int,
    count: c_int,
    index: c_int,
    dims: *const i64,
    rank: c_int,
    forwarded: Option<&mut c_int>,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        // SAFETY: by the header the arrays have those lengths.
        let (candidates, shape) = unsafe { (slice(candidates, count), shape(dims, rank)?) };
        let port = run.output_port(index)?;
        let reused = candidates.iter().find_map(|&x| Some((x, run.reusable(x, port, &shape)?)));
        if let Some(forwarded) = forwarded {
            *forwarded = reused.as_ref().map_or(-1, |&(input, _)| input);
        }
        let Some((_, tensor)) = reused else { return run.allocate_output(index, &shape).map(Some) };
        let tensor = shown(tensor)?;
        run.set_output(index, tensor.clone()).map(|()| Some(tensor))
    })
}

#[repr(C)]
struct TF_AllocatorAttributes {
    struct_size: usize,
    on_host: u8,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AllocateTemp(
    run: &Run,
    dtype: DType,
    dims: *const i64,
    rank: c_int,
    attributes: Option<&TF_AllocatorAttributes>,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        let is_sized = attributes.is_none_or(|attributes| attributes.struct_size > 0);
        ensure!(is_sized, "TF_AllocatorAttributes.struct_size is 0");
        let on_host = attributes.is_some_and(|attributes| attributes.on_host != 0);
        // SAFETY: by the header there are `rank` dimensions.
        run.allocate(dtype, &unsafe { shape(dims, rank) }?, on_host).map(Some)
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetStream(run: &Run, status: StatusOut) -> *mut c_void {
    guard(status, || match run.kernel.queue.as_ref().map(|queue| queue.stream) {
        Some(Handle(stream)) => Ok(stream),
        None => bail!(FailedPrecondition, "the CPU has no stream"),
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetDeviceId(run: &Run) -> c_int {
    run.kernel.queue.as_ref().map_or(0, |queue| queue.ordinal)
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetDeviceName(run: &Run) -> TF_StringView {
    let cpu = c"/job:localhost/replica:0/task:0/device:CPU:0";
    run.kernel.queue.as_ref().map_or(cpu, |queue| &queue.name).into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetOpKernelName(run: &Run) -> TF_StringView {
    run.kernel.instance.name.as_c_str().into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetGraphDefVersion(_: &Run) -> c_int {
    tenon_c_types::GRAPH_DEF_VERSION
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetResourceMgrDefaultContainerName(_: &Run) -> TF_StringView {
    c"localhost".into()
}

/// Kernels are not told which run they are part of, so each call is a step of its own.
#[unsafe(no_mangle)]
extern "C" fn TF_StepId(run: &Run) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    *run.step.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetStepId(run: &Run) -> i64 {
    TF_StepId(run)
}

#[unsafe(no_mangle)]
extern "C" fn TF_IncNumDeferredOps(run: &Run) {
    run.deferred.get_or_init(Arc::default).add();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_DecNumDeferredOps(run: NonNull<Run>) {
    // SAFETY: by the header the context lasts until the count falls, and it is not used after that.
    let pending = unsafe { run.as_ref() }.deferred.get().cloned();
    pending.inspect(|pending| pending.remove());
}
