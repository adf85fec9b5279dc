//! The contents of `saved_model.pb` and `saved_model.pbtxt`.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use tenon_abi::{DType, Dim, PartialShape, Result, Tensor, status};

use crate::convert::{dtype_from_proto, shape_from_proto, tensor_from_proto};
use crate::graph::{GraphFile, LazyGraph, corrupt};
use crate::proto::collection_def::Kind;
use crate::proto::tensor_info::Encoding;
use crate::proto::type_spec_proto::TypeSpecClass;
use crate::{encoding, proto};

const INTERNAL_PREFIX: &str = "__saved_model_";
const INIT_SIGNATURE: &str = "__saved_model_init_op";
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];
const ASSET_COLLECTION: &str = "saved_model_assets";

/// One of a SavedModel's graphs, with what it takes to load and call it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MetaGraph {
    /// What tells it from the model's other graphs, such as `serve`.
    pub tags: Vec<String>,
    /// The nodes and functions.
    pub graph: GraphFile,
    /// The ways to call it, by name.
    pub signatures: BTreeMap<String, Signature>,
    /// How to restore its variables, if it has any.
    pub saver: Option<Saver>,
    /// The node to run once after that, which fills tables.
    pub init_op: Option<String>,
    /// The files that restoring and initialising read.
    pub assets: Vec<Asset>,
    /// The whole `MetaGraphDef`, in binary.
    pub encoded: Bytes,
}

/// Named inputs and outputs.
///
/// A sparse tensor `x` is the three entries `x/indices`, `x/values` and `x/dense_shape`; a ragged
/// one is `x/values`, then `x/row_splits_0` and on from the outermost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Signature {
    /// TensorFlow Serving's name for the kind of call, such as `tensorflow/serving/predict`.
    pub method: String,
    /// The tensors to feed.
    pub inputs: BTreeMap<String, TensorSpec>,
    /// The tensors to fetch.
    pub outputs: BTreeMap<String, TensorSpec>,
    /// What to feed to inputs that the caller leaves out.
    pub defaults: BTreeMap<String, Tensor>,
}

/// An input or output of a signature.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TensorSpec {
    /// Its name in the graph, as `node:0`.
    pub tensor: String,
    /// Its element type.
    pub dtype: DType,
    /// What is known of its shape.
    pub shape: PartialShape,
}

impl TensorSpec {
    /// Describes the tensor that the graph calls `tensor`.
    pub fn new(tensor: impl Into<String>, dtype: DType, shape: PartialShape) -> Self {
        Self { tensor: tensor.into(), dtype, shape }
    }
}

/// The nodes that restore variables from a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saver {
    /// The tensor to feed the checkpoint's prefix to.
    pub filename_tensor: String,
    /// The node to run.
    pub restore_op: String,
}

/// A file in the model's `assets` folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Asset {
    /// The tensor to feed the file's path to.
    pub tensor: String,
    /// The file's name, as the model states it.
    pub filename: String,
}

/// Reads a SavedModel, binary or text. It has at least one graph.
pub(crate) fn parse(bytes: Bytes) -> Result<Vec<MetaGraph>> {
    let is_sound = |model: &LazyModel| {
        let has_graph = |meta: &Bytes| {
            MetaGraphHead::decode(meta.clone()).is_ok_and(|head| head.graph.is_some())
        };
        !model.meta_graphs.is_empty() && model.meta_graphs.iter().all(has_graph)
    };
    let model = encoding::decode("SavedModel", &bytes, is_sound)?;
    let read = |encoded: Bytes| {
        let meta = LazyMetaGraph::decode(encoded.clone());
        meta.map_err(|error| corrupt("the SavedModel", &error))?.into_meta_graph(encoded)
    };
    model.meta_graphs.into_iter().map(read).collect()
}

/// Whether `bytes` starts as a SavedModel does, and as a GraphDef cannot.
pub(crate) fn is_saved_model(bytes: &[u8]) -> bool {
    let starts: [&[u8]; 3] = [b"\x08\x01\x12", b"saved_model_schema_version", b"meta_graphs"];
    starts.iter().any(|start| bytes.trim_ascii_start().starts_with(start))
}

/// `proto::SavedModel` without the parts that loading has no use for.
#[derive(Message)]
struct LazyModel {
    #[prost(bytes = "bytes", repeated, tag = 2)]
    meta_graphs: Vec<Bytes>,
}

#[derive(Message)]
struct MetaGraphHead {
    #[prost(bytes = "bytes", optional, tag = 2)]
    graph: Option<Bytes>,
}

#[derive(Message)]
struct LazyMetaGraph {
    #[prost(message, required, tag = 1)]
    info: LazyInfo,
    #[prost(message, optional, tag = 2)]
    graph: Option<LazyGraph>,
    #[prost(message, optional, tag = 3)]
    saver: Option<proto::SaverDef>,
    #[prost(btree_map = "string, message", tag = 4)]
    collections: BTreeMap<String, proto::CollectionDef>,
    #[prost(btree_map = "string, message", tag = 5)]
    signatures: BTreeMap<String, proto::SignatureDef>,
    #[prost(message, repeated, tag = 6)]
    assets: Vec<proto::AssetFileDef>,
}

