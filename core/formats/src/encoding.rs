//! Reads a protocol buffer in either of its encodings, binary or text.

use bytes::Bytes;
use once_cell::sync::OnceCell;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use tenon_abi::{Result, status};

use crate::foreign;

/// As deep as the binary decoder goes. The text parser has no limit but its stack.
const MAX_NESTING: usize = 100;

/// Decodes a file that holds a `tensorflow.{message}`, as an `M` with the same field numbers.
/// `is_sound` tells a real one from other bytes that happen to decode.
pub(crate) fn decode<M: Message + Default>(
    message: &str,
    bytes: &Bytes,
    is_sound: impl Fn(&M) -> bool,
) -> Result<M> {
    let mut decoded = M::decode(bytes.clone());
    if !decoded.as_ref().is_ok_and(&is_sound) {
        foreign::refuse(bytes)?;
        if let Some(text) = as_text(bytes) {
            decoded = M::decode(text_to_binary(message, text)?);
        }
    }
    match decoded {
        Ok(decoded) if is_sound(&decoded) => Ok(decoded),
        Ok(_) => Err(status!(
            InvalidArgument,
            "this is not a TensorFlow {message}, or its graph is empty; \
             give a SavedModel folder or a frozen graph"
        )),
        Err(error) => Err(status!(
            DataLoss,
            "this is not a whole TensorFlow {message}: it is truncated, corrupt or of another \
             format ({error}); copy or export the model again"
        )),
    }
}

/// Field tags make control characters, so no binary model passes for text.
fn as_text(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    text.bytes().all(|byte| byte >= b' ' || byte.is_ascii_whitespace()).then_some(text)
}

fn text_to_binary(message: &str, text: &str) -> Result<Bytes> {
    static SCHEMA: OnceCell<DescriptorPool> = OnceCell::new();
    let encoded: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/schema.pb"));
    let descriptor = (SCHEMA.get_or_try_init(|| DescriptorPool::decode(encoded)).ok())
        .and_then(|schema| schema.get_message_by_name(&format!("tensorflow.{message}")))
        .ok_or_else(|| status!(Internal, "the schema lacks {message}"))?;
    let refuse = |why: &dyn std::fmt::Display| {
        status!(
            InvalidArgument,
            "this text is not a whole TensorFlow {message} ({why}); \
             correct it, or export the model again"
        )
    };
    if nesting(text) > MAX_NESTING {
        return Err(refuse(&format!("it is nested more than {MAX_NESTING} deep")));
    }
    let parsed = DynamicMessage::parse_text_format(descriptor, text).map_err(|e| refuse(&e))?;
    Ok(parsed.encode_to_vec().into())
}

/// The greatest depth of brackets, outside strings and comments.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' => depth += 1,
            b'}' | b'>' => depth = depth.saturating_sub(1),
            b'#' => _ = bytes.find(|&byte| byte == b'\n'),
            b'"' | b'\'' => {
                while bytes.find(|&next| next == byte || next == b'\\') == Some(b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
