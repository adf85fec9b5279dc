//! A compiling device with memory of its own. It declines `Sin`, and fails to compile `Tan`.

use std::cell::RefCell;
use std::sync::Mutex;

use tenon_abi::{
    Call, Compiler, Context, Device, Function, Header, Kernel, Node, Object, Registrar, Result,
    Tensor, TensorInfo, ensure,
};
use tenon_runtime::{Runtime, log};
use tracing::Level;

thread_local! {
    static COMPILED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The ops of each function that this thread has compiled since the last call.
pub fn compiled() -> Vec<String> {
    COMPILED.take()
}

/// The warnings on this thread since the last call.
pub fn warnings() -> Vec<String> {
    WARNINGS.take()
}

pub fn without_compiler() -> Runtime {
    // Only the first test to get here succeeds, for all of them.
    log::show(Level::WARN, |_, message| WARNINGS.with_borrow_mut(|all| all.push(message.into())));
    Runtime::builder().threads(1).build().unwrap()
}

pub fn runtime() -> Runtime {
    static HEADER: Header = Header::new("recorder", "1.0.0", "", register);
    let runtime = without_compiler();
    runtime.register(&HEADER).unwrap();
    runtime
}

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.devices("RECORDER", || Ok(vec![Box::new(Recorder) as Box<dyn Device>]));
    Ok(())
}

struct Recorder;

type Memory = Mutex<Vec<u8>>;

impl Device for Recorder {
    fn description(&self) -> Result<String> {
        Ok("a recorder".into())
    }

    fn allocate(&self, _: usize) -> Result<Object> {
        Ok(Object::new(Memory::default()))
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        *to.get::<Memory>()?.lock().unwrap() = from.to_vec();
        Ok(())
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&from.get::<Memory>()?.lock().unwrap());
        Ok(())
    }

    fn compiler(&self) -> Result<Option<Box<dyn Compiler>>> {
        Ok(Some(Box::new(Recorder)))
    }
}

impl Compiler for Recorder {
    fn accepts(&self, node: &Node, _: &[&TensorInfo], _: &[TensorInfo]) -> Result<Vec<usize>> {
        ensure!(node.op() != "Sin", "it has no sine");
        Ok(match node.op() {
            "Reshape" | "Sum" | "Tile" => vec![1],
            _ => Vec::new(),
        })
    }

    fn compile(
        &self,
        function: &Function,
        args: &[TensorInfo],
        context: &dyn Context,
    ) -> Result<Box<dyn Kernel>> {
        let ops = function.nodes().iter().map(Node::op);
        let ops: Vec<&str> = ops.filter(|op| !op.starts_with('_') && *op != "Const").collect();
        COMPILED.with_borrow_mut(|all| all.push(ops.join(" ")));
        ensure!(!ops.contains(&"Tan"), "the tangent is broken");
        let (inner, args) = (context.prepare_function(function.clone())?, args.to_vec());
        Ok(Box::new(move |call: &mut Call| {
            let mut inputs = Vec::new();
            for (input, arg) in call.take_rest().iter().zip(&args) {
                assert_eq!(arg.shape.known().as_deref(), Some(input.shape()));
                assert_eq!(arg.constant().is_none(), input.device_memory().is_some());
                inputs.push(arg.constant().cloned().map_or_else(|| call.download(input), Ok)?);
            }
            let mut outputs = vec![Tensor::default(); call.output_count()];
            inner.compute(&mut inputs, &mut outputs, &**call)?;
            for (index, output) in outputs.iter().enumerate() {
                call.set_output(index, call.upload(output)?)?;
            }
            Ok(())
        }))
    }
}
