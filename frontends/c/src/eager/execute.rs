//! Running an op.

use std::borrow::Cow;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;
use tenon_abi::{DType, Node, Result, ensure};
use tenon_c_types::{StatusOut, guard, slice_mut};
use tenon_runtime::eager::{Manner, Value};

use super::functions::Definition;
use super::handle::{Handle, Kind};
use super::op::{TFE_Op, is_list};
use super::{names, packed};

pub type Outputs = SmallVec<[Handle; 4]>;

impl TFE_Op {
    /// Runs the op, unless it has more outputs than `room`, and lets go of its inputs.
    pub fn execute(&mut self, room: usize) -> Result<Outputs> {
        let count = self.output_count()?;
        ensure!(count <= room, "Expecting {count} outputs, but *num_retvals is {room}");
        let outputs = match self.custom_device()? {
            Some(device) => device.execute(self, count),
            None => self.execute_physically(),
        };
        self.clear_inputs();
        outputs
    }

    pub fn output_count(&self) -> Result<usize> {
        match &self.callee.definition {
            Definition::Function { signature, .. } => {
                if !signature.attr.is_empty() {
                    // Reading it names what is wrong with one whose types are not fixed.
                    self.context.context.session().function(&signature.name)?;
                }
                Ok(signature.output_arg.len())
            }
            Definition::Op(schema) if !schema.outputs.iter().any(is_list) => {
                Ok(schema.outputs.len())
            }
            Definition::Op(schema) => {
                let inputs: Vec<DType> = self.inputs.iter().map(|input| input.dtype()).collect();
                let outputs = schema.complete(&mut self.node().into_owned(), &inputs);
                Ok(outputs.map_err(|error| error.context(&schema.name))?.len())
            }
        }
    }

    fn execute_physically(&mut self) -> Result<Outputs> {
        let device = self.device.as_ref().map_or(names::HOST, |request| &request.full_name);
        let mut any_packed = false;
        for input in &mut self.inputs {
            match input.kind() {
                Kind::Custom(custom) => *input = custom.copy_to_physical(input, device)?,
                Kind::Packed(_) => any_packed = true,
                Kind::Host(_) | Kind::Value(_) => {}
            }
        }
        if any_packed {
            let (node, inputs) = packed::unpack(self)?;
            return self.run(&node, &inputs);
        }
        self.run(&self.node(), &self.inputs)
    }

    fn run(&self, node: &Node, inputs: &[Handle]) -> Result<Outputs> {
        let (context, choices) = (self.context, self.context.choices());
        let mut values = SmallVec::<[Cow<Value>; 4]>::new();
        for input in inputs {
            values.push(input.value_in(&context.context)?);
        }
        let values: SmallVec<[&Value; 4]> = values.iter().map(|value| &**value).collect();
        let mut manner = Manner::default();
        manner.device = self.device.as_ref().map(|request| &*request.full_name);
        manner.policy = Some(choices.policy);
        manner.soft_placement = Some(context.soft_placement.load(Ordering::Relaxed));
        manner.executor = Some(&choices.executor);
        manner.cancellation = self.cancellation.as_ref();
        let timer = context.profile.start();
        let outputs = context.context.execute_in(&manner, node, &values)?;
        if let Some(timer) = timer {
            context.profile.record(
                timer,
                &self.callee.name.to_string_lossy(),
                self.ran_on(&outputs),
            );
        }
        if context.log_placement.load(Ordering::Relaxed) {
            let (name, device) = (self.callee.name.to_string_lossy(), self.ran_on(&outputs));
            crate::log::print(&format!("Executing op {name} in device {device}"));
        }
        Ok(outputs.into_iter().map(Handle::from).collect())
    }

    fn ran_on(&self, outputs: &[Value]) -> String {
        let asked = self.device.as_ref().map(|request| request.device.clone());
        let beside = || self.inputs.first().map(|input| input.device());
        let device = outputs.first().and_then(Value::device).cloned().or(asked).or_else(beside);
        device.as_ref().map_or(names::HOST.to_owned(), names::full_name)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_Execute(
    op: &mut TFE_Op,
    results: *mut MaybeUninit<Handle>,
    count: &mut c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let results = unsafe { slice_mut(results, *count) };
        let outputs = op.execute(results.len())?;
        *count = outputs.len() as c_int;
        for (result, output) in results.iter_mut().zip(outputs) {
            result.write(output);
        }
        Ok(())
    })
}
