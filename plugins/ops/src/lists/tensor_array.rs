//! TF1's arrays of tensors, which are resources. The `flow` values only order the ops.

use tenon_abi::{Dim, Infer, PartialShape, Registrar, Result, TensorInfo};

use super::count;
use crate::define::{define, op};
use crate::rules::{Inferred, known};
use crate::term::missing;

const ARRAY: &str = "dtype: type; element_shape: shape = unknown; dynamic_size: bool = false;
    clear_after_read: bool = true; tensor_array_name: string = ''";
const SHAPED: &str = "dtype: type; element_shape: shape = unknown";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, missing;
        TensorArray "(size: int32) -> (handle: Ref(string))" [ARRAY] stateful => create;
        TensorArrayV2 "(size: int32) -> (handle: string)"
            [ARRAY] stateful => |_| Ok(vec![Dim::from(2_usize)]);
        TensorArrayV3 "(size: int32) -> (handle: resource, flow: float)"
            [ARRAY, "identical_element_shapes: bool = false"] stateful => create;
        TensorArrayUnpack "(handle: Ref(string), value: T, flow_in: float) -> (flow_out: float)"
            ["T: type"] stateful => flow;
        TensorArrayPack "(handle: Ref(string), flow_in: float) -> (value: dtype)" [SHAPED] stateful
            => |op| Ok([vec![Dim::UNKNOWN], element(op)?].concat());
    }
    let mut ops = Versions(registrar);
    let writers = [
        ("Write", "index: int32, value: T"),
        ("Scatter", "indices: int32, value: T"),
        ("Split", "value: T, lengths: int64"),
    ];
    for (name, inputs) in writers {
        let rest = format!(", {inputs}, flow_in: float) -> (flow_out: float)");
        ops.define(name, &rest, &["T: type"], flow);
    }
    ops.define(
        "Read",
        ", index: int32, flow_in: float) -> (value: dtype)",
        &["dtype: type"],
        element,
    );
    ops.define("Gather", ", indices: int32, flow_in: float) -> (value: dtype)", &[SHAPED], |op| {
        Ok([vec![count(op, 1)], element(op)?].concat())
    });
    ops.define(
        "Concat",
        ", flow_in: float) -> (value: dtype, lengths: int64)",
        &["dtype: type; element_shape_except0: shape = unknown"],
        |op| op.set_shape(1, [Dim::UNKNOWN]),
    );
    ops.define("Size", ", flow_in: float) -> (size: int32)", &[], |op| op.scalars());
    ops.define("Close", ") -> ()", &[], |op| op.scalars());
}

/// Defines the three versions of an op, which differ in the type of the handle.
struct Versions<'a, 'r>(&'a mut Registrar<'r>);

impl Versions<'_, '_> {
    /// `rest` is what follows the handle in the signature.
    fn define<R: Inferred + 'static>(
        &mut self,
        name: &str,
        rest: &str,
        attrs: &[&str],
        shape: fn(&mut Infer) -> Result<R>,
    ) {
        for (version, handle) in [("", "Ref(string)"), ("V2", "string"), ("V3", "resource")] {
            let (name, signature) =
                (format!("TensorArray{name}{version}"), format!("(handle: {handle}{rest}"));
            self.0.op(op(&name, &signature, attrs, shape).gradient(missing).stateful());
        }
    }
}

fn flow(op: &mut Infer) -> Result<()> {
    op.same_shape_as(op.inputs.len() - 1)
}

fn create(op: &mut Infer) -> Result<()> {
    op.scalars()?;
    let held = TensorInfo::new(op.attr("dtype")?, op.attr::<PartialShape>("element_shape")?);
    op.outputs[0].set_held(held);
    Ok(())
}

/// The sizes that the array was declared with. Elements may differ in the others.
fn element(op: &mut Infer) -> Result<Vec<Dim>> {
    let dims = known(known(op.inputs[0].held())?.shape.dims())?;
    Ok(dims.iter().map(|dim| dim.size().map_or(Dim::UNKNOWN, Dim::from)).collect())
}
