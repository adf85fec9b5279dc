//! The filesystem `{{name}}://`: an object store, kept in memory.
//!
//! A store has only names and bytes. A directory is there while some name starts with its own and
//! a slash; an empty object under just that prefix keeps an empty one alive.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenon_abi::{Entry, FileSystem, Reader, Registrar, Result, Stat, Writer, bail, export_plugin};

const SCHEME: &str = "{{name}}";

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&[SCHEME], Store::default());
    Ok(())
}

/// Put your client here.
#[derive(Clone, Default)]
struct Store(Arc<Mutex<BTreeMap<String, Arc<[u8]>>>>);

/// The name that a URI has in the store.
fn key(uri: &str) -> &str {
    let key = uri.split_once("://").map_or(uri, |(_, key)| key);
    key.strip_suffix('/').unwrap_or(key)
}

/// What the names inside a directory start with.
fn prefix(uri: &str) -> String {
    if key(uri).is_empty() { String::new() } else { format!("{}/", key(uri)) }
}

impl Store {
    fn objects(&self) -> MutexGuard<'_, BTreeMap<String, Arc<[u8]>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_dir(&self, uri: &str) -> bool {
        let prefix = prefix(uri);
        prefix.is_empty() || self.objects().keys().any(|name| name.starts_with(&prefix))
    }

    fn file(&self, uri: &str) -> Result<Arc<[u8]>> {
        let found = self.objects().get(key(uri)).cloned();
        match found {
            Some(bytes) => Ok(bytes),
            None if self.is_dir(uri) => bail!(FailedPrecondition, "{uri} is a directory"),
            None => bail!(NotFound, "{uri} does not exist"),
        }
    }
}

impl FileSystem for Store {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Download(self.file(uri)?)))
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        let is_dir = self.is_dir(uri);
        let size = if is_dir { 0 } else { self.file(uri)?.len() as u64 };
        Ok(Stat { size, is_dir, ..Stat::default() })
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        if !self.stat(uri)?.is_dir {
            bail!(FailedPrecondition, "{uri} is not a directory");
        }
        let (prefix, mut children) = (prefix(uri), BTreeMap::new());
        for (name, bytes) in self.objects().iter() {
            let Some(rest) = name.strip_prefix(&prefix) else { continue };
            let (child, stat) = match rest.split_once('/') {
                Some((child, _)) => (child, Stat { is_dir: true, ..Stat::default() }),
                None => (rest, Stat { size: bytes.len() as u64, ..Stat::default() }),
            };
            // A file and a directory can have the same name.
            children.insert((child.to_owned(), stat.is_dir), Entry::new(child, stat));
        }
        // This is the directory's own marker.
        children.remove(&(String::new(), false));
        Ok(children.into_values().collect())
    }

    fn is_flat(&self, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        if self.is_dir(uri) {
            bail!(FailedPrecondition, "{uri} is a directory");
        }
        Ok(Box::new(Upload { store: self.clone(), key: key(uri).into(), bytes: Some(Vec::new()) }))
    }

    fn create_dir(&self, uri: &str) -> Result<()> {
        if self.stat(uri).is_ok() {
            bail!(AlreadyExists, "{uri} exists");
        }
        self.objects().insert(prefix(uri), Arc::default());
        Ok(())
    }

    fn delete_file(&self, uri: &str) -> Result<()> {
        self.file(uri)?;
        self.objects().remove(key(uri));
        Ok(())
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        if !self.list(uri)?.is_empty() {
            bail!(FailedPrecondition, "{uri} is not empty");
        }
        self.objects().remove(&prefix(uri));
        Ok(())
    }
}

struct Download(Arc<[u8]>);

impl Reader for Download {
    fn size(&self) -> Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut cursor = Cursor::new(&self.0);
        cursor.set_position(offset);
        Ok(cursor.read(buffer)?)
    }
}

/// Gathers a file, which no reader sees until it is committed.
struct Upload {
    store: Store,
    key: String,
    bytes: Option<Vec<u8>>,
}

impl Upload {
    fn pending(&mut self) -> Result<&mut Vec<u8>> {
        match &mut self.bytes {
            Some(bytes) => Ok(bytes),
            None => bail!(FailedPrecondition, "{} is already committed", self.key),
        }
    }
}

impl Writer for Upload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.pending()?.extend_from_slice(bytes);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let bytes = self.pending()?[..].into();
        self.store.objects().insert(self.key.clone(), bytes);
        self.bytes = None;
        Ok(())
    }
}

export_plugin!(register);

#[test]
fn a_written_file_is_listed_and_read() -> Result<()> {
    let store: &dyn FileSystem = &Store::default();
    let (folder, file) = (format!("{SCHEME}://notes"), format!("{SCHEME}://notes/today"));
    store.write(&file, b"hello")?;
    assert_eq!(store.list(&folder)?, [Entry::new("today", store.stat(&file)?)]);
    let mut buffer = [0; 8];
    assert_eq!(store.open(&file)?.read_at(1, &mut buffer)?, 4);
    assert_eq!(&buffer[..4], b"ello");
    Ok(())
}
