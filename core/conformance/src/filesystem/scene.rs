//! A check's own folder, and a model of what should be in it.

use std::collections::BTreeMap;
use std::fmt::Debug;

use tenon_abi::{Code, FileSystem, Reader, Result, bail};
use tenon_runtime::uri;

/// Paths and their bytes. A directory's path ends in a slash, and it has no bytes.
type Tree = BTreeMap<String, Vec<u8>>;

/// No check makes a deeper path, so a listing that goes deeper does not end.
const DEEPEST: usize = 8;

pub(super) struct Scene<'a> {
    pub files: &'a dyn FileSystem,
    pub is_flat: bool,
    folder: String,
    expected: Tree,
}

impl<'a> Scene<'a> {
    /// Runs `check` in a new folder, which must end up holding just what the model does.
    pub(super) fn play(
        files: &'a dyn FileSystem,
        root: &str,
        number: usize,
        check: &dyn Fn(&mut Scene) -> Result<()>,
    ) -> Result<()> {
        let folder = uri::join(root, &format!("tenon-check-{number}"));
        let mut scene =
            Scene { files, is_flat: files.is_flat(root)?, folder, expected: Tree::new() };
        let made_root = !scene.is_flat && files.stat(root).is_err();
        // A check that crashed may have left its folder behind.
        let _ = files.delete_tree(&scene.folder);
        if !scene.is_flat {
            files.create_dir_all(&scene.folder).map_err(|error| error.context("setting up"))?;
        }
        let outcome = check(&mut scene).and_then(|()| scene.verify());
        // Deleting has checks of its own, and need not fail every other.
        let _ = files.delete_tree(&scene.folder);
        if made_root {
            let _ = files.delete_dir(root);
        }
        outcome
    }

    pub(super) fn uri(&self, path: &str) -> String {
        format!("{}/{path}", self.folder)
    }

    /// Makes a file, with its directories, or a directory if `path` ends in a slash.
    pub(super) fn add(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mut made = Ok(());
        if !folder.is_empty() && (name.is_empty() || !self.is_flat) {
            made = self.files.create_dir_all(&self.uri(folder));
        }
        if !name.is_empty() {
            made = made.and_then(|()| self.files.write(&self.uri(path), bytes));
        }
        self.expect(path, bytes);
        made.map_err(|error| error.context("setting up"))
    }

    /// Notes that `path`, and so its directories, should now exist.
    pub(super) fn expect(&mut self, path: &str, bytes: &[u8]) {
        for (slash, _) in path.match_indices('/') {
            self.expected.insert(path[..=slash].to_owned(), Vec::new());
        }
        self.expected.insert(path.to_owned(), bytes.to_vec());
    }

    /// Notes that `path` should be gone, and returns what was there by the rest of its path.
    pub(super) fn expect_gone(&mut self, path: &str) -> Tree {
        let mut gone = Tree::new();
        self.expected.retain(|kept, bytes| match uri::below(kept, path) {
            Some(_) => gone.insert(kept[path.len()..].to_owned(), bytes.clone()).is_some(),
            None => true,
        });
        gone
    }

    /// What the file at `path` should hold, if there should be one.
    pub(super) fn content(&self, path: &str) -> Option<Vec<u8>> {
        self.expected.get(path).cloned()
    }

    /// Compares the folder with the model.
    pub(super) fn verify(&self) -> Result<()> {
        let mut found = Tree::new();
        self.walk("", &mut found).map_err(|error| error.context("reading the folder back"))?;
        same(
            "the folder holds",
            Vec::from_iter(found.keys()),
            Vec::from_iter(self.expected.keys()),
        )?;
        found.iter().try_for_each(|(path, bytes)| same_bytes(path, bytes, &self.expected[path]))
    }

    fn walk(&self, directory: &str, found: &mut Tree) -> Result<()> {
        let children = match self.files.list(&self.uri(directory)) {
            Err(error) if error.code() == Code::NotFound && self.is_flat => Vec::new(),
            children => children?,
        };
        for child in children {
            let slash = if child.stat.is_dir { "/" } else { "" };
            let path = format!("{directory}{}{slash}", child.name());
            if child.name().contains('/') || path.matches('/').count() > DEEPEST {
                bail!(Internal, "{:?} is listed, which is not a child's bare name", child.name());
            }
            let mut bytes = Vec::new();
            if child.stat.is_dir {
                self.walk(&path, found)?;
            } else {
                bytes = read_all(&*self.files.open(&self.uri(&path))?)?;
                same(
                    &format!("the listed size of {path} is"),
                    child.stat.size,
                    bytes.len() as u64,
                )?;
            }
            if found.insert(path, bytes).is_some() {
                bail!(Internal, "{:?} is listed twice", child.name());
            }
        }
        Ok(())
    }
}

/// The most that a check reads of one file.
pub(super) const LARGEST_FILE: u64 = 16 << 20;

pub(super) fn read_all(reader: &dyn Reader) -> Result<Vec<u8>> {
    let size = reader.size()?;
    let mut bytes = vec![0; size.min(LARGEST_FILE) as usize + 1];
    let count = reader.read_at(0, &mut bytes)?;
    same("a read of the whole file gives a length of", count as u64, size)?;
    bytes.truncate(count);
    Ok(bytes)
}

/// Bytes that differ from place to place, and from one `seed` to another.
pub(super) fn noise(seed: u32, len: usize) -> Vec<u8> {
    let byte = |index: u32| (index.wrapping_add(seed << 20).wrapping_mul(0x9e37_79b1) >> 24) as u8;
    (1..=len as u32).map(byte).collect()
}

pub(super) fn same<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Result<()> {
    if found != expected {
        bail!(Internal, "{what} {found:?}, not {expected:?}");
    }
    Ok(())
}

pub(super) fn same_bytes(what: &str, found: &[u8], expected: &[u8]) -> Result<()> {
    same(&format!("{what} has a length of"), found.len(), expected.len())?;
    if found != expected {
        let offset = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
        bail!(Internal, "{what} has the wrong byte at offset {offset}");
    }
    Ok(())
}
