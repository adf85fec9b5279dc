//! Fetching an object in ranges, which are checked and if need be fetched again.

mod blocks;
mod reader;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tenon_abi::{Buffer, Code, Progress, Reader, Result, Status, bail, status};

pub use self::blocks::BlockCache;
use self::reader::BlockReader;
use super::{Attempt, Client, Response, Spool, garbled};
use crate::{Content, Object, in_parallel, lock};

/// A whole object is fetched in ranges of at least this size, and in no more than so many.
const SMALLEST_RANGE: usize = 16 << 20;
const MOST_RANGES: usize = 8;
/// How often bytes that fail their checksum are fetched again.
const REPAIRS: usize = 5;

/// Sends one request for the object, with the given `Range` header.
type Ask = dyn Fn(&str) -> Attempt<Response> + Send + Sync;

/// The error for an object that is no longer the version that was opened.
pub fn replaced() -> Status {
    status!(Aborted, "it was replaced or deleted while it was being read; read it again")
}

/// One version of a remote object, fetched in ranges.
///
/// A store's checksum covers the whole object, so it cannot say which range was damaged. Once it
/// has failed, a range is believed only when two fetches of it agree.
pub struct Download {
    uri: String,
    object: Object,
    client: Arc<Client>,
    cache: Arc<BlockCache>,
    ask: Box<Ask>,
    in_doubt: AtomicBool,
    /// The offset, length and checksum of every range fetched.
    witnessed: Mutex<HashSet<(u64, usize, u32)>>,
}

impl Download {
    /// A download of `object`. `ask` gets a `Range` header, and must not accept another version.
    pub fn new(
        uri: &str,
        object: Object,
        client: Arc<Client>,
        cache: Arc<BlockCache>,
        ask: impl Fn(&str) -> Attempt<Response> + Send + Sync + 'static,
    ) -> Self {
        let (in_doubt, witnessed) = Default::default();
        Self { uri: uri.to_owned(), object, client, cache, ask: Box::new(ask), in_doubt, witnessed }
    }

    /// A range of compressed bytes means nothing alone, so the file is unpacked whole.
    fn unzip(&self, progress: Option<&dyn Progress>) -> Result<Spool> {
        Spool::unzip(self.stored(progress)?.bytes())
    }

    fn stored(&self, progress: Option<&dyn Progress>) -> Result<Buffer> {
        let mut buffer = Buffer::zeroed(self.object.size.try_into().unwrap_or(usize::MAX))?;
        self.fetch_all(buffer.bytes_mut().unwrap_or_default(), progress)?;
        Ok(buffer)
    }

    /// Fills `bytes` with the whole object, checked and if need be repaired.
    fn fetch_all(&self, bytes: &mut [u8], progress: Option<&dyn Progress>) -> Result<()> {
        let ranges = (bytes.len() / SMALLEST_RANGE).clamp(1, MOST_RANGES);
        let step = bytes.len().div_ceil(ranges).max(1);
        let mut repairs = 0;
        loop {
            // The lock keeps the reports in order.
            let done = Mutex::new(0);
            let report = |count: usize| {
                let mut done = lock(&done);
                *done += count as u64;
                progress.inspect(|progress| progress.advance(&self.uri, *done, self.object.size));
            };
            let sums = in_parallel(bytes.chunks_mut(step).enumerate(), &|(index, range)| {
                Ok((self.fetch_summed((index * step) as u64, range, &report)?, range.len()))
            })?;
            match self.check(sums) {
                Err(_) if repairs < REPAIRS => repairs += 1,
                outcome => return outcome,
            }
        }
    }

    /// Checks the object against the checksums and lengths of all its ranges, in order.
    fn check(&self, sums: impl IntoIterator<Item = (u32, usize)>) -> Result<()> {
        let Some((crc, expected)) = self.object.checksum else { return Ok(()) };
        let found = sums.into_iter().fold(0, |all, (sum, len)| crc.join(all, sum, len));
        if found != expected {
            self.in_doubt.store(true, Ordering::Relaxed);
            bail!(DataLoss, "damaged in transit: its checksum is {found:08x}, not {expected:08x}");
        }
        Ok(())
    }

    /// As [`Self::fetch`], and returns the checksum of the range if the object has one.
    fn fetch_summed(&self, offset: u64, bytes: &mut [u8], report: &dyn Fn(usize)) -> Result<u32> {
        self.fetch(offset, bytes, report)?;
        let Some((crc, _)) = self.object.checksum else { return Ok(0) };
        for _ in 0..REPAIRS {
            let sum = crc.of(bytes);
            let is_new = lock(&self.witnessed).insert((offset, bytes.len(), sum));
            if !is_new || !self.in_doubt.load(Ordering::Relaxed) {
                return Ok(sum);
            }
            self.fetch(offset, bytes, &|_| ())?;
        }
        bail!(DataLoss, "damaged in transit: no two downloads of it agree");
    }

    /// Fills `bytes` from `offset`. A broken transfer goes on from where it stopped.
    fn fetch(&self, offset: u64, bytes: &mut [u8], report: &dyn Fn(usize)) -> Result<()> {
        let mut filled = 0;
        while filled < bytes.len() {
            // Each step that gains something has a deadline of its own.
            filled += self.client.retry(|| {
                let rest = &mut bytes[filled..];
                let mut response = self.request(offset + filled as u64, rest.len())?;
                let mut gained = 0;
                while gained < rest.len() {
                    match response.read(&mut rest[gained..]) {
                        Ok(0) | Err(_) if gained > 0 => break,
                        Ok(0) => return Err(garbled("less than it was asked for")),
                        Ok(count) => {
                            gained += count;
                            report(count);
                        }
                        Err(failure) => return Err(failure),
                    }
                }
                if gained == rest.len() {
                    // Seeing the end of the body frees the connection for the next request.
                    let _ = response.read(&mut [0]);
                }
                Ok(gained)
            })?;
        }
        Ok(())
    }

    /// A response whose body goes on from `offset`.
    fn request(&self, offset: u64, len: usize) -> Attempt<Response> {
        let response = (self.ask)(&format!("bytes={offset}-{}", offset + len as u64 - 1))?;
        if matches!(response.status(), 404 | 410 | 412 | 416) {
            return Err(replaced().into());
        }
        let mut response = response.accept()?;
        let whole = response.length().filter(|_| response.status() == 200).map(|size| (0, size));
        let Some((start, size)) = response.content_range().or(whole).filter(|r| r.0 <= offset)
        else {
            let message = "the server did not send the range that it was asked for";
            return Err(Status::new(Code::FailedPrecondition, message).into());
        };
        if size != self.object.size {
            return Err(replaced().into());
        }
        response.skip(offset - start)?;
        Ok(response)
    }
}

impl Content for Download {
    /// Fetches blocks as they are needed, and ahead of a sequential reader.
    fn open(self: Box<Self>) -> Result<Box<dyn Reader>> {
        if self.object.gzip {
            return Ok(Box::new(self.unzip(None)?));
        }
        Ok(Box::new(BlockReader::new(*self)))
    }

    /// Fetches a few ranges in parallel.
    fn map(self: Box<Self>, progress: Option<&dyn Progress>) -> Result<Buffer> {
        if self.object.gzip { self.unzip(progress)?.into_buffer() } else { self.stored(progress) }
    }
}
