//! TensorFlow's protocol buffers, generated from the files in `proto/`.
//!
//! Fields that Tenon never reads (object graphs, stack traces, full types) stay encoded as bytes.
//! Messages gain fields as TensorFlow's do, so end a literal with `..Default::default()`.

#![allow(missing_docs, clippy::large_enum_variant, clippy::doc_markdown)]

mod text;

pub use bytes::Bytes;
pub use prost::Message;

pub(crate) use self::text::text_to_binary;
pub use self::text::{from_text, to_text};

include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
