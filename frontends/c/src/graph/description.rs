//! Describing a new operation, and adding it to its graph.

use std::ffi::c_int;

use tenon_abi::{Code, Output, Result, Status, ensure};
use tenon_c_types::{StatusOut, Text, guard, slice};
use tenon_formats::convert::dtype_to_proto;
use tenon_formats::proto::attr_value::{ListValue, Value};
use tenon_formats::proto::op_def::ArgDef;
use tenon_formats::proto::{AttrValue, Bytes, NodeDef};

use super::handles::{Operation, TF_Graph, TF_Output};
use super::store::{Check, Graph};

/// The attribute that lists, as `loc:@name`, the nodes whose device a node shares.
pub(super) const COLOCATION: &str = "_class";
pub(super) const COLOCATION_PREFIX: &str = "loc:@";

pub struct TF_OperationDescription {
    graph: TF_Graph,
    pub(super) def: NodeDef,
    /// One for each input of the op's signature.
    inputs: Vec<Argument>,
    controls: Vec<Option<Operation>>,
}

struct Argument {
    values: Vec<TF_Output>,
    is_list: bool,
}

impl TF_OperationDescription {
    pub fn set(&mut self, name: &str, value: Value) {
        self.def.attr.insert(name.to_owned(), AttrValue { value: Some(value) });
    }

    fn finish(self) -> Result<Operation> {
        let Self { graph, mut def, inputs: arguments, controls } = self;
        let mut graph = graph.lock();
        let signature = graph.signature(&def.op)?;
        let mut inputs = Vec::new();
        let (wanted, given) = (signature.input_arg.len(), arguments.len());
        let mut connect = || {
            ensure!(wanted == given, "{given} inputs specified of {wanted} inputs in Op");
            for (arg, Argument { values, is_list }) in signature.input_arg.iter().zip(&arguments) {
                let values = graph.values(values)?;
                derive_attrs(&graph, &mut def, arg, &values, *is_list)?;
                inputs.extend(values);
            }
            Ok(())
        };
        connect()
            .map_err(|error| error.context(format_args!("node {:?} ({})", def.name, def.op)))?;
        let controls = graph.nodes(&controls)?;
        let id = graph.add(def, signature, inputs, controls, Check::Shapes)?;
        Ok(graph.operation(id))
    }
}

/// Sets the attributes, such as `T` and `N`, that follow from what is given for an input.
fn derive_attrs(
    graph: &Graph,
    def: &mut NodeDef,
    arg: &ArgDef,
    values: &[Output],
    is_list: bool,
) -> Result<()> {
    let takes_list = !arg.number_attr.is_empty() || !arg.type_list_attr.is_empty();
    ensure!(
        takes_list || !is_list,
        "List provided to input '{}' when single Tensor expected",
        arg.name
    );
    ensure!(is_list || !takes_list, "Single tensor passed to '{}', expected list", arg.name);
    let types: Vec<i32> = values.iter().map(|&v| dtype_to_proto(graph.port(v).dtype)).collect();
    let derived = [
        (&arg.number_attr, Some(Value::I(values.len() as i64))),
        (&arg.type_attr, types.first().copied().map(Value::Type)),
        (&arg.type_list_attr, Some(Value::List(ListValue { r#type: types, ..Default::default() }))),
    ];
    for (name, value) in derived {
        if !name.is_empty() && value.is_some() {
            let attr = def.attr.entry(name.clone()).or_insert(AttrValue { value: value.clone() });
            ensure!(
                attr.value == value,
                "Inconsistent values for attr '{name}': its input {} has {:?}, which does not fit \
                 the earlier inputs or the value that was set",
                arg.name,
                Vec::from_iter(values.iter().map(|&value| graph.port(value).dtype))
            );
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewOperation(
    graph: &TF_Graph,
    op: Text,
    name: Text,
) -> Box<TF_OperationDescription> {
    let def = NodeDef { name: name.lossy().into(), op: op.lossy().into(), ..NodeDef::default() };
    let (inputs, controls) = Default::default();
    Box::new(TF_OperationDescription { graph: graph.clone(), def, inputs, controls })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewOperationLocked(
    graph: &TF_Graph,
    op: Text,
    name: Text,
) -> Box<TF_OperationDescription> {
    TF_NewOperation(graph, op, name)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetDevice(description: &mut TF_OperationDescription, device: Text) {
    description.def.device = device.lossy().into();
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddInput(description: &mut TF_OperationDescription, input: TF_Output) {
    description.inputs.push(Argument { values: vec![input], is_list: false });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddInputList(
    description: &mut TF_OperationDescription,
    inputs: *const TF_Output,
    count: c_int,
) {
    // SAFETY: by the header.
    let values = unsafe { slice(inputs, count) }.to_vec();
    description.inputs.push(Argument { values, is_list: true });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddControlInput(
    description: &mut TF_OperationDescription,
    input: Option<Operation>,
) {
    description.controls.push(input);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ColocateWith(description: &mut TF_OperationDescription, other: Operation) {
    let mut list = match description.def.attr.remove(COLOCATION).and_then(|attr| attr.value) {
        Some(Value::List(list)) => list,
        _ => ListValue::default(),
    };
    list.s.push(Bytes::from([COLOCATION_PREFIX.as_bytes(), other.name.to_bytes()].concat()));
    list.s.sort();
    list.s.dedup();
    description.set(COLOCATION, Value::List(list));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FinishOperation(
    description: Box<TF_OperationDescription>,
    status: StatusOut,
) -> Option<Operation> {
    // TensorFlow has this one code for all that can be wrong with a description.
    let invalid = |error: Status| Status::new(Code::InvalidArgument, error.message());
    guard(status, || description.finish().map(Some).map_err(invalid))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FinishOperationLocked(
    description: Box<TF_OperationDescription>,
    status: StatusOut,
) -> Option<Operation> {
    TF_FinishOperation(description, status)
}
