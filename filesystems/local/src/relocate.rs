//! Moving to another mount, which the system cannot do by renaming.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// Copies `from` beside `to`, with its modes, times and links, and renames it into place. Only then
/// does it delete what it copied, and nothing else.
pub(crate) fn relocate(from: &Path, to: &Path) -> io::Result<()> {
    // With a slash after it, a link would stand for the directory that it points to.
    let from: PathBuf = from.components().collect();
    let name = from.file_name().ok_or_else(|| refusal("give the directory by its name"))?;
    // Two mounts may show one disk.
    let source = identity(&fs::symlink_metadata(&from)?);
    if fs::symlink_metadata(to).is_ok_and(|target| identity(&target) == source) {
        return Ok(());
    }
    let target = std::path::absolute(to)?;
    let staging = crate::beside(&target, |temporary, folder| temporary.tempdir_in(folder))?;
    let mut copier = Copier { staging: identity(&fs::metadata(&staging)?), copied: Vec::new() };
    let staged = staging.path().join(name);
    copier.copy(&from, &staged)?;
    for (path, then) in &copier.copied {
        let now = fs::symlink_metadata(path)?;
        if (now.len(), now.modified()?) != (then.len(), then.modified()?) {
            return Err(io::Error::other("it changed while it was being copied, so it was kept"));
        }
    }
    fs::rename(staged, target)?;
    copier.copied.iter().try_for_each(|(path, metadata)| match metadata.is_dir() {
        true => fs::remove_dir(path),
        false => fs::remove_file(path),
    })
}

struct Copier {
    /// The identity of the directory that holds the copy.
    staging: (u64, u64),
    /// Each source as it was before it was read; a directory comes after what it holds.
    copied: Vec<(PathBuf, Metadata)>,
}

impl Copier {
    fn copy(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let metadata = fs::symlink_metadata(from)?;
        if metadata.is_symlink() {
            symlink(fs::read_link(from)?, to)?;
        } else if metadata.is_file() {
            let mut copy = File::options().write(true).create_new(true).mode(0o600).open(to)?;
            io::copy(&mut File::open(from)?, &mut copy)?;
            finish(&copy, &metadata)?;
        } else if identity(&metadata) == self.staging {
            return Err(refusal("a directory cannot be put into itself"));
        } else if metadata.is_dir() {
            fs::create_dir(to)?;
            for child in fs::read_dir(from)? {
                let name = child?.file_name();
                self.copy(&from.join(&name), &to.join(&name))?;
            }
            finish(&File::open(to)?, &metadata)?;
        } else {
            let path = from.display();
            return Err(refusal(&format!(
                "{path} is a pipe, a socket or a device; delete it first"
            )));
        }
        self.copied.push((from.to_owned(), metadata));
        Ok(())
    }
}

fn finish(copy: &File, original: &Metadata) -> io::Result<()> {
    copy.set_modified(original.modified()?)?;
    // The copy may have another owner, as whom a program must not come to run.
    copy.set_permissions(Permissions::from_mode(original.mode() & 0o1777))?;
    copy.sync_all()
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn refusal(message: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message)
}
