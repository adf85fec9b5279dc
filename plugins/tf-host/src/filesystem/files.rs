//! A plugin's open files.

use std::fs::File;
use std::io::{Read as _, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tenon_abi::{Buffer, Code, Reader, Result, Storage, Writer, bail, status};
use tenon_c_types::slice;

use super::owned::Owned;
use super::store::{Store, about, lacks};
use super::tables::*;
use crate::table::Handle;

/// How many bytes move at a time.
const STEP: usize = 1 << 20;

struct OpenFile {
    file: Owned,
    read: Read,
    size: u64,
    uri: String,
}

/// The size comes first, since some plugins learn that a file is absent only when it is read.
pub fn open(store: &Store, uri: &str) -> Result<Box<dyn Reader>> {
    let (Some(open), Some(TF_RandomAccessFileOps { cleanup, read: Some(read) })) =
        (store.tables.filesystem.new_random_access_file, store.tables.reader)
    else {
        return Err(lacks("new_random_access_file or no read", uri));
    };
    let size = store.file_size(uri)?;
    let file = store.open(open, cleanup, uri)?;
    Ok(Box::new(OpenFile { file, read, size, uri: uri.to_owned() }))
}

impl Reader for OpenFile {
    fn size(&self) -> Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let wanted = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let mut count = 0;
        // SAFETY: the buffer has room for that many bytes.
        let outcome = about(&self.uri, |status| unsafe {
            count = (self.read)(self.file.get(), offset, wanted, buffer.as_mut_ptr(), status);
        });
        match outcome {
            Err(error) if error.code() != Code::OutOfRange => Err(error),
            _ if count == wanted as i64 => Ok(wanted),
            _ => bail!(DataLoss, "{}: gave {count} of the {wanted} bytes at {offset}", self.uri),
        }
    }
}

struct Region {
    _region: Owned,
    start: Handle,
    len: u64,
}

impl Storage for Region {
    fn bytes(&self) -> &[u8] {
        // SAFETY: by the header the bytes stay until the region is cleaned up.
        unsafe { slice(self.start.0.cast(), self.len) }
    }
}

pub fn map(store: &Store, uri: &str) -> Result<Buffer> {
    let (
        Some(open),
        Some(TF_ReadOnlyMemoryRegionOps { cleanup, data: Some(data), length: Some(length) }),
    ) = (store.tables.filesystem.new_read_only_memory_region_from_file, store.tables.region)
    else {
        return Err(lacks("new_read_only_memory_region_from_file", uri));
    };
    // In TensorFlow an empty file cannot be mapped.
    if store.file_size(uri)? == 0 {
        return Buffer::zeroed(0);
    }
    let region = store.open(open, cleanup, uri)?;
    let (start, len) = (Handle(data(region.get()).cast_mut().cast()), length(region.get()));
    Ok(Buffer::from_storage(Region { _region: region, start, len }))
}

/// A file being written. TensorFlow's writers destroy the old file as they open it, so the bytes
/// wait in a local file until the commit.
pub struct Spool {
    store: Arc<Store>,
    uri: String,
    /// Gone after the commit.
    bytes: Option<File>,
    open: Open,
    append: Append,
    ops: TF_WritableFileOps,
}

impl Spool {
    pub fn new(store: &Arc<Store>, uri: &str) -> Result<Self> {
        let (Some(open), Some(ops @ TF_WritableFileOps { append: Some(append), .. })) =
            (store.tables.filesystem.new_writable_file, store.tables.writer)
        else {
            return Err(lacks("new_writable_file or no append", uri));
        };
        let (store, bytes) = (store.clone(), Some(tempfile::tempfile()?));
        Ok(Self { store, uri: uri.to_owned(), bytes, open, append, ops })
    }

    pub fn copy_from(&mut self, reader: &dyn Reader) -> Result<()> {
        let mut piece = vec![0; STEP];
        for offset in (0..reader.size()?).step_by(STEP) {
            let count = reader.read_at(offset, &mut piece)?;
            self.write(&piece[..count])?;
        }
        Ok(())
    }

    fn send(&self, mut bytes: File, uri: &str) -> Result<()> {
        let file = self.store.open(self.open, self.ops.cleanup, uri)?;
        let mut piece = vec![0; STEP];
        bytes.rewind()?;
        while let count @ 1.. = bytes.read(&mut piece)? {
            // SAFETY: the piece has that many bytes.
            about(uri, |status| unsafe {
                (self.append)(file.get(), piece.as_ptr(), count, status)
            })?;
        }
        let finish = self.ops.close.or(self.ops.flush);
        finish.map_or(Ok(()), |finish| about(uri, |status| finish(file.get(), status)))
    }

    fn committed(&self) -> tenon_abi::Status {
        status!(FailedPrecondition, "{}: has been committed", self.uri)
    }
}

impl Writer for Spool {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(file) = &mut self.bytes else { return Err(self.committed()) };
        Ok(file.write_all(bytes)?)
    }

    fn commit(&mut self) -> Result<()> {
        let bytes = self.bytes.take().ok_or_else(|| self.committed())?;
        let (store, uri) = (&self.store, &self.uri);
        // An object appears whole in any case.
        if store.is_flat || store.tables.filesystem.rename_file.is_none() {
            let outcome = self.send(bytes, uri);
            store.forget();
            return outcome;
        }
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let partial = format!("{uri}.{}-{count}.partial", std::process::id());
        let outcome = self.send(bytes, &partial).and_then(|()| store.rename(&partial, uri));
        outcome.inspect_err(|_| _ = store.delete_file(&partial))
    }
}
