use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};
use tenon_abi::{Buffer, Reader, Result, Storage};

use crate::failure;

pub(crate) fn open(path: &Path, uri: &str) -> io::Result<Box<dyn Reader>> {
    Ok(Box::new(LocalReader { file: seekable(path)?, uri: uri.to_owned() }))
}

pub(crate) fn map(path: &Path) -> io::Result<Buffer> {
    let mut file = seekable(path)?;
    let metadata = file.metadata()?;
    if metadata.len() == 0 {
        // The files of /proc claim to be empty, and devices may never end.
        let mut bytes = Vec::new();
        if metadata.is_file() {
            file.read_to_end(&mut bytes)?;
        }
        return Ok(Buffer::from_storage(bytes));
    }
    // SAFETY: the mapping is read-only, and Tenon replaces files rather than changing them. As with
    // any mapping, it is up to other programs not to truncate a file that is in use.
    Ok(Buffer::from_storage(Mapping(unsafe { Mmap::map(&file) }?)))
}

/// Opens a file. A pipe, such as `/dev/stdin`, is first drained into a temporary file.
fn seekable(path: &Path) -> io::Result<File> {
    let mut file = File::open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    if !kind.is_fifo() {
        return Ok(file);
    }
    let mut drained = tempfile::tempfile()?;
    io::copy(&mut file, &mut drained)?;
    Ok(drained)
}

struct Mapping(Mmap);

impl Storage for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn evict(&self, range: Range<usize>) {
        let advice = UncheckedAdvice::DontNeed;
        // SAFETY: no page of a shared, read-only mapping is dirty: each is read again when touched.
        // Advice that the system ignores costs only memory.
        let _ = unsafe { self.0.unchecked_advise_range(advice, range.start, range.len()) };
    }
}

struct LocalReader {
    file: File,
    uri: String,
}

impl Reader for LocalReader {
    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|error| failure(error, &self.uri))?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        // The system refuses to look past the largest signed offset, where no file reaches.
        if offset.saturating_add(buffer.len() as u64) > i64::MAX as u64 {
            return Ok(0);
        }
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(failure(error, &self.uri)),
            }
        }
        Ok(filled)
    }
}
