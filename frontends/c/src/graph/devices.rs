//! The devices that a config allows, and lists of them.

use std::ffi::{CString, c_int};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use tenon_abi::{CPU, Result, ensure, status};
use tenon_c_types::{LOCAL_TASK, StatusOut, Text, c_string, guard, guard_or};
use tenon_runtime::DeviceName;

use super::Config;

/// What TensorFlow reports for a CPU. No device of Tenon's tells a limit of its own.
const NOMINAL_MEMORY: i64 = 256 << 20;

impl Config {
    /// The devices of this process that may be used, CPUs first.
    pub fn devices(&self) -> Result<Vec<DeviceName>> {
        let mut names: Vec<_> =
            (0..self.cpus()?).map(|index| DeviceName::new(CPU, index)).collect();
        for platform in crate::runtime()?.platforms() {
            let limit = self.device_limit(&platform.device_type).unwrap_or(usize::MAX);
            if platform.device_type != CPU && limit > 0 {
                // A plugin whose hardware is absent must not hide the other devices.
                let found = platform.devices().inspect_err(|error| tracing::warn!("{error}"));
                let count = found.map_or(0, |devices| devices.len().min(limit));
                names.extend((0..count).map(|index| DeviceName::new(&platform.device_type, index)));
            }
        }
        Ok(names)
    }

    /// Where a node that names no device goes. As in TensorFlow that is the first accelerator, but
    /// never one that compiles.
    pub fn preferred_device(&self) -> Result<DeviceName> {
        let platforms = crate::runtime()?.platforms();
        let has_kernels = |name: &DeviceName| {
            let platform =
                platforms.iter().find(|platform| platform.device_type == name.device_type);
            let devices = platform.and_then(|platform| platform.devices().ok()).unwrap_or_default();
            devices.first().is_some_and(|device| matches!(device.compiler(), Ok(None)))
        };
        let mut accelerators = self.devices()?.into_iter().filter(|name| name.device_type != CPU);
        Ok(accelerators.find(has_kernels).unwrap_or_else(DeviceName::cpu))
    }

    /// Refuses a request for a device that is not there, unless placement is soft.
    pub(super) fn check_device(&self, request: &str) -> Result<()> {
        if let (false, Ok(name)) = (self.0.allow_soft_placement, request.parse::<DeviceName>()) {
            let devices = self.devices()?;
            ensure!(
                devices.contains(&name),
                "Cannot assign a device: {request} is not among [{}]; load its plugin, or set allow_soft_placement",
                Vec::from_iter(devices.iter().map(DeviceName::to_string)).join(", ")
            );
        }
        Ok(())
    }

    /// Rewrites a request for the runtime, which has one CPU and knows of no limits.
    pub(super) fn settle_device(&self, request: &mut String) {
        let Ok(DeviceName { device_type, index, .. }) = request.parse() else { return };
        if device_type == CPU && index > 0 {
            *request = DeviceName::cpu().to_string();
        } else if self.device_limit(&device_type).is_some_and(|limit| index >= limit) {
            request.clear();
        }
    }
}

#[derive(Default)]
pub struct TF_DeviceList(Vec<Entry>);

struct Entry {
    name: CString,
    device_type: CString,
    incarnation: u64,
}

impl TF_DeviceList {
    /// The devices of this process that `config` allows, CPUs first.
    pub fn local(config: &Config) -> Result<Self> {
        let mut list = Self::default();
        for name in config.devices()? {
            list.push(&format!("{LOCAL_TASK}{name}"), &name.device_type);
        }
        Ok(list)
    }

    pub fn push(&mut self, name: &str, device_type: &str) {
        static SALT: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let incarnation = SALT.hash_one(name).max(1);
        self.0.push(Entry {
            name: c_string(name),
            device_type: c_string(device_type),
            incarnation,
        });
    }
}

fn entry(list: Option<&TF_DeviceList>, index: c_int) -> Result<&Entry> {
    let list = list.ok_or_else(|| status!(InvalidArgument, "list is null!"))?;
    list.0.get(index as usize).ok_or_else(|| status!(InvalidArgument, "index out of bounds"))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteDeviceList(_list: Option<Box<TF_DeviceList>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListCount(list: &TF_DeviceList) -> c_int {
    list.0.len() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListName<'a>(
    list: Option<&'a TF_DeviceList>,
    index: c_int,
    status: StatusOut,
) -> Text<'a> {
    guard(status, || Ok(entry(list, index)?.name.as_c_str().into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListType<'a>(
    list: Option<&'a TF_DeviceList>,
    index: c_int,
    status: StatusOut,
) -> Text<'a> {
    guard(status, || Ok(entry(list, index)?.device_type.as_c_str().into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListMemoryBytes(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: StatusOut,
) -> i64 {
    guard_or(status, -1, || entry(list, index).map(|_| NOMINAL_MEMORY))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListIncarnation(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: StatusOut,
) -> u64 {
    guard(status, || Ok(entry(list, index)?.incarnation))
}
