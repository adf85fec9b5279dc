//! `grappler.h`: what an optimizer can ask about the graph that it was given.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

use tenon_abi::{Dim, Graph, NodeId, Result, TensorInfo, ensure};
use tenon_c_types::{StatusOut, TF_Buffer, Text, guard, slice};
use tenon_formats::convert::{dtype_to_proto, shape_to_proto, tensor_to_proto};
use tenon_formats::proto::{GraphDef, Message, TensorProto, TensorShapeProto};

use super::export::Exported;
use crate::catalog::decode;
use crate::host;
use crate::strings::StringList;

pub struct TF_GrapplerItem {
    preserved: Vec<String>,
    fetches: Vec<String>,
    knowledge: Arc<Knowledge>,
}

#[derive(Clone, Copy)]
enum Side {
    Inputs,
    Outputs,
}

/// What the host has inferred.
#[derive(Default)]
struct Knowledge {
    /// By a node's name, and then by [`Side`].
    tensors: HashMap<String, [Vec<TensorInfo>; 2]>,
    /// TensorFlow writes a symbol as a number below -1.
    symbols: HashMap<Dim, i64>,
}

impl TF_GrapplerItem {
    pub fn new(graph: &dyn Graph, exported: &Exported) -> Self {
        let mut knowledge = Knowledge::default();
        for (id, def) in exported.nodes() {
            let outputs = graph.outputs(id);
            for &dim in outputs.iter().flat_map(|output| output.shape.dims().unwrap_or_default()) {
                if dim.value().is_none() && dim != Dim::UNKNOWN {
                    let next = -2 - knowledge.symbols.len() as i64;
                    knowledge.symbols.entry(dim).or_insert(next);
                }
            }
            let inputs = graph[id].inputs().iter().map(|&input| graph.info(input).clone());
            knowledge.tensors.insert(def.name.clone(), [inputs.collect(), outputs.to_vec()]);
        }
        let names = |wanted: &dyn Fn(NodeId) -> bool| {
            exported
                .nodes()
                .filter(|&(id, _)| wanted(id))
                .map(|(_, def)| def.name.clone())
                .collect()
        };
        Self {
            preserved: names(&|id| graph.is_preserved(id)),
            fetches: names(&|id| graph.is_preserved(id) && graph[id].op() != "_Arg"),
            knowledge: Arc::new(knowledge),
        }
    }
}

