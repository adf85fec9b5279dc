use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tenon_abi::{Result, Status, Writer, status};

use crate::{beside, failure};

pub(crate) struct LocalWriter {
    uri: String,
    /// Gone once the file is committed, or a write has failed.
    draft: Option<Draft>,
}

struct Draft {
    file: BufWriter<File>,
    /// The temporary file and its target. Devices and pipes are written directly, and have none.
    replacement: Option<(TempPath, PathBuf)>,
}

impl LocalWriter {
    pub(crate) fn create(path: &Path, uri: &str) -> io::Result<Self> {
        Ok(Self { uri: uri.to_owned(), draft: Some(Draft::new(path)?) })
    }

    pub(crate) fn append(path: &Path, uri: &str) -> io::Result<Self> {
        let mut draft = Draft::new(path)?;
        if path.is_file() {
            io::copy(&mut File::open(path)?, draft.file.get_mut())?;
        }
        Ok(Self { uri: uri.to_owned(), draft: Some(draft) })
    }

    fn closed(&self) -> Status {
        status!(FailedPrecondition, "{}: the file is no longer open for writing", self.uri)
    }
}

impl Writer for LocalWriter {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut draft = self.draft.take().ok_or_else(|| self.closed())?;
        draft.file.write_all(bytes).map_err(|error| failure(error, &self.uri))?;
        self.draft = Some(draft);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let draft = self.draft.take().ok_or_else(|| self.closed())?;
        draft.publish().map_err(|error| failure(error, &self.uri))
    }
}

impl Draft {
    fn new(path: &Path) -> io::Result<Self> {
        // Opening the old file, without changing it, shows whether it may be written.
        let (target, permissions) = match File::options().write(true).open(path) {
            Ok(old) if old.metadata()?.is_file() => {
                (fs::canonicalize(path)?, Some(old.metadata()?.permissions()))
            }
            Ok(device) => return Ok(Self { file: BufWriter::new(device), replacement: None }),
            Err(error) if error.kind() == ErrorKind::NotFound => (std::path::absolute(path)?, None),
            Err(error) => return Err(error),
        };
        let mode = permissions.clone().unwrap_or(Permissions::from_mode(0o666));
        let draft = beside(&target, |draft, folder| draft.permissions(mode).tempfile_in(folder))?;
        let (file, temporary) = draft.into_parts();
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        Ok(Self { file: BufWriter::new(file), replacement: Some((temporary, target)) })
    }

    fn publish(mut self) -> io::Result<()> {
        self.file.flush()?;
        let Some((temporary, target)) = self.replacement else { return Ok(()) };
        // Otherwise a power cut could keep the new name and lose the new content.
        self.file.get_ref().sync_data()?;
        Ok(temporary.persist(target)?)
    }
}
