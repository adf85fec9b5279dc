//! Every filesystem as one: routing by scheme, and the operations that the host derives.

mod confined;
mod derived;
mod glob;
mod prefetch;
mod shared;
pub mod uri;

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use dashmap::DashMap;
use tenon_abi::{
    Buffer, Code, Entry, FileSystem, Progress, Reader, Result, Stat, Status, Writer, bail, ensure,
    status,
};

pub use confined::Confined;
pub use shared::SharedFiles;

/// The schemes of Tenon's own filesystems, and the plugins that bring them.
const OUR_SCHEMES: [(&str, &str); 6] = [
    ("file", "local"),
    ("gs", "gcs"),
    ("http", "http"),
    ("https", "http"),
    ("ram", "ram"),
    ("s3", "s3"),
];

struct Mount {
    plugin: String,
    filesystem: Arc<dyn FileSystem>,
}

/// The registry of schemes, and a filesystem that serves them all.
///
/// Whatever a plugin leaves unimplemented is derived from its other methods, and files are copied
/// and moved between any two schemes.
#[derive(Default)]
pub struct Files {
    mounts: DashMap<String, Mount>,
    watcher: Watcher,
}

impl Files {
    /// Serves `scheme` with a filesystem of the program's own. Messages call it `name`.
    pub fn mount(
        &self,
        scheme: &str,
        name: &str,
        filesystem: impl FileSystem + 'static,
    ) -> Result<()> {
        self.check_scheme(scheme, name)?;
        self.insert(scheme, name, Arc::new(filesystem));
        Ok(())
    }

    /// Refuses a scheme that is invalid or taken.
    pub(crate) fn check_scheme(&self, scheme: &str, plugin: &str) -> Result<()> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
        ensure!(
            (2..=32).contains(&scheme.len())
                && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(allowed),
            "plugin {plugin} registers the invalid scheme {scheme:?}: a scheme is a letter and \
             then letters, digits, '+', '-' or '.', 2 to 32 characters in all"
        );
        if let Some(mount) = self.mounts.get(&scheme.to_ascii_lowercase()) {
            bail!(
                AlreadyExists,
                "plugin {plugin} registers the scheme {scheme:?}, which plugin {} already has",
                mount.plugin
            );
        }
        Ok(())
    }

    /// Adds a scheme that [`Self::check_scheme`] has passed.
    pub(crate) fn insert(&self, scheme: &str, plugin: &str, filesystem: Arc<dyn FileSystem>) {
        // A filesystem that cannot report progress still serves files.
        let _ = filesystem.watch(Box::new(self.watcher.clone()));
        let mount = Mount { plugin: plugin.to_owned(), filesystem };
        self.mounts.insert(scheme.to_ascii_lowercase(), mount);
    }

    /// The filesystem of `uri`, and `uri` as plugins get it: with its scheme in lower case.
    fn route<'a>(&self, uri: &'a str) -> Result<(Arc<dyn FileSystem>, Cow<'a, str>)> {
        let scheme = uri::scheme(uri);
        let filesystem = self.mounts.get(&scheme).map(|mount| mount.filesystem.clone());
        let filesystem = filesystem.ok_or_else(|| self.unknown(&scheme))?;
        Ok(match uri::split(uri) {
            (Some(written), rest) if written != scheme => {
                (filesystem, format!("{scheme}://{rest}").into())
            }
            _ => (filesystem, uri.into()),
        })
    }

    fn unknown(&self, scheme: &str) -> Status {
        let mut known: Vec<_> = self.mounts.iter().map(|mount| mount.key().clone()).collect();
        known.sort();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        let advice = OUR_SCHEMES.iter().find(|(ours, _)| *ours == scheme).map(|(_, plugin)| {
            format!(
                "; it comes with the {plugin} plugin: `tenon plugin install libtenon_{plugin}.so`"
            )
        });
        let advice = advice.unwrap_or_default();
        status!(Unimplemented, "no filesystem for {scheme}:// (known schemes: {known}){advice}")
    }

    fn at<T>(&self, uri: &str, call: impl FnOnce(&dyn FileSystem, &str) -> Result<T>) -> Result<T> {
        let (filesystem, uri) = self.route(uri)?;
        call(&*filesystem, &uri)
    }

    /// Calls the plugin if both URIs have one scheme; otherwise, or if it cannot, calls `derive`.
    fn between(
        &self,
        from: &str,
        to: &str,
        call: impl FnOnce(&dyn FileSystem, &str, &str) -> Result<()>,
        derive: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let ((filesystem, from), (_, to)) = (self.route(from)?, self.route(to)?);
        if uri::scheme(&from) != uri::scheme(&to) {
            return derive();
        }
        or_derive(call(&*filesystem, &from, &to), derive)
    }
}

