use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc32fast::Hasher;

use crate::Crc;

impl Crc {
    /// The checksum of `bytes`.
    pub fn of(self, bytes: &[u8]) -> u32 {
        match self {
            Self::Castagnoli => crc32c::crc32c(bytes),
            Self::Ieee => crc32fast::hash(bytes),
        }
    }

    /// The checksum of two runs of bytes end to end, from theirs and the second's length.
    pub fn join(self, first: u32, second: u32, len: usize) -> u32 {
        match self {
            Self::Castagnoli => crc32c::crc32c_combine(first, second, len),
            Self::Ieee => {
                let mut all = Hasher::new_with_initial(first);
                all.combine(&Hasher::new_with_initial_len(second, len as u64));
                all.finalize()
            }
        }
    }

    /// A checksum of this kind, from the form that [`encode_crc`] gives.
    pub fn decode(self, text: &str) -> Option<(Self, u32)> {
        Some((self, u32::from_be_bytes(STANDARD.decode(text).ok()?.try_into().ok()?)))
    }
}

/// A checksum as stores write it: big-endian, in Base64.
pub fn encode_crc(crc: u32) -> String {
    STANDARD.encode(crc.to_be_bytes())
}
