//! Checkpoints, which TensorFlow also calls tensor bundles.
//!
//! The checkpoint `PREFIX` is the file `PREFIX.index`, which maps names to entries, and the files
//! `PREFIX.data-00000-of-0000N`, which the entries point into. A partitioned variable is stored as
//! [`Slice`]s, each under a key of its own.

mod index;
mod reader;
mod slice;
mod table;
mod writer;

pub use reader::Reader;
pub use slice::Slice;
pub(crate) use table::MAGIC as INDEX_MAGIC;
pub use writer::{Writer, merge};

/// A checksum as it is stored: scrambled, so that data which holds checksums sums well itself.
fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The checksum of a string tensor starts with its lengths, as fixed-width numbers.
fn checksum_of_lengths(lengths: impl Iterator<Item = u64>) -> u32 {
    lengths.fold(0, |crc, len| {
        let width = if len <= u32::MAX.into() { 4 } else { 8 };
        crc32c::crc32c_append(crc, &len.to_le_bytes()[..width])
    })
}

fn data_uri(prefix: &str, shard: i32, shards: i32) -> String {
    format!("{prefix}.data-{shard:05}-of-{shards:05}")
}