fn or_derive<T>(native: Result<T>, derive: impl FnOnce() -> Result<T>) -> Result<T> {
    match native {
        Err(error) if error.code() == Code::Unimplemented => derive(),
        outcome => outcome,
    }
}

impl FileSystem for Files {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        self.at(uri, |filesystem, uri| filesystem.open(uri))
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        self.at(uri, |filesystem, uri| filesystem.stat(uri))
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        self.at(uri, |filesystem, uri| filesystem.list(uri))
    }

    fn is_flat(&self, uri: &str) -> Result<bool> {
        self.at(uri, |filesystem, uri| filesystem.is_flat(uri))
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        self.at(uri, |filesystem, uri| filesystem.create(uri))
    }

    fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
        self.at(uri, |filesystem, uri| filesystem.append(uri))
    }

    fn create_dir(&self, uri: &str) -> Result<()> {
        self.at(uri, |filesystem, uri| filesystem.create_dir(uri))
    }

    fn delete_file(&self, uri: &str) -> Result<()> {
        self.at(uri, |filesystem, uri| filesystem.delete_file(uri))
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        self.at(uri, |filesystem, uri| filesystem.delete_dir(uri))
    }

    fn map(&self, uri: &str) -> Result<Buffer> {
        self.at(uri, |filesystem, uri| {
            or_derive(filesystem.map(uri), || derived::map(filesystem, uri))
        })
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let derive = || derived::copy(self, from, to, &self.watcher);
        self.between(from, to, |filesystem, from, to| filesystem.copy(from, to), derive)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let derive = || derived::rename(self, from, to);
        self.between(from, to, |filesystem, from, to| filesystem.rename(from, to), derive)
    }

    fn create_dir_all(&self, uri: &str) -> Result<()> {
        self.at(uri, |filesystem, uri| {
            or_derive(filesystem.create_dir_all(uri), || derived::create_dir_all(filesystem, uri))
        })
    }

    fn delete_tree(&self, uri: &str) -> Result<()> {
        self.at(uri, |filesystem, uri| {
            or_derive(filesystem.delete_tree(uri), || derived::delete_tree(filesystem, uri))
        })
    }

    fn list_starting_with(&self, uri: &str, prefix: &str) -> Result<Vec<Entry>> {
        self.at(uri, |filesystem, uri| filesystem.list_starting_with(uri, prefix))
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>> {
        self.at(pattern, |filesystem, pattern| {
            or_derive(filesystem.glob(pattern), || glob::glob(filesystem, pattern))
        })
    }

    fn canonicalize(&self, uri: &str) -> Result<String> {
        self.at(uri, |filesystem, uri| filesystem.canonicalize(uri))
    }

    fn watch(&self, progress: Box<dyn Progress>) -> Result<()> {
        *self.watcher.0.write().unwrap_or_else(PoisonError::into_inner) = Some(progress);
        Ok(())
    }
}

/// What every filesystem reports to, so that it does not matter which came first.
#[derive(Clone, Default)]
struct Watcher(Arc<RwLock<Option<Box<dyn Progress>>>>);

impl Progress for Watcher {
    fn advance(&self, uri: &str, done: u64, total: u64) {
        if let Some(progress) = &*self.0.read().unwrap_or_else(PoisonError::into_inner) {
            progress.advance(uri, done, total);
        }
    }
}
