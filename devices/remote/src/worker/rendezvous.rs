//! Where a tensor that one device sends meets the device that receives it.

use std::collections::HashMap;
use std::sync::Mutex;

use tenon_abi::{Result, Status, ensure};
use tenon_formats::proto::TensorProto;
use tokio::sync::Notify;

use crate::lock;

/// The tensors that this worker has sent, and that nobody has come for yet.
#[derive(Default)]
pub struct Rendezvous {
    steps: Mutex<HashMap<i64, Outbox>>,
    changed: Notify,
}

/// What one run of a function has sent.
#[derive(Default)]
struct Outbox {
    context: u64,
    /// By the name of the edge.
    tensors: HashMap<String, TensorProto>,
    failure: Option<Status>,
}

impl Rendezvous {
    pub fn send(&self, context: u64, step: i64, edge: String, tensor: TensorProto) {
        self.change(context, step, |outbox| _ = outbox.tensors.insert(edge, tensor));
    }

    /// Tells those who wait for a step's tensors that no more will come.
    pub fn fail_step(&self, context: u64, step: i64, error: &Status) {
        self.change(context, step, |outbox| outbox.failure = Some(error.clone()));
    }

    fn change(&self, context: u64, step: i64, change: impl FnOnce(&mut Outbox)) {
        change(lock(&self.steps).entry(step).or_insert(Outbox { context, ..Outbox::default() }));
        self.changed.notify_waiters();
    }

    pub fn end_step(&self, step: i64) {
        lock(&self.steps).remove(&step);
    }

    pub fn forget_context(&self, context: u64) {
        lock(&self.steps).retain(|_, outbox| outbox.context != context);
    }

    /// Waits for a tensor. The key is `SENDER;INCARNATION;RECEIVER;EDGE;FRAME:ITERATION`.
    pub async fn receive(&self, step: i64, key: &str) -> Result<TensorProto> {
        let parts: Vec<&str> = key.split(';').collect();
        ensure!(parts.len() == 5, "{key:?} is no rendezvous key");
        loop {
            let changed = self.changed.notified();
            if let Some(outbox) = lock(&self.steps).get_mut(&step) {
                let tensor = outbox.tensors.remove(parts[3]).map(Ok);
                if let Some(outcome) = tensor.or_else(|| outbox.failure.clone().map(Err)) {
                    return outcome;
                }
            }
            changed.await;
        }
    }
}
