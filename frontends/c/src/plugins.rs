//! Loading plugins, and their settings. The functions that plugins call come with tf-host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use tenon_abi::Result;
use tenon_c_types::{StatusOut, TF_Buffer, TF_GetBuffer, Text, guard};
use tenon_formats::proto::{Message, OpList};
use tenon_tf_host::Program;

use crate::runtime;

inventory::submit! {
    Program { host: || Ok(runtime()?.host()), register: |header| runtime()?.register(header) }
}

/// What a library defined. The library itself is never unloaded.
pub struct TF_Library {
    ops: TF_Buffer,
}

impl Drop for TF_Library {
    fn drop(&mut self) {
        self.ops.clear();
    }
}

/// TensorFlow has a function for each kind of library. Here each takes any kind, Tenon's too.
fn load(path: Text) -> Result<Box<TF_Library>> {
    let runtime = runtime()?;
    let plugins = runtime.load_plugin(OsStr::from_bytes(path.bytes()))?;
    let ops = runtime.ops().into_iter().filter(|op| plugins.contains(&op.plugin));
    let ops = OpList { op: ops.map(|op| op.to_proto()).collect() };
    Ok(Box::new(TF_Library { ops: TF_Buffer::owning(ops.encode_to_vec()) }))
}

#[unsafe(no_mangle)]
extern "C" fn TF_LoadLibrary(path: Text, status: StatusOut) -> Option<Box<TF_Library>> {
    guard(status, || load(path).map(Some))
}

#[unsafe(no_mangle)]
extern "C" fn TF_LoadPluggableDeviceLibrary(
    path: Text,
    status: StatusOut,
) -> Option<Box<TF_Library>> {
    TF_LoadLibrary(path, status)
}

#[unsafe(no_mangle)]
extern "C" fn TF_RegisterFilesystemPlugin(path: Text, status: StatusOut) {
    guard(status, || load(path).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetOpList(library: &TF_Library) -> TF_Buffer {
    // SAFETY: by the header the caller only reads the bytes, while the handle lasts.
    unsafe { TF_GetBuffer(&library.ops) }
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteLibraryHandle(_library: Option<Box<TF_Library>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_DeletePluggableDeviceLibraryHandle(_library: Option<Box<TF_Library>>) {}

#[unsafe(no_mangle)]
extern "C" fn Tenon_LoadPlugin(path: Text, status: StatusOut) {
    guard(status, || load(path).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn Tenon_SetSetting(name: Text, value: Text, status: StatusOut) {
    guard(status, || runtime()?.set(name.to_str()?, value.to_str()?))
}
