//! Reading protocol buffers in place. Decoding a batch into messages costs several allocations for
//! every feature, which is most of the time that parsing would take.

use tenon_abi::{Result, Status, status};

/// How a field is encoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Varint,
    Fixed64,
    Delimited,
    Fixed32,
}

pub struct Field<'a> {
    pub number: u64,
    pub encoding: Encoding,
    /// The bytes of the value, without its length: so one number looks like a packed list of one.
    pub payload: &'a [u8],
}

impl<'a> Field<'a> {
    /// The payload of a string or a message.
    #[inline]
    pub fn delimited(&self) -> Result<&'a [u8]> {
        if self.encoding == Encoding::Delimited { Ok(self.payload) } else { Err(malformed()) }
    }
}

#[cold]
pub fn malformed() -> Status {
    status!(
        InvalidArgument,
        "this is not a serialized tf.train.Example; give `example.SerializeToString()`"
    )
}

/// Takes a number off the front of `bytes`.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Takes a field off the front of `message`.
#[inline]
pub fn take_field<'a>(message: &mut &'a [u8]) -> Option<Field<'a>> {
    let key = take_varint(message).filter(|key| key >> 3 != 0)?;
    let (encoding, len) = match key & 7 {
        0 => (Encoding::Varint, message.iter().position(|&byte| byte < 0x80)? + 1),
        1 => (Encoding::Fixed64, 8),
        2 => (Encoding::Delimited, take_varint(message)?.try_into().ok()?),
        5 => (Encoding::Fixed32, 4),
        _ => return None,
    };
    Some(Field { number: key >> 3, encoding, payload: message.split_off(..len)? })
}

/// Visits the fields of a message that have this number.
#[inline]
pub fn each<'a>(
    mut message: &'a [u8],
    number: u64,
    mut visit: impl FnMut(Field<'a>) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let field = take_field(&mut message).ok_or_else(malformed)?;
        if field.number == number {
            visit(field)?;
        }
    }
    Ok(())
}
