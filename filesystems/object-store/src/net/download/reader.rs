use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tenon_abi::{Buffer, Reader, Result};

use super::blocks::Block;
use super::{BlockCache, Download};
use crate::lock;

/// How far to fetch ahead of a sequential reader: by one block at least, and within both limits.
const AHEAD_BYTES: usize = 32 << 20;
const AHEAD_BLOCKS: usize = 4;

/// Reads a remote object in aligned blocks. The read that completes the object checks it.
pub(super) struct BlockReader {
    download: Arc<Download>,
    cache: Arc<BlockCache>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The block last read and those being fetched ahead of it, held whatever the cache does.
    window: BTreeMap<u64, Arc<Block>>,
    /// The checksum and length of each block that has been handed out.
    sums: BTreeMap<u64, (u32, usize)>,
}

impl BlockReader {
    pub(super) fn new(download: Download) -> Self {
        let cache = download.cache.clone();
        Self { download: Arc::new(download), cache, state: Mutex::default() }
    }

    fn block_count(&self) -> u64 {
        self.download.object.size.div_ceil(self.cache.block_size as u64)
    }

    fn extent(&self, index: u64) -> (u64, usize) {
        let start = index * self.cache.block_size as u64;
        (start, (self.download.object.size - start).min(self.cache.block_size as u64) as usize)
    }

    /// Moves the window to block `index`, and reads ahead if it came there from the block before.
    fn advance_to(&self, index: u64) -> Arc<Block> {
        let window = &mut lock(&self.state).window;
        let is_sequential = index > 0 && window.contains_key(&(index - 1));
        let ahead = (AHEAD_BYTES / self.cache.block_size).clamp(1, AHEAD_BLOCKS) as u64;
        let end = self.block_count().min(index + 1 + ahead);
        window.retain(|kept, _| (index..end).contains(kept));
        let cached = |index| self.cache.block(&self.download, index, self.extent(index).1);
        let current = window.entry(index).or_insert_with(|| cached(index)).clone();
        for next in (index + 1..end).filter(|_| is_sequential) {
            window.entry(next).or_insert_with(|| self.fetch_ahead(next, cached(next)));
        }
        current
    }

    /// Starts to fill `block`. If that fails, the read that needs it tries again and tells why.
    fn fetch_ahead(&self, index: u64, block: Arc<Block>) -> Arc<Block> {
        if block.get().is_none() {
            let (download, shared, (start, len)) =
                (self.download.clone(), block.clone(), self.extent(index));
            // Allocators keep freed memory for each thread, so every block comes from this one.
            let buffer = Buffer::zeroed(len);
            let fill = move || _ = shared.get_or_try_init(|| fetch(&download, start, buffer?));
            let _ = std::thread::Builder::new().spawn(fill);
        }
        block
    }

    fn read_block(&self, index: u64) -> Result<Buffer> {
        let block = self.advance_to(index);
        let (start, len) = self.extent(index);
        let (bytes, sum) =
            block.get_or_try_init(|| fetch(&self.download, start, Buffer::zeroed(len)?))?;
        let mut state = lock(&self.state);
        let is_news = state.sums.insert(index, (*sum, bytes.len())) != Some((*sum, bytes.len()));
        if is_news && state.sums.len() as u64 == self.block_count() {
            self.download.check(state.sums.values().copied()).inspect_err(|_| {
                *state = State::default();
                self.cache.forget(&self.download);
            })?;
        }
        Ok(bytes.clone())
    }

    fn read_exactly(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        if buffer.len() as u64 == self.download.object.size && buffer.len() > self.cache.block_size
        {
            return self.download.fetch_all(buffer, None);
        }
        let block_size = self.cache.block_size as u64;
        if block_size == 0 {
            return self.download.fetch(offset, buffer, &|_| ());
        }
        while !buffer.is_empty() {
            let block = self.read_block(offset / block_size)?;
            let bytes = &block.bytes()[(offset % block_size) as usize..];
            let (now, later) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            now.copy_from_slice(&bytes[..now.len()]);
            (offset, buffer) = (offset + now.len() as u64, later);
        }
        Ok(())
    }
}

/// Fills `buffer` from `start`, and returns it with its checksum.
fn fetch(download: &Download, start: u64, mut buffer: Buffer) -> Result<(Buffer, u32)> {
    let bytes = buffer.bytes_mut().unwrap_or_default();
    let sum = if bytes.len() as u64 == download.object.size {
        // An object of one block can be repaired before anyone sees it.
        download.fetch_all(bytes, None)?;
        download.object.checksum.map_or(0, |(_, sum)| sum)
    } else {
        download.fetch_summed(start, bytes, &|_| ())?
    };
    Ok((buffer, sum))
}

impl Reader for BlockReader {
    fn size(&self) -> Result<u64> {
        Ok(self.download.object.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let count =
            self.download.object.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let read = self.read_exactly(offset, &mut buffer[..count]);
        read.map(|()| count).map_err(|error| error.context(&self.download.uri))
    }
}
