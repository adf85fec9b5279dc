//! A place in a store, seen as a file or a directory.

use std::collections::HashSet;
use std::sync::Arc;

use tenon_abi::{Code, Entry, Result, Stat, Status, bail, ensure, status};

use crate::{Expect, Listing, Location, Object, Page, Store};

const DIRECTORY: Stat = Stat { size: 0, modified_nanos: 0, is_dir: true };

/// A URI's place in its store. Errors from here do not yet name the URI.
pub(super) struct Path<'a, S> {
    pub store: &'a Arc<S>,
    pub at: Location<'a>,
}

impl<'a, S: Store> Path<'a, S> {
    pub(super) fn new(store: &'a Arc<S>, uri: &'a str) -> Result<Self> {
        let rest = uri.split_once("://").map_or(uri, |(_, rest)| rest);
        if !S::HAS_BUCKETS {
            return Ok(Self { store, at: Location { bucket: "", key: rest } });
        }
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) && bucket.chars().all(allowed),
            "the scheme must be followed by a bucket's name: letters, digits, '-', '_' and '.'"
        );
        Ok(Self { store, at: Location { bucket, key } })
    }

    /// What the keys in this directory start with, and the key of its marker.
    pub(super) fn prefix(&self) -> String {
        let slash = if self.could_be_file() { "/" } else { "" };
        format!("{}{slash}", self.at.key)
    }

    pub(super) fn could_be_file(&self) -> bool {
        !self.at.key.is_empty() && !self.at.key.ends_with('/')
    }

    /// Another key in the same bucket.
    pub(super) fn with_key<'b>(&'b self, key: &'b str) -> Location<'b> {
        Location { key, ..self.at }
    }

    /// Lists the keys that start with `prefix`, page after page, until that ends or is `enough`.
    fn scan(&self, prefix: &str, listing: Listing, enough: impl Fn(&Page) -> bool) -> Result<Page> {
        let mut all = Page::default();
        let mut tokens = HashSet::new();
        loop {
            let page = self.store.list(self.with_key(prefix), listing, all.next.as_deref())?;
            all.objects.extend(page.objects.into_iter().filter(|o| o.key.starts_with(prefix)));
            all.prefixes.extend(page.prefixes.into_iter().filter(|key| key.starts_with(prefix)));
            all.next = page.next.filter(|token| !token.is_empty() && !enough(&all));
            match &all.next {
                None => return Ok(all),
                Some(token) if tokens.insert(token.clone()) => {}
                Some(_) => bail!(Internal, "the server's listing goes round in a circle"),
            }
        }
    }

    /// Every object under this directory, markers included.
    pub(super) fn descendants(&self) -> Result<Vec<Object>> {
        Ok(self.scan(&self.prefix(), Listing::All, |_| false)?.objects)
    }

    /// The children whose names start with `start`, or none if nothing at all does.
    pub(super) fn children(&self, start: &str) -> Result<Option<Vec<Entry>>> {
        let prefix = self.prefix();
        let page = self.scan(&format!("{prefix}{start}"), Listing::OneLevel, |_| false)?;
        if !has_any(&page) && !self.at.key.is_empty() {
            return Ok(None);
        }
        let files = page.objects.iter().map(|object| (&object.key, file_stat(object)));
        let directories = page.prefixes.iter().map(|key| (key, DIRECTORY));
        let mut entries = Vec::new();
        for (key, stat) in files.chain(directories).filter(|(key, _)| **key != prefix) {
            entries.push(match key[prefix.len()..].split_once('/') {
                Some((name, _)) => Entry::new(name, DIRECTORY),
                None => Entry::new(&key[prefix.len()..], stat),
            });
        }
        entries.sort_by(|a, b| (a.name(), a.stat.is_dir).cmp(&(b.name(), b.stat.is_dir)));
        entries.dedup();
        Ok(Some(entries))
    }

    /// Whether any key lies under this one. A bucket is a directory if it exists.
    pub(super) fn is_directory(&self) -> Result<bool> {
        let page = self.scan(&self.prefix(), Listing::Glance, has_any)?;
        Ok(self.at.key.is_empty() || has_any(&page))
    }

    /// As [`Self::is_directory`], for callers who may be allowed objects but not listings.
    pub(super) fn seems_directory(&self) -> Result<bool> {
        match self.is_directory() {
            Err(error) if is_denial(&error) => Ok(false),
            outcome => outcome,
        }
    }

    pub(super) fn stat(&self) -> Result<Stat> {
        if !self.could_be_file() {
            return if self.is_directory()? { Ok(DIRECTORY) } else { Err(absent()) };
        }
        if self.seems_directory()? {
            return Ok(DIRECTORY);
        }
        self.store.head(self.at).map(|object| file_stat(&object))
    }

    /// The object here, if there is one.
    pub(super) fn object(&self) -> Result<Option<Object>> {
        if !self.could_be_file() {
            return Ok(None);
        }
        unless_absent(self.store.head(self.at))
    }

    /// The object here, or the reason why there is none.
    pub(super) fn file(&self) -> Result<Object> {
        match self.object()? {
            Some(object) => Ok(object),
            None if self.seems_directory()? => bail!(FailedPrecondition, "is a directory"),
            None => Err(absent()),
        }
    }

    /// Refuses to put a file where a directory is.
    pub(super) fn check_not_directory(&self) -> Result<()> {
        if !self.could_be_file() || self.seems_directory()? {
            bail!(FailedPrecondition, "is a directory");
        }
        Ok(())
    }

    /// Refuses to treat a file as a directory.
    pub(super) fn check_not_file(&self) -> Result<()> {
        if self.object()?.is_some() {
            bail!(FailedPrecondition, "is not a directory");
        }
        Ok(())
    }

    pub(super) fn create_directory(&self) -> Result<()> {
        let exists = || status!(AlreadyExists, "already exists");
        if self.seems_directory()? || self.object()?.is_some() {
            return Err(exists());
        }
        match self.store.put(self.with_key(&self.prefix()), &[], &Expect::Nothing) {
            Err(error) if error.code() == Code::Aborted => Err(exists()),
            outcome => outcome,
        }
    }

    /// Deletes a directory that holds only its marker. One that holds nothing is already gone.
    pub(super) fn delete_directory(&self) -> Result<()> {
        let prefix = self.prefix();
        let page = self.scan(&prefix, Listing::Glance, |page| has_child(page, &prefix))?;
        if has_child(&page, &prefix) {
            bail!(FailedPrecondition, "the directory is not empty");
        }
        if prefix.is_empty() {
            bail!(FailedPrecondition, "a bucket or a root cannot be deleted");
        }
        match page.objects.first() {
            Some(marker) => self.delete(marker),
            None => self.check_not_file(),
        }
    }

    /// Deletes an object that was just seen. If it is gone, a retried request may have done that.
    pub(super) fn delete(&self, object: &Object) -> Result<()> {
        unless_absent(self.store.delete(self.at.bucket, object)).map(drop)
    }
}

fn has_any(page: &Page) -> bool {
    !page.objects.is_empty() || !page.prefixes.is_empty()
}

fn has_child(page: &Page, prefix: &str) -> bool {
    !page.prefixes.is_empty() || page.objects.iter().any(|object| object.key != prefix)
}

fn file_stat(object: &Object) -> Stat {
    Stat { size: object.size, modified_nanos: object.modified_nanos, is_dir: false }
}

fn is_denial(error: &Status) -> bool {
    matches!(error.code(), Code::PermissionDenied | Code::Unauthenticated)
}

fn unless_absent<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(super) fn absent() -> Status {
    status!(NotFound, "no such file or directory")
}
