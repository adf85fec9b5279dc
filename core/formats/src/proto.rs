//! TensorFlow's protocol buffers, generated from the files in `proto/`.
//!
//! Fields that Tenon never reads (object graphs, stack traces, full types) stay encoded as bytes.

#![allow(missing_docs, clippy::large_enum_variant, clippy::doc_markdown)]

pub use bytes::Bytes;
pub use prost::Message;

include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
