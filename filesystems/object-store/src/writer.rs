use std::sync::Arc;

use tenon_abi::{Result, Writer, bail};

use crate::{CHUNK_SIZE, Expect, Location, Store, Upload};

/// Holds one chunk at most. A file that fits in it takes a single request.
pub(crate) struct ObjectWriter<S> {
    store: Arc<S>,
    uri: String,
    bucket: String,
    key: String,
    expect: Expect,
    pending: Vec<u8>,
    upload: Option<Box<dyn Upload>>,
    is_open: bool,
}

impl<S: Store> ObjectWriter<S> {
    pub(crate) fn new(store: Arc<S>, uri: &str, at: Location, expect: Expect) -> Self {
        let (uri, bucket, key) = (uri.into(), at.bucket.into(), at.key.into());
        Self { store, uri, bucket, key, expect, pending: Vec::new(), upload: None, is_open: true }
    }

    /// Closes the writer until the step that follows has succeeded: a file with a gap in it must
    /// never be committed.
    fn begin(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_open) {
            bail!(FailedPrecondition, "{}: the file is no longer open for writing", self.uri);
        }
        Ok(())
    }

    fn send_pending(&mut self) -> Result<()> {
        let at = Location { bucket: &self.bucket, key: &self.key };
        let upload = match &mut self.upload {
            Some(upload) => upload,
            None => self.upload.insert(self.store.start_upload(at, &self.expect)?),
        };
        upload.send(&self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

impl<S: Store> Writer for ObjectWriter<S> {
    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.begin()?;
        while !bytes.is_empty() {
            // A full chunk waits for the next byte, since the last chunk is sent differently.
            if self.pending.len() == CHUNK_SIZE {
                self.send_pending().map_err(|error| error.context(&self.uri))?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(CHUNK_SIZE - self.pending.len()));
            self.pending.extend_from_slice(now);
            bytes = later;
        }
        self.is_open = true;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.begin()?;
        let rest = std::mem::take(&mut self.pending);
        let at = Location { bucket: &self.bucket, key: &self.key };
        let outcome = match &mut self.upload {
            Some(upload) => upload.finish(&rest),
            None => self.store.put(at, &rest, &self.expect),
        };
        outcome.map_err(|error| error.context(&self.uri))?;
        self.upload = None;
        Ok(())
    }
}

impl<S> Drop for ObjectWriter<S> {
    fn drop(&mut self) {
        if let Some(upload) = &mut self.upload {
            upload.abandon();
        }
    }
}
