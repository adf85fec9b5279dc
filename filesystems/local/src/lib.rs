//! Local files, under plain paths and `file://`.
//!
//! Whole files are mapped into memory rather than read. A file is written beside its target and
//! renamed over it, so a failed or killed write leaves the old file whole.

mod read;
mod relocate;
mod write;

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tenon_abi::{
    Buffer, Entry, FileSystem, Reader, Registrar, Result, Stat, Status, Writer, bail, export_plugin,
};

use relocate::relocate;
use write::LocalWriter;

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&["file"], Local);
    Ok(())
}

export_plugin!(register);

/// The filesystem of the machine that the program runs on.
pub struct Local;

impl FileSystem for Local {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        at(uri, |path| read::open(path, uri))
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        at(uri, |path| fs::metadata(path).map(stat))
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        self.list_starting_with(uri, "")
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        Ok(Box::new(at(uri, |path| LocalWriter::create(path, uri))?))
    }

    fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
        Ok(Box::new(at(uri, |path| LocalWriter::append(path, uri))?))
    }

    fn create_dir(&self, uri: &str) -> Result<()> {
        at(uri, |path| fs::create_dir(path))
    }

    fn delete_file(&self, uri: &str) -> Result<()> {
        at(uri, |path| match fs::symlink_metadata(path)?.is_dir() {
            true => Err(ErrorKind::IsADirectory.into()),
            false => fs::remove_file(path),
        })
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        at(uri, |path| fs::remove_dir(path))
    }

    fn map(&self, uri: &str) -> Result<Buffer> {
        at(uri, read::map)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        at(from, |path| fs::symlink_metadata(path))?;
        if path(to).is_dir() {
            bail!(FailedPrecondition, "{to}: is a directory");
        }
        let real = |uri: &str| fs::canonicalize(path(uri)).ok();
        let is_link_onto_file = path(from).is_symlink() && !path(to).is_symlink();
        if is_link_onto_file && real(to).is_some() && real(from) == real(to) {
            bail!(InvalidArgument, "{from}: is a link to {to}, which the move would destroy");
        }
        let moved = fs::rename(path(from), path(to)).or_else(|error| match error.kind() {
            ErrorKind::CrossesDevices => relocate(path(from), path(to)),
            _ => Err(error),
        });
        moved.map_err(|error| failure(error, &format!("cannot move {from} to {to}")))
    }

    fn delete_tree(&self, uri: &str) -> Result<()> {
        at(uri, |path| {
            // With a slash after it, a link would stand for the directory that it points to.
            let path: PathBuf = path.components().collect();
            match fs::symlink_metadata(&path)?.is_dir() {
                true => fs::remove_dir_all(path),
                false => fs::remove_file(path),
            }
        })
    }

    fn list_starting_with(&self, uri: &str, prefix: &str) -> Result<Vec<Entry>> {
        at(uri, |path| {
            let mut entries = Vec::new();
            for child in fs::read_dir(path)? {
                let child = child?;
                let name = child.file_name().to_string_lossy().into_owned();
                if name.starts_with(prefix) {
                    // A broken link is still a child.
                    let stat = fs::metadata(child.path()).map(stat).unwrap_or_default();
                    entries.push(Entry::new(&name, stat));
                }
            }
            Ok(entries)
        })
    }

    fn canonicalize(&self, uri: &str) -> Result<String> {
        let path = at(uri, |path| fs::canonicalize(path))?.into_os_string().into_string();
        path.or_else(|_| bail!(InvalidArgument, "{uri}: leads to a path that is not UTF-8"))
    }
}

fn path(uri: &str) -> &Path {
    let path = uri.strip_prefix("file://").map(|rest| {
        rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest)
    });
    Path::new(path.unwrap_or(uri))
}

/// Runs `action` on the path of `uri`, and names `uri` if it fails.
fn at<T>(uri: &str, action: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
    action(path(uri)).map_err(|error| failure(error, uri))
}

/// Lets `make` put something temporary in the folder of `target`, an absolute path.
fn beside<T>(
    target: &Path,
    make: impl FnOnce(&mut tempfile::Builder, &Path) -> io::Result<T>,
) -> io::Result<T> {
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    make(tempfile::Builder::new().prefix(".tenon-"), folder)
        .map_err(|error| io::Error::new(error.kind(), format!("its folder: {}", error.kind())))
}

fn failure(error: io::Error, place: &str) -> Status {
    Status::from(error).context(place)
}

fn stat(metadata: Metadata) -> Stat {
    let age =
        metadata.modified().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
    Stat {
        size: if metadata.is_dir() { 0 } else { metadata.len() },
        modified_nanos: age.and_then(|age| age.as_nanos().try_into().ok()).unwrap_or(0),
        is_dir: metadata.is_dir(),
    }
}
