//! `cp` and `mv`.

use std::collections::HashSet;

use tenon_abi::{Code, FileSystem, Result, Stat, bail, ensure};
use tenon_runtime::uri;

/// Files up to this size cost mostly round trips, so several are copied at once. Larger ones go
/// one by one, which bounds the memory that a copy takes.
const SMALL_FILE: u64 = 4 << 20;
const PARALLEL_COPIES: usize = 8;

pub(super) fn copy(files: &dyn FileSystem, from: &str, to: &str, recursive: bool) -> Result<()> {
    if recursive && files.stat(from)?.is_dir {
        return copy_tree(files, from, to);
    }
    match files.copy(from, to) {
        Err(_) if files.stat(from).is_ok_and(|stat| stat.is_dir) => {
            bail!(FailedPrecondition, "{from}: is a directory; -r copies it with all that it holds")
        }
        outcome => outcome,
    }
}

pub(super) fn rename(files: &dyn FileSystem, from: &str, to: &str) -> Result<()> {
    match files.rename(from, to) {
        // No filesystem moves a directory to another, and some move none at all.
        Err(error) if [Code::FailedPrecondition, Code::NotFound].contains(&error.code()) => {
            if !files.stat(from).is_ok_and(|stat| stat.is_dir) {
                return Err(error);
            }
            if files.stat(to).is_ok() {
                bail!(AlreadyExists, "{to}: already exists; delete it first, or use cp -r");
            }
            super::check_deletable(files, from)?;
            check_apart(files, from, to)?;
            // A real move keeps modes and links, and may lack only the target's parent.
            if let Some((parent, _)) = uri::parent_and_name(to)
                && error.code() == Code::NotFound
                && !files.is_flat(to)?
            {
                files.create_dir_all(parent)?;
                if files.rename(from, to).is_ok() {
                    return Ok(());
                }
            }
            let before = Tree::of(files, from)?;
            copy_tree(files, from, to)?;
            if Tree::of(files, from)? != before {
                bail!(Aborted, "{from}: changed while it was being copied, so it was kept");
            }
            files.delete_tree(from)
        }
        outcome => outcome,
    }
}

/// Copies a directory. All of its names are checked before anything is written.
fn copy_tree(files: &dyn FileSystem, from: &str, to: &str) -> Result<()> {
    check_apart(files, from, to)?;
    let tree = Tree::of(files, from)?;
    let is_flat = files.is_flat(to)?;
    tree.check_names(from, is_flat)?;
    // In an object store, a directory with something in it needs no marker.
    for (path, _) in tree.directories.iter().filter(|(_, is_empty)| *is_empty || !is_flat) {
        files.create_dir_all(&uri::join(to, path))?;
    }
    let copy_all = |share: &[(String, Stat)]| {
        share
            .iter()
            .try_for_each(|(path, _)| files.copy(&uri::join(from, path), &uri::join(to, path)))
    };
    let (small, large): (Vec<_>, Vec<_>) =
        tree.files.into_iter().partition(|(_, stat)| stat.size <= SMALL_FILE);
    std::thread::scope(|scope| {
        let shares = small.chunks(small.len().div_ceil(PARALLEL_COPIES).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| copy_all(share))).collect();
        copy_all(&large)?;
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Refuses a target that is the source, or lies in it.
fn check_apart(files: &dyn FileSystem, from: &str, to: &str) -> Result<()> {
    let mut ancestors = std::iter::successors(Some(to), |at| Some(uri::parent_and_name(at)?.0));
    let mut absent = ancestors.clone().take_while(|at| files.canonicalize(at).is_err());
    let climbs = absent.any(|at| uri::parent_and_name(at).is_some_and(|(_, name)| name == ".."));
    ensure!(!climbs, "{to}: has .. after a directory that does not exist");
    let (source, target) =
        (files.canonicalize(from)?, ancestors.find_map(|at| files.canonicalize(at).ok()));
    let is_inside = target.is_some_and(|target| uri::below(&target, &source).is_some());
    ensure!(!is_inside, "{to}: lies inside {from}, which cannot be put into itself");
    Ok(())
}

/// What a directory holds, by paths from it.
#[derive(Default, PartialEq)]
struct Tree {
    /// With whether each is empty. A path ends in a slash, but for the top's, which is empty.
    directories: Vec<(String, bool)>,
    files: Vec<(String, Stat)>,
}

impl Tree {
    fn of(files: &dyn FileSystem, top: &str) -> Result<Self> {
        let mut tree = Self::default();
        tree.gather(files, top, "", &mut Vec::new())?;
        Ok(tree)
    }

    fn gather(
        &mut self,
        files: &dyn FileSystem,
        top: &str,
        path: &str,
        above: &mut Vec<String>,
    ) -> Result<()> {
        let directory = uri::join(top, path);
        let real = files.canonicalize(&directory)?;
        ensure!(!above.contains(&real), "{directory}: is a link to a directory that holds it");
        above.push(real);
        let children = files.list(&directory)?;
        self.directories.push((path.to_owned(), children.is_empty()));
        for child in children {
            let path = format!("{path}{}", child.name());
            ensure!(
                !path.split('/').any(|name| name == ".."),
                "{}: a name with .. could lead outside the target; copy it on its own",
                uri::join(top, &path)
            );
            // Reading one could wait for ever.
            let whole = uri::join(top, &path);
            let is_special = uri::scheme(top) == "file"
                && std::fs::metadata(whole.trim_start_matches("file://"))
                    .is_ok_and(|kind| !kind.is_dir() && !kind.is_file());
            ensure!(!is_special, "{whole}: is a pipe, a socket or a device; copy it on its own");
            match child.stat.is_dir {
                true => self.gather(files, top, &(path + "/"), above)?,
                false => self.files.push((path, child.stat)),
            }
        }
        above.pop();
        Ok(())
    }

    /// An object store tells `a//b` from `a/b`, and a disk does not.
    fn check_names(&self, top: &str, target_is_flat: bool) -> Result<()> {
        let mut seen = HashSet::new();
        for (path, _) in self.files.iter().filter(|_| !target_is_flat) {
            let folded: Vec<_> = path.split('/').filter(|name| !["", "."].contains(name)).collect();
            ensure!(
                seen.insert(folded.join("/")),
                "{top}: two of its files would both become {}; copy them on their own",
                folded.join("/")
            );
        }
        Ok(())
    }
}
