//! The view of the filesystems that an untrusted model gets.

use std::sync::Arc;

use tenon_abi::{Buffer, Code, Entry, FileSystem, Reader, Result, Stat, Writer, bail};

use super::prefetch::Prefetched;
use super::{Files, glob, uri};

/// A filesystem that reaches only what lies under its roots, once links and `..` are resolved.
pub struct Confined {
    files: Arc<Files>,
    readable: Vec<Resolved>,
    writable: Vec<Resolved>,
    prefetched: Prefetched,
}

/// The two things that a path may mean when its last name is a symbolic link.
#[derive(Clone)]
struct Resolved {
    /// Where the name itself is.
    place: String,
    /// What it leads to.
    target: String,
}

impl Confined {
    /// Allows these files and folders, and all that is in them. What may be written may be read.
    ///
    /// The roots are the caller's own choice, so one that is a link allows what it leads to.
    pub fn new(files: Arc<Files>, readable: Vec<String>, writable: Vec<String>) -> Self {
        let roots = |roots: Vec<String>| -> Vec<Resolved> {
            roots.iter().filter_map(|root| resolve(&files, root)).collect()
        };
        let writable = roots(writable);
        let readable = [roots(readable), writable.clone()].concat();
        Self { files, readable, writable, prefetched: Prefetched::default() }
    }

    /// Starts to download what the model at `uri` will probably read. This allows nothing.
    pub(crate) fn expecting(self, uri: &str) -> Self {
        self.prefetched.guess(&self.files, uri);
        self
    }

    /// Also allows reading the variables and assets of the SavedModel in `folder`.
    ///
    /// What is in the folder is the model's choice, so a link there allows nothing outside it.
    pub fn with_model(mut self, folder: &str) -> Self {
        self.prefetched.start(&self.files, folder);
        if let Some(folder) = resolve(&self.files, folder) {
            for name in ["variables", "assets", "assets.extra"] {
                let place = uri::join(&folder.target, name);
                self.readable.push(Resolved { target: place.clone(), place });
            }
        }
        self
    }

    fn reading<'a>(&self, uri: &'a str) -> Result<&'a str> {
        let allowed = resolve(&self.files, uri).is_some_and(|Resolved { place, target }| {
            is_within(&self.readable, &target)
                || is_within(&self.readable, &place) && is_cached_blob(&place, &target)
        });
        if !allowed {
            bail!(
                PermissionDenied,
                "{uri}: a model may read only its own variables and assets, and links only to \
                 those; if you trust it, name the file or its folder with --allow-read"
            );
        }
        Ok(uri)
    }

    fn writing<'a>(&self, uri: &'a str) -> Result<&'a str> {
        let allowed = resolve(&self.files, uri).is_some_and(|Resolved { place, target }| {
            is_within(&self.writable, &place) && is_within(&self.writable, &target)
        });
        if !allowed {
            bail!(
                PermissionDenied,
                "{uri}: a model may not write files; if you trust it, name the file or its \
                 folder with --allow-write"
            );
        }
        Ok(uri)
    }
}

fn resolve(files: &Files, uri: &str) -> Option<Resolved> {
    let target = follow_links(files, uri)?;
    let place = match uri::parent_and_name(uri) {
        Some((parent, name)) if ![".", ".."].contains(&name) => {
            uri::join(&follow_links(files, parent)?, name)
        }
        _ => target.clone(),
    };
    Some(Resolved { place, target })
}

/// Resolves as much of `uri` as exists. A path that cannot be resolved is not allowed.
fn follow_links(files: &Files, uri: &str) -> Option<String> {
    let mut existing = uri;
    let mut absent = Vec::new();
    loop {
        match files.canonicalize(existing) {
            Ok(real) => {
                return Some(absent.into_iter().rfold(real, |at, name| uri::join(&at, name)));
            }
            Err(error) if [Code::NotFound, Code::FailedPrecondition].contains(&error.code()) => {
                let (parent, name) = uri::parent_and_name(existing)?;
                absent.push(name);
                existing = parent;
            }
            Err(_) => return None,
        }
    }
}

fn is_within(roots: &[Resolved], path: &str) -> bool {
    let is_under = |root: &str| uri::below(path, root).is_some_and(|rest| !climbs(rest));
    roots.iter().any(|root| path == root.place || is_under(&root.target))
}

/// Whether `path` has a `..`, in any of the spellings that a web server might take for one.
fn climbs(path: &str) -> bool {
    let escapes = [("%25", "%"), ("%2e", "."), ("%2f", "/"), ("%5c", "/")];
    let path = escapes.iter().fold(path.to_lowercase(), |path, (from, to)| path.replace(from, to));
    path.split(['/', '\\', ';', '?', '#']).any(|name| name == "..")
}

/// Whether `link` is a file of a Hugging Face cache: under `REPO/snapshots`, leading to `REPO/blobs`.
fn is_cached_blob(link: &str, target: &str) -> bool {
    let folder = uri::parent_and_name(target).map(|(folder, _)| folder);
    let repository = folder.and_then(|folder| folder.strip_suffix("/blobs"));
    repository
        .is_some_and(|repository| uri::below(link, &uri::join(repository, "snapshots")).is_some())
}

impl FileSystem for Confined {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        self.files.open(self.reading(uri)?)
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        self.files.stat(self.reading(uri)?)
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        self.files.list(self.reading(uri)?)
    }

    fn is_flat(&self, uri: &str) -> Result<bool> {
        self.files.is_flat(uri)
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        self.files.create(self.writing(uri)?)
    }

    fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
        self.files.append(self.writing(uri)?)
    }

    fn create_dir(&self, uri: &str) -> Result<()> {
        self.files.create_dir(self.writing(uri)?)
    }

    fn delete_file(&self, uri: &str) -> Result<()> {
        self.files.delete_file(self.writing(uri)?)
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        self.files.delete_dir(self.writing(uri)?)
    }

    fn map(&self, uri: &str) -> Result<Buffer> {
        self.prefetched.take(self.reading(uri)?).unwrap_or_else(|| self.files.map(uri))
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.files.copy(self.reading(from)?, self.writing(to)?)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.files.rename(self.writing(from)?, self.writing(to)?)
    }

    fn create_dir_all(&self, uri: &str) -> Result<()> {
        // A file that may be written needs its folders.
        let leads_to_root = |path: String| {
            self.writable.iter().any(|root| uri::below(&root.target, &path).is_some())
        };
        if !follow_links(&self.files, uri).is_some_and(leads_to_root) {
            self.writing(uri)?;
        }
        self.files.create_dir_all(uri)
    }

    fn delete_tree(&self, uri: &str) -> Result<()> {
        self.files.delete_tree(self.writing(uri)?)
    }

    fn list_starting_with(&self, uri: &str, prefix: &str) -> Result<Vec<Entry>> {
        self.files.list_starting_with(self.reading(uri)?, prefix)
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>> {
        glob::glob(self, pattern)
    }

    fn canonicalize(&self, uri: &str) -> Result<String> {
        self.files.canonicalize(self.reading(uri)?)
    }
}
