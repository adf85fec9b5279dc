//! Recognises files that are given as models but are something else, and says what to do instead.

use bytes::Bytes;
use prost::Message;
use tenon_abi::{Result, status};

use crate::{checkpoint, proto, refuse_placeholder};

const EXPORT_KERAS: &str = "load it with `keras.models.load_model` and write a SavedModel with \
                            `model.export(\"folder\")`";
const USE_ORIGINAL: &str = "give the SavedModel or frozen graph that it was converted from";
const EXPORT_WEIGHTS: &str =
    "load it into its TensorFlow model and write a SavedModel with `tf.saved_model.save`";

/// Fails if `bytes` is in a format that we know not to be a TensorFlow model.
pub(crate) fn refuse(bytes: &Bytes) -> Result<()> {
    refuse_placeholder(bytes)?;
    identify(bytes).map_or(Ok(()), |(what, way_out)| {
        Err(status!(InvalidArgument, "this is {what}, which Tenon does not run; {way_out}"))
    })
}

fn identify(bytes: &Bytes) -> Option<(&'static str, &'static str)> {
    let at =
        |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|b| b.starts_with(magic));
    // A zip archive ends with the names of its members.
    let tail = &bytes[bytes.len().saturating_sub(1 << 16)..];
    let holds = |name: &[u8]| tail.windows(name.len()).any(|window| window == name);
    let first_character = bytes.trim_ascii_start().first();
    Some(match () {
        _ if at(0, b"PK\x03\x04") && holds(b"model.weights.") => ("a .keras file", EXPORT_KERAS),
        _ if at(0, b"PK\x03\x04") && holds(b"data.pkl") => ("a PyTorch file", EXPORT_WEIGHTS),
        _ if at(0, b"PK\x03\x04") || at(0, b"\x1f\x8b") || at(257, b"ustar") => (
            "an archive",
            "unpack it and give the SavedModel folder (a .keras file needs `model.export` instead)",
        ),
        _ if at(0, b"\x89HDF") => ("a Keras HDF5 (.h5) file", EXPORT_KERAS),
        _ if at(4, b"TFL3") => ("a TensorFlow Lite (.tflite) model", USE_ORIGINAL),
        _ if at(0, b"\x93NUMPY") => ("a NumPy array", "give it as an input, after the model"),
        _ if at(7, b"\0{\"") => ("a .safetensors file", EXPORT_WEIGHTS),
        _ if bytes.ends_with(&checkpoint::INDEX_MAGIC) => {
            ("a checkpoint, with weights but no graph", EXPORT_WEIGHTS)
        }
        _ if is_onnx(bytes) => ("an ONNX (.onnx) model", USE_ORIGINAL),
        _ if is_meta_graph(bytes) => (
            "a MetaGraphDef (.meta) without its weights",
            "restore it in TensorFlow and write a SavedModel with `tf.compat.v1.saved_model`",
        ),
        _ if str::from_utf8(bytes).is_err() => return None,
        _ if first_character == Some(&b'{') => ("JSON, as TensorFlow.js writes", USE_ORIGINAL),
        _ if first_character == Some(&b'<') => ("a web page", "download the raw file instead"),
        _ => return None,
    })
}

fn is_onnx(bytes: &Bytes) -> bool {
    #[derive(Message)]
    struct Model {
        #[prost(int64, tag = 1)]
        ir_version: i64,
        #[prost(bytes = "bytes", optional, tag = 7)]
        graph: Option<Bytes>,
    }
    Model::decode(bytes.clone()).is_ok_and(|model| model.ir_version > 0 && model.graph.is_some())
}

fn is_meta_graph(bytes: &Bytes) -> bool {
    let graph = proto::MetaGraphDef::decode(bytes.clone()).ok().and_then(|meta| meta.graph_def);
    graph.is_some_and(|graph| !graph.node.is_empty())
}
