//! Contexts, and the choices that each thread has made about one.

use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use dashmap::DashMap;
use tenon_abi::Result;
use tenon_c_types::{StatusOut, TF_Buffer, catch, guard};
use tenon_runtime::eager::{Context, ContextOptions, Executor, Policy};
use tenon_runtime::{DeviceName, Session};

use super::custom::CustomDevices;
use super::functions::Callees;
use super::options::{PolicyNumber, TFE_ContextOptions};
use super::profile::Profile;
use crate::graph::{Config, TF_DeviceList};

pub struct TFE_Context {
    pub context: Context,
    pub config: Config,
    pub(super) callees: Callees,
    pub(super) custom_devices: CustomDevices,
    pub(super) profile: Profile,
    pub(super) soft_placement: AtomicBool,
    pub(super) log_placement: AtomicBool,
    defaults: Choices,
    threads: Arc<ByThread>,
    /// Whether `threads` has an entry, which spares most programs a look-up for each op.
    threads_differ: AtomicBool,
}

#[derive(Clone)]
pub struct Choices {
    pub policy: Policy,
    pub executor: Executor,
}

type ByThread = DashMap<ThreadId, Choices>;

/// Withdraws a thread's choices from a context when the thread ends.
struct Departure(Weak<ByThread>, ThreadId);

impl Drop for Departure {
    fn drop(&mut self) {
        self.0.upgrade().inspect(|threads| drop(threads.remove(&self.1)));
    }
}

thread_local! {
    static DEPARTURES: RefCell<Vec<Departure>> = const { RefCell::new(Vec::new()) };
}

impl TFE_Context {
    pub(super) fn new(options: &TFE_ContextOptions) -> Result<Self> {
        let (runtime, config) = (crate::runtime()?, options.config.clone());
        let mut functions = config.options(runtime)?;
        // A function may name any of the context's CPUs, of which a session knows only the first.
        functions.soft_placement = true;
        functions.device = config.preferred_device()?;
        let session = Session::new(runtime, Default::default(), &functions);
        let mut placement = ContextOptions::default();
        placement.cpus = config.cpus()?;
        placement.soft_placement = config.0.allow_soft_placement;
        let executor = match options.asynchronous {
            true => Executor::asynchronous(usize::MAX)?,
            false => Executor::synchronous(),
        };
        Ok(Self {
            context: Context::with_session(&session, &placement)?,
            callees: Callees::default(),
            custom_devices: CustomDevices::default(),
            profile: Profile::default(),
            soft_placement: config.0.allow_soft_placement.into(),
            log_placement: config.0.log_device_placement.into(),
            config,
            defaults: Choices { policy: options.policy, executor },
            threads: Arc::default(),
            threads_differ: AtomicBool::new(false),
        })
    }

    /// The calling thread's choices.
    pub(super) fn choices(&self) -> Choices {
        if self.threads_differ.load(Ordering::Relaxed)
            && let Some(own) = self.threads.get(&thread::current().id())
        {
            return own.clone();
        }
        self.defaults.clone()
    }

    pub(super) fn choose(&self, change: impl FnOnce(&mut Choices)) {
        self.threads_differ.store(true, Ordering::Relaxed);
        let thread = thread::current().id();
        if !self.threads.contains_key(&thread) {
            let _ = DEPARTURES.try_with(|departures| {
                let mut departures = departures.borrow_mut();
                departures.retain(|departure| departure.0.strong_count() > 0);
                departures.push(Departure(Arc::downgrade(&self.threads), thread));
            });
        }
        change(&mut self.threads.entry(thread).or_insert_with(|| self.defaults.clone()));
    }

    /// The default executor, and those of all threads.
    pub(super) fn executors(&self) -> Vec<Executor> {
        let chosen = self.threads.iter().map(|choices| choices.executor.clone());
        std::iter::once(self.defaults.executor.clone()).chain(chosen).collect()
    }

    /// Waits for the ops of every executor, and reports the first that failed.
    pub fn wait(&self) -> Result<()> {
        self.executors().iter().map(Executor::wait).fold(Ok(()), Result::and)
    }

    /// Finishes what may still call into C, while the context is whole.
    pub(super) fn wind_down(&self) {
        let _ = catch(|| {
            let finished = self.wait();
            self.custom_devices.clear();
            finished
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewContext(
    options: Option<&TFE_ContextOptions>,
    status: StatusOut,
) -> Option<Box<TFE_Context>> {
    guard(status, || Ok(Some(Box::new(TFE_Context::new(options.unwrap_or(&Default::default()))?))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_DeleteContext(context: Option<NonNull<TFE_Context>>) {
    let Some(context) = context else { return };
    // SAFETY: it came from `TFE_NewContext`. A custom device may use it while it is deleted, so it
    // becomes a box again only afterwards.
    unsafe {
        context.as_ref().wind_down();
        drop(Box::from_raw(context.as_ptr()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextListDevices(
    context: &TFE_Context,
    status: StatusOut,
) -> Option<Box<TF_DeviceList>> {
    guard(status, || {
        let mut list = TF_DeviceList::default();
        for device in [context.config.devices()?, context.context.remote_devices()].concat() {
            list.push(&context.context.full_name(&device), &device.device_type);
        }
        Ok(Some(Box::new(list)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_HostAddressSpace(context: &TFE_Context, buffer: &mut TF_Buffer) {
    let cpu = DeviceName::cpu();
    *buffer =
        TF_Buffer::owning(context.context.full_name(&cpu).replace(&cpu.to_string(), "").into());
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextClearCaches(context: &TFE_Context) {
    // Ops that are still queued would go on with the old kernels' random sequences.
    let _ = context.wait();
    context.context.clear_kernels();
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetThreadLocalDevicePlacementPolicy(
    context: &TFE_Context,
    policy: PolicyNumber,
) {
    context.choose(|choices| choices.policy = policy.policy());
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetDevicePlacementPolicy(context: &TFE_Context) -> PolicyNumber {
    PolicyNumber::of(context.choices().policy)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetSoftDevicePlacement(
    context: &TFE_Context,
    enable: u8,
    status: StatusOut,
) {
    context.soft_placement.store(enable != 0, Ordering::Relaxed);
    guard(status, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetLogDevicePlacement(
    context: &TFE_Context,
    enable: u8,
    status: StatusOut,
) {
    context.log_placement.store(enable != 0, Ordering::Relaxed);
    guard(status, || Ok(()))
}

// A step bounds the life of TensorFlow's stacks and tensor arrays. Tenon frees a resource with its
// last handle, so a step has nothing to do.

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextStartStep(_context: &TFE_Context) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextEndStep(_context: &TFE_Context) {}
