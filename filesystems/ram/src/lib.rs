//! Files in memory, under `ram://`. They last as long as the process.
//!
//! As in TensorFlow, names are flat: a file needs no directory to be made first.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use tenon_abi::{Buffer, FileSystem, Progress, Reader, Registrar, Result, export_plugin, status};
use tenon_object_store::{
    Content, Expect, Flat, Listing, Location, Object, Page, Store, Upload, overtaken,
};

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&["ram"], filesystem());
    Ok(())
}

export_plugin!(register);

/// A new, empty filesystem.
pub fn filesystem() -> impl FileSystem {
    Flat::new(|| Ok(Ram::default()))
}

#[derive(Clone, Default)]
struct Ram(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    files: BTreeMap<String, (Object, Buffer)>,
    writes: u64,
}

impl Ram {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, key: &str) -> Result<(Object, Buffer)> {
        let file = self.contents().files.get(key).cloned();
        file.ok_or_else(|| status!(NotFound, "no such file or directory"))
    }

    fn insert(&self, key: &str, bytes: Buffer, expect: &Expect) -> Result<()> {
        let mut contents = self.contents();
        let old = contents.files.get(key).map(|(old, _)| Expect::Version(old.version.clone()));
        if ![Expect::Anything, old.unwrap_or(Expect::Nothing)].contains(expect) {
            return Err(overtaken());
        }
        contents.writes += 1;
        let object = Object {
            key: key.to_owned(),
            size: bytes.len() as u64,
            modified_nanos: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64,
            version: contents.writes.to_string(),
            ..Object::default()
        };
        contents.files.insert(key.to_owned(), (object, bytes));
        Ok(())
    }
}

impl Store for Ram {
    const HAS_BUCKETS: bool = false;

    fn head(&self, at: Location) -> Result<Object> {
        Ok(self.get(at.key)?.0)
    }

    /// Gives every key below `prefix`, however deep: `Flat` cuts them down to one level.
    fn list(&self, prefix: Location, listing: Listing, _: Option<&str>) -> Result<Page> {
        let contents = self.contents();
        let objects = contents.files.range(prefix.key.to_owned()..).map(|(_, (object, _))| object);
        let objects = objects.take_while(|object| object.key.starts_with(prefix.key));
        let limit = if listing == Listing::Glance { 2 } else { usize::MAX };
        Ok(Page { objects: objects.take(limit).cloned().collect(), ..Page::default() })
    }

    fn content(&self, _: &str, at: Location, _: Object) -> Result<Box<dyn Content>> {
        Ok(Box::new(Snapshot(self.get(at.key)?.1)))
    }

    fn put(&self, at: Location, bytes: &[u8], expect: &Expect) -> Result<()> {
        let mut buffer = Buffer::zeroed(bytes.len())?;
        buffer.bytes_mut().unwrap_or_default().copy_from_slice(bytes);
        self.insert(at.key, buffer, expect)
    }

    fn start_upload(&self, at: Location, expect: &Expect) -> Result<Box<dyn Upload>> {
        let (ram, key, expect) = (self.clone(), at.key.to_owned(), expect.clone());
        Ok(Box::new(Draft { ram, key, expect, bytes: Vec::new() }))
    }

    fn copy(&self, _: &str, source: &Object, to: Location) -> Result<()> {
        self.insert(to.key, self.get(&source.key)?.1, &Expect::Anything)
    }

    fn delete(&self, _: &str, object: &Object) -> Result<()> {
        let files = &mut self.contents().files;
        if files.get(&object.key).is_some_and(|(now, _)| now.version == object.version) {
            files.remove(&object.key);
        }
        Ok(())
    }
}

/// A file as it was when it was opened.
struct Snapshot(Buffer);

impl Content for Snapshot {
    fn open(self: Box<Self>) -> Result<Box<dyn Reader>> {
        Ok(self)
    }

    fn map(self: Box<Self>, _: Option<&dyn Progress>) -> Result<Buffer> {
        Ok(self.0)
    }
}

impl Reader for Snapshot {
    fn size(&self) -> Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let rest = &self.0.bytes()[offset.min(self.0.len() as u64) as usize..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}

struct Draft {
    ram: Ram,
    key: String,
    expect: Expect,
    bytes: Vec<u8>,
}

impl Upload for Draft {
    fn send(&mut self, chunk: &[u8]) -> Result<()> {
        let room = self.bytes.try_reserve(chunk.len());
        room.map_err(|_| status!(ResourceExhausted, "too large to keep in memory"))?;
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    fn finish(&mut self, rest: &[u8]) -> Result<()> {
        self.send(rest)?;
        self.ram.put(Location { bucket: "", key: &self.key }, &self.bytes, &self.expect)
    }

    fn abandon(&mut self) {}
}
