//! Run metadata: when each op ran, and for how long.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use tenon_c_types::{StatusOut, TF_Buffer, guard};
use tenon_formats::proto::{DeviceStepStats, Message, NodeExecStats, RunMetadata, StepStats};

use super::TFE_Context;
use crate::graph::{lock, node_stats};

#[derive(Default)]
pub struct Profile {
    enabled: AtomicBool,
    by_device: Mutex<BTreeMap<String, Vec<NodeExecStats>>>,
}

pub struct Timer(SystemTime, Instant);

impl Profile {
    pub fn start(&self) -> Option<Timer> {
        self.enabled.load(Ordering::Relaxed).then(|| Timer(SystemTime::now(), Instant::now()))
    }

    pub fn record(&self, timer: Timer, op: &str, device: String) {
        let start = timer.0.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let stats = node_stats(op, op, start, timer.1.elapsed());
        lock(&self.by_device).entry(device).or_default().push(stats);
    }

    fn take(&self) -> RunMetadata {
        let devices = std::mem::take(&mut *lock(&self.by_device)).into_iter();
        let dev_stats: Vec<_> =
            devices.map(|(device, node_stats)| DeviceStepStats { device, node_stats }).collect();
        RunMetadata { step_stats: (!dev_stats.is_empty()).then_some(StepStats { dev_stats }) }
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextEnableRunMetadata(context: &TFE_Context) {
    context.profile.enabled.store(true, Ordering::Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextDisableRunMetadata(context: &TFE_Context) {
    context.profile.enabled.store(false, Ordering::Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextExportRunMetadata(
    context: &TFE_Context,
    buffer: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || {
        context.choices().executor.wait()?;
        buffer.fill(context.profile.take().encode_to_vec())
    })
}
