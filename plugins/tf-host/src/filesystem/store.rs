//! One scheme of a plugin, and the calls that take its paths.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use tenon_abi::{Result, Stat, Status, bail, status};
use tenon_c_types::{TF_Status, slice};

use super::Tables;
use super::owned::Owned;
use super::tables::*;

/// TensorFlow's ABI does not say whether directories are real, so the scheme has to.
const OBJECT_STORES: [&str; 4] = ["gs", "s3", "az", "oss"];

pub struct Store {
    pub(super) tables: Tables,
    filesystem: Owned,
    pub(super) is_flat: bool,
    free: Free,
}

pub fn lacks(callback: &str, uri: &str) -> Status {
    status!(Unimplemented, "{uri}: its filesystem has no {callback}")
}

/// Plugins often leave the path out of their messages, or give it without its scheme.
pub fn about<T>(uri: &str, call: impl FnOnce(&mut TF_Status) -> T) -> Result<T> {
    let name =
        |error: Status| if error.message().contains(uri) { error } else { error.context(uri) };
    TF_Status::check(call).map_err(name)
}

impl Store {
    pub(super) fn new(scheme: &str, tables: Tables, free: Free) -> Result<Self> {
        let TF_FilesystemOps { init, cleanup, .. } = tables.filesystem;
        let start =
            |filesystem| TF_Status::check(|status| init.map(|init| init(filesystem, status)));
        let filesystem = Owned::new(cleanup, start)?;
        Ok(Self { tables, filesystem, is_flat: OBJECT_STORES.contains(&scheme), free })
    }

    /// The name that the plugin wants for a URI.
    fn path(&self, uri: &str) -> Result<CString> {
        let invalid = |_| status!(InvalidArgument, "{uri:?} has a zero byte in it");
        let Some(translate) = self.tables.filesystem.translate_name else {
            return CString::new(clean_path(uri)).map_err(invalid);
        };
        let whole = CString::new(uri).map_err(invalid)?;
        let path = translate(self.filesystem.get(), whole.as_c_str().into());
        // SAFETY: by the header it is null, or a string for the host to free.
        let path = unsafe { self.take_string(path) };
        path.ok_or_else(|| status!(InvalidArgument, "{uri}: its filesystem has no name for it"))
    }

    /// # Safety
    ///
    /// `string` must be null, or a string of the plugin's that is not used again.
    unsafe fn take_string(&self, string: *mut c_char) -> Option<CString> {
        // SAFETY: the caller's promise.
        (!string.is_null()).then(|| unsafe {
            let copy = CStr::from_ptr(string).to_owned();
            (self.free)(string.cast());
            copy
        })
    }

    pub(super) fn open(&self, open: Open, cleanup: Option<Cleanup>, uri: &str) -> Result<Owned> {
        let (filesystem, path) = (self.filesystem.get(), self.path(uri)?);
        let path = path.as_c_str().into();
        Owned::new(cleanup, |file| about(uri, |status| open(filesystem, path, file, status)))
    }

    pub(super) fn on_path<T>(
        &self,
        callback: Option<OnPath<T>>,
        name: &str,
        uri: &str,
    ) -> Result<T> {
        let (callback, path) = (callback.ok_or_else(|| lacks(name, uri))?, self.path(uri)?);
        about(uri, |status| callback(self.filesystem.get(), path.as_c_str().into(), status))
    }

    pub(super) fn on_paths(
        &self,
        callback: Option<OnPaths>,
        name: &str,
        from: &str,
        to: &str,
    ) -> Result<()> {
        let callback = callback.ok_or_else(|| lacks(name, from))?;
        let (source, target) = (self.path(from)?, self.path(to)?);
        if source == target {
            // Some plugins would delete or empty the file.
            return self.file_size(from).map(drop);
        }
        let (source, target) = (source.as_c_str().into(), target.as_c_str().into());
        let outcome = about(from, |status| callback(self.filesystem.get(), source, target, status));
        self.forget();
        outcome
    }

    /// Has the plugin drop what it has cached, which it does not always do when a file changes.
    pub(super) fn forget(&self) {
        self.tables.filesystem.flush_caches.inspect(|flush| flush(self.filesystem.get()));
    }

    pub(super) fn stat(&self, uri: &str) -> Result<Stat> {
        let ops = &self.tables.filesystem;
        if let Some(stat) = ops.stat {
            let (path, mut found) = (self.path(uri)?, TF_FileStatistics::default());
            let filesystem = self.filesystem.get();
            about(uri, |status| stat(filesystem, path.as_c_str().into(), &mut found, status))?;
            return Ok(found.into());
        }
        if self.on_path(ops.is_directory, "is_directory", uri) == Ok(true) {
            return Ok(Stat { is_dir: true, ..Stat::default() });
        }
        let size = self.on_path(ops.get_file_size, "stat or get_file_size", uri)?;
        Ok(Stat { size: size.max(0) as u64, ..Stat::default() })
    }

    pub(super) fn file_size(&self, uri: &str) -> Result<u64> {
        match self.stat(uri)? {
            Stat { is_dir: true, .. } => bail!(FailedPrecondition, "{uri}: is a directory"),
            Stat { size, .. } => Ok(size),
        }
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.on_paths(self.tables.filesystem.rename_file, "rename_file", from, to)
    }

    pub(super) fn delete_file(&self, uri: &str) -> Result<()> {
        self.on_path(self.tables.filesystem.delete_file, "delete_file", uri)
    }

    pub(super) fn children(&self, uri: &str) -> Result<Vec<CString>> {
        let list = self.tables.filesystem.get_children.ok_or_else(|| lacks("get_children", uri))?;
        let (path, filesystem, mut names) =
            (self.path(uri)?, self.filesystem.get(), ptr::null_mut());
        let count =
            about(uri, |status| list(filesystem, path.as_c_str().into(), &mut names, status))?;
        // SAFETY: by the header there are that many strings, and all of it is the host's to free.
        unsafe {
            let children = slice(names, count).iter().filter_map(|&name| self.take_string(name));
            let children = children.collect();
            if !names.is_null() {
                (self.free)(names.cast());
            }
            Ok(children)
        }
    }
}

/// What TensorFlow gives a plugin that does not translate names: the path alone, without the
/// scheme or the host, and with `//`, `.` and `..` folded.
pub fn clean_path(uri: &str) -> String {
    let path = match uri.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((_, rest)) => rest.find('/').map_or("/", |start| &rest[start..]),
        None => uri,
    };
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        match (part, parts.last()) {
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            ("..", None) if root == "/" => {}
            _ => parts.push(part),
        }
    }
    if parts.is_empty() && root.is_empty() {
        ".".into()
    } else {
        root.to_owned() + &parts.join("/")
    }
}
