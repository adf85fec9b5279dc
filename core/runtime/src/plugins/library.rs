//! Opening a shared library, after reading enough of it to know that it is a plugin.

use std::fs::File;
use std::path::{Path, PathBuf};

use libloading::Library;
use object::{Architecture, FileKind, Object, ObjectKind, ObjectSegment, ReadCache};
use tenon_abi::{Header, Result, SYMBOL_PREFIX, ensure, status};

/// The library's real path and its plugins. It stays loaded for good, since anything that it
/// makes may point into it.
pub fn open(path: &Path) -> Result<(PathBuf, Vec<&'static Header>)> {
    // A bare name would send the system's loader down its own search path.
    let path = path.canonicalize()?;
    let symbols = plugin_symbols(&path)?;
    // SAFETY: this runs the library's initialisers. The user chose to trust it, by naming it or by
    // putting it on the search path.
    let library = unsafe { Library::new(&path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        status!(InvalidArgument, "{}", cause.unwrap_or_else(|| error.to_string()))
    })?;
    let library = Box::leak(Box::new(library));
    let header = |symbol: &String| {
        // SAFETY: a symbol with this prefix is a header, and the library is never unloaded.
        unsafe {
            let found = library.get::<*const Header>(symbol.as_str());
            Header::checked(*found.map_err(|error| status!(InvalidArgument, "{symbol}: {error}"))?)
        }
    };
    Ok((path, symbols.iter().map(header).collect::<Result<_>>()?))
}

fn plugin_symbols(path: &Path) -> Result<Vec<String>> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a file: name the plugin's shared library");
    let cache = ReadCache::new(File::open(path)?);
    ensure!(FileKind::parse(&cache).is_ok(), "it is not a shared library");
    let damaged = |_| status!(DataLoss, "it is truncated or damaged: copy or build it again");
    let file = object::File::parse(&cache).map_err(damaged)?;
    ensure!(file.kind() == ObjectKind::Dynamic, "it is not a shared library");
    // The system's loader would map such a segment, and then crash on reading it.
    let whole = file.segments().all(|segment| {
        let (start, len) = segment.file_range();
        start.saturating_add(len) <= metadata.len()
    });
    ensure!(whole, "it is truncated: copy or build it again");
    let (theirs, ours) = (file.architecture(), std::env::consts::ARCH);
    ensure!(
        native_architecture().is_none_or(|native| native == theirs),
        "it was built for another architecture ({theirs:?}), and this machine is {ours}"
    );
    let exports: Vec<_> = file.exports().and_then(Iterator::collect).map_err(damaged)?;
    let names = exports.iter().filter_map(|export| str::from_utf8(export.name().into_name()?).ok());
    // Mach-O puts an underscore in front, which the loader adds back.
    let names = names.map(|name| name.trim_start_matches('_'));
    let mut symbols: Vec<_> =
        names.filter(|n| n.starts_with(SYMBOL_PREFIX)).map(String::from).collect();
    ensure!(!symbols.is_empty(), "it is a library but not a Tenon plugin: it lacks export_plugin!");
    symbols.sort();
    Ok(symbols)
}

fn native_architecture() -> Option<Architecture> {
    match std::env::consts::ARCH {
        "x86_64" => Some(Architecture::X86_64),
        "aarch64" => Some(Architecture::Aarch64),
        _ => None,
    }
}
