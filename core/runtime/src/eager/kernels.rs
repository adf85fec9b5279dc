//! Runs an op on a physical device, with a kernel that is prepared once.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use tenon_abi::{
    ANY_DEVICE, DType, Effect, FunctionRef, Kernel, Node, Result, Tensor, TensorInfo, Values,
};

use super::executor::Promise;
use super::place::Place;
use super::thread::Choices;
use super::value::Data;
use super::{Context, Value};
use crate::devices::OpenDevice;
use crate::session::context::KernelContext;
use crate::session::plan::{check_output, in_device_memory, missing_kernels, prepare_best};
use crate::{Callable, Cancellation, Options, builtin, direct};

/// How many ops a context keeps prepared.
const MAX_CACHED: usize = 4096;

#[derive(Default)]
pub(super) struct KernelCache(DashMap<u64, Arc<Ready>, FxBuildHasher>);

/// An op prepared for some types of input on some device.
struct Ready {
    node: Node,
    input_types: Vec<DType>,
    asked: Arc<Place>,
    soft_placement: bool,
    /// Where it runs, after soft placement.
    place: Arc<Place>,
    work: Work,
    /// For each input, whether it must be in the device's own memory.
    inputs: Vec<bool>,
    outputs: Vec<(DType, bool)>,
}

enum Work {
    Kernel(Box<dyn Kernel>, KernelContext),
    /// A call, a branch, a loop, or an op that has to be expanded.
    Graph(Callable),
}

impl Ready {
    fn serves(&self, node: &Node, inputs: &[&Value], place: &Arc<Place>) -> bool {
        // An op that shares a resource may go by its node's name.
        let same_name = node.attrs.find("shared_name").is_none() || self.node.name() == node.name();
        Arc::ptr_eq(&self.asked, place)
            && (self.node.op(), &self.node.attrs) == (node.op(), &node.attrs)
            && same_name
            && self.input_types.iter().copied().eq(inputs.iter().map(|input| input.dtype()))
    }