#[derive(Message)]
struct LazyInfo {
    #[prost(string, repeated, tag = 4)]
    tags: Vec<String>,
}

impl LazyMetaGraph {
    fn into_meta_graph(self, encoded: Bytes) -> Result<MetaGraph> {
        let (init_op, assets) = (self.init_op(), self.assets()?);
        let mut signatures = BTreeMap::new();
        for (name, def) in self.signatures {
            if !name.starts_with(INTERNAL_PREFIX) {
                let signature =
                    signature(def).map_err(|e| e.context(format!("signature {name}")))?;
                signatures.insert(name, signature);
            }
        }
        let saver = self.saver.filter(|def| !def.restore_op_name.is_empty()).map(|def| Saver {
            filename_tensor: def.filename_tensor_name,
            restore_op: def.restore_op_name,
        });
        let graph = self.graph.unwrap_or_default().index()?;
        Ok(MetaGraph { tags: self.info.tags, graph, signatures, saver, init_op, assets, encoded })
    }

    fn collection(&self, name: &str) -> Option<&Kind> {
        self.collections.get(name)?.kind.as_ref()
    }

    fn init_op(&self) -> Option<String> {
        if let Some(signature) = self.signatures.get(INIT_SIGNATURE) {
            return signature.outputs.get(INIT_SIGNATURE).and_then(plain_name);
        }
        INIT_COLLECTIONS.iter().find_map(|name| match self.collection(name)? {
            Kind::NodeList(nodes) => nodes.value.first().cloned(),
            _ => None,
        })
    }

    fn assets(&self) -> Result<Vec<Asset>> {
        let asset = |def: proto::AssetFileDef| {
            Some(Asset { tensor: plain_name(&def.tensor_info?)?, filename: def.filename })
        };
        let assets: Option<_> = match self.collection(ASSET_COLLECTION) {
            Some(Kind::AnyList(list)) if self.assets.is_empty() => {
                list.value.iter().map(|any| asset(Message::decode(&*any.value).ok()?)).collect()
            }
            _ => self.assets.iter().cloned().map(asset).collect(),
        };
        assets.ok_or_else(|| {
            status!(DataLoss, "the list of assets is corrupt; copy or export the model again")
        })
    }
}

fn plain_name(info: &proto::TensorInfo) -> Option<String> {
    match &info.encoding {
        Some(Encoding::Name(name)) => Some(name.clone()),
        _ => None,
    }
}

fn signature(def: proto::SignatureDef) -> Result<Signature> {
    let flatten = |infos: BTreeMap<String, proto::TensorInfo>| -> Result<_> {
        let mut specs = BTreeMap::new();
        infos.into_iter().try_for_each(|(name, info)| add_components(&mut specs, name, info))?;
        Ok(specs)
    };
    let defaults = def.defaults.into_iter().map(|(name, def)| Ok((name, tensor_from_proto(&def)?)));
    Ok(Signature {
        method: def.method_name,
        inputs: flatten(def.inputs)?,
        outputs: flatten(def.outputs)?,
        defaults: defaults.collect::<Result<_>>()?,
    })
}

fn add_components(
    specs: &mut BTreeMap<String, TensorSpec>,
    name: String,
    info: proto::TensorInfo,
) -> Result<()> {
    const SPARSE_PARTS: [&str; 3] = ["indices", "values", "dense_shape"];
    let shape = info.tensor_shape.as_ref().map(shape_from_proto).unwrap_or_default();
    match info.encoding {
        Some(Encoding::Name(tensor)) => {
            specs.insert(name, TensorSpec { tensor, dtype: dtype_from_proto(info.dtype), shape });
        }
        Some(Encoding::CooSparse(sparse)) => {
            let rank = shape.rank().map_or(Dim::UNKNOWN, Dim::from);
            let parts = [
                (sparse.indices_tensor_name, DType::I64, vec![Dim::UNKNOWN, rank]),
                (sparse.values_tensor_name, dtype_from_proto(info.dtype), vec![Dim::UNKNOWN]),
                (sparse.dense_shape_tensor_name, DType::I64, vec![rank]),
            ];
            for (part, (tensor, dtype, dims)) in SPARSE_PARTS.iter().zip(parts) {
                let shape = PartialShape::from_iter(dims);
                specs.insert(format!("{name}/{part}"), TensorSpec { tensor, dtype, shape });
            }
        }
        Some(Encoding::CompositeTensor(composite)) => {
            let class = composite.type_spec.unwrap_or_default().type_spec_class();
            for (i, component) in composite.components.into_iter().enumerate() {
                let part = match (class, i) {
                    (TypeSpecClass::SparseTensorSpec, 0..3) => SPARSE_PARTS[i].to_owned(),
                    (TypeSpecClass::RaggedTensorSpec, 0) => "values".to_owned(),
                    (TypeSpecClass::RaggedTensorSpec, _) => format!("row_splits_{}", i - 1),
                    _ => i.to_string(),
                };
                add_components(specs, format!("{name}/{part}"), component)?;
            }
        }
        None => return Err(status!(DataLoss, "{name} names no tensor")),
    }
    Ok(())
}
