//! Reads a protocol buffer in either of its encodings, binary or text.

use bytes::Bytes;
use prost::Message;
use tenon_abi::{Result, status};

use crate::foreign;
use crate::proto::text_to_binary;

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