/// For a list of names, the function that measures it and the function that copies it.
macro_rules! name_lists {
    ($($field:ident: $measure:ident, $copy:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $measure(
            item: &TF_GrapplerItem,
            count: &mut c_int,
            storage_size: &mut usize,
            status: StatusOut,
        ) {
            let names = &item.$field;
            (*count, *storage_size) =
                guard(status, || Ok((names.len() as c_int, names.iter().map(String::len).sum())));
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $copy(
            item: &TF_GrapplerItem,
            starts: *mut *mut u8,
            lengths: *mut usize,
            count: c_int,
            storage: *mut c_void,
            storage_size: usize,
            status: StatusOut,
        ) {
            let list = StringList { starts, lengths, count, storage, storage_size };
            // SAFETY: by the header there is that much room.
            guard(status, || unsafe { list.fill(item.$field.iter().map(String::as_bytes)) })
        }
    )*};
}

name_lists! {
    preserved: TF_GetNodesToPreserveListSize, TF_GetNodesToPreserveList;
    fetches: TF_GetFetchNodesListSize, TF_GetFetchNodesList;
}

struct TF_GraphProperties {
    knowledge: Arc<Knowledge>,
    /// By [`Side`], whether constants come with their values. Absent until inference is asked for.
    with_values: Option<[bool; 2]>,
}

/// TensorFlow's `OpInfo.TensorProperties`.
#[derive(Clone, PartialEq, prost::Message)]
struct TensorProperties {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<TensorShapeProto>,
    #[prost(message, optional, tag = "3")]
    value: Option<TensorProto>,
}

impl TF_GraphProperties {
    /// As in TensorFlow, a node that the optimizer has added has none.
    fn tensors(&self, node: Text, side: Side) -> &[TensorInfo] {
        let tensors = self.with_values.and(self.knowledge.tensors.get(&*node.lossy()));
        tensors.map_or(&[], |sides| &sides[side as usize])
    }

    fn describe(&self, info: &TensorInfo, side: Side) -> TensorProperties {
        let mut shape = shape_to_proto(&info.shape);
        for (written, dim) in shape.dim.iter_mut().zip(info.shape.dims().unwrap_or_default()) {
            written.size = *self.knowledge.symbols.get(dim).unwrap_or(&written.size);
        }
        let with_value = self.with_values.is_some_and(|sides| sides[side as usize]);
        let value = info.constant().filter(|_| with_value).map(tensor_to_proto);
        TensorProperties { dtype: dtype_to_proto(info.dtype), shape: Some(shape), value }
    }

    fn fill(&self, node: Text, side: Side, buffers: &[*mut TF_Buffer]) -> Result<()> {
        for (&buffer, info) in buffers.iter().zip(self.tensors(node, side)) {
            ensure!(!buffer.is_null(), "a buffer for the properties of {} is null", node.lossy());
            // SAFETY: by the header each is a buffer of the caller's.
            unsafe { &mut *buffer }.fill(self.describe(info, side).encode_to_vec())?;
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewGraphProperties(item: &TF_GrapplerItem) -> Box<TF_GraphProperties> {
    Box::new(TF_GraphProperties { knowledge: item.knowledge.clone(), with_values: None })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteGraphProperties(_properties: Option<Box<TF_GraphProperties>>) {}

/// The host has inferred all that it can, and it checks what is fed against that.
#[unsafe(no_mangle)]
extern "C" fn TF_InferStatically(
    properties: &mut TF_GraphProperties,
    _assume_valid_feeds: u8,
    _aggressive: u8,
    input_values: u8,
    output_values: u8,
    status: StatusOut,
) {
    properties.with_values = guard(status, || Ok(Some([input_values != 0, output_values != 0])));
}

/// For a side of a node, the function that counts its tensors and the function that describes them.
macro_rules! property_lists {
    ($($side:ident: $count:ident, $describe:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $count(
            properties: &TF_GraphProperties,
            node: Text,
            count: &mut c_int,
            status: StatusOut,
        ) {
            *count = guard(status, || Ok(properties.tensors(node, Side::$side).len() as c_int));
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $describe(
            properties: &TF_GraphProperties,
            node: Text,
            buffers: *const *mut TF_Buffer,
            count: c_int,
            status: StatusOut,
        ) {
            // SAFETY: by the header there are that many buffers.
            guard(status, || properties.fill(node, Side::$side, unsafe { slice(buffers, count) }))
        }
    )*};
}

property_lists! {
    Inputs: TF_GetInputPropertiesListSize, TF_GetInputPropertiesList;
    Outputs: TF_GetOutputPropertiesListSize, TF_GetOutputPropertiesList;
}

/// The signatures of a graph's functions, by name.
struct TF_FunctionLibraryDefinition(HashMap<String, Vec<u8>>);

#[unsafe(no_mangle)]
extern "C" fn TF_NewFunctionLibraryDefinition(
    graph: &TF_Buffer,
    status: StatusOut,
) -> Option<Box<TF_FunctionLibraryDefinition>> {
    guard(status, || {
        let library = decode::<GraphDef>(graph.bytes(), "GraphDef")?.library.unwrap_or_default();
        let signatures = library.function.into_iter().filter_map(|function| function.signature);
        let by_name =
            signatures.map(|signature| (signature.name.clone(), signature.encode_to_vec()));
        Ok(Some(Box::new(TF_FunctionLibraryDefinition(by_name.collect()))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteFunctionLibraryDefinition(_: Option<Box<TF_FunctionLibraryDefinition>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_LookUpOpDef(
    library: &TF_FunctionLibraryDefinition,
    name: Text,
    buffer: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || {
        let name = name.to_str()?;
        let function = library.0.get(name).cloned().map(Ok);
        buffer.fill(function.unwrap_or_else(|| host::with(|host| host.op_def(name)))?)
    })
}
