//! A filesystem on top of a store.

mod path;

use std::sync::{Arc, OnceLock};

use once_cell::sync::OnceCell;
use tenon_abi::{Buffer, Entry, FileSystem, Progress, Reader, Result, Stat, Writer, bail};

use crate::writer::ObjectWriter;
use crate::{Expect, Object, Store};
use path::{Path, absent};

const APPEND_STEP: usize = 1 << 20;
/// How many objects of a directory are copied or deleted at once.
const PARALLEL_CALLS: usize = 8;

/// A [`Store`] as a filesystem.
///
/// `d` is a directory when any key starts with `d/`. The empty object `d/` is its marker, which
/// keeps it in being while it has no files. Where an object `d` exists too, `stat` sees the
/// directory and `open` the file.
pub struct Flat<S> {
    connect: Box<dyn Fn() -> Result<S> + Send + Sync>,
    store: OnceCell<Arc<S>>,
    progress: OnceLock<Box<dyn Progress>>,
}

impl<S: Store> Flat<S> {
    /// A filesystem that calls `connect` when it is first used, and costs nothing until then.
    pub fn new(connect: impl Fn() -> Result<S> + Send + Sync + 'static) -> Self {
        Self { connect: Box::new(connect), store: OnceCell::new(), progress: OnceLock::new() }
    }

    /// Runs `action` on the place that `uri` names, and names `uri` if it fails.
    fn at<'a, T>(
        &'a self,
        uri: &'a str,
        action: impl FnOnce(Path<'a, S>) -> Result<T>,
    ) -> Result<T> {
        let store = self.store.get_or_try_init(|| (self.connect)().map(Arc::new));
        let path = store.and_then(|store| Path::new(store, uri));
        path.and_then(action).map_err(|error| error.context(uri))
    }

    /// A place where a file may be put.
    fn target<'a>(&'a self, uri: &'a str) -> Result<Path<'a, S>> {
        self.at(uri, |path| path.check_not_directory().map(|()| path))
    }

    /// Returns the version that was copied.
    fn copy_file(&self, from: &str, to: &str) -> Result<Object> {
        let (bucket, object) = self.at(from, |path| Ok((path.at.bucket, path.file()?)))?;
        let target = self.target(to)?;
        let copied = target.store.copy(bucket, &object, target.at).map(|()| object);
        copied.map_err(|error| error.context(format_args!("cannot copy {from} to {to}")))
    }

    /// Moves every object under `from`. Nothing is deleted until all have been copied.
    fn move_directory(&self, from: &str, to: &str) -> Result<()> {
        let source = self.at(from, Ok)?;
        let objects = self.at(from, |path| match path.descendants()? {
            objects if objects.is_empty() => Err(absent()),
            objects => Ok(objects),
        })?;
        self.at(to, |target| {
            let (old, new) = (source.prefix(), target.prefix());
            if target.seems_directory()? {
                bail!(FailedPrecondition, "is a directory");
            }
            target.check_not_file()?;
            if source.at.bucket == target.at.bucket && new.starts_with(&old) {
                bail!(InvalidArgument, "lies inside {from}, which is being moved");
            }
            for_each(&objects, &|object| {
                let key = format!("{new}{}", &object.key[old.len()..]);
                target.store.copy(source.at.bucket, object, target.with_key(&key))
            })
        })?;
        self.at(from, |path| for_each(&objects, &|object| path.delete(object)))
    }
}

/// Calls `action` for every object, a few at a time, and returns the first failure.
fn for_each(objects: &[Object], action: &(dyn Fn(&Object) -> Result<()> + Sync)) -> Result<()> {
    let shares = objects.chunks(objects.len().div_ceil(PARALLEL_CALLS).max(1));
    crate::in_parallel(shares, &|share| share.iter().try_for_each(action)).map(drop)
}

impl<S: Store> FileSystem for Flat<S> {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        self.at(uri, |path| path.store.content(uri, path.at, path.file()?)?.open())
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        self.at(uri, |path| path.stat())
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        self.at(uri, |path| match path.children("")? {
            Some(children) => Ok(children),
            None => path.check_not_file().and(Err(absent())),
        })
    }

    fn is_flat(&self, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        let path = self.target(uri)?;
        Ok(Box::new(ObjectWriter::new(path.store.clone(), uri, path.at, Expect::Anything)))
    }

    /// Writes the object anew, on condition that nobody else has changed it meanwhile.
    fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
        let path = self.target(uri)?;
        let old = self.at(uri, |path| path.object())?;
        let expect =
            old.as_ref().map_or(Expect::Nothing, |old| Expect::Version(old.version.clone()));
        let mut writer = ObjectWriter::new(path.store.clone(), uri, path.at, expect);
        if let Some(old) = old {
            let reader = self.at(uri, |path| path.store.content(uri, path.at, old)?.open())?;
            let mut buffer = vec![0; APPEND_STEP];
            for offset in (0..reader.size()?).step_by(APPEND_STEP) {
                let count = reader.read_at(offset, &mut buffer)?;
                writer.write(&buffer[..count])?;
            }
        }
        Ok(Box::new(writer))
    }

    fn create_dir(&self, uri: &str) -> Result<()> {
        self.at(uri, |path| path.create_directory())
    }

    fn delete_file(&self, uri: &str) -> Result<()> {
        self.at(uri, |path| path.delete(&path.file()?))
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        self.at(uri, |path| path.delete_directory())
    }

    fn map(&self, uri: &str) -> Result<Buffer> {
        let progress = self.progress.get().map(|progress| &**progress);
        self.at(uri, |path| path.store.content(uri, path.at, path.file()?)?.map(progress))
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.copy_file(from, to).map(drop)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        if self.stat(from)?.is_dir {
            return self.move_directory(from, to);
        }
        if from == to {
            return Ok(());
        }
        let copied = self.copy_file(from, to)?;
        self.at(from, |path| path.delete(&copied))
    }

    fn delete_tree(&self, uri: &str) -> Result<()> {
        self.at(uri, |path| match path.descendants()? {
            objects if objects.is_empty() && !path.at.key.is_empty() => path.delete(&path.file()?),
            objects => for_each(&objects, &|object| path.delete(object)),
        })
    }

    fn list_starting_with(&self, uri: &str, prefix: &str) -> Result<Vec<Entry>> {
        self.at(uri, |path| Ok(path.children(prefix)?.unwrap_or_default()))
    }

    fn watch(&self, progress: Box<dyn Progress>) -> Result<()> {
        // The host passes one watcher, for good.
        self.progress.get_or_init(|| progress);
        Ok(())
    }
}
