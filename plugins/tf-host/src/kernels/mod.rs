//! `kernels.h`: registering kernels, and their life from creation to deletion.

mod construction;
mod context;
mod deferred;
mod variables;

use std::ffi::CString;
use std::sync::{Arc, mpsc};

use once_cell::sync::OnceCell;
use tenon_abi::{
    CPU, Call, Context, DType, Host, KernelDef, Node, Object, Prepare, Registrar, Result, Tensor,
    bail, ensure, status,
};
use tenon_c_types::{StatusOut, Text, c_string, guard};
use tenon_formats::convert::attr_from_proto;
use tenon_formats::proto::{self, op_def::ArgDef};

use self::construction::TF_OpKernelConstruction;
use self::context::TF_OpKernelContext;
use crate::catalog::{decode, op_def};
use crate::device::Queue;
use crate::host;
use crate::registration::define;
use crate::table::Handle;

/// Above the ranks of Tenon's own kernels: whoever loads a plugin wants its kernels to run.
const RANK: i32 = 1000;

/// TensorFlow's type of device for a kernel that serves where a device has no other.
const DEFAULT: &str = "DEFAULT";

type Create = extern "C" fn(&TF_OpKernelConstruction) -> Handle;
type Delete = extern "C" fn(Handle);
type Immediate = extern "C" fn(Handle, &TF_OpKernelContext);
type Deferred = extern "C" fn(Handle, &TF_OpKernelContext, Box<TF_AsyncOpKernelDoneCallback>);

#[derive(Clone, Copy)]
enum Compute {
    Immediate(Immediate),
    Deferred(Deferred),
}

struct TF_KernelBuilder {
    /// Its rank is TensorFlow's priority.
    def: KernelDef,
    is_labelled: bool,
    create: Option<Create>,
    compute: Option<Compute>,
    delete: Option<Delete>,
}

type Builder = TF_KernelBuilder;

impl Builder {
    fn new(
        op: Text,
        device_type: Text,
        create: Option<Create>,
        compute: Option<Compute>,
        delete: Option<Delete>,
    ) -> Box<Self> {
        let def = KernelDef::new(&op.lossy(), &device_type.lossy());
        Box::new(Self { def, is_labelled: false, create, compute, delete })
    }

    fn submit(self) -> Result<()> {
        ensure!(self.compute.is_some(), "the kernel for {} has no compute_func", self.def.op);
        // Only a node's `_kernel` attribute chooses a labelled kernel, and Tenon does not read it.
        if self.is_labelled {
            return Ok(());
        }
        let builder = Arc::new(self);
        define(Box::new(move |registrar, own_device| builder.register(registrar, own_device)))
    }

    fn register(self: &Arc<Self>, registrar: &mut Registrar, own_device: Option<&str>) {
        let mut def = self.def.clone();
        if def.device_type == DEFAULT {
            // Tenon's own devices are better served by their own kernels, or by falling back.
            let Some(device_type) = own_device else { return };
            def.device_type = device_type.into();
        } else if def.rank >= 0 {
            def.rank = def.rank.saturating_add(RANK);
        }
        let builder = self.clone();
        registrar.kernel(def, move |node| {
            let kernel = Kernel::new(builder.clone(), node)?;
            Ok(move |call: &mut Call| kernel.compute(call))
        });
    }
}

/// One tensor among a node's inputs or outputs.
struct Port {
    dtype: DType,
    is_ref: bool,
    is_on_host: bool,
}

/// A kernel that has been created for one node.
struct Kernel {
    instance: Arc<Instance>,
    compute: Compute,
    /// Absent on the CPU.
    queue: Option<Arc<Queue>>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// The op's inputs by name, and how many tensors each is.
    input_args: Vec<(String, usize)>,
    /// By input: an aligned copy of a constant that was not.
    constants: Vec<Option<Tensor>>,
}

