//! Opening a shared library, after reading enough of it to know that it is a plugin.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use libloading::Library;
use object::{Architecture, FileKind, Object, ObjectKind, ObjectSegment, ReadCache};
use tenon_abi::{Header, Result, SYMBOL_PREFIX, ensure, status};

/// A shared library that has been read, but not opened.
pub struct Candidate {
    /// Its real path. A bare name would send the system's loader down its own search path.
    pub path: PathBuf,
    /// In alphabetical order.
    pub exports: Vec<String>,
    pub imports: Vec<String>,
}

impl Candidate {
    pub fn read(path: &Path) -> Result<Self> {
        let path = path.canonicalize().map_err(|error| match error.kind() {
            ErrorKind::NotFound => status!(
                NotFound,
                "there is no such file: give the path of the plugin's shared library, as in \
                 target/release/libNAME.so"
            ),
            _ => error.into(),
        })?;
        let [exports, imports] = symbols(&path)?;
        Ok(Self { path, exports, imports })
    }

    fn header_symbols(&self) -> impl Iterator<Item = &String> {
        self.exports.iter().filter(|name| name.starts_with(SYMBOL_PREFIX))
    }

    /// Whether it was written to Tenon's own ABI.
    pub fn is_native(&self) -> bool {
        self.header_symbols().next().is_some()
    }

    /// What it is called if an adapter loads it: `libitex_cpu.so` is `itex_cpu`.
    pub fn foreign_name(&self) -> String {
        let file = self.path.file_name().unwrap_or_default().to_string_lossy();
        let stem = file.split('.').next().unwrap_or_default();
        stem.strip_prefix("lib").unwrap_or(stem).to_owned()
    }
}

/// A native library's plugins. It stays loaded for good, since anything that it makes may point
/// into it.
pub fn open(candidate: &Candidate) -> Result<Vec<&'static Header>> {
    // SAFETY: this runs the library's initialisers. The user chose to trust it, by naming it or by
    // putting it on the search path.
    let library = unsafe { Library::new(&candidate.path) }.map_err(|error| {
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
    candidate.header_symbols().map(header).collect()
}

/// What a library exports, and what it imports.
fn symbols(path: &Path) -> Result<[Vec<String>; 2]> {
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
    let imports: Vec<_> = file.imports().and_then(Iterator::collect).map_err(damaged)?;
    Ok([
        sorted(exports.iter().filter_map(|export| export.name().into_name())),
        sorted(imports.iter().filter_map(|import| import.name().into_name())),
    ])
}

fn sorted<'a>(names: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let names = names.filter_map(|name| str::from_utf8(name).ok());
    // Mach-O puts an underscore in front, which the loader adds back.
    let mut symbols: Vec<_> = names.map(|name| name.trim_start_matches('_').to_owned()).collect();
    symbols.sort();
    symbols
}

fn native_architecture() -> Option<Architecture> {
    match std::env::consts::ARCH {
        "x86_64" => Some(Architecture::X86_64),
        "aarch64" => Some(Architecture::Aarch64),
        _ => None,
    }
}
