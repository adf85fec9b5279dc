//! Devices that have been opened, their names, and copies between them.

use std::fmt;
use std::str::FromStr;

use tenon_abi::{Buffer, CPU, Code, DType, Device, Object, Result, Status, Tensor, status};

use crate::TaskName;

/// A device's type and number, and its task if it has one. It reads as `gpu`, `gpu:0`, TensorFlow's
/// `/device:GPU:0`, `/job:worker/task:1/device:GPU:0`, or for a task's CPU `/job:worker/task:1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceName {
    /// The type, in capitals.
    pub device_type: String,
    /// Which device of that type.
    pub index: usize,
    /// The task that it belongs to. There is none for `/job:localhost/task:0`, which is this one.
    pub task: Option<TaskName>,
}

impl DeviceName {
    /// A device of this process.
    pub fn new(device_type: &str, index: usize) -> Self {
        Self { device_type: device_type.to_owned(), index, task: None }
    }

    /// The first CPU.
    pub fn cpu() -> Self {
        Self::new(CPU, 0)
    }

    /// Passes over any job, replica and task, which in a model tell where it was trained.
    /// `None` if `text` is valid but names no type, as `/job:worker` and the empty string do.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>> {
        let invalid = || status!(InvalidArgument, "{text:?} is no device: write it as in gpu:0");
        let locates =
            |part: &&str| ["job:", "replica:", "task:"].iter().any(|p| part.starts_with(p));
        let mut parts = text.split('/').filter(|part| !part.is_empty() && !locates(part));
        let Some(part) = parts.next() else { return Ok(None) };
        let part = part.strip_prefix("device:").unwrap_or(part);
        let (device_type, index) = part.split_once(':').unwrap_or((part, "*"));
        let index = if index == "*" { 0 } else { index.parse().map_err(|_| invalid())? };
        let device_type = device_type.to_ascii_uppercase();
        match (device_type.as_str(), parts.next()) {
            ("*", None) => Ok(None),
            (name, None) if is_device_type(name) => Ok(Some(Self::new(name, index))),
            _ => Err(invalid()),
        }
    }
}

pub fn is_device_type(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

impl FromStr for DeviceName {
    type Err = Status;
    fn from_str(text: &str) -> Result<Self> {
        let task = TaskName::within(text)?.filter(|task| *task != TaskName::local());
        let device = Self::parse(text)?.or_else(|| task.as_ref().map(|_| Self::cpu()));
        let untyped = || status!(InvalidArgument, "{text:?} names no device type");
        Ok(Self { task, ..device.ok_or_else(untyped)? })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.task.iter().try_for_each(|task| task.fmt(f))?;
        write!(f, "/device:{}:{}", self.device_type, self.index)
    }
}

pub struct OpenDevice {
    pub name: DeviceName,
    pub device: Box<dyn Device>,
    pub state: Object,
    pub uses_host_memory: bool,
    pub compiles: bool,
}

impl OpenDevice {
    pub fn new(name: DeviceName, device: Box<dyn Device>) -> Result<Self> {
        let (state, uses_host_memory) = (device.state()?, device.uses_host_memory()?);
        let compiles = device.compiler()?.is_some();
        Ok(Self { name, device, state, uses_host_memory, compiles })
    }

    pub fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let size = Tensor::size_of(dtype, shape)?;
        let memory = self.device.allocate(size).map_err(|error| error.context(&self.name))?;
        Tensor::from_buffer(dtype, shape, Buffer::on_device(memory, size), 0)
    }

    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        let copy = self.allocate(tensor.dtype(), tensor.shape())?;
        self.device.upload(tensor.bytes()?, memory(&copy)?)?;
        Ok(copy)
    }

    pub fn prefetch(&self, tensor: &Tensor) -> Result<()> {
        self.device.prefetch(memory(tensor)?, tensor.size())
    }

    /// Fills `copy`, a host tensor of the same size.
    pub fn download(&self, tensor: &Tensor, mut copy: Tensor) -> Result<Tensor> {
        self.device.download(memory(tensor)?, copy.bytes_mut()?)?;
        Ok(copy)
    }

    /// Copies from another device, directly if both are of one platform and it can.
    pub fn fetch(&self, tensor: &Tensor, from: &Self) -> Result<Tensor> {
        if self.name.device_type == from.name.device_type {
            let copy = self.allocate(tensor.dtype(), tensor.shape())?;
            from.device.synchronize()?;
            match self.device.copy(memory(tensor)?, memory(&copy)?, tensor.size()) {
                Err(error) if error.code() == Code::Unimplemented => {}
                outcome => return outcome.map(|()| copy),
            }
        }
        self.upload(&from.download(tensor, Tensor::zeros(tensor.dtype(), tensor.shape())?)?)
    }
}

fn memory(tensor: &Tensor) -> Result<&Object> {
    tensor.device_memory().ok_or_else(|| status!(Internal, "the tensor is not on a device"))
}