impl Kernel {
    fn new(builder: Arc<Builder>, prepare: &mut Prepare) -> Result<Self> {
        let (node, def) = (prepare.node, &builder.def);
        let queue = prepare.device_state().get::<Arc<Queue>>().ok().cloned();
        if queue.is_none() && def.device_type != CPU {
            bail!(Unimplemented, "its kernel is for a {} written in C", def.device_type);
        }
        let compute = builder.compute.ok_or_else(|| status!(Internal, "it cannot compute"))?;
        let op = op_def(&*prepare.host(), node.op())?;
        let ports = |args: &[ArgDef], types: Vec<DType>| -> Result<Vec<Port>> {
            let port = |(arg, dtype): (&ArgDef, DType)| {
                let is_pinned = def.host_memory.iter().any(|name| *name == arg.name);
                let is_on_host = queue.is_none() || is_pinned || !dtype.is_plain();
                Port { dtype, is_ref: arg.is_ref, is_on_host }
            };
            let mut spread = Vec::new();
            for arg in args {
                spread.extend(std::iter::repeat_n(arg, length(arg, node)?));
            }
            Ok(spread.into_iter().zip(types).map(port).collect())
        };
        let inputs = ports(&op.input_arg, prepare.inputs.iter().map(|x| x.dtype).collect())?;
        let outputs = ports(&op.output_arg, prepare.outputs.iter().map(|x| x.dtype).collect())?;

        let mut constants = vec![None; inputs.len()];
        for (index, port) in inputs.iter().enumerate() {
            if let Some(constant) = prepare.constant(index).filter(|_| port.is_on_host) {
                constants[index] = aligned_copy(constant, &**prepare)?;
                constants[index].iter().for_each(|_| prepare.release(index));
            }
        }

        let measure = |arg: &ArgDef| Ok((arg.name.clone(), length(arg, node)?));
        let input_args = op.input_arg.iter().map(measure).collect::<Result<_>>()?;
        let instance = Instance::for_node(builder, prepare)?;
        Ok(Self { instance, compute, queue, inputs, outputs, input_args, constants })
    }

    fn compute(&self, call: &mut Call) -> Result<()> {
        let inputs = call.take_rest();
        for (input, constant) in inputs.iter_mut().zip(&self.constants) {
            if let Some(copy) = constant.clone().or(aligned_copy(input, &**call)?) {
                *input = copy;
            }
        }
        let context = TF_OpKernelContext::new(self, &**call, inputs);
        let (host, state) = (&self.instance.host, self.instance.state);
        match self.compute {
            Compute::Immediate(compute) => host::during(host, || compute(state, &context)),
            Compute::Deferred(compute) => {
                let (done, finished) = mpsc::channel();
                let done = Box::new(TF_AsyncOpKernelDoneCallback(done));
                host::during(host, || compute(state, &context, done));
                finished.recv().map_err(|_| status!(Internal, "the kernel never finished"))?;
            }
        }
        context.wait_for_deferred();
        let outputs = context.finish()?;
        outputs.into_iter().enumerate().try_for_each(|(index, x)| call.set_output(index, x))
    }
}

/// What a kernel's `create` made.
struct Instance {
    builder: Arc<Builder>,
    host: Arc<dyn Host>,
    state: Handle,
    name: CString,
}

impl Instance {
    /// A stateful node of a session's graph has one, however many plans it is part of.
    fn for_node(builder: Arc<Builder>, prepare: &Prepare) -> Result<Arc<Self>> {
        let node = prepare.node;
        let Ok(name) = node.attr::<String>("_stream") else { return Self::new(builder, prepare) };
        let key = format!("tf-host {builder:p} {} {name}", node.device());
        let kept = prepare.resource(&key, Object::new(OnceCell::<Arc<Self>>::new()));
        kept.get::<OnceCell<Arc<Self>>>()?.get_or_try_init(|| Self::new(builder, prepare)).cloned()
    }

    fn new(builder: Arc<Builder>, prepare: &Prepare) -> Result<Arc<Self>> {
        let (node, host) = (prepare.node, prepare.host().into());
        let mut instance = Self { builder, host, state: Handle::NULL, name: c_string(node.name()) };
        if let Some(create) = instance.builder.create {
            let construction = TF_OpKernelConstruction::new(node, &instance.name);
            instance.state = host::during(&instance.host, || create(&construction));
            construction.finish()?;
        }
        Ok(Arc::new(instance))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(delete) = self.builder.delete {
            host::during(&self.host, || delete(self.state));
        }
    }
}

