//! Saving and restoring variables.

use tenon_abi::{Bytes, Call, DType, Infer, Node, Result, Tensor, ensure};
use tenon_formats::checkpoint::{self, Reader, Slice, Writer};

use crate::define::{Kernel, Ops, kernel};
use crate::files::make_folder_of;
use crate::shapes::{scalars, unknown};
use crate::tensors::{scalar, string, utf8, vector};

pub fn define(ops: &mut Ops) {
    ops.stateful(
        "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) \
         -> (tensors: dtypes) [dtypes: list(type) >= 1]",
        restored_shapes,
        restore,
    );
    ops.stateful(
        "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes) \
         -> () [dtypes: list(type) >= 1]",
        unknown,
        |_| kernel(save),
    );
    ops.stateful(
        "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> () \
         [delete_old_dirs: bool = true; allow_missing_files: bool = false]",
        unknown,
        merge,
    );
    ops.pure(
        "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> (filename: string)",
        scalars,
        |_| kernel(sharded_filename),
    );
    ops.pure(
        "ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)",
        scalars,
        |_| kernel(sharded_filespec),
    );
}

/// Only slices state their shapes.
fn restored_shapes(op: &mut Infer) -> Result<()> {
    let Some(specs) = op.inputs[2].constant() else { return Ok(()) };
    for (output, spec) in op.outputs.iter_mut().zip(specs.as_slice::<Bytes>()?) {
        if let Some(slice) = slice(spec)? {
            output.shape = slice.shape()[..].into();
        }
    }
    Ok(())
}

fn slice(spec: &[u8]) -> Result<Option<Slice>> {
    (!spec.is_empty()).then(|| Slice::parse(utf8(spec)?)).transpose()
}

/// Each tensor's name, and the part of it that is meant.
fn parts<'a>(
    names: &'a Tensor,
    specs: &Tensor,
    count: usize,
) -> Result<Vec<(&'a Bytes, Option<Slice>)>> {
    ensure!(
        names.shape() == [count] && specs.shape() == [count],
        "{count} tensors need as many names and slices, but those have the shapes {:?} and {:?}",
        names.shape(),
        specs.shape()
    );
    let pairs = names.as_slice::<Bytes>()?.iter().zip(specs.as_slice::<Bytes>()?);
    pairs.map(|(name, spec)| Ok((name, slice(spec)?))).collect()
}

fn restore(node: &Node) -> Result<Kernel> {
    let dtypes: Vec<DType> = node.attr("dtypes")?;
    kernel(move |call| {
        let [prefix, names, specs] = call.take_inputs()?;
        let parts = parts(&names, &specs, dtypes.len())?;
        let files = call.files();
        let reader = Reader::open(&*files, utf8(prefix.item::<Bytes>()?)?)?;
        let mut tensors = vec![Tensor::default(); parts.len()];
        // Verifying checksums is most of the time that a large model takes to load.
        call.parallel_chunks(&mut tensors, 1, |index, tensor| {
            let ((name, slice), wanted) = (&parts[index], dtypes[index]);
            tensor[0] =
                slice.as_ref().map_or_else(|| reader.read(name), |s| reader.read_slice(name, s))?;
            let stored = tensor[0].dtype();
            ensure!(stored == wanted, "{name:?} is {stored} in the checkpoint, not {wanted}");
            Ok(())
        })?;
        Ok(tensors)
    })
}

fn save(call: &mut Call) -> Result<Vec<Tensor>> {
    let [prefix, names, specs] = call.take_inputs()?;
    let tensors = call.take_rest();
    let parts = parts(&names, &specs, tensors.len())?;
    let files = call.files();
    let prefix = utf8(prefix.item::<Bytes>()?)?;
    make_folder_of(&*files, prefix)?;
    let mut writer = Writer::create(&*files, prefix)?;
    for ((name, slice), tensor) in parts.into_iter().zip(tensors) {
        match slice {
            Some(slice) => writer.add_slice(name, &slice, tensor)?,
            None => writer.add(name, tensor)?,
        }
    }
    writer.finish().map(|()| Vec::new())
}

fn merge(node: &Node) -> Result<Kernel> {
    let delete_old_dirs: bool = node.attr("delete_old_dirs")?;
    let skip_missing = node.attr("allow_missing_files")?;
    kernel(move |call| {
        let [parts, prefix] = call.take_inputs()?;
        let parts = vector::<Bytes>(&parts, "checkpoint_prefixes")?;
        let parts = parts.iter().map(|part| utf8(part)).collect::<Result<Vec<_>>>()?;
        let prefix = utf8(scalar::<Bytes>(&prefix, "destination_prefix")?)?;
        let files = call.files();
        make_folder_of(&*files, prefix)?;
        checkpoint::merge(&*files, &parts, prefix, skip_missing)?;
        let old_dirs =
            parts.into_iter().filter_map(folder).filter(|&old| Some(old) != folder(prefix));
        for old in old_dirs.filter(|_| delete_old_dirs) {
            // As in TensorFlow, a folder that holds something else stays.
            let _ = files.delete_dir(old);
        }
        Ok(Vec::new())
    })
}

fn folder(prefix: &str) -> Option<&str> {
    prefix.rsplit_once('/').map(|(folder, _)| folder)
}

fn sharded_filename(call: &mut Call) -> Result<Vec<Tensor>> {
    let [base, shard, shards] = call.take_inputs()?;
    shard_name(&base, &format!("{:05}", scalar::<i32>(&shard, "shard")?), &shards)
}

fn sharded_filespec(call: &mut Call) -> Result<Vec<Tensor>> {
    let [base, shards] = call.take_inputs()?;
    shard_name(&base, "?????", &shards)
}

fn shard_name(base: &Tensor, shard: &str, shards: &Tensor) -> Result<Vec<Tensor>> {
    let suffix = format!("-{shard}-of-{:05}", scalar::<i32>(shards, "num_shards")?);
    Ok(vec![string([scalar::<Bytes>(base, "basename")?, suffix.as_bytes()].concat())])
}
