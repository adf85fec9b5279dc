//! Custom devices written in C.
//!
//! They see ops and handles as their caller made them, function names and pointers included, and
//! tell a shape only when asked. So they sit above the runtime's context, as in TensorFlow.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use dashmap::{DashMap, Entry};
use tenon_abi::{DType, MAX_RANK, Result, Shape, bail, ensure, status};
use tenon_c_types::{LOCAL_TASK, StatusOut, TF_Status, Text, c_string, guard};
use tenon_runtime::DeviceName;

use super::execute::Outputs;
use super::handle::{Handle, Kind, TFE_TensorHandle};
use super::op::TFE_Op;
use super::{TFE_Context, names};

type Info = *mut c_void;
type Made = Option<Handle>;

#[repr(C)]
#[allow(clippy::type_complexity)]
struct TFE_CustomDevice {
    version: c_int,
    copy_in: Option<extern "C" fn(&TFE_Context, &TFE_TensorHandle, &mut TF_Status, Info) -> Made>,
    copy_out:
        Option<extern "C" fn(&TFE_Context, &TFE_TensorHandle, Text, &mut TF_Status, Info) -> Made>,
    execute: Option<extern "C" fn(&TFE_Op, &mut c_int, *mut Made, &mut TF_Status, Info)>,
    delete: Option<extern "C" fn(Info)>,
    pack: Option<extern "C" fn(&TFE_Context, *const Handle, c_int, &mut TF_Status, Info) -> Made>,
    attracts: Option<extern "C" fn(&TFE_Op, &mut TF_Status) -> bool>,
}

#[repr(C)]
struct TFE_CustomDeviceTensorHandleMethods {
    version: c_int,
    rank: Option<extern "C" fn(*mut c_void, &mut TF_Status) -> c_int>,
    dim: Option<extern "C" fn(*mut c_void, c_int, &mut TF_Status) -> i64>,
    delete: Option<extern "C" fn(*mut c_void)>,
    summarize: *const c_void,
}

#[derive(Default)]
pub struct CustomDevices {
    in_c: DashMap<DeviceName, Arc<Device>>,
    /// Those that plugins provide, which the runtime's context drives.
    pub of_plugins: dashmap::DashSet<DeviceName>,
}

pub struct Device {
    pub name: DeviceName,
    context: &'static TFE_Context,
    table: Table,
}

/// The device as its author gave it. Dropping this deletes it.
struct Table(TFE_CustomDevice, Info);

// SAFETY: by the header, a device may be called from any thread.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

impl Drop for Table {
    fn drop(&mut self) {
        self.0.delete.inspect(|delete| delete(self.1));
    }
}

pub struct CustomTensor {
    pub dtype: DType,
    pub data: *mut c_void,
    methods: TFE_CustomDeviceTensorHandleMethods,
    pub device: Arc<Device>,
}

impl Drop for CustomTensor {
    fn drop(&mut self) {
        self.methods.delete.inspect(|delete| delete(self.data));
    }
}

impl CustomDevices {
    pub fn get(&self, name: &DeviceName) -> Option<Arc<Device>> {
        self.in_c.get(name).map(|device| device.clone())
    }

    pub fn clear(&self) {
        // Taken out first, since a device may use the context while it is deleted.
        let devices: Vec<_> = self.in_c.iter().map(|device| device.clone()).collect();
        self.in_c.clear();
        drop(devices);
    }
}

impl Device {
    fn method<F>(&self, method: Option<F>, name: &str) -> Result<F> {
        method
            .ok_or_else(|| status!(Unimplemented, "the custom device {} has no {name}", self.name))
    }

    fn made(&self, handle: Made) -> Result<Handle> {
        handle
            .ok_or_else(|| status!(Internal, "the custom device {} gave a null handle", self.name))
    }

    pub fn copy_in(&self, handle: &TFE_TensorHandle) -> Result<Handle> {
        let copy = self.method(self.table.0.copy_in, "copy_tensor_to_device")?;
        self.made(TF_Status::check(|status| copy(self.context, handle, status, self.table.1))?)
    }

    pub fn pack(&self, parts: &[Handle]) -> Result<Handle> {
        let (pack, count) = (self.method(self.table.0.pack, "pack")?, parts.len() as c_int);
        self.made(TF_Status::check(|status| {
            pack(self.context, parts.as_ptr(), count, status, self.table.1)
        })?)
    }

    pub fn execute(&self, op: &TFE_Op, room: usize) -> Result<Outputs> {
        let execute = self.method(self.table.0.execute, "execute")?;
        let mut outputs: Vec<Made> = (0..room).map(|_| None).collect();
        let mut count = room as c_int;
        let outcome = TF_Status::check(|status| {
            execute(op, &mut count, outputs.as_mut_ptr(), status, self.table.1)
        });
        if let Err(error) = outcome {
            // As in TensorFlow, what a device wrote before it failed is still its own.
            outputs.into_iter().for_each(std::mem::forget);
            return Err(error);
        }
        outputs.into_iter().take(count.max(0) as usize).map(|output| self.made(output)).collect()
    }

