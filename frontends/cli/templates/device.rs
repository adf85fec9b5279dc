//! The device `{{name}}`, with memory of its own and one kernel.

#![forbid(unsafe_code)]

use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{Call, DType, Device, KernelDef, Object, Registrar, Result, bail, export_plugin};

const DEVICE_TYPE: &str = "{{name}}";

/// The largest allocation.
const LIMIT: usize = 1 << 30;

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.devices(DEVICE_TYPE, || Ok(vec![Box::new(Accelerator) as Box<dyn Device>]));
    registrar.function_kernel(KernelDef::new("Relu", DEVICE_TYPE).types("T", &[DType::F32]), relu);
    Ok(())
}

/// One allocation. Put your driver's handle here, and free it in `Drop`.
struct Memory(Mutex<Vec<u8>>);

fn bytes(memory: &Object) -> Result<MutexGuard<'_, Vec<u8>>> {
    Ok(memory.get::<Memory>()?.0.lock().unwrap_or_else(PoisonError::into_inner))
}

struct Accelerator;

impl Device for Accelerator {
    fn description(&self) -> Result<String> {
        Ok("an accelerator that keeps its memory in vectors".into())
    }

    fn allocate(&self, size: usize) -> Result<Object> {
        if size > LIMIT {
            bail!(ResourceExhausted, "{size} bytes are over the device's limit of {LIMIT}");
        }
        Ok(Object::new(Memory(Mutex::new(vec![0; size]))))
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        bytes(to)?[..from.len()].copy_from_slice(from);
        Ok(())
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&bytes(from)?[..to.len()]);
        Ok(())
    }
}

fn relu(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    let y = call.allocate(DType::F32, x.shape())?;
    let (Some(from), Some(to)) = (x.device_memory(), y.device_memory()) else {
        bail!(Internal, "a tensor is not on the device");
    };
    for (x, y) in bytes(from)?[..x.size()].chunks_exact(4).zip(bytes(to)?.chunks_exact_mut(4)) {
        let x = f32::from_ne_bytes([x[0], x[1], x[2], x[3]]);
        // Not `x.max(0.0)`, which would turn NaN into 0.
        y.copy_from_slice(&if x < 0.0 { 0.0 } else { x }.to_ne_bytes());
    }
    call.set_output(0, y)
}

export_plugin!(register);

#[test]
fn bytes_come_back_as_they_went() -> Result<()> {
    let memory = Accelerator.allocate(3)?;
    Accelerator.upload(b"abc", &memory)?;
    let mut back = [0; 3];
    Accelerator.download(&memory, &mut back)?;
    assert_eq!(&back, b"abc");
    Ok(())
}
