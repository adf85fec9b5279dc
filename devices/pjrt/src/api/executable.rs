//! Compiled programs.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;
use tenon_abi::{DType, Result, Shape};

use super::calls::{self, Handle, Source, Versioned};
use super::{Accelerator, Client, DeviceBuffer, Event};
use crate::hlo::Module;

/// A program that is loaded on one device.
pub struct Executable {
    client: Arc<Client>,
    handle: Handle,
    /// The type and length of every result, for each of which a run must leave room.
    results: Vec<(DType, usize)>,
}

impl Accelerator {
    pub fn compile(&self, module: &Module) -> Result<Executable> {
        let (code, format) = (module.text().as_bytes().into(), b"mlir"[..].into());
        let (program, options) = (Versioned::new(Source { code, format }), self.options());
        let results = module.results().iter().map(|ty| Ok((ty.dtype, Shape::count(&ty.shape)?)));
        let results = results.collect::<Result<_>>()?;
        let request = calls::ClientCompile {
            client: self.client.handle,
            program: &program,
            options: options[..].into(),
            ..Default::default()
        };
        // SAFETY: the program and the options outlive the call.
        let handle = unsafe { self.client.api.call(request) }?.executable;
        Ok(Executable { client: self.client.clone(), handle, results })
    }

    fn options(&self) -> Vec<u8> {
        let assignment = DeviceAssignment {
            replicas: 1,
            partitions: 1,
            devices: Some(Replicas { ids: vec![self.id.into()] }),
        };
        let build =
            BuildOptions { ordinal: -1, replicas: 1, partitions: 1, assignment: Some(assignment) };
        let mut flags = BTreeMap::new();
        if self.is_cpu() {
            // By default this back end's maximum and minimum drop a NaN.
            flags.insert("xla_cpu_enable_fast_min_max".into(), Flag { value: Some(false) });
        }
        CompileOptions { build: Some(build), flags }.encode_to_vec()
    }
}

impl Executable {
    /// Queues a run. The library checks the arguments' number and sizes.
    pub fn launch(&self, arguments: &[Arc<DeviceBuffer>]) -> Result<(Vec<DeviceBuffer>, Event)> {
        let arguments: Vec<Handle> = arguments.iter().map(|buffer| buffer.handle).collect();
        let mut results = vec![Handle::default(); self.results.len()];
        let (mut options, mut done) = (Versioned::new(()), Handle::default());
        let (argument_lists, result_lists) = ([arguments.as_ptr()], [results.as_mut_ptr()]);
        let request = calls::LoadedExecutableExecute {
            executable: self.handle,
            options: &mut options,
            arguments: argument_lists.as_ptr(),
            device_count: 1,
            argument_count: arguments.len(),
            results: result_lists.as_ptr(),
            done: &mut done,
            device: Handle::default(),
        };
        // SAFETY: the lists outlive the call, and a module's text has the results that it lists.
        unsafe { self.client.api.call(request) }?;
        let own = |(handle, &(dtype, len))| DeviceBuffer {
            client: self.client.clone(),
            handle,
            dtype,
            len,
        };
        let results = results.into_iter().zip(&self.results).map(own).collect();
        Ok((results, Event::new(&self.client, done)))
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let request = calls::LoadedExecutableDestroy { executable: self.handle };
        // SAFETY: this is the only owner. The library keeps what queued runs still need.
        let _ = unsafe { self.client.api.call(request) };
    }
}

/// The fields of XLA's `CompileOptionsProto` that Tenon sets.
#[derive(Message)]
struct CompileOptions {
    #[prost(message, tag = 3)]
    build: Option<BuildOptions>,
    #[prost(btree_map = "string, message", tag = 7)]
    flags: BTreeMap<String, Flag>,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = 1)]
    ordinal: i64,
    #[prost(int64, tag = 4)]
    replicas: i64,
    #[prost(int64, tag = 5)]
    partitions: i64,
    #[prost(message, tag = 9)]
    assignment: Option<DeviceAssignment>,
}

#[derive(Message)]
struct DeviceAssignment {
    #[prost(int32, tag = 1)]
    replicas: i32,
    #[prost(int32, tag = 2)]
    partitions: i32,
    #[prost(message, tag = 3)]
    devices: Option<Replicas>,
}

#[derive(Message)]
struct Replicas {
    #[prost(int64, repeated, tag = 1)]
    ids: Vec<i64>,
}

#[derive(Message, PartialEq)]
struct Flag {
    #[prost(bool, optional, tag = 2)]
    value: Option<bool>,
}
