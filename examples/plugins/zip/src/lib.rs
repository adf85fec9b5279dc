//! A read-only filesystem, `zip://`, so that a model runs straight from an archive.
//!
//! In `zip://models/digits.zip/saved_model`, the archive is the path up to `.zip`. It is read through
//! the host, so it can be anywhere: `zip:///srv/digits.zip/...`, `zip://gs://bucket/digits.zip/...`.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use tenon_abi::{
    Buffer, Entry, FileSystem, Host, Reader, Registrar, Result, Stat, Status, bail, export_plugin,
    status,
};
use zip::ZipArchive;

const DIRECTORY: Stat = Stat { size: 0, modified_nanos: 0, is_dir: true };

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&["zip"], Zip { host: registrar.host() });
    Ok(())
}

struct Zip {
    host: Box<dyn Host>,
}

impl Zip {
    /// The archive that a URI points into, and the path inside it.
    fn locate(&self, uri: &str) -> Result<(Archive, String)> {
        let path = format!("{}/", uri.split_once("://").map_or(uri, |(_, path)| path));
        let Some(end) = path.to_ascii_lowercase().find(".zip/") else {
            bail!(NotFound, "{uri} names no archive: write zip://ARCHIVE.zip/PATH");
        };
        let (archive, inside) = path.split_at(end + ".zip".len());
        let bytes = Mapped(self.host.files()?.map(archive)?);
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| corrupt(uri, error))?;
        let parts: Vec<&str> = inside.split('/').filter(|part| !["", "."].contains(part)).collect();
        Ok((Archive(archive), parts.join("/")))
    }
}

impl FileSystem for Zip {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        let (mut archive, path) = self.locate(uri)?;
        if archive.stat(uri, &path)?.is_dir {
            bail!(FailedPrecondition, "{uri} is a directory");
        }
        let file = archive.0.by_name(&path).map_err(|error| corrupt(uri, error))?;
        // An archive can lie about a size: allocate nothing for it, and read no more than it.
        let (size, mut bytes) = (file.size(), Vec::new());
        let read = file.take(size.saturating_add(1)).read_to_end(&mut bytes);
        if read.map_err(|error| corrupt(uri, error))? as u64 != size {
            return Err(corrupt(uri, "the file is not of the size that it states"));
        }
        Ok(Box::new(Unpacked(bytes)))
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        let (mut archive, path) = self.locate(uri)?;
        archive.stat(uri, &path)
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        let (mut archive, path) = self.locate(uri)?;
        if !archive.stat(uri, &path)?.is_dir {
            bail!(FailedPrecondition, "{uri} is not a directory");
        }
        let prefix = if path.is_empty() { path } else { path + "/" };
        let mut children = BTreeMap::new();
        for index in 0..archive.0.len() {
            let file = archive.0.by_index_raw(index).map_err(|error| corrupt(uri, error))?;
            let name = file.name().map_err(|error| corrupt(uri, error))?;
            let Some(rest) = name.strip_prefix(&prefix) else { continue };
            match rest.split_once('/') {
                Some((name, _)) => children.insert(name.to_owned(), DIRECTORY),
                None => children.insert(rest.to_owned(), file_stat(file.size())),
            };
        }
        children.remove("");
        Ok(children.iter().map(|(name, stat)| Entry::new(name, *stat)).collect())
    }

    /// An archive need not list its directories: they are prefixes of its names.
    fn is_flat(&self, _: &str) -> Result<bool> {
        Ok(true)
    }
}

struct Archive(ZipArchive<Cursor<Mapped>>);

impl Archive {
    fn stat(&mut self, uri: &str, path: &str) -> Result<Stat> {
        let prefix = format!("{path}/");
        if path.is_empty() || self.0.file_names().flatten().any(|name| name.starts_with(&prefix)) {
            return Ok(DIRECTORY);
        }
        let Some(index) = self.0.index_for_name(path) else {
            bail!(NotFound, "{uri} is not in the archive");
        };
        Ok(file_stat(self.0.by_index_raw(index).map_err(|error| corrupt(uri, error))?.size()))
    }
}

struct Mapped(Buffer);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

struct Unpacked(Vec<u8>);

impl Reader for Unpacked {
    fn size(&self) -> Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut cursor = Cursor::new(&self.0);
        cursor.set_position(offset);
        Ok(cursor.read(buffer)?)
    }
}

fn file_stat(size: u64) -> Stat {
    Stat { size, ..Stat::default() }
}

fn corrupt(uri: &str, error: impl std::fmt::Display) -> Status {
    status!(DataLoss, "{uri}: cannot read the archive: {error}")
}

export_plugin!(register);
