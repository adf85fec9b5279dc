//! The ways of reading a file, checked against each other. These need no way to write.

use tenon_abi::{Code, FileSystem, Result, bail};
use tenon_runtime::uri;

use super::scene::{LARGEST_FILE, Scene, noise, read_all, same, same_bytes};

/// How many files to check, and how many directories to search for them.
const SAMPLES: usize = 4;
const DIRECTORIES: usize = 32;

type Check = fn(&dyn FileSystem, &str) -> Result<()>;

pub(super) const CHECKS: &[(&str, Check)] = &[
    ("stat, open and map agree", whole),
    ("reads at any offset agree, and are short only at the end", pieces),
    ("threads may read one file at once", threads),
    ("list and glob show a file as stat does", listed),
    ("a name that is absent is NotFound, at open", absent),
];

/// Runs `check` on a file made for it, or else on a few that `root` already has.
pub(super) fn on_samples(
    files: &dyn FileSystem,
    root: &str,
    number: usize,
    check: Check,
) -> Result<()> {
    let made = Scene::play(files, root, number, &|scene| {
        scene.add("sample", &noise(0, 70_001))?;
        check(files, &scene.uri("sample"))
    });
    if !made.as_ref().is_err_and(|error| error.code() == Code::Unimplemented) {
        return made;
    }
    let samples = match samples(files, root) {
        Err(error) if error.code() == Code::NotFound => Vec::new(),
        samples => samples?,
    };
    if samples.is_empty() {
        bail!(Unimplemented, "it cannot be written, and {root} holds no file to read");
    }
    samples.iter().try_for_each(|uri| check(files, uri).map_err(|error| error.context(uri)))
}

fn samples(files: &dyn FileSystem, root: &str) -> Result<Vec<String>> {
    if !files.stat(root)?.is_dir {
        return Ok(vec![root.to_owned()]);
    }
    let (mut found, mut directories) = (Vec::new(), vec![root.to_owned()]);
    for _ in 0..DIRECTORIES {
        let Some(directory) = directories.pop() else { break };
        for child in files.list(&directory)? {
            let uri = uri::join(&directory, child.name());
            if child.stat.is_dir {
                directories.push(uri);
            } else if (1..=LARGEST_FILE).contains(&child.stat.size) && found.len() < SAMPLES {
                found.push(uri);
            }
        }
    }
    Ok(found)
}

fn whole(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let (stat, bytes) = (files.stat(uri)?, read_all(&*files.open(uri)?)?);
    same("stat gives is_dir and a size of", (stat.is_dir, stat.size), (false, bytes.len() as u64))?;
    let mapped = files.map(uri)?;
    mapped.evict(0..bytes.len());
    same_bytes("the mapping", mapped.bytes(), &bytes)
}

fn pieces(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let bytes = read_all(&*files.open(uri)?)?;
    let (reader, size) = (files.open(uri)?, bytes.len() as u64);
    // Backwards too, which read-ahead must not mistake for a hit.
    for offset in [size / 2, 1, 0, size.saturating_sub(1), size, size + 1, 1 << 40] {
        for len in [0, 1, 4099, bytes.len()] {
            let mut piece = vec![0; len];
            let what = format!("a read of {len} bytes at {offset}");
            let count = reader.read_at(offset, &mut piece).map_err(|error| error.context(&what))?;
            let rest = &bytes[offset.min(size) as usize..];
            same(&format!("{what} gives"), count, len.min(rest.len()))?;
            same_bytes(&what, &piece[..count], &rest[..count])?;
        }
    }
    Ok(())
}

fn threads(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let (bytes, reader) = (read_all(&*files.open(uri)?)?, files.open(uri)?);
    let step = bytes.len().div_ceil(64).max(1);
    let read_share = |first: usize| {
        bytes.chunks(step).enumerate().skip(first).step_by(4).try_for_each(|(index, expected)| {
            let mut piece = vec![0; expected.len()];
            reader.read_at((index * step) as u64, &mut piece)?;
            same_bytes("a thread's read", &piece, expected)
        })
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|first| scope.spawn(move || read_share(first)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().or_else(|_| bail!(Internal, "a read panicked"))?)
    })
}

fn listed(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let Some((directory, name)) = uri::parent_and_name(uri) else {
        bail!(Unimplemented, "{uri} is in no directory");
    };
    let entry = files.list(directory)?.into_iter().find(|entry| entry.name() == name);
    same("the listed size is", entry.map(|entry| entry.stat.size), Some(files.stat(uri)?.size))?;
    let is_matched = files.glob(&uri::join(directory, "*"))?.iter().any(|found| found == uri);
    same("that * matches the file is", is_matched, true)
}

fn absent(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let uri = format!("{uri}-tenon-check-absent");
    let codes = [files.stat(&uri).err(), files.open(&uri).err(), files.map(&uri).err()];
    let codes = codes.map(|error| error.map_or(Code::Ok, |error| error.code()));
    same("stat, open and map give", codes, [Code::NotFound; 3])
}
