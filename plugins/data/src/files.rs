//! Whole files as strings.

use tenon_abi::{Bytes, Call, FileSystem, Result, Tensor, ensure};

use crate::define::{Ops, kernel};
use crate::shapes::{scalars, unknown, vectors};
use crate::tensors::{scalar, string, utf8};

pub fn define(ops: &mut Ops) {
    ops.reading("ReadFile(filename: string) -> (contents: string)", scalars, |_| kernel(read));
    ops.stateful("WriteFile(filename: string, contents: string) -> ()", unknown, |_| kernel(write));
    ops.reading("MatchingFiles(pattern: string) -> (filenames: string)", vectors, |_| kernel(glob));
}

fn read(call: &mut Call) -> Result<Vec<Tensor>> {
    let [name] = call.take_inputs()?;
    let file = call.files().map(utf8(scalar::<Bytes>(&name, "filename")?)?)?;
    let mut contents = call.vec_for(file.len())?;
    contents.extend_from_slice(file.bytes());
    Ok(vec![string(contents)])
}

fn write(call: &mut Call) -> Result<Vec<Tensor>> {
    let [name, contents] = call.take_inputs()?;
    let (name, contents) =
        (scalar::<Bytes>(&name, "filename")?, scalar::<Bytes>(&contents, "contents")?);
    let (files, name) = (call.files(), utf8(name)?);
    make_folder_of(&*files, name)?;
    files.write(name, contents).map(|()| Vec::new())
}

/// Makes the folder that the file or checkpoint `prefix` is to be written in, as TensorFlow does.
pub fn make_folder_of(files: &dyn FileSystem, prefix: &str) -> Result<()> {
    match prefix.rsplit_once('/') {
        Some((folder, _)) if !folder.is_empty() && !folder.ends_with('/') => {
            files.create_dir_all(folder)
        }
        _ => Ok(()),
    }
}

fn glob(call: &mut Call) -> Result<Vec<Tensor>> {
    let [patterns] = call.take_inputs()?;
    ensure!(
        patterns.rank() <= 1,
        "pattern must be a scalar or a vector, not {:?}",
        patterns.shape()
    );
    let (files, mut matches) = (call.files(), Vec::new());
    for pattern in patterns.as_slice::<Bytes>()? {
        matches.extend(files.glob(utf8(pattern)?)?.into_iter().map(Bytes::from));
    }
    matches.sort();
    Ok(vec![Tensor::vector(&matches)])
}
