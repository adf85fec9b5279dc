//! The text format of the messages.

use bytes::Bytes;
use once_cell::sync::OnceCell;
use prost::Message;
use prost_reflect::text_format::FormatOptions;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use tenon_abi::{Result, status};

/// As deep as the binary decoder goes. The text parser has no limit but its stack.
const MAX_NESTING: usize = 100;

/// Reads the text format of a `tensorflow.{message}`, which `M` must be.
pub fn from_text<M: Message + Default>(message: &str, text: &str) -> Result<M> {
    M::decode(text_to_binary(message, text)?).map_err(|error| status!(InvalidArgument, "{error}"))
}

/// Writes `value`, a `tensorflow.{message}`, in the text format.
pub fn to_text(message: &str, value: &impl Message) -> Result<String> {
    let dynamic = DynamicMessage::decode(descriptor(message)?, &*value.encode_to_vec());
    let dynamic = dynamic.map_err(|error| status!(InvalidArgument, "{error}"))?;
    Ok(dynamic.to_text_format_with_options(&FormatOptions::new().pretty(true)))
}

fn descriptor(message: &str) -> Result<MessageDescriptor> {
    static SCHEMA: OnceCell<DescriptorPool> = OnceCell::new();
    let encoded: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/schema.pb"));
    (SCHEMA.get_or_try_init(|| DescriptorPool::decode(encoded)).ok())
        .and_then(|schema| schema.get_message_by_name(&format!("tensorflow.{message}")))
        .ok_or_else(|| status!(Internal, "the schema lacks {message}"))
}

pub(crate) fn text_to_binary(message: &str, text: &str) -> Result<Bytes> {
    let descriptor = descriptor(message)?;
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
