//! A custom device that runs each op on another device, and says so.

use tenon_abi::{CustomDevice, Dispatcher, Node, Object, Result};

/// Its values wrap those of the device under it.
pub struct Logging {
    /// The device that does the work.
    pub underlying: String,
    /// Whether ops follow their inputs here.
    pub attracts: bool,
    /// Gets a line for each op.
    pub log: Box<dyn Fn(String) + Send + Sync>,
}

fn wrap(inner: Object, host: &dyn Dispatcher) -> Result<Object> {
    let (dtype, shape) = host.describe(&inner)?;
    Ok(host.wrap(inner, dtype, shape))
}

fn unwrap(handle: &Object, host: &dyn Dispatcher) -> Object {
    host.payload(handle).unwrap_or_else(|| handle.clone())
}

impl CustomDevice for Logging {
    fn execute(
        &self,
        node: &Node,
        inputs: &[Object],
        host: &dyn Dispatcher,
    ) -> Result<Vec<Object>> {
        let inputs: Vec<Object> = inputs.iter().map(|input| unwrap(input, host)).collect();
        let outputs = host.execute(&node.clone().with_device(&self.underlying), &inputs)?;
        let describe =
            |output| host.describe(output).map(|(dtype, shape)| format!("{dtype}{shape:?}"));
        let described: Vec<String> = outputs.iter().map(describe).collect::<Result<_>>()?;
        (self.log)(format!("{} -> {}", node.op(), described.join(", ")));
        outputs.into_iter().map(|output| wrap(output, host)).collect()
    }

    fn copy_in(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Object> {
        wrap(host.copy(handle, &self.underlying)?, host)
    }

    fn copy_out(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Object> {
        Ok(unwrap(handle, host))
    }

    fn attracts(&self, _: &Node) -> Result<bool> {
        Ok(self.attracts)
    }
}
