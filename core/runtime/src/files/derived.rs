//! Operations made from simpler ones, for filesystems that have no better way.

use tenon_abi::{Buffer, Code, FileSystem, Progress, Reader, Result, bail};

use super::uri;

const COPY_STEP: u64 = 1 << 20;
/// A store checks a transfer only at its end, so a damaged one can only be started again.
const COPY_TRIES: usize = 8;

pub(super) fn map(files: &dyn FileSystem, uri: &str) -> Result<Buffer> {
    let reader = files.open(uri)?;
    let size = usize::try_from(reader.size()?).unwrap_or(usize::MAX);
    let mut buffer = Buffer::zeroed(size).map_err(|error| error.context(uri))?;
    let read = reader.read_at(0, buffer.bytes_mut().unwrap_or_default())?;
    if read != size {
        bail!(DataLoss, "{uri}: ended after {read} of its {size} bytes");
    }
    Ok(buffer)
}

pub(super) fn copy(
    files: &dyn FileSystem,
    from: &str,
    to: &str,
    progress: &dyn Progress,
) -> Result<()> {
    let reader = files.open(from)?;
    let attempt = || stream(&*reader, files, to, &|done, size| progress.advance(from, done, size));
    for _ in 1..COPY_TRIES {
        match attempt() {
            Err(error) if error.code() == Code::DataLoss => {}
            outcome => return outcome,
        }
    }
    attempt()
}

fn stream(
    reader: &dyn Reader,
    files: &dyn FileSystem,
    to: &str,
    report: &dyn Fn(u64, u64),
) -> Result<()> {
    let size = reader.size()?;
    let mut writer = files.create(to)?;
    let mut buffer = vec![0; size.clamp(4096, COPY_STEP) as usize];
    let mut done = 0;
    loop {
        let count = reader.read_at(done, &mut buffer)?.min(buffer.len());
        writer.write(&buffer[..count])?;
        if count < buffer.len() {
            writer.commit()?;
            report(size, size);
            return Ok(());
        }
        report(done, size);
        done += count as u64;
    }
}

pub(super) fn rename(files: &dyn FileSystem, from: &str, to: &str) -> Result<()> {
    files.copy(from, to)?;
    if files.canonicalize(from)? == files.canonicalize(to)? {
        return Ok(());
    }
    files.delete_file(from)
}

pub(super) fn create_dir_all(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let mut outcome = files.create_dir(uri);
    if let Err(error) = &outcome
        && error.code() == Code::NotFound
        && let Some((parent, _)) = uri::parent_and_name(uri)
    {
        create_dir_all(files, parent)?;
        outcome = files.create_dir(uri);
    }
    match outcome {
        Err(error) if error.code() == Code::AlreadyExists => match files.stat(uri)?.is_dir {
            true => Ok(()),
            false => bail!(FailedPrecondition, "{uri}: is a file, so it cannot be a directory"),
        },
        outcome => outcome,
    }
}

pub(super) fn delete_tree(files: &dyn FileSystem, uri: &str) -> Result<()> {
    // Trying a file first removes a link to a directory, and not what is in that directory.
    match files.delete_file(uri) {
        Err(error) if [Code::FailedPrecondition, Code::NotFound].contains(&error.code()) => {
            if !files.stat(uri)?.is_dir {
                return Err(error);
            }
        }
        outcome => return outcome,
    }
    for child in files.list(uri)? {
        // Only an object store has such names, and there they do not mean what they do in a path.
        let odd = ["", ".", ".."].contains(&child.name());
        if odd && !files.is_flat(uri)? {
            continue;
        }
        let slash = if odd && child.stat.is_dir { "/" } else { "" };
        delete_tree(files, &(uri::join(uri, child.name()) + slash))?;
    }
    match files.delete_dir(uri) {
        // A directory that was only a prefix went with its last file.
        Err(error) if error.code() == Code::NotFound => Ok(()),
        outcome => outcome,
    }
}
