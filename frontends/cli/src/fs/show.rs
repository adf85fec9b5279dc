//! `ls`, `cat` and `stat`.

use std::time::{Duration, SystemTime};

use tenon_abi::{FileSystem, Result, Stat};
use tenon_runtime::uri;

use super::expand;
use crate::table::printable;
use crate::terminal::{print, write};

const STEP: usize = 1 << 20;

/// One directory is listed by bare names; anything else by whole paths.
pub(super) fn list(files: &dyn FileSystem, paths: &[String], long: bool) -> Result<()> {
    for path in paths {
        let found = expand(files, path)?;
        let is_pattern = found != [path.as_str()];
        let mut rows = Vec::new();
        for uri in found {
            let stat = files.stat(&uri)?;
            if is_pattern || !stat.is_dir {
                rows.push((uri, stat));
                continue;
            }
            let folder = if paths.len() == 1 { "" } else { &uri };
            let children = files.list(&uri)?;
            rows.extend(children.iter().map(|child| (uri::join(folder, child.name()), child.stat)));
        }
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        let lines: String = rows.iter().map(|(name, stat)| row(name, stat, long)).collect();
        write(lines.as_bytes())?;
    }
    Ok(())
}

fn row(name: &str, stat: &Stat, long: bool) -> String {
    let slash = if stat.is_dir && !name.ends_with('/') { "/" } else { "" };
    let size = if stat.is_dir { "-".into() } else { stat.size.to_string() };
    let details = if long { format!("{size:>13}  {:20}  ", modified(stat)) } else { String::new() };
    format!("{details}{}{slash}\n", printable(name))
}

pub(super) fn stat(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let stat = files.stat(uri)?;
    let kind = if stat.is_dir { "directory" } else { "file" };
    let (uri, size, time) = (printable(uri), stat.size, modified(&stat));
    print(format_args!("{uri}\n  kind      {kind}\n  size      {size}\n  modified  {time}"))
}

fn modified(stat: &Stat) -> String {
    match u64::try_from(stat.modified_nanos) {
        Ok(nanos @ 1..) => {
            let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos);
            humantime::format_rfc3339_seconds(time).to_string()
        }
        _ => "-".into(),
    }
}

pub(super) fn content(files: &dyn FileSystem, uri: &str) -> Result<()> {
    let (reader, mut buffer) = (files.open(uri)?, vec![0; STEP]);
    for offset in (0..).step_by(STEP) {
        let count = reader.read_at(offset, &mut buffer)?.min(STEP);
        if !write(&buffer[..count])? || count < STEP {
            break;
        }
    }
    Ok(())
}
