//! Tensors that lie on another task.

use std::sync::Arc;

use tenon_abi::{Code, PartialShape, Result};

use super::context::RemoteContext;
use super::ticket::{Ticket, redeem};
use crate::proto::RemoteTensorHandle;
use crate::proto::queue_item::Item;

/// One output of an op. Dropping it frees it on the task.
pub struct Handle {
    pub context: Arc<RemoteContext>,
    pub reference: RemoteTensorHandle,
    pub ticket: Ticket,
}

impl Handle {
    /// How an op names it, unless the op that was to make it has failed.
    pub fn as_input(&self) -> Result<RemoteTensorHandle> {
        match self.ticket.get() {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(self.reference.clone()),
        }
    }

    pub fn shape(&self) -> Result<PartialShape> {
        Ok(redeem(&self.ticket, None)?.swap_remove(self.reference.output_num as usize))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let (op_id, output_num) = (self.reference.op_id, self.reference.output_num);
        let reference = RemoteTensorHandle { op_id, output_num, ..Default::default() };
        let was_given_up = |code| matches!(code, Code::Cancelled | Code::DeadlineExceeded);
        match self.ticket.get() {
            Some(Ok(_)) => self.context.release(reference),
            Some(Err(error)) if was_given_up(error.code()) => {
                self.context.discard_later(Item::HandleToDecref(reference))
            }
            _ => {}
        }
    }
}