/// How many tensors an input or output of an op is in this node.
fn length(arg: &ArgDef, node: &Node) -> Result<usize> {
    match (arg.number_attr.as_str(), arg.type_list_attr.as_str()) {
        ("", "") => Ok(1),
        ("", types) => Ok(node.attr::<Vec<DType>>(types)?.len()),
        (count, _) => node.attr(count),
    }
}

/// Where plain elements in host memory start.
fn address(tensor: &Tensor) -> Option<usize> {
    let is_readable = tensor.device_memory().is_none() && tensor.dtype().is_plain();
    is_readable.then(|| tensor.bytes().ok())?.map(|bytes| bytes.as_ptr().addr())
}

/// TensorFlow's kernels count on 64 bytes, which a slice or a mapped weight may not be aligned to.
fn aligned_copy(tensor: &Tensor, context: &dyn Context) -> Result<Option<Tensor>> {
    if tensor.is_empty() || address(tensor).is_none_or(|start| start.is_multiple_of(64)) {
        return Ok(None);
    }
    host_copy(tensor, context).map(Some)
}

fn host_copy(tensor: &Tensor, context: &dyn Context) -> Result<Tensor> {
    let mut copy = context.allocate_host(tensor.dtype(), tensor.shape())?;
    copy.bytes_mut()?.copy_from_slice(tensor.bytes()?);
    Ok(copy)
}

struct TF_AsyncOpKernelDoneCallback(mpsc::Sender<()>);

#[unsafe(no_mangle)]
extern "C" fn TF_RunAsyncOpKernelDoneCallback(done: Box<TF_AsyncOpKernelDoneCallback>) {
    // The run is waiting for this, so it cannot fail.
    let _ = done.0.send(());
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewKernelBuilder(
    op: Text,
    device_type: Text,
    create: Option<Create>,
    compute: Option<Immediate>,
    delete: Option<Delete>,
) -> Box<Builder> {
    Builder::new(op, device_type, create, compute.map(Compute::Immediate), delete)
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewAsyncKernelBuilder(
    op: Text,
    device_type: Text,
    create: Option<Create>,
    compute: Option<Deferred>,
    delete: Option<Delete>,
) -> Box<Builder> {
    Builder::new(op, device_type, create, compute.map(Compute::Deferred), delete)
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteKernelBuilder(_builder: Option<Box<Builder>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_KernelBuilder_TypeConstraint(
    builder: &mut Builder,
    attr: Text,
    dtype: DType,
    status: StatusOut,
) {
    guard(status, || {
        builder.def = builder.def.clone().types(attr.to_str()?, &[dtype]);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_KernelBuilder_HostMemory(builder: &mut Builder, arg: Text) {
    builder.def.host_memory.push((&*arg.lossy()).into());
}

#[unsafe(no_mangle)]
extern "C" fn TF_KernelBuilder_Priority(builder: &mut Builder, priority: i32) {
    builder.def.rank = priority;
}

#[unsafe(no_mangle)]
extern "C" fn TF_KernelBuilder_Label(builder: &mut Builder, label: Text) {
    builder.is_labelled = !label.bytes().is_empty();
}

#[unsafe(no_mangle)]
extern "C" fn TF_RegisterKernelBuilder(_name: Text, builder: Box<Builder>, status: StatusOut) {
    guard(status, || builder.submit())
}

#[unsafe(no_mangle)]
extern "C" fn TF_RegisterKernelBuilderWithKernelDef(
    serialized: Text,
    _name: Text,
    mut builder: Box<Builder>,
    status: StatusOut,
) {
    guard(status, || {
        let given: proto::KernelDef = decode(serialized.bytes(), "KernelDef")?;
        let pinned = Vec::from_iter(given.host_memory_arg.iter().map(String::as_str));
        let def = KernelDef::new(&given.op, &given.device_type).rank(given.priority);
        builder.def = def.host_memory(&pinned);
        for constraint in given.constraint {
            let allowed = attr_from_proto(&constraint.allowed_values.unwrap_or_default())?;
            let invalid = || status!(InvalidArgument, "{} must list types", constraint.name);
            let types: Vec<DType> = allowed.get().ok_or_else(invalid)?;
            builder.def = builder.def.types(&constraint.name, &types);
        }
        builder.is_labelled = !given.label.is_empty();
        builder.submit()
    })
}
