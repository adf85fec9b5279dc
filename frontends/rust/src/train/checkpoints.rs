//! Numbered checkpoints in a folder, laid out as TensorFlow's `CheckpointManager` does.

use std::collections::HashSet;

use tenon_abi::{Code, FileSystem, Result, Tensor, ensure, status};
use tenon_formats::checkpoint::{Reader, Writer};
use tenon_runtime::eager::Variable;
use tenon_runtime::log::public_error;
use tenon_runtime::uri;

/// The file that names the latest checkpoint. Replacing it is the one step that commits a save.
const POINTER: &str = "checkpoint";
const STEM: &str = "ckpt-";

fn files(variables: &[Variable]) -> Result<&dyn FileSystem> {
    let first =
        variables.first().ok_or_else(|| status!(InvalidArgument, "there are no variables"))?;
    Ok(&**first.handle().context().session().runtime().files())
}

/// The name of the folder's latest checkpoint, if it has one.
fn latest(files: &dyn FileSystem, folder: &str) -> Result<Option<String>> {
    let pointer = uri::join(folder, POINTER);
    let file = match files.map(&pointer) {
        Err(error) if error.code() == Code::NotFound => return Ok(None),
        file => file?,
    };
    let text = String::from_utf8_lossy(file.bytes());
    let path = text.lines().find_map(|line| line.strip_prefix("model_checkpoint_path:"));
    let name = path.and_then(|path| path.trim().trim_matches('"').rsplit('/').next());
    name.map(|name| Some(name.to_owned()))
        .ok_or_else(|| status!(DataLoss, "{pointer} names no checkpoint"))
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_prefix(STEM)?.split('.').next()?.parse().ok()
}

/// Saves variables under their names in a folder on any filesystem, and returns the new
/// checkpoint's prefix. Whenever the process dies, the folder's latest checkpoint is whole. The one
/// before is kept too, and older ones are deleted.
pub fn save_checkpoint(folder: &str, variables: &[Variable]) -> Result<String> {
    save(folder, variables).map_err(public_error)
}

fn save(folder: &str, variables: &[Variable]) -> Result<String> {
    let (files, mut names) = (files(variables)?, HashSet::new());
    if let Some(twin) = variables.iter().find(|variable| !names.insert(variable.name())) {
        return Err(status!(InvalidArgument, "two variables are named {:?}", twin.name()));
    }
    let previous = latest(files, folder)?.as_deref().and_then(number_of).unwrap_or(0);
    let name = format!("{STEM}{}", previous.saturating_add(1));
    let prefix = uri::join(folder, &name);
    files.create_dir_all(folder)?;
    let mut writer = Writer::create(files, &prefix)?;
    for variable in variables {
        writer.add(variable.name().as_bytes(), &variable.read()?.tensor()?)?;
    }
    writer.finish()?;
    let pointer =
        format!("model_checkpoint_path: \"{name}\"\nall_model_checkpoint_paths: \"{name}\"\n");
    files.write(&uri::join(folder, POINTER), pointer.as_bytes())?;
    for entry in files.list(folder)? {
        if number_of(entry.name()).is_some_and(|number| number < previous) {
            files.delete_file(&uri::join(folder, entry.name()))?;
        }
    }
    Ok(prefix)
}

/// Gives variables their values in the folder's latest checkpoint: all of them or, after an error,
/// none. Returns false if the folder has no checkpoint yet.
pub fn restore_checkpoint(folder: &str, variables: &[Variable]) -> Result<bool> {
    restore(folder, variables).map_err(public_error)
}

fn restore(folder: &str, variables: &[Variable]) -> Result<bool> {
    let files = files(variables)?;
    let Some(name) = latest(files, folder)? else { return Ok(false) };
    let reader = Reader::open(files, &uri::join(folder, &name))?;
    let read = |variable: &Variable| {
        let (name, saved, now) =
            (variable.name(), reader.read(variable.name().as_bytes())?, variable.read()?);
        let (dtype, shape) = (now.dtype(), now.shape()?);
        ensure!(
            (saved.dtype(), saved.shape()) == (dtype, &shape[..]),
            "the variable {name} is {dtype}{shape:?}, but the checkpoint has {}{:?}",
            saved.dtype(),
            saved.shape()
        );
        Ok(saved)
    };
    let values: Vec<Tensor> = variables.iter().map(read).collect::<Result<_>>()?;
    for (variable, value) in variables.iter().zip(values) {
        variable.assign(&variable.handle().context().constant(value))?;
    }
    Ok(true)
}
