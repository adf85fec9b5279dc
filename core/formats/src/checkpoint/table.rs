//! The sorted table that a checkpoint's index is stored in (LevelDB's file format).
//!
//! A table is a run of blocks of key-value pairs, then an index block whose values locate those
//! blocks, then a footer that locates the index block.

use std::borrow::Cow;

use prost::encoding::{decode_varint, encode_varint};

use super::masked;

/// How a table ends.
pub(crate) const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
const BLOCK_LEN: usize = 256 << 10;
const UNCOMPRESSED: u8 = 0;
const SNAPPY: u8 = 1;
/// Snappy's densest element spends 3 bytes on 64.
const MAX_SNAPPY_RATIO: usize = 22;

/// What is wrong with a table, to be put into a sentence about its file.
type Result<T> = std::result::Result<T, &'static str>;
const MALFORMED: &str = "one of its blocks is malformed";

/// Calls `visit` with each key and value, in order.
pub(super) fn read(table: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    if table.len() < FOOTER_LEN || !table.ends_with(&MAGIC) {
        return Err("it does not end as an index does");
    }
    let mut footer = &table[table.len() - FOOTER_LEN..];
    let _metadata = (number(&mut footer)?, number(&mut footer)?);
    let index = block(table, number(&mut footer)?, number(&mut footer)?)?;
    let mut end_of_last = 0;
    read_pairs(&index, |_, mut handle| {
        let (offset, len) = (number(&mut handle)?, number(&mut handle)?);
        if offset < end_of_last {
            return Err("its blocks overlap");
        }
        end_of_last = offset.saturating_add(len);
        read_pairs(&block(table, offset, len)?, &mut visit)
    })
}

fn number(input: &mut &[u8]) -> Result<usize> {
    decode_varint(input).ok().and_then(|n| n.try_into().ok()).ok_or(MALFORMED)
}

fn block(table: &[u8], offset: usize, len: usize) -> Result<Cow<'_, [u8]>> {
    let stored = table.get(offset..).and_then(|rest| rest.get(..len.checked_add(5)?));
    let (body, checksum) = stored.and_then(|s| s.split_last_chunk()).ok_or(MALFORMED)?;
    if masked(crc32c::crc32c(body)) != u32::from_le_bytes(*checksum) {
        return Err("one of its blocks does not match its checksum");
    }
    let contents = &body[..len];
    match body[len] {
        UNCOMPRESSED => Ok(contents.into()),
        SNAPPY
            if snap::raw::decompress_len(contents).is_ok_and(|n| n / MAX_SNAPPY_RATIO <= len) =>
        {
            snap::raw::Decoder::new().decompress_vec(contents).map(Cow::from).or(Err(MALFORMED))
        }
        _ => Err(MALFORMED),
    }
}

fn read_pairs(block: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    // A block ends with offsets for binary search, and their count. A scan needs neither.
    let (body, restarts) = block.split_last_chunk().ok_or(MALFORMED)?;
    let restarts = (u32::from_le_bytes(*restarts) as usize).saturating_mul(4);
    let mut rest = &body[..body.len().checked_sub(restarts).ok_or(MALFORMED)?];
    let mut key = Vec::new();
    while !rest.is_empty() {
        let shared = number(&mut rest)?;
        let (fresh, value_len) = (number(&mut rest)?, number(&mut rest)?);
        if shared > key.len() {
            return Err(MALFORMED);
        }
        key.truncate(shared);
        key.extend(rest.split_off(..fresh).ok_or(MALFORMED)?);
        visit(&key, rest.split_off(..value_len).ok_or(MALFORMED)?)?;
    }
    Ok(())
}

/// Builds a table from pairs in ascending order of key.
pub(super) fn write<'a>(pairs: impl Iterator<Item = (&'a [u8], Vec<u8>)>) -> Vec<u8> {
    let mut table = Vec::new();
    let (mut data, mut index) = (Block::default(), Block::default());
    let mut pairs = pairs.peekable();
    while let Some((key, value)) = pairs.next() {
        data.push(key, &value);
        if data.bytes.len() >= BLOCK_LEN || pairs.peek().is_none() {
            index.push(key, &std::mem::take(&mut data).append_to(&mut table));
        }
    }
    let mut footer = Block::default().append_to(&mut table);
    footer.extend(index.append_to(&mut table));
    footer.resize(FOOTER_LEN - MAGIC.len(), 0);
    [&table, &footer, &MAGIC[..]].concat()
}

/// A block in which every key is written whole, so that a search may start at any of them.
#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    starts: Vec<u32>,
}

impl Block {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        self.starts.push(self.bytes.len() as u32);
        for number in [0, key.len(), value.len()] {
            encode_varint(number as u64, &mut self.bytes);
        }
        self.bytes.extend(key.iter().chain(value));
    }

    /// Returns the handle that locates the block in `table`.
    fn append_to(mut self, table: &mut Vec<u8>) -> Vec<u8> {
        if self.starts.is_empty() {
            self.starts.push(0);
        }
        self.starts.push(self.starts.len() as u32);
        self.bytes.extend(self.starts.iter().flat_map(|start| start.to_le_bytes()));
        let mut handle = Vec::new();
        encode_varint(table.len() as u64, &mut handle);
        encode_varint(self.bytes.len() as u64, &mut handle);
        self.bytes.push(UNCOMPRESSED);
        table.extend(&self.bytes);
        table.extend(masked(crc32c::crc32c(&self.bytes)).to_le_bytes());
        handle
    }
}
