//! The elements of string tensors.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use abi_stable::StableAbi;
use abi_stable::std_types::RVec;

/// What fits beside the tag and the length, in the space that a long string takes anyway.
const SHORT: usize = 38;

/// An element of a string tensor: any bytes, not only text. A short one needs no allocation.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Bytes(Store);

#[repr(u8)]
#[derive(StableAbi, Clone)]
enum Store {
    Short(u8, [u8; SHORT]),
    Long(RVec<u8>),
}

impl Default for Bytes {
    #[inline]
    fn default() -> Self {
        Self(Store::Short(0, [0; SHORT]))
    }
}

impl Deref for Bytes {
    type Target = [u8];
    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Store::Short(len, bytes) => &bytes[..usize::from(*len)],
            Store::Long(bytes) => bytes,
        }
    }
}

impl From<&[u8]> for Bytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() > SHORT {
            return Self(Store::Long(bytes.into()));
        }
        let mut short = [0; SHORT];
        short[..bytes.len()].copy_from_slice(bytes);
        Self(Store::Short(bytes.len() as u8, short))
    }
}

impl From<Vec<u8>> for Bytes {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() > SHORT { Self(Store::Long(bytes.into())) } else { bytes[..].into() }
    }
}

impl<const N: usize> From<&[u8; N]> for Bytes {
    fn from(bytes: &[u8; N]) -> Self {
        bytes[..].into()
    }
}

impl From<Cow<'_, [u8]>> for Bytes {
    fn from(bytes: Cow<[u8]>) -> Self {
        (*bytes).into()
    }
}

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Bytes {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl PartialEq for Bytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Bytes {}

impl PartialOrd for Bytes {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Bytes {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Bytes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self).fmt(f)
    }
}