    fn compute(
        &self,
        context: &Context,
        inputs: &[&Value],
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Tensor>> {
        cancellation.map_or(Ok(()), Cancellation::check)?;
        let device = self.place.physical()?;
        // With room for the outputs, which spares an allocation.
        let mut tensors = Vec::with_capacity(inputs.len() + self.outputs.len());
        for (input, &on_device) in inputs.iter().zip(&self.inputs) {
            tensors.push(context.moved(input, on_device.then_some(device))?);
        }
        match (&self.work, cancellation) {
            (Work::Graph(callable), Some(cancellation)) => {
                callable.run_until(&tensors, cancellation)
            }
            (Work::Graph(callable), None) => callable.run(&tensors),
            (Work::Kernel(kernel, context), _) => {
                tensors.resize_with(inputs.len() + self.outputs.len(), Tensor::default);
                let (given, outputs) = tensors.split_at_mut(inputs.len());
                let mut compute = || {
                    kernel.compute(given, outputs, context)?;
                    let mut checks = outputs.iter().zip(&self.outputs).enumerate();
                    checks.try_for_each(|(index, (output, &(dtype, on_device)))| {
                        check_output(index, output, dtype, on_device)
                    })
                };
                compute().map_err(|error| error.context(self.node.op()))?;
                tensors.drain(..inputs.len());
                Ok(tensors)
            }
        }
    }
}

fn fingerprint(node: &Node, inputs: &[&Value], place: &Arc<Place>) -> u64 {
    let mut hasher = FxBuildHasher.build_hasher();
    (node.op(), Arc::as_ptr(place)).hash(&mut hasher);
    inputs.iter().for_each(|input| input.dtype().hash(&mut hasher));
    for (name, attr) in node.attrs.iter() {
        name.hash(&mut hasher);
        match attr.values() {
            Values::Int(items) => items.hash(&mut hasher),
            Values::Bool(items) => items.hash(&mut hasher),
            Values::String(items) => items.hash(&mut hasher),
            Values::Type(items) => items.hash(&mut hasher),
            Values::Shape(items) => items.hash(&mut hasher),
            Values::Float(items) => items.iter().for_each(|item| item.to_bits().hash(&mut hasher)),
            Values::Tensor(items) => items.iter().for_each(|item| item.shape().hash(&mut hasher)),
            Values::Function(items) => items.iter().for_each(|item| item.name().hash(&mut hasher)),
        }
    }
    hasher.finish()
}

impl Context {
    pub(super) fn run(
        &self,
        node: &Node,
        inputs: &[&Value],
        place: &Arc<Place>,
        choices: &Choices,
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Value>> {
        let soft_placement = choices.soft_placement.unwrap_or(self.0.options.soft_placement);
        let ready = self.ready(node, inputs, place, soft_placement)?;
        let own_memory = !ready.place.physical()?.uses_host_memory;
        for (input, &on_device) in inputs.iter().zip(&ready.inputs) {
            // What a kernel wants in host memory, such as a shape, may come from anywhere.
            if on_device == own_memory && input.dtype().is_plain() {
                self.check_policy(node, input, &ready.place, choices)?;
            }
        }
        let Some(executor) =
            choices.executor.as_ref().filter(|executor| executor.is_asynchronous())
        else {
            let outputs = ready.compute(self, inputs, cancellation)?;
            return Ok(outputs
                .into_iter()
                .map(|tensor| Value::ready(self, tensor, &ready.place))
                .collect());
        };
        let promises: Vec<Promise> = ready.outputs.iter().map(|_| Promise::default()).collect();
        let pending = |(promise, &(dtype, _)): (&Promise, _)| {
            Value::new(self, dtype, Data::Pending(promise.clone(), ready.place.clone()))
        };
        let outputs = promises.iter().zip(&ready.outputs).map(pending).collect();
        let (context, inputs) = (self.clone(), super::owned(inputs));
        let own = cancellation.cloned();
        let job = move |shared: &Cancellation| {
            ready.compute(&context, &super::refs(&inputs), own.as_ref().or(Some(shared)))
        };
        executor.enqueue(Box::new(job), promises)?;
        Ok(outputs)
    }

    /// Drops the kernels that were prepared, so that seeded random ops start afresh and calls look
    /// their functions up again.
    pub fn clear_kernels(&self) {
        self.0.kernels.0.clear();
    }

    /// Drops what was compiled for the calls, branches and loops that name a function.
    pub(super) fn forget_calls(&self, function: &str) {
        self.0.kernels.0.retain(|_, ready| ready.node.functions().all(|f| f.name() != function));
    }

    fn ready(
        &self,
        node: &Node,
        inputs: &[&Value],
        place: &Arc<Place>,
        soft_placement: bool,
    ) -> Result<Arc<Ready>> {
        let (cache, key) = (&self.0.kernels.0, fingerprint(node, inputs, place));
        if let Some(ready) = cache.get(&key)
            && ready.soft_placement == soft_placement
            && ready.serves(node, inputs, place)
        {
            return Ok(ready.clone());
        }
        let ready = Arc::new(self.prepare(node, inputs, place, soft_placement)?);
        if cache.len() >= MAX_CACHED {
            // A seeded random op that is prepared again repeats its numbers, so such ops go last.
            let is_stateful =
                |op: &str| self.runtime().op(op).is_some_and(|op| op.effect == Effect::Stateful);
            cache.retain(|_, ready| is_stateful(ready.node.op()));
            if cache.len() >= MAX_CACHED / 2 {
                cache.clear();
            }
        }
        cache.insert(key, ready.clone());
        Ok(ready)
    }

    fn prepare(
        &self,
        given: &Node,
        inputs: &[&Value],
        asked: &Arc<Place>,
        soft_placement: bool,
    ) -> Result<Ready> {
        let unknown = |&dtype: &DType| TensorInfo::new(dtype, Default::default());
        let input_types: Vec<DType> = inputs.iter().map(|input| input.dtype()).collect();
        let infos: Vec<TensorInfo> = input_types.iter().map(unknown).collect();
        let (schema, node, types) = self.runtime().completed(given, &infos)?;
        let ready = |place: &Arc<Place>, work, inputs, on_device: Vec<bool>| {
            let (node, input_types, asked) = (given.clone(), input_types.clone(), asked.clone());
            let outputs = types.iter().copied().zip(on_device).collect();
            Ready {
                node,
                input_types,
                asked,
                soft_placement,
                place: place.clone(),
                work,
                inputs,
                outputs,
            }
        };
        let mut refusal = node.op().to_owned();
        let on_handles = input_types.iter().chain(&types).any(|dtype| !dtype.is_plain());
        let as_graph = schema.expands || (asked.physical()?.compiles && !on_handles);
        let fallback = Some(&self.0.cpu).filter(|_| soft_placement && !as_graph);
        for place in std::iter::once(asked).chain(fallback) {
            let (runtime, device) = (self.runtime(), place.physical()?.clone());
            let own_memory = !device.uses_host_memory;
            let kernels = [&place.name.device_type, ANY_DEVICE]
                .map(|t| runtime.0.registries.kernels_for(&node, t));
            let context = KernelContext::new(self.session(), self.session().options(), device);
            let context = KernelContext { pool: Some(self.0.pool.clone()), ..context };
            let outputs: Vec<TensorInfo> = types.iter().map(unknown).collect();
            match prepare_best(
                &kernels.concat(),
                &node,
                &Vec::from_iter(&infos),
                &outputs,
                &context,
            )? {
                Ok(prepared) => {
                    let locate = |args| in_device_memory(args, &node, &prepared.entry, own_memory);
                    let (inputs, outputs) = (locate(&schema.inputs)?, locate(&schema.outputs)?);
                    return Ok(ready(
                        place,
                        Work::Kernel(prepared.kernel, context),
                        inputs,
                        outputs,
                    ));
                }
                Err(declined) => {
                    refusal = format!("{} on {}", declined.describe(&node), asked.name)
                }
            }
        }
        if !as_graph && !builtin::is_functional(&node) {
            return Err(missing_kernels([refusal]));
        }
        let (device, fallback) = (asked.physical()?.name.clone(), soft_placement);
        let options = Options { device, fallback, ..self.session().options().clone() };
        let work = Work::Graph(self.as_graph(&node, infos, types.len(), options)?);
        Ok(ready(asked, work, vec![false; inputs.len()], vec![false; types.len()]))
    }

    /// Compiles a node by itself. A call is compiled for the shapes that its function declares.
    fn as_graph(
        &self,
        node: &Node,
        mut inputs: Vec<TensorInfo>,
        outputs: usize,
        options: Options,
    ) -> Result<Callable> {
        if let Some(callee) = node.attrs.find("f").and_then(|f| f.get::<FunctionRef>()) {
            for arg in self
                .session()
                .function(callee.name())?
                .nodes()
                .iter()
                .filter(|node| node.op() == "_Arg")
            {
                let declared = builtin::declared_by(arg)?;
                let input = inputs
                    .get_mut(arg.attr::<usize>("index")?)
                    .filter(|input| input.dtype == declared.dtype);
                input.into_iter().for_each(|input| *input = declared.clone());
            }
        }
        self.session().compile_with(direct::alone(node, &inputs, outputs), options)
    }

    /// A physical value's tensor in a device's own memory, or with `None` in the host's.
    pub(super) fn moved(&self, value: &Value, to: Option<&Arc<OpenDevice>>) -> Result<Tensor> {
        let (tensor, place) = value.resolved()?;
        match (tensor.device_memory().map(|_| place.physical()).transpose()?, to) {
            (Some(from), Some(to)) if !Arc::ptr_eq(from, to) => to.fetch(tensor, from),
            (Some(from), None) => {
                from.download(tensor, self.0.pool.allocate(tensor.dtype(), tensor.shape())?)
            }
            (None, Some(to)) => to.upload(tensor),
            _ => Ok(tensor.clone()),
        }
    }
}