    fn attracts(&self, op: &TFE_Op) -> bool {
        let answer = self.table.0.attracts.map(|ask| TF_Status::check(|status| ask(op, status)));
        answer.and_then(Result::ok).unwrap_or(op.device.is_none())
    }
}

impl CustomTensor {
    pub fn shape(&self) -> Result<Shape> {
        let rank = self.device.method(self.methods.rank, "num_dims")?;
        let rank = TF_Status::check(|status| rank(self.data, status))?;
        ensure!(
            (0..=MAX_RANK as c_int).contains(&rank),
            "{} gave the rank {rank}",
            self.device.name
        );
        let dim = |axis| {
            let dim = self.device.method(self.methods.dim, "dim")?;
            let dim = TF_Status::check(|status| dim(self.data, axis, status))?;
            usize::try_from(dim).map_err(|_| {
                status!(InvalidArgument, "{} gave the dimension {dim}", self.device.name)
            })
        };
        (0..rank).map(dim).collect()
    }

    /// Asks the device for a copy of `handle`, which is this tensor, on one that is not custom.
    pub fn copy_to_physical(&self, handle: &TFE_TensorHandle, target: &str) -> Result<Handle> {
        let Device { name, context, table } = &*self.device;
        let (copy, target) =
            (self.device.method(table.0.copy_out, "copy_tensor_from_device")?, c_string(target));
        let copy = TF_Status::check(|status| {
            copy(context, handle, target.as_c_str().into(), status, table.1)
        })?;
        let copy = self.device.made(copy)?;
        if copy.owner().is_some() {
            bail!(
                Internal,
                "{name} was asked for a copy on {target:?}, but made it on {}",
                copy.device()
            );
        }
        Ok(copy)
    }
}

impl TFE_TensorHandle {
    pub fn owner(&self) -> Option<&Arc<Device>> {
        match self.kind() {
            Kind::Custom(custom) => Some(&custom.device),
            _ => None,
        }
    }
}

/// The one custom device that any of `handles` are on.
pub fn common_owner(handles: &[Handle]) -> Result<Option<&Arc<Device>>> {
    let mut owners = handles.iter().filter_map(|handle| handle.owner());
    let Some(first) = owners.next() else { return Ok(None) };
    if let Some(other) = owners.find(|other| !Arc::ptr_eq(other, first)) {
        let [first, other] = [first, other].map(|device| names::full_name(&device.name));
        bail!(
            InvalidArgument,
            "the inputs are on two custom devices, {first} and {other}: copy one across"
        );
    }
    Ok(Some(first))
}

impl TFE_Op {
    /// The custom device that gets this op: that of its first resource, else the one asked for,
    /// else that of any input, if it wants the op.
    pub fn custom_device(&self) -> Result<Option<Arc<Device>>> {
        let owner = common_owner(&self.inputs)?;
        let resource = || self.inputs.iter().find(|input| input.dtype() == DType::RESOURCE);
        let asked = || {
            self.device
                .as_ref()
                .and_then(|request| self.context.custom_devices.get(&request.device))
        };
        let Some(owner) = owner else { return Ok(asked()) };
        Ok(match resource() {
            Some(resource) => resource.owner().cloned().or_else(asked),
            None => asked().or_else(|| owner.attracts(self).then(|| owner.clone())),
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_RegisterCustomDevice(
    context: &'static TFE_Context,
    device: TFE_CustomDevice,
    name: Text,
    info: Info,
    status: StatusOut,
) {
    guard(status, || {
        let (table, given) = (Table(device, info), name.to_str()?);
        let is_whole =
            ["/job:", "/replica:", "/task:", "/device:"].iter().all(|part| given.contains(part));
        ensure!(
            is_whole,
            "a custom device needs a whole name, such as {LOCAL_TASK}/device:CUSTOM:0, not '{given}'"
        );
        let (name, devices) = (names::resolve(given)?, &context.custom_devices);
        let is_physical = crate::runtime()?
            .platforms()
            .iter()
            .any(|platform| platform.device_type == name.device_type);
        match devices.in_c.entry(name.clone()) {
            Entry::Vacant(entry) if !is_physical && !devices.of_plugins.contains(&name) => {
                entry.insert(Arc::new(Device { name, context, table }));
                Ok(())
            }
            _ => bail!(AlreadyExists, "the name {given} is taken by another device"),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_IsCustomDevice(context: &TFE_Context, name: Text) -> bool {
    let CustomDevices { in_c, of_plugins } = &context.custom_devices;
    names::resolve(&name.lossy())
        .is_ok_and(|name| in_c.contains_key(&name) || of_plugins.contains(&name))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewCustomDeviceTensorHandle(
    context: &TFE_Context,
    name: Text,
    dtype: DType,
    data: *mut c_void,
    methods: TFE_CustomDeviceTensorHandleMethods,
    status: StatusOut,
) -> Made {
    guard(status, || {
        let name = name.lossy();
        let Some(device) =
            names::resolve(&name).ok().and_then(|name| context.custom_devices.get(&name))
        else {
            methods.delete.inspect(|delete| delete(data));
            bail!(InvalidArgument, "no custom device is registered as '{name}'");
        };
        Ok(Some(Handle::new(Kind::Custom(CustomTensor { dtype, data, methods, device }))))
    })
}
