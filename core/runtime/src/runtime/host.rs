//! The runtime, as plugins see it.

use std::sync::{Arc, Weak};

use tenon_abi::{
    Attr, FileSystem, Host, KernelDef, Level, Node, Result, Tensor, TensorInfo, status,
};
use tenon_formats::proto::Message;

use super::{Runtime, Shared};
use crate::files::SharedFiles;
use crate::lock;

/// How many warnings are remembered so as not to repeat them.
const MAX_WARNINGS: usize = 1024;

/// Weak, because the runtime owns the plugins that keep one.
pub struct HostHandle(pub Weak<Shared>);

impl HostHandle {
    fn runtime(&self) -> Result<Runtime> {
        self.0.upgrade().map(Runtime).ok_or_else(|| status!(Cancelled, "the runtime has shut down"))
    }
}

impl Host for HostHandle {
    fn log(&self, level: Level, message: &str) {
        match level {
            Level::Debug => tracing::debug!("{message}"),
            Level::Info => tracing::info!("{message}"),
            Level::Warning => tracing::warn!("{message}"),
        }
    }

    fn warn_once(&self, message: &str) {
        let is_new = |shared: Arc<Shared>| {
            let mut said = lock(&shared.warnings);
            if said.len() == MAX_WARNINGS {
                said.clear();
            }
            said.insert(message.to_owned())
        };
        if self.0.upgrade().is_none_or(is_new) {
            self.log(Level::Warning, message);
        }
    }

    fn setting(&self, name: &str) -> Result<Attr> {
        self.runtime()?.0.settings.get(name)
    }

    fn files(&self) -> Result<Box<dyn FileSystem>> {
        Ok(Box::new(SharedFiles(self.runtime()?.files().clone())))
    }

    fn ops(&self) -> Result<Vec<String>> {
        Ok(self.runtime()?.ops().iter().map(|op| op.name.clone()).collect())
    }

    fn op_def(&self, name: &str) -> Result<Vec<u8>> {
        let op = self.runtime()?.op(name);
        let op = op.ok_or_else(|| status!(NotFound, "no plugin defines the op {name}"))?;
        Ok(op.to_proto().encode_to_vec())
    }

    fn kernels(&self) -> Result<Vec<KernelDef>> {
        Ok(self.runtime()?.kernels().iter().map(|kernel| kernel.def.clone()).collect())
    }

    fn infer(&self, node: &Node, inputs: &[TensorInfo]) -> Result<Vec<TensorInfo>> {
        self.runtime()?.infer(node, inputs)
    }

    fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.runtime()?.execute(node, inputs)
    }
}
