//! Filesystems: storage under a URI scheme.

use abi_stable::StableAbi;
use abi_stable::std_types::RString;

use crate::{Buffer, Result, Status};

/// What is at a path.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    /// A file's length in bytes.
    pub size: u64,
    /// When it last changed, in nanoseconds since 1970; 0 if that is not known.
    pub modified_nanos: i64,
    /// Whether it is a directory.
    pub is_dir: bool,
}

/// A child of a directory.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    name: RString,
    /// What it is.
    pub stat: Stat,
}

cross_unchanged!(Stat, Entry);

impl Entry {
    /// A child with a bare name, which has no slash.
    pub fn new(name: &str, stat: Stat) -> Self {
        Self { name: name.into(), stat }
    }

    /// The bare name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

fn unsupported(action: &str, uri: &str) -> Status {
    status!(Unimplemented, "{uri}: its filesystem cannot {action}")
}

interface! {
    /// Storage under one or more schemes. Methods get whole URIs.
    ///
    /// Three methods make a read-only filesystem. The host derives those from
    /// [`map`](Self::map) on from the others, unless the plugin has a better way.
    ///
    /// What is absent is `NotFound`. A file where a directory is needed, or the reverse, is
    /// `FailedPrecondition`.
    pub trait FileSystem: Send + Sync {
        /// Opens a file for reading.
        fn open(&self, uri: &str) -> Result<Box<dyn Reader>>;

        /// Says what is at a path.
        fn stat(&self, uri: &str) -> Result<Stat>;

        /// A directory's children, in any order.
        fn list(&self, uri: &str) -> Result<Vec<Entry>>;

        /// Whether directories are only prefixes of names, as in an object store, so that a file
        /// needs no parent.
        fn is_flat(&self, uri: &str) -> Result<bool> {
            Ok(false)
        }

        /// Starts a file, which replaces any old one when it is committed.
        fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
            Err(unsupported("write", uri))
        }

        /// As [`create`](Self::create), but starting from what the file holds, if it exists.
        fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
            Err(unsupported("append", uri))
        }

        /// Makes a directory. If anything is there, that is `AlreadyExists`.
        fn create_dir(&self, uri: &str) -> Result<()> {
            Err(unsupported("make directories", uri))
        }

        /// Deletes a file.
        fn delete_file(&self, uri: &str) -> Result<()> {
            Err(unsupported("delete", uri))
        }

        /// Deletes an empty directory.
        fn delete_dir(&self, uri: &str) -> Result<()> {
            Err(unsupported("delete", uri))
        }

        /// A whole file in memory, mapped if it can be.
        fn map(&self, uri: &str) -> Result<Buffer> {
            Err(unsupported("map files", uri))
        }

        /// Copies a file, replacing any at the target.
        fn copy(&self, from: &str, to: &str) -> Result<()> {
            Err(unsupported("copy", from))
        }

        /// Moves a file, replacing any at the target.
        fn rename(&self, from: &str, to: &str) -> Result<()> {
            Err(unsupported("rename", from))
        }

        /// Makes a directory and its parents, unless they exist.
        fn create_dir_all(&self, uri: &str) -> Result<()> {
            Err(unsupported("make directories", uri))
        }

        /// Deletes a file, or a directory with all that it holds.
        fn delete_tree(&self, uri: &str) -> Result<()> {
            Err(unsupported("delete", uri))
        }

        /// The children whose names start with `prefix`, so that a glob lists no more than it needs.
        fn list_starting_with(&self, uri: &str, prefix: &str) -> Result<Vec<Entry>> {
            Ok(self.list(uri)?.into_iter().filter(|entry| entry.name().starts_with(prefix)).collect())
        }

        /// The URIs that match a pattern with `*`, `?`, `[a-z]`, `[^a-z]` and `\` escapes.
        fn glob(&self, pattern: &str) -> Result<Vec<String>> {
            Err(unsupported("match patterns", pattern))
        }

        /// The URI with symbolic links resolved.
        fn canonicalize(&self, uri: &str) -> Result<String> {
            Ok(uri.to_owned())
        }

        /// From now on, tells `progress` how slow transfers are going.
        fn watch(&self, progress: Box<dyn Progress>) -> Result<()> {
            Ok(())
        }
    }
}

interface! {
    /// Someone who watches transfers.
    pub trait Progress: Send + Sync {
        /// Says that `done` of a file's `total` bytes have moved.
        fn advance(&self, uri: &str, done: u64, total: u64) -> ();
    }
}

interface! {
    /// An open file, which several threads may read at once.
    pub trait Reader: Send + Sync {
        /// The length in bytes.
        fn size(&self) -> Result<u64>;

        /// Fills `buffer` from `offset`, and returns how many bytes it read: fewer only at the end
        /// of the file.
        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize>;
    }
}

interface! {
    /// A file being written. Dropped without a commit, it leaves the old file as it was.
    pub trait Writer: Send {
        /// Adds bytes at the end.
        fn write(&mut self, bytes: &[u8]) -> Result<()>;

        /// Makes the whole file visible at once. Nothing can be written afterwards.
        fn commit(&mut self) -> Result<()>;
    }
}

impl dyn FileSystem + '_ {
    /// Writes a whole file.
    pub fn write(&self, uri: &str, bytes: &[u8]) -> Result<()> {
        let mut writer = self.create(uri)?;
        writer.write(bytes)?;
        writer.commit()
    }
}
