//! The outcome of an op, which may be yet to come.

use std::sync::Arc;

use tenon_abi::{Dispatcher, PartialShape, Result, ensure};
use tenon_formats::convert::shape_from_proto;
use tokio::sync::SetOnce;

use super::driver;
use crate::proto::QueueResponse;

/// How an op ended, once that is known: the shapes of its outputs, or its failure.
pub type Ticket = Arc<SetOnce<Result<Vec<PartialShape>>>>;

/// What the reply to an op with `outputs` outputs puts on its ticket.
pub fn shapes(reply: &QueueResponse, outputs: usize) -> Result<Vec<PartialShape>> {
    let given = reply.shape.len();
    ensure!(given == outputs, "the task gave {given} outputs where {outputs} were due");
    Ok(reply.shape.iter().map(shape_from_proto).collect())
}

/// Waits for an op to end.
pub fn redeem(ticket: &Ticket, host: Option<&dyn Dispatcher>) -> Result<Vec<PartialShape>> {
    if let Some(outcome) = ticket.get() {
        return outcome.clone();
    }
    driver::wait(async { ticket.wait().await.clone() }, host)
}
