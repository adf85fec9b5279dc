//! Eager and traced code with a plugin's device and a plugin's pass.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use tenon::eager::{Context, ContextOptions, Policy, Tape};
use tenon::{Result, Runtime};
use tenon_abi::{Call, Device, Graph, Header, KernelDef, Object, PassDef, bail};

use crate::{assert_refused, assert_values, device, vector};

/// A device with memory of its own, which can only negate.
struct Toy;
type Memory = Mutex<Vec<u8>>;

impl Device for Toy {
    fn description(&self) -> Result<String> {
        Ok("a toy".into())
    }

    fn allocate(&self, size: usize) -> Result<Object> {
        Ok(Object::new(Memory::new(vec![0; size])))
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        to.get::<Memory>().map(|to| to.lock().unwrap().copy_from_slice(from))
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        from.get::<Memory>().map(|from| to.copy_from_slice(&from.lock().unwrap()))
    }
}

fn negate(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    assert!(x.device_memory().is_some());
    let mut y = call.download(&x)?;
    y.as_mut_slice::<f32>()?.iter_mut().for_each(|y| *y = -*y);
    call.set_output(0, call.upload(&y)?)
}

fn context_with(plugin: &'static Header) -> Result<Context> {
    let runtime = Runtime::new()?;
    runtime.register(plugin)?;
    Context::new(&runtime, &ContextOptions::default())
}

#[test]
fn values_move_between_memories_and_ops_without_a_kernel_go_to_the_cpu() -> Result<()> {
    static TOY: Header = Header::new("toy", "0", "", |registrar| {
        registrar.devices("TOY", || Ok(vec![Box::new(Toy) as Box<dyn Device>, Box::new(Toy)]));
        registrar.function_kernel(KernelDef::new("Neg", "TOY"), negate);
        Ok(())
    });
    let context = context_with(&TOY)?;
    let x = vector(&context, &[1.0, 2.0]);
    let tape = Tape::watching_only(&[&x]);
    let negated = (-&x.to_device("toy:0")?.to_device("toy:1")?)?;
    let square = negated.square()?;
    assert_eq!([device(&negated), device(&square)], ["/device:TOY:1", "/device:CPU:0"]);
    assert_values(&negated, &[-1.0, -2.0]);
    assert_values(tape.gradient(&square, &[&x])?[0].as_ref().unwrap(), &[2.0, 4.0]);
    let traced = context.function(|x| Ok(vec![(-&x[0])?.exp()?.log()?]));
    assert_values(&traced.call(&[&negated])?[0], &[1.0, 2.0]);
    let _policy = context.use_policy(Policy::Explicit);
    assert_refused(negated.square(), &["TOY:1", "CPU:0"]);
    Ok(())
}

#[test]
fn a_failing_pass_runs_once_for_each_instantiation_and_the_function_still_works() -> Result<()> {
    static FAILURES: AtomicUsize = AtomicUsize::new(0);
    static FAILING: Header = Header::new("failing", "0", "", |registrar| {
        registrar.optimizer(PassDef::new("failing", ""), |_: &mut dyn Graph| {
            FAILURES.fetch_add(1, Ordering::SeqCst);
            bail!(Internal, "it always does")
        });
        Ok(())
    });
    let context = context_with(&FAILING)?;
    let traced = context.function(|x| Ok(vec![x[0].abs()?]));
    for (x, failures) in [(&[1.0][..], 1), (&[2.0], 1), (&[3.0, 4.0], 2), (&[5.0], 2)] {
        assert_values(&traced.call(&[&vector(&context, x)])?[0], x);
        assert_eq!(FAILURES.load(Ordering::SeqCst), failures);
    }
    Ok(())
}
