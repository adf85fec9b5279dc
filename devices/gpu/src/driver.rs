//! wgpu's device, with its failures turned into statuses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tenon_abi::{Result, Status, bail, status};
use wgpu::{BufferUsages, ErrorFilter, PollType, SubmissionIndex};

/// Shaders count in 32 bits, and a binding may hold one element in each byte.
const LARGEST_BINDING: u64 = 1 << 31;

/// The size of most workgroups.
pub const THREADS: usize = 256;

pub struct Driver {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub tally: Tally,
    /// Queued work may have been dropped with the first failure, so the device does not recover.
    failure: Arc<OnceLock<Status>>,
}

impl Driver {
    pub fn open(adapter: &wgpu::Adapter, binding_limit: u64) -> Result<Arc<Self>> {
        let (name, mut limits) = (adapter.get_info().name, adapter.limits());
        let threads =
            limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        if (threads as usize) < THREADS {
            bail!(Unavailable, "{name} has workgroups of {threads} threads; {THREADS} are needed");
        }
        limits.max_storage_buffer_binding_size =
            limits.max_storage_buffer_binding_size.min(binding_limit).min(LARGEST_BINDING);
        let request =
            wgpu::DeviceDescriptor { required_limits: limits.clone(), ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&request))
            .map_err(|error| status!(Unavailable, "cannot open {name}: {error}"))?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(describe(error))));
        device.set_device_lost_callback(move |reason, message| {
            _ = on_loss.set(lost(format!("{reason:?} {message}").trim()));
        });
        Ok(Arc::new(Self { device, queue, limits, tally: Tally::default(), failure }))
    }

    /// Fails if the device has.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Makes calls whose failure is the caller's alone, and leaves the device usable.
    pub fn attempt<T>(&self, calls: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let value = calls(&self.device);
        let errors: Vec<wgpu::Error> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check()?;
        errors.into_iter().next().map_or(Ok(value), |error| Err(describe(error)))
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        self.tally.count(Event::Allocation);
        let request =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.attempt(|device| device.create_buffer(&request))
    }

    /// Blocks until a submission has run, or else until all have.
    pub fn wait(&self, submission_index: Option<SubmissionIndex>) -> Result<()> {
        self.poll(PollType::Wait { submission_index, timeout: None })
    }

    /// Calls the callbacks that are due.
    pub fn poll(&self, how: PollType) -> Result<()> {
        // wgpu panics if this is when it finds the device lost.
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(how))) {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => _ = self.failure.set(lost(&error.to_string())),
            Err(_) => _ = self.failure.set(lost("the driver failed")),
        }
        self.check()
    }
}

fn lost(cause: &str) -> Status {
    status!(Unavailable, "the GPU was lost ({cause}): start the program again, or run on the CPU")
}

fn describe(error: wgpu::Error) -> Status {
    match error {
        wgpu::Error::OutOfMemory { .. } => {
            status!(ResourceExhausted, "the GPU is out of memory: use a smaller batch, or the CPU")
        }
        error => {
            let text = error.to_string();
            status!(Internal, "wgpu failed: {}", Vec::from_iter(text.split_whitespace()).join(" "))
        }
    }
}

/// Something that a run should do seldom.
#[derive(Clone, Copy)]
pub enum Event {
    Upload,
    Download,
    Dispatch,
    Submission,
    Wait,
    Allocation,
    Compilation,
}

const EVENTS: [&str; 7] =
    ["uploads", "downloads", "dispatches", "submissions", "waits", "allocations", "compilations"];

/// How often each [`Event`] has happened, for the log.
#[derive(Default)]
pub struct Tally([AtomicUsize; EVENTS.len()]);

impl Tally {
    pub fn count(&self, event: Event) {
        self.0[event as usize].fetch_add(1, Relaxed);
    }

    /// The counts as one line. They start again from zero.
    pub fn take(&self) -> String {
        let counts = EVENTS.iter().zip(&self.0);
        let counts = counts.map(|(name, count)| format!(" {name}={}", count.swap(0, Relaxed)));
        format!("gpu run:{}", counts.collect::<String>())
    }
}
