//! Kernels that read or change variables. A TF1 reference is a handle too, which its ops return.

mod queue;
mod training;

use tenon_abi::{
    CPU, Call, Code, Context, DType, KernelDef, Node, Registrar, Result, Tensor, bail, ensure,
};
use tenon_geometry::SliceMasks;

use crate::args::{int_tensor, plain, prepared, scalar_int};
use crate::array::gather::{BadIndices, gather, gather_nd};
use crate::array::scatter::{scatter, scatter_nd};
use crate::array::slice;
use crate::change::{Change, change_all};

pub fn register(registrar: &mut Registrar) {
    register_readers(registrar);
    register_assignments(registrar);
    register_scatters(registrar);
    queue::register(registrar);
    training::register(registrar);
}

fn require_type(value: &Tensor, dtype: DType) -> Result<()> {
    if value.dtype() == DType::INVALID {
        bail!(FailedPrecondition, "the variable has no value yet; initialize or restore it first");
    }
    ensure!(value.dtype() == dtype, "the variable holds {}, not {dtype}", value.dtype());
    Ok(())
}

fn read(context: &dyn Context, handle: &Tensor, dtype: DType) -> Result<Tensor> {
    let value = context.read_variable(handle)?;
    require_type(&value, dtype)?;
    Ok(value)
}

/// Changes a variable that must hold `dtype` already, and returns its handle if the op does.
fn update(
    call: &mut Call,
    handle: Tensor,
    dtype: DType,
    change: &dyn Fn(&dyn Context, &mut Tensor) -> Result<()>,
) -> Result<()> {
    call.update_variable(&handle, |value| {
        require_type(value, dtype)?;
        change(&**call, value)
    })?;
    return_reference(call, handle)
}

fn return_reference(call: &mut Call, handle: Tensor) -> Result<()> {
    if call.output_count() == 0 { Ok(()) } else { call.set_output(0, handle) }
}

fn register_readers(registrar: &mut Registrar) {
    plain(registrar, "IsVariableInitialized", |call| {
        let [handle] = call.take_inputs()?;
        match call.read_variable(&handle) {
            Err(error) if error.code() != Code::FailedPrecondition => Err(error),
            value => call.set_output(0, Tensor::scalar(value.is_ok())),
        }
    });
    prepared(
        registrar,
        "VariableShape",
        |node| node.attr("out_type"),
        |call, &dtype| {
            let [handle] = call.take_inputs()?;
            let value = call.read_variable(&handle)?;
            let sizes = value.shape().iter().map(|&size| size as i64);
            call.set_output(0, int_tensor(call, dtype, &[value.rank()], sizes)?)
        },
    );
    let batched = |node: &Node| Ok((node.attr("dtype")?, node.attr::<usize>("batch_dims")? as i64));
    prepared(registrar, "ResourceGather", batched, |call, &(dtype, batch_dims)| {
        let [handle, indices] = call.take_inputs()?;
        let params = read(&**call, &handle, dtype)?;
        call.set_output(0, gather(&**call, &params, &indices, batch_dims, batch_dims)?)
    });
    prepared(
        registrar,
        "ResourceGatherNd",
        |node| node.attr("dtype"),
        |call, &dtype| {
            let [handle, indices] = call.take_inputs()?;
            let params = read(&**call, &handle, dtype)?;
            call.set_output(0, gather_nd(&**call, &params, &indices, BadIndices::Refuse)?)
        },
    );
    // A read never copies here, so there is nothing to turn off.
    plain(registrar, "DisableCopyOnRead", |_| Ok(()));
}

fn register_assignments(registrar: &mut Registrar) {
    prepared(registrar, "Assign", |node| node.attr("validate_shape"), assign);
    for op in ["AssignAdd", "AssignAddVariableOp"] {
        plain(registrar, op, |call| accumulate(call, Change::Add));
    }
    for op in ["AssignSub", "AssignSubVariableOp"] {
        plain(registrar, op, |call| accumulate(call, Change::Sub));
    }
    for op in ["StridedSliceAssign", "ResourceStridedSliceAssign"] {
        prepared(registrar, op, SliceMasks::of, |call, &masks| {
            let [handle, bounds @ .., new] = call.take_inputs::<5>()?;
            update(call, handle, new.dtype(), &|context, value| {
                slice::assign(context, value, masks, &bounds, &new)
            })
        });
    }
    for op in ["CountUpTo", "ResourceCountUpTo"] {
        prepared(registrar, op, |node| Ok((node.attr("T")?, node.attr("limit")?)), count_up_to);
    }
    prepared(
        registrar,
        "DestroyResourceOp",
        |node| node.attr("ignore_lookup_error"),
        |call, &lenient: &bool| {
            let [handle] = call.take_inputs()?;
            let destroyed =
                call.update_variable(&handle, |value| match std::mem::take(value).dtype() {
                    DType::INVALID => bail!(NotFound, "the variable has no value to destroy"),
                    _ => Ok(()),
                });
            if lenient { Ok(()) } else { destroyed }
        },
    );
}

fn assign(call: &mut Call, &same_shape: &bool) -> Result<()> {
    let [handle, new] = call.take_inputs()?;
    call.update_variable(&handle, |value| {
        let fits = !same_shape || value.dtype() == DType::INVALID || value.shape() == new.shape();
        ensure!(fits, "cannot assign {:?} to a variable of shape {:?}", new.shape(), value.shape());
        *value = new.clone();
        Ok(())
    })?;
    call.set_output(0, handle)
}

fn accumulate(call: &mut Call, change: Change) -> Result<()> {
    let [handle, delta] = call.take_inputs()?;
    update(call, handle, delta.dtype(), &|context, value| {
        change_all(context, value, change, &delta)
    })
}

fn count_up_to(call: &mut Call, &(dtype, limit): &(DType, i64)) -> Result<()> {
    let [handle] = call.take_inputs()?;
    let mut before = Tensor::default();
    call.update_variable(&handle, |value| {
        require_type(value, dtype)?;
        let count = scalar_int("the counter", value)?;
        if count >= limit {
            bail!(OutOfRange, "the counter has reached its limit of {limit}");
        }
        before = std::mem::replace(value, int_tensor(call, dtype, &[], [count + 1])?);
        Ok(())
    })?;
    call.set_output(0, before)
}

fn register_scatters(registrar: &mut Registrar) {
    use Change::{Add, Div, Max, Min, Mul, Sub, Update};
    for prefix in ["", "Resource"] {
        for change in [Update, Add, Sub, Mul, Div, Min, Max] {
            registrar.kernel(
                KernelDef::new(&format!("{prefix}Scatter{change:?}"), CPU),
                move |_| {
                    Ok(move |call: &mut Call| {
                        let [handle, indices, updates] = call.take_inputs()?;
                        update(call, handle, updates.dtype(), &|context, value| {
                            scatter(context, value, &indices, change, &updates)
                        })
                    })
                },
            );
        }
        for change in [Update, Add, Sub, Min, Max] {
            registrar.kernel(
                KernelDef::new(&format!("{prefix}ScatterNd{change:?}"), CPU),
                move |prepare| {
                    let policy = BadIndices::of(prepare.node)?;
                    Ok(move |call: &mut Call| {
                        let [handle, indices, updates] = call.take_inputs()?;
                        update(call, handle, updates.dtype(), &|_, value| {
                            scatter_nd(value, &indices, change, &updates, policy)
                        })
                    })
                },
            );
        }
    }
}
