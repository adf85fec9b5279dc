//! From a function to a kernel that runs it on a PJRT device.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use tenon_abi::{
    Compiler, Context, Function, Host, Kernel, Node, Result, Shape, Status, Tensor, TensorInfo,
    bail, ensure,
};

use crate::api::Executable;
use crate::hlo::{Checks, Module};
use crate::lower::{self, Target};
use crate::memory::Memory;
use crate::queue::Queue;
use crate::setting;

pub struct XlaCompiler(pub Arc<Queue>);

impl Compiler for XlaCompiler {
    fn accepts(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        outputs: &[TensorInfo],
    ) -> Result<Vec<usize>> {
        lower::accepts(node, inputs, outputs)
    }

    fn compile(
        &self,
        function: &Function,
        args: &[TensorInfo],
        context: &dyn Context,
    ) -> Result<Box<dyn Kernel>> {
        let (host, accelerator) = (context.host(), &self.0.accelerator);
        let target = Target { is_cpu: accelerator.is_cpu(), precision: precision(&*host)? };
        let (module, shapes) = lower::lower(function, args, target, context)?;
        dump(&module, &*host)?;
        let executable = accelerator.compile(&module)?;
        let (queue, checks) = (self.0.clone(), module.into_checks());
        let passed = |arg: &TensorInfo| arg.shape.known().filter(|_| arg.constant().is_none());
        let args = args.iter().map(passed).collect();
        Ok(Box::new(Compiled { queue, executable, args, shapes, checks }))
    }
}

/// StableHLO's word for the setting.
fn precision(host: &dyn Host) -> Result<&'static str> {
    match &setting::<String>(host, "precision")?[..] {
        "full" => Ok("HIGHEST"),
        "fast" => Ok("DEFAULT"),
        other => bail!(InvalidArgument, "pjrt.precision must be full or fast, not {other:?}"),
    }
}

/// Files are named after their contents, so that processes can share a folder.
fn dump(module: &Module, host: &dyn Host) -> Result<()> {
    let folder: String = setting(host, "dump")?;
    if folder.is_empty() {
        return Ok(());
    }
    let mut hasher = DefaultHasher::new();
    module.text().hash(&mut hasher);
    let file = Path::new(&folder).join(format!("{:016x}.mlir", hasher.finish()));
    let written =
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, module.text()));
    written
        .map_err(|error| Status::from(error).context(format_args!("pjrt.dump: {}", file.display())))
}

struct Compiled {
    queue: Arc<Queue>,
    executable: Executable,
    /// The shape of each argument, but for those that are baked in.
    args: Vec<Option<Shape>>,
    shapes: Vec<Shape>,
    checks: Checks,
}

impl Kernel for Compiled {
    fn compute(
        &self,
        inputs: &mut [Tensor],
        outputs: &mut [Tensor],
        _: &dyn Context,
    ) -> Result<()> {
        let mut arguments = Vec::with_capacity(inputs.len());
        for (input, shape) in inputs.iter().zip(&self.args) {
            let (given, Some(shape)) = (input.shape(), shape) else { continue };
            ensure!(*given == **shape, "the program was compiled for {shape:?}, not {given:?}");
            arguments.push(Memory::buffer(input, &self.queue.accelerator)?);
        }
        let (results, done) = self.executable.launch(&arguments)?;
        match results.get(self.shapes.len()) {
            // Nothing may act on the results of a program that failed a check.
            Some(verdict) => self.checks.judge(|bytes| done.wait().and(verdict.read(bytes)))?,
            None => self.queue.push(done)?,
        }
        for ((output, result), shape) in outputs.iter_mut().zip(results).zip(&self.shapes) {
            *output = Memory::tensor(result, shape)?;
        }
        Ok(())
    }
}
