//! The functions that a client has registered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use prost::Message;
use tenon_abi::{DType, Dispatcher, FunctionRef, Node, Result, Tensor, status};
use tenon_formats::convert::dtype_from_proto;
use tenon_formats::proto::attr_value::Value;
use tenon_formats::proto::{AttrValue, FunctionDef};

use super::component::{is_receive, is_send};
use crate::proto::RegisterFunctionOp;
use crate::{lock, wire};

/// The mark of `tf.function(jit_compile=True)`.
const MUST_COMPILE: &str = "_XlaMustCompile";

#[derive(Default)]
pub struct Functions(Mutex<HashMap<String, Arc<Registered>>>);

pub struct Registered {
    pub call: Node,
    /// Whether it exchanges tensors with other devices while it runs.
    pub communicates: bool,
    _reserved: Option<Tensor>,
}

impl Functions {
    pub fn get(&self, name: &str) -> Option<Arc<Registered>> {
        lock(&self.0).get(name).cloned()
    }

    pub fn register(&self, request: RegisterFunctionOp, host: &dyn Dispatcher) -> Result<()> {
        let callees = request.library.into_iter().flat_map(|library| library.function);
        callees.chain([request.function_def]).try_for_each(|encoded| self.add(encoded, host))
    }

    fn add(&self, mut encoded: Bytes, host: &dyn Dispatcher) -> Result<()> {
        let corrupt = |error| status!(InvalidArgument, "the function is corrupt: {error}");
        let mut def = FunctionDef::decode(encoded.clone()).map_err(corrupt)?;
        let attrs = def.node_def.iter().flat_map(|node| node.attr.values());
        let _reserved = reserve_constants(attrs, encoded.len(), host)?;
        let communicates =
            def.node_def.iter().any(|node| is_send(&node.op) || is_receive(&node.op));
        // TensorFlow runs every send, though it lists none among a function's side effects. With
        // no list at all, everything stateful runs.
        if communicates && !def.control_ret.is_empty() {
            let sends = def.node_def.iter().filter(|node| is_send(&node.op));
            def.control_ret.extend(sends.map(|node| (node.name.clone(), node.name.clone())));
            encoded = def.encode_to_vec().into();
        }
        let signature = def.signature.unwrap_or_default();
        let types = signature.output_arg.iter().map(|arg| dtype_from_proto(arg.r#type));
        let mut call = Node::new("StatefulPartitionedCall", &[])
            .with_attr("f", FunctionRef::new(&signature.name))
            .with_attr("Tout", Vec::from_iter(types));
        if def.attr.get(MUST_COMPILE).is_some_and(|attr| attr.value == Some(Value::B(true))) {
            call.attrs.set(MUST_COMPILE, true);
        }
        host.define(&encoded)?;
        lock(&self.0)
            .insert(signature.name, Arc::new(Registered { call, communicates, _reserved }));
        Ok(())
    }

    /// A client removes a function from every task, whether or not it got that far.
    pub fn remove(&self, name: &str, host: &dyn Dispatcher) -> Result<()> {
        let removed = lock(&self.0).remove(name);
        removed.map_or(Ok(()), |_| host.undefine(name))
    }
}

/// Takes from the limit on memory what the constants among `attrs` will, or `least` if that is more.
pub fn reserve_constants<'a>(
    attrs: impl Iterator<Item = &'a AttrValue>,
    least: usize,
    host: &dyn Dispatcher,
) -> Result<Option<Tensor>> {
    let tensors = attrs.flat_map(|attr| match &attr.value {
        Some(Value::Tensor(tensor)) => std::slice::from_ref(tensor),
        Some(Value::List(list)) => &list.tensor,
        _ => &[],
    });
    // One that has no size is refused when it is read.
    let sizes = tensors.filter_map(|tensor| wire::decoded_size(tensor).ok());
    let size = sizes.fold(0, usize::saturating_add).max(least);
    // Pages that nothing touches cost no real memory.
    (size > 0).then(|| host.allocate(DType::U8, &[size])).transpose()
}
