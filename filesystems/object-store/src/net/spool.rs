use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use flate2::bufread::MultiGzDecoder;
use tenon_abi::{Buffer, Progress, Reader, Result, Status, status};

use super::{Attempt, Response};
use crate::{Content, lock};

/// A file that cannot be read in ranges, kept whole in a temporary file.
pub struct Spool {
    file: Mutex<File>,
    size: u64,
}

impl Spool {
    /// Keeps the body of `response`, and tells `report` how many bytes have come so far.
    pub fn download(mut response: Response, report: &dyn Fn(u64)) -> Attempt<Self> {
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let mut buffer = vec![0; 1 << 17];
        let mut size = 0;
        loop {
            let count = response.read(&mut buffer)?;
            if count == 0 {
                return Ok(Self { file: Mutex::new(file), size });
            }
            file.write_all(&buffer[..count]).map_err(no_room)?;
            size += count as u64;
            report(size);
        }
    }

    /// Keeps what the gzip data in `packed` unpacks to.
    pub fn unzip(packed: &[u8]) -> Result<Self> {
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let size = io::copy(&mut MultiGzDecoder::new(packed), &mut file)
            .map_err(|error| status!(DataLoss, "it is marked as gzip, but: {error}"))?;
        Ok(Self { file: Mutex::new(file), size })
    }

    /// The whole file in memory.
    pub fn into_buffer(self) -> Result<Buffer> {
        let mut buffer = Buffer::zeroed(self.size.try_into().unwrap_or(usize::MAX))?;
        self.read_at(0, buffer.bytes_mut().unwrap_or_default())?;
        Ok(buffer)
    }
}

fn no_room(error: io::Error) -> Status {
    status!(ResourceExhausted, "cannot keep it in a temporary file (see TMPDIR): {error}")
}

impl Content for Spool {
    fn open(self: Box<Self>) -> Result<Box<dyn Reader>> {
        Ok(self)
    }

    fn map(self: Box<Self>, _: Option<&dyn Progress>) -> Result<Buffer> {
        self.into_buffer()
    }
}

impl Reader for Spool {
    fn size(&self) -> Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let count = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(offset.min(self.size)))?;
        file.read_exact(&mut buffer[..count])?;
        Ok(count)
    }
}
