//! A plugin's scheme as a filesystem of Tenon's.

use std::sync::Arc;

use tenon_abi::{Buffer, Code, Entry, FileSystem, Reader, Result, Stat, Writer};

use super::files::{self, Spool};
use super::store::{Store, clean_path};

/// Globs and recursive deletion are left to the host, so that they mean the same everywhere.
pub struct Adapted(pub Arc<Store>);

impl FileSystem for Adapted {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        files::open(&self.0, uri)
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        self.0.stat(uri)
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        self.list_starting_with(uri, "")
    }

    fn list_starting_with(&self, uri: &str, prefix: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for child in self.0.children(uri)? {
            let child = child.to_string_lossy();
            let name = child.trim_end_matches('/');
            if ["", ".", ".."].contains(&name) || !name.starts_with(prefix) {
                continue;
            }
            let stat = match child.ends_with('/') {
                true => Ok(Stat { is_dir: true, ..Stat::default() }),
                false => self.0.stat(&format!("{}/{name}", uri.strip_suffix('/').unwrap_or(uri))),
            };
            match stat {
                // It went meanwhile, or is a link to nothing.
                Err(error) if error.code() == Code::NotFound => {}
                stat => entries.push(Entry::new(name, stat?)),
            }
        }
        Ok(entries)
    }

    fn is_flat(&self, _: &str) -> Result<bool> {
        Ok(self.0.is_flat)
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Spool::new(&self.0, uri)?))
    }

    fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
        let mut spool = Spool::new(&self.0, uri)?;
        match self.open(uri) {
            Err(error) if error.code() == Code::NotFound => {}
            old => spool.copy_from(&*old?)?,
        }
        Ok(Box::new(spool))
    }

    fn create_dir(&self, uri: &str) -> Result<()> {
        self.0.on_path(self.0.tables.filesystem.create_dir, "create_dir", uri)
    }

    fn create_dir_all(&self, uri: &str) -> Result<()> {
        let create = self.0.tables.filesystem.recursively_create_dir;
        self.0.on_path(create, "recursively_create_dir", uri)
    }

    fn delete_file(&self, uri: &str) -> Result<()> {
        self.0.delete_file(uri)
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        self.0.on_path(self.0.tables.filesystem.delete_dir, "delete_dir", uri)
    }

    fn map(&self, uri: &str) -> Result<Buffer> {
        files::map(&self.0, uri)
    }

    /// An object store copies on its server. Any other would write over the target in place.
    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let copy = self.0.tables.filesystem.copy_file.filter(|_| self.0.is_flat);
        self.0.on_paths(copy, "copy_file", from, to)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0.rename(from, to)
    }

    /// Folds `..`, so that the host can tell whether a URI leaves a folder. TensorFlow's ABI has
    /// no way to ask about links.
    fn canonicalize(&self, uri: &str) -> Result<String> {
        let translates = self.0.tables.filesystem.translate_name.is_some();
        let Some((scheme, rest)) = uri.split_once("://") else { return Ok(clean_path(uri)) };
        if translates && self.0.is_flat {
            return Ok(uri.to_owned());
        }
        let host = rest.split('/').next().filter(|_| translates).unwrap_or_default();
        Ok(format!("{scheme}://{host}{}", clean_path(uri)))
    }
}
