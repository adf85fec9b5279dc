//! Finding, loading and registering plugins.

mod library;
mod staging;

use std::env;
use std::path::{Path, PathBuf};
use std::time::Instant;

use tenon_abi::{Header, Result, Status, VERSION, bail, ensure, status};

use self::library::Candidate;
use self::staging::Staged;
use crate::{Runtime, lock};

/// A registered plugin. Its ops, kernels, devices and passes carry its name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PluginInfo {
    /// The package's name, less any `tenon-` in front.
    pub name: String,
    /// The package's version.
    pub version: String,
    /// The package's description.
    pub description: String,
    /// The version of tenon-abi that it was built with.
    pub abi_version: (u32, u32),
    /// The library that it was loaded from, unless it is linked in.
    pub path: Option<PathBuf>,
    /// The schemes of its filesystems, in lower case.
    pub schemes: Vec<String>,
    /// The plugin whose adapter loaded it, if it is written to another ABI.
    pub adapter: Option<String>,
}

/// A library on the search path that could not be loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The file.
    pub path: PathBuf,
    /// Why not.
    pub reason: Status,
}

#[derive(Default)]
pub struct Loaded {
    plugins: Vec<PluginInfo>,
    skipped: Vec<Skipped>,
}

/// Where the user's own plugins are installed, if the user has a home.
pub fn user_plugin_folder() -> Option<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(data.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("tenon/plugins"))
}

/// The folders of `TENON_PLUGIN_PATH`, `lib/tenon/plugins` beside the program's `bin`, and the
/// [user's folder](user_plugin_folder).
pub fn default_search_path() -> Vec<PathBuf> {
    let listed = env::var_os("TENON_PLUGIN_PATH").unwrap_or_default();
    // An empty entry would mean the working directory, where anyone's files may lie.
    let listed = env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
    let program = env::current_exe().ok();
    let bin = program.as_deref().and_then(Path::parent).filter(|bin| bin.ends_with("bin"));
    let beside = bin.map(|bin| bin.with_file_name("lib").join("tenon/plugins"));
    listed.chain(beside).chain(user_plugin_folder()).collect()
}

/// The names of the plugins in a shared library. This loads one that is written to Tenon's ABI,
/// but registers nothing. Any other is named after its file.
pub fn plugin_names(path: &Path) -> Result<Vec<String>> {
    let read = |candidate: Candidate| match candidate.is_native() {
        true => Ok(names(&library::open(&candidate)?)),
        false => Ok(vec![candidate.foreign_name()]),
    };
    Candidate::read(path).and_then(read).map_err(|error| cannot_load(path, error))
}

fn names(headers: &[&Header]) -> Vec<String> {
    headers.iter().map(|header| header.name().to_owned()).collect()
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_library = |path: &PathBuf| path.extension() == Some(env::consts::DLL_EXTENSION.as_ref());
    let mut libraries: Vec<_> = entries.map(|entry| entry.path()).filter(is_library).collect();
    libraries.sort();
    libraries
}

fn cannot_load(path: &Path, error: Status) -> Status {
    error.context(format_args!("cannot load {}", path.display()))
}

impl Runtime {
    /// The plugins, in the order in which they were registered.
    pub fn plugins(&self) -> Vec<PluginInfo> {
        lock(&self.0.loaded).plugins.clone()
    }

    /// The libraries on the search path that could not be loaded.
    pub fn skipped_plugins(&self) -> Vec<Skipped> {
        lock(&self.0.loaded).skipped.clone()
    }

    /// Registers a plugin that is part of this program: all of it, or on any error none.
    pub fn register(&self, header: &'static Header) -> Result<()> {
        self.enter(&[header], None)
    }

    /// Loads a shared library, registers all of it or on any error none, and returns the names of
    /// its plugins. Other threads may be running models meanwhile.
    ///
    /// A library written to another ABI needs its adapter to be here already.
    pub fn load_plugin(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        let path = path.as_ref();
        let load = |candidate| self.load(&candidate, true);
        Candidate::read(path).and_then(load).map_err(|error| cannot_load(path, error))
    }

    /// Loads the libraries `named` and then those in `folders`, but any that need an adapter last.
    pub(crate) fn load_all(&self, named: &[PathBuf], folders: &[PathBuf]) -> Result<()> {
        let found =
            folders.iter().flat_map(|folder| libraries_in(folder)).map(|path| (path, false));
        let all = named.iter().map(|path| (path.clone(), true)).chain(found);
        let mut all: Vec<_> =
            all.map(|(path, is_named)| (Candidate::read(&path), path, is_named)).collect();
        all.sort_by_key(|(candidate, ..)| candidate.as_ref().is_ok_and(|found| !found.is_native()));
        for (candidate, path, is_named) in all {
            match candidate.and_then(|candidate| self.load(&candidate, is_named)) {
                Ok(_) => {}
                Err(error) if is_named => return Err(cannot_load(&path, error)),
                Err(reason) => {
                    tracing::warn!("skipping the plugin {}: {reason}", path.display());
                    lock(&self.0.loaded).skipped.push(Skipped { path, reason });
                }
            }
        }
        Ok(())
    }

