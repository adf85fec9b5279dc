//! Runs a cluster: compiled for the signature at hand or, failing that, node by node on the CPU.

use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError};

use once_cell::sync::OnceCell;
use tenon_abi::{
    Call, Compiler, Context, DType, Function, FunctionRef, Kernel, Level, Node, Prepare, Result,
    Tensor, TensorInfo, status,
};

use crate::settings::Settings;

/// The shapes of the inputs, and the values of those that are compiled in.
type Signature = Vec<u8>;

/// Empty until it is compiled, which blocks only the runs that need this one.
type Executable = Arc<OnceLock<Result<Box<dyn Kernel>>>>;

struct Cluster {
    name: String,
    function: Function,
    compiler: Box<dyn Compiler>,
    /// For each input, whether it is the same in every run.
    constant: Vec<bool>,
    /// The position of the first input whose value is compiled in.
    first_fixed: usize,
    /// Whether a signature runs uncompiled the first time.
    lazy: bool,
    may_fall_back: bool,
    capacity: usize,
    /// The one used last comes first.
    cache: Mutex<Vec<(Signature, Executable)>>,
    uncompiled: OnceCell<Box<dyn Kernel>>,
    warning: Once,
}

pub fn prepare(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let (settings, optional) = (Settings::read(&*node.host())?, node.attr::<bool>("optional")?);
    let no_compiler = || status!(Unimplemented, "the device has no compiler");
    let cluster = Cluster {
        name: node.node.name().to_owned(),
        function: node.function(node.attr::<FunctionRef>("f")?.name())?,
        compiler: node.compiler()?.ok_or_else(no_compiler)?,
        constant: node.inputs.iter().map(|input| input.constant().is_some()).collect(),
        first_fixed: node.attr::<Vec<DType>>("Targs")?.len(),
        lazy: optional && settings.lazy,
        may_fall_back: node.may_fall_back(),
        capacity: settings.cache_size,
        cache: Mutex::default(),
        uncompiled: OnceCell::new(),
        warning: Once::new(),
    };
    Ok(move |call: &mut Call| {
        let mut outputs = vec![Tensor::default(); call.output_count()];
        cluster.run(call.take_rest(), &mut outputs, &**call)?;
        outputs.into_iter().enumerate().try_for_each(|(at, output)| call.set_output(at, output))
    })
}

impl Cluster {
    fn run(
        &self,
        inputs: &mut [Tensor],
        outputs: &mut [Tensor],
        context: &dyn Context,
    ) -> Result<()> {
        let (executable, recurs) = self.look_up(self.signature(inputs)?);
        if self.lazy && !recurs {
            return self.run_uncompiled(inputs, outputs, context);
        }
        match executable.get_or_init(|| self.compile(inputs, context)) {
            Ok(kernel) => kernel.compute(inputs, outputs, context),
            Err(error) if self.may_fall_back => {
                // If the inputs are at fault, this says so better than the compiler did.
                self.run_uncompiled(inputs, outputs, context)?;
                let message = format!("{} runs uncompiled on the CPU: {error}", self.name);
                self.warning.call_once(|| context.host().log(Level::Warning, &message));
                Ok(())
            }
            Err(error) => {
                Err(error.clone().context("it does not compile, and fallback to the CPU is off"))
            }
        }
    }

    fn signature(&self, inputs: &[Tensor]) -> Result<Signature> {
        let mut signature = Signature::new();
        for (at, input) in inputs.iter().enumerate().filter(|&(at, _)| !self.constant[at]) {
            let numbers = std::iter::once(input.rank()).chain(input.shape().iter().copied());
            signature.extend(numbers.flat_map(usize::to_ne_bytes));
            if at >= self.first_fixed {
                signature.extend(input.bytes()?);
            }
        }
        Ok(signature)
    }

    /// A signature's place in the cache, and whether it had one before.
    fn look_up(&self, signature: Signature) -> (Executable, bool) {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let found = cache.iter().position(|(known, _)| *known == signature);
        match found {
            Some(position) => cache[..=position].rotate_right(1),
            None => {
                cache.truncate(self.capacity - 1);
                cache.insert(0, (signature, Executable::default()));
            }
        }
        (cache[0].1.clone(), found.is_some())
    }

    fn compile(&self, inputs: &[Tensor], context: &dyn Context) -> Result<Box<dyn Kernel>> {
        let describe = |(at, input): (usize, &Tensor)| match at < self.first_fixed {
            true => TensorInfo::new(input.dtype(), input.shape().into()),
            false => TensorInfo::of_constant(input.clone()),
        };
        let args: Vec<TensorInfo> = inputs.iter().enumerate().map(describe).collect();
        let varying = self.varying(inputs).map(Tensor::shape);
        let message = format!("compiling {} for {:?}", self.name, Vec::from_iter(varying));
        context.host().log(Level::Info, &message);
        self.compiler.compile(&self.function, &args, context)
    }

    fn varying<'a>(&self, inputs: &'a [Tensor]) -> impl Iterator<Item = &'a Tensor> {
        inputs.iter().zip(&self.constant).filter_map(|(input, same)| (!same).then_some(input))
    }

    fn run_uncompiled(
        &self,
        inputs: &[Tensor],
        outputs: &mut [Tensor],
        context: &dyn Context,
    ) -> Result<()> {
        let prepare = || context.prepare_function(self.with_constants(inputs, context)?);
        let kernel = self.uncompiled.get_or_try_init(prepare)?;
        let on_host = self.varying(inputs).map(|input| context.download(input));
        kernel.compute(&mut on_host.collect::<Result<Vec<_>>>()?, outputs, context)?;
        for output in outputs {
            *output = context.upload(output)?;
        }
        Ok(())
    }

    /// The function with its constant arguments inside, where the CPU's kernels can pack them.
    fn with_constants(&self, inputs: &[Tensor], context: &dyn Context) -> Result<Function> {
        let bind = |node: &Node| {
            let Some(index) = node.attr::<usize>("index").ok().filter(|_| node.op() == "_Arg")
            else {
                return Ok(node.clone());
            };
            if self.constant[index] {
                return Ok(Node::constant(context.download(&inputs[index])?));
            }
            Ok(node.clone().with_attr("index", self.varying(&inputs[..index]).count() as i64))
        };
        self.function.nodes().iter().map(bind).collect()
    }
}
