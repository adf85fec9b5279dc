//! Device names, written as TensorFlow's C API writes them.

use tenon_abi::{Result, status};
use tenon_c_types::LOCAL_TASK;
use tenon_runtime::DeviceName;

pub const HOST: &str = "/job:localhost/replica:0/task:0/device:CPU:0";

/// A device's name with its job, replica and task, which for this process's are those of no cluster.
pub fn full_name(device: &DeviceName) -> String {
    if device.task.is_some() { device.to_string() } else { format!("{LOCAL_TASK}{device}") }
}

/// A caller's request for a device in canonical form, as `CPU:0` is `/device:CPU:0`. Parts that
/// the caller left out stay out.
pub fn canonical(request: &str) -> Result<String> {
    let locates = |part: &&str| ["job:", "replica:", "task:"].iter().any(|p| part.starts_with(p));
    let malformed = || {
        status!(
            InvalidArgument,
            "Malformed device specification '{request}': write it as in /device:CPU:0"
        )
    };
    let write = |part: &str| {
        if locates(&part) {
            return Ok(format!("/{part}"));
        }
        let device = part.parse::<DeviceName>().ok().filter(|_| part.contains(':'));
        device.map(|device| device.to_string()).ok_or_else(malformed)
    };
    request.split('/').filter(|part| !part.is_empty()).map(write).collect()
}

/// The device that a request means. One that names only a task means its CPU.
pub fn resolve(request: &str) -> Result<DeviceName> {
    let name = canonical(request)?;
    if name.contains("/device:") { name } else { name + "/device:CPU:0" }.parse()
}
