//! `tenon plugin install` and `remove`.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tenon_abi::{Header, Result, Status, bail, ensure, status};
use tenon_runtime::{plugin_names, user_plugin_folder};

use crate::host::Host;

fn folder() -> Result<PathBuf> {
    let homeless = || status!(NotFound, "there is no folder for your plugins: set XDG_DATA_HOME");
    user_plugin_folder().ok_or_else(homeless)
}

fn file_name(plugin: &str) -> String {
    format!("{DLL_PREFIX}tenon_{}{DLL_SUFFIX}", plugin.replace('-', "_"))
}

pub fn install(host: &Host, path: &Path) -> Result<String> {
    // A library also exports the plugins that it depends on, which may be here already.
    let mut names = plugin_names(path)?;
    let first = names[0].clone();
    names.retain(|name| Header::linked().all(|linked| linked.name() != name));
    let Some(name) = names.first() else {
        bail!(
            AlreadyExists,
            "{first} is linked in, so an installed copy would be passed over; use it with \
             --without-plugin {first} --plugin {}",
            path.display()
        );
    };

    let mut runtime = host.builder().build()?;
    if runtime.plugins().iter().any(|plugin| plugin.name == *name) {
        // Loaded ahead of the search path, it takes the place of its older copy.
        runtime = host.builder().plugin(path).build()?;
    } else {
        runtime.load_plugin(path)?;
    }

    // A library for another ABI is named after its file, and may need the files beside that.
    let adapted = runtime.plugins().into_iter().find(|x| x.name == *name && x.adapter.is_some());
    let original = adapted.and_then(|plugin| plugin.path);

    let folder = folder()?;
    let target = folder.join(file_name(name));
    // A running program may have the old file mapped, so that is replaced and never written to.
    let partial = target.with_extension(format!("{}.partial", std::process::id()));
    let copy = || {
        fs::create_dir_all(&folder)?;
        match &original {
            Some(original) => symlink(original, &partial)?,
            None => drop(fs::copy(path, &partial)?),
        }
        fs::rename(&partial, &target)
    };
    copy()
        .inspect_err(|_| _ = fs::remove_file(&partial))
        .map_err(|error| in_file(error, &target))?;
    let link = original.map(|path| format!(", a link to {}", path.display())).unwrap_or_default();
    Ok(format!("Installed {} as {}{link}", names.join(", "), target.display()))
}

/// It goes by the files' names and loads none, so that it can remove a plugin that crashes.
pub fn remove(name: &str) -> Result<String> {
    let folder = folder()?;
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut files: Vec<String> = entries.map(|x| x.file_name().to_string_lossy().into()).collect();
    files.sort();
    let bare = name.strip_prefix("tenon-").unwrap_or(name);
    let copied_by_hand = format!("{DLL_PREFIX}{}{DLL_SUFFIX}", name.replace('-', "_"));
    let wanted = [file_name(bare), copied_by_hand, name.to_owned()];
    let found = wanted.iter().find(|file| files.contains(file));
    let is_linked = Header::linked().any(|linked| linked.name() == bare);
    ensure!(found.is_some() || !is_linked, "{bare} is linked in; use --without-plugin {bare}");
    let Some(file) = found else {
        bail!(
            NotFound,
            "{name} is not installed: {} holds [{}]",
            folder.display(),
            files.join(", ")
        );
    };
    let path = folder.join(file);
    fs::remove_file(&path).map_err(|error| in_file(error, &path))?;
    Ok(format!("Removed {}", path.display()))
}

fn in_file(error: std::io::Error, path: &Path) -> Status {
    Status::from(error).context(path.display())
}
