//! The parallel device: one custom device whose every value has a part on each of several others.
//!
//! An op runs on all of them at once, each on its own parts, so a variable made here is mirrored.
//! The op `AllReduce` is the only one through which the parts meet.
#![forbid(unsafe_code)]

mod device;

use tenon_abi::{
    ANY_DEVICE, CustomDevice, KernelDef, Node, Op, Registrar, Result, ensure, export_plugin,
};

use self::device::Parallel;

/// The op that gives every part the sum of all parts. On any other device it changes nothing.
const ALL_REDUCE: &str = "AllReduce";

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.op(Op::new("AllReduce(input: T) -> (sum: T)")
        .attrs("T: numbertype")
        .stateful()
        .shape(|op| op.same_shape_as(0))
        .expansion(|op| Ok(vec![op.patch.add(Node::new("Identity", op.node.inputs()))]))
        .gradient(|g| Ok(vec![Some(g.op(ALL_REDUCE, &[g.incoming(0)]))])));
    registrar.function_kernel(KernelDef::new(ALL_REDUCE, ANY_DEVICE), |call| {
        let [input] = call.take_inputs()?;
        call.set_output(0, input)
    });
    registrar.custom_devices("PARALLEL", |components: Vec<String>| {
        ensure!(!components.is_empty(), "a parallel device needs at least one device under it");
        Ok(Box::new(Parallel { components }) as Box<dyn CustomDevice>)
    });
    Ok(())
}

export_plugin!(register);