    /// A copy of a plugin that is here already is an error if it `is_named`, and else passed over.
    fn load(&self, candidate: &Candidate, is_named: bool) -> Result<Vec<String>> {
        let (known, start) = (self.plugins(), Instant::now());
        let ours = known.iter().filter(|plugin| plugin.path.as_ref() == Some(&candidate.path));
        let again: Vec<String> = ours.map(|plugin| plugin.name.clone()).collect();
        if !again.is_empty() {
            return Ok(again);
        }
        let names = if candidate.is_native() {
            let headers = library::open(candidate)?;
            let new = self.unregistered(&headers);
            // With nothing new, entering them all gives the error that names the other copy.
            let entering = if new.is_empty() && is_named { &headers } else { &new };
            self.enter(entering, Some(&candidate.path))?;
            names(&new)
        } else {
            let name = candidate.foreign_name();
            match known.iter().find(|plugin| plugin.name == name) {
                Some(other) if is_named => return Err(name_taken(other)),
                Some(_) => Vec::new(),
                None => self.adapt(candidate, &name).map(|()| vec![name])?,
            }
        };
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        tracing::debug!("loaded {} in {milliseconds:.3} ms", names.join(" and "));
        Ok(names)
    }

    fn adapt(&self, candidate: &Candidate, name: &str) -> Result<()> {
        let adapters = &self.0.registries.adapters;
        let by_export = candidate.exports.iter().find_map(|name| Some(adapters.get(name)?.clone()));
        // A library that registers from its initialisers has no entry point, only calls.
        let is_called =
            |symbol: &str| candidate.imports.iter().any(|name| name.starts_with(symbol));
        let by_import = || Some(adapters.iter().find(|entry| is_called(&entry.symbol))?.clone());
        let Some(entry) = by_export.or_else(by_import) else {
            bail!(
                InvalidArgument,
                "it is a library but not a Tenon plugin: it lacks export_plugin!, and no adapter \
                 here knows its entry points. Add the plugin tf-host for a library written for \
                 TensorFlow, or pjrt and jit for a PJRT library"
            );
        };
        let path = candidate.path.to_str();
        let path = path.ok_or_else(|| status!(InvalidArgument, "its path is not UTF-8"))?;
        let mut staged = Staged::new(self);
        let info = PluginInfo {
            schemes: staged.collect(name, |registry| entry.adapter.adapt(path, registry))?,
            name: name.to_owned(),
            version: String::new(),
            description: format!("A library that {} adapts", entry.plugin),
            abi_version: VERSION,
            path: Some(candidate.path.clone()),
            adapter: Some(entry.plugin.clone()),
        };
        self.commit(staged, vec![info])
    }

    /// A plugin that depends on another exports both, and the other may be here already.
    fn unregistered(&self, headers: &[&'static Header]) -> Vec<&'static Header> {
        let known = self.plugins();
        let is_new = |header: &&Header| known.iter().all(|plugin| plugin.name != header.name());
        headers.iter().copied().filter(is_new).collect()
    }

    fn enter(&self, headers: &[&'static Header], path: Option<&Path>) -> Result<()> {
        let mut staged = Staged::new(self);
        let mut infos = Vec::new();
        for header in headers {
            let name = header.name();
            ensure!(!name.is_empty() && name != "all", "a plugin cannot be named {name:?}");
            let schemes = staged.collect(name, |registry| header.register(registry));
            let schemes = schemes.map_err(|error| error.context(format!("plugin {name}")))?;
            infos.push(PluginInfo {
                name: name.to_owned(),
                version: header.version().to_owned(),
                description: header.description().to_owned(),
                abi_version: header.abi_version(),
                path: path.map(Path::to_owned),
                schemes,
                adapter: None,
            });
        }
        self.commit(staged, infos)
    }

    fn commit(&self, staged: Staged, infos: Vec<PluginInfo>) -> Result<()> {
        let mut loaded = lock(&self.0.loaded);
        let same_name = |other: &&PluginInfo| infos.iter().any(|info| info.name == other.name);
        if let Some(other) = loaded.plugins.iter().find(same_name) {
            return Err(name_taken(other));
        }
        staged.commit()?;
        loaded.plugins.extend(infos);
        Ok(())
    }
}

fn name_taken(other: &PluginInfo) -> Status {
    let name = &other.name;
    match &other.path {
        Some(path) => {
            status!(
                AlreadyExists,
                "a plugin named {name} is already loaded from {}",
                path.display()
            )
        }
        None => status!(
            AlreadyExists,
            "a plugin named {name} is linked in: leave that out with --without-plugin {name}"
        ),
    }
}
