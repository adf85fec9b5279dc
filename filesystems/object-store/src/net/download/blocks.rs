use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use tenon_abi::Buffer;

use super::Download;
use crate::lock;

/// Blocks are looked up one by one, so their number is bounded as well as their size.
const MOST_BLOCKS: usize = 4096;

/// A block's bytes and checksum. Readers who want it at once share one fetch, and a failed fetch
/// leaves it empty for the next.
pub(super) type Block = OnceCell<(Buffer, u32)>;

struct Cached {
    uri: String,
    version: String,
    index: u64,
    len: usize,
    since: Instant,
    block: Arc<Block>,
}

impl Cached {
    fn is_of(&self, download: &Download) -> bool {
        self.uri == download.uri && self.version == download.object.version
    }
}

/// The blocks that a filesystem's readers used last. A block belongs to one version of its object,
/// so a new version is never served from the old one's.
pub struct BlockCache {
    pub(super) block_size: usize,
    capacity: usize,
    max_age: Duration,
    /// The least recently used first.
    blocks: Mutex<VecDeque<Cached>>,
}

impl BlockCache {
    /// The size of a block, unless the user chooses another.
    pub const BLOCK_SIZE: usize = 8 << 20;
    /// The size of the cache, unless the user chooses another.
    pub const CAPACITY: usize = 32 << 20;

    /// A cache of `capacity` bytes, whose blocks last for `max_age`. With a block size of 0,
    /// every read fetches just what it asks for.
    pub fn new(block_size: usize, capacity: usize, max_age: Duration) -> Self {
        Self { block_size, capacity, max_age, blocks: Mutex::default() }
    }

    /// Block `index` of `download`, which is `len` bytes long. It may be still empty.
    pub(super) fn block(&self, download: &Download, index: u64, len: usize) -> Arc<Block> {
        let version = &download.object.version;
        if version.is_empty() {
            return Arc::default();
        }
        let mut blocks = lock(&self.blocks);
        blocks.retain(|cached| cached.since.elapsed() < self.max_age);
        let place = blocks
            .iter()
            .position(|old| (old.index, old.len) == (index, len) && old.is_of(download));
        let cached = place.and_then(|place| blocks.remove(place)).unwrap_or_else(|| {
            let (uri, version) = (download.uri.clone(), version.clone());
            Cached { uri, version, index, len, since: Instant::now(), block: Arc::default() }
        });
        let block = cached.block.clone();
        blocks.push_back(cached);
        let mut used: usize = blocks.iter().map(|cached| cached.len).sum();
        while used > self.capacity || blocks.len() > MOST_BLOCKS {
            used -= blocks.pop_front().map_or(0, |cached| cached.len);
        }
        block
    }

    /// Drops the blocks of a download that has failed its checksum.
    pub(super) fn forget(&self, download: &Download) {
        lock(&self.blocks).retain(|cached| !cached.is_of(download));
    }
}

impl Default for BlockCache {
    fn default() -> Self {
        Self::new(Self::BLOCK_SIZE, Self::CAPACITY, Duration::MAX)
    }
}
