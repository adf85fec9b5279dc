//! Gives `tenon-cpu-math` its instruction set, the host's threads and scratch memory.

use std::cell::Cell;

use tenon_abi::{Context, FromAttr, Registrar, Result, Status, status};
use tenon_cpu_math::{Cpu, Isa, OutOfMemory, Scratch, Threads};

/// A thread keeps at most this much scratch between kernels.
const KEPT_SCRATCH_BYTES: usize = 256 << 20;

thread_local! {
    /// Every kernel that a thread calls reuses the same memory, which therefore stays in cache.
    static SCRATCH: Cell<Scratch> = Cell::default();
}

/// The instruction set that a kernel was prepared for.
#[derive(Clone, Copy)]
pub struct Backend(pub Isa);

impl Backend {
    pub fn declare_settings(registrar: &mut Registrar) {
        registrar.setting(
            "isa",
            "The vector instructions to use: auto, avx512, avx2, neon or portable",
            "auto",
        );
        registrar.setting(
            "winograd",
            "Whether 3x3 convolutions may use Winograd's algorithm",
            true,
        );
    }

    /// What the setting `cpu.isa` asks for.
    pub fn of(context: &dyn Context) -> Result<Self> {
        let name: String = setting(context, "cpu.isa")?;
        Isa::available().find(|isa| name == "auto" || name == isa.name()).map(Backend).ok_or_else(
            || {
                let names = Isa::available().map(Isa::name).collect::<Vec<_>>().join(", ");
                status!(
                    InvalidArgument,
                    "cpu.isa is {name:?}, but this processor can run auto, {names}"
                )
            },
        )
    }

    /// Runs `work` on the context's threads.
    pub fn run<T>(
        self,
        context: &dyn Context,
        work: impl FnOnce(&mut Cpu) -> Result<T, OutOfMemory>,
    ) -> Result<T> {
        let pool = Pool { context, threads: context.threads(), failure: Cell::new(None) };
        let mut scratch = SCRATCH.take();
        let result = work(&mut Cpu::new(self.0, &pool, &mut scratch));
        if scratch.bytes() <= KEPT_SCRATCH_BYTES {
            SCRATCH.set(scratch);
        }
        match pool.failure.take() {
            Some(failure) => Err(failure),
            None => result.map_err(|error| status!(ResourceExhausted, "{error}")),
        }
    }
}

pub fn setting<T: FromAttr>(context: &dyn Context, name: &str) -> Result<T> {
    T::from_attr(&context.host().setting(name)?)
        .ok_or_else(|| status!(Internal, "{name} has the wrong type"))
}

struct Pool<'a> {
    context: &'a dyn Context,
    threads: usize,
    failure: Cell<Option<Status>>,
}

// SAFETY: `Context::run_tasks` and `Task::run` make the same promises as `Threads`. If the host
// gives up on some tasks, only stale numbers are left behind, and the kernel fails.
unsafe impl Threads for Pool<'_> {
    fn threads(&self) -> usize {
        self.threads
    }

    fn parallel_for(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        if let Err(failure) = self.context.parallel_for(tasks, work) {
            self.failure.set(Some(failure));
        }
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.context.check_room(bytes).map_err(|failure| self.failure.set(Some(failure))).is_ok()
    }
}
