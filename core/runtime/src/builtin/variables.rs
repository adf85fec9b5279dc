//! Making, reading and assigning variables.

use tenon_abi::{
    CPU, Call, DType, KernelDef, Object, Op, Prepare, Registrar, Result, Tensor, ensure,
};

use crate::variables::Variable;

pub fn register(registrar: &mut Registrar) {
    let sharing = "container: string = ''; shared_name: string = ''";
    for name in ["Variable", "VariableV2"] {
        let op = Op::new(&format!("{name}() -> (ref: Ref(dtype))"));
        registrar.op(op.attrs("shape: shape; dtype: type").attrs(sharing).stateful());
    }
    for op in [
        Op::new("VarHandleOp() -> (resource: resource)")
            .attrs(sharing)
            .attrs("debug_name: string = ''; dtype: type; shape: shape")
            .attrs("allowed_devices: list(string) = []")
            .reads_state()
            .shape(|op| op.scalars()),
        Op::new("ReadVariableOp(resource: resource) -> (value: dtype)")
            .attrs("dtype: type")
            .reads_state()
            .gradient(super::pass_back)
            .shape(|op| {
                if let Some(value) = op.inputs[0].held().filter(|v| v.dtype == op.outputs[0].dtype)
                {
                    op.outputs[0] = value.clone();
                }
                Ok(())
            }),
        Op::new("AssignVariableOp(resource: resource, value: dtype)")
            .attrs("dtype: type; validate_shape: bool = false")
            .stateful(),
        Op::new("VarIsInitializedOp(resource: resource) -> (is_initialized: bool)")
            .reads_state()
            .shape(|op| op.scalars()),
    ] {
        registrar.op(op);
    }
    registrar.kernel(KernelDef::new("VarHandleOp", CPU), handle);
    registrar.kernel(KernelDef::new("ReadVariableOp", CPU), read);
    registrar.kernel(KernelDef::new("AssignVariableOp", CPU), assign);
    registrar.function_kernel(KernelDef::new("VarIsInitializedOp", CPU), |call| {
        let [handle] = call.take_inputs()?;
        call.set_output(0, Tensor::scalar(Variable::behind(&handle)?.read().is_ok()))
    });
}

fn handle(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let (name, dtype) = (node.node.name().to_owned(), node.attr("dtype")?);
    let fresh = move || Object::new(Variable::new(&name, dtype));
    let shared = Variable::key(node.node).map(|key| Tensor::resource(node.resource(&key, fresh())));
    Ok(move |call: &mut Call| {
        call.set_output(0, shared.clone().unwrap_or_else(|| Tensor::resource(fresh())))
    })
}

fn read(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let dtype: DType = node.attr("dtype")?;
    // Shapes were inferred from the frozen value, so this run must see that one throughout.
    let frozen = node.outputs[0].constant().cloned();
    let shape = node.outputs[0].shape.clone();
    Ok(move |call: &mut Call| {
        let [handle] = call.take_inputs()?;
        let value = frozen.clone().map_or_else(|| call.read_variable(&handle), Ok)?;
        ensure!(value.dtype() == dtype, "the variable holds {}, not {dtype}", value.dtype());
        ensure!(shape.admits(value.shape()), "the variable's shape is no longer {shape:?}");
        call.set_output(0, value)
    })
}

fn assign(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let validate_shape: bool = node.attr("validate_shape")?;
    Ok(move |call: &mut Call| {
        let [handle, mut new] = call.take_inputs()?;
        call.update_variable(&handle, |old| {
            let fits =
                !validate_shape || old.dtype() == DType::INVALID || old.shape() == new.shape();
            ensure!(fits, "the variable's shape is {:?}, not {:?}", old.shape(), new.shape());
            let fits = old.dtype() == DType::INVALID || old.dtype() == new.dtype();
            ensure!(fits, "the variable holds {}, not {}", old.dtype(), new.dtype());
            *old = std::mem::take(&mut new);
            Ok(())
        })
    })
}
