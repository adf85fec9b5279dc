//! What a variable's handle refers to.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tenon_abi::{DType, Node, Object, Result, Tensor, Update, bail, ensure};

use crate::lock;

#[derive(Clone)]
pub struct Variable(Arc<Shared>);

struct Shared {
    name: String,
    dtype: DType,
    value: Mutex<Tensor>,
    /// Counts updates, so that a plan that folded the value notices a change.
    version: AtomicU64,
    /// The thread that is changing the value, or 0.
    updater: AtomicUsize,
}

impl Variable {
    /// The `shared_name` with which TensorFlow asks for a new variable in every run.
    pub const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

    pub fn new(name: &str, dtype: DType) -> Self {
        let (value, version, updater) = Default::default();
        Self(Arc::new(Shared { name: name.to_owned(), dtype, value, version, updater }))
    }

    /// The resource name of the variable that a `VarHandleOp` refers to, unless it is anonymous.
    pub fn key(node: &Node) -> Option<String> {
        let container: String = node.attr("container").unwrap_or_default();
        let name: String = node.attr("shared_name").unwrap_or_default();
        let name = if name.is_empty() { node.name() } else { &name };
        (name != Self::ANONYMOUS).then(|| format!("variable:{container}:{name}"))
    }

    pub fn behind(handle: &Tensor) -> Result<&Self> {
        handle.item::<Object>()?.get()
    }

    pub fn version(&self) -> u64 {
        self.0.version.load(Ordering::Acquire)
    }

    pub fn read(&self) -> Result<Tensor> {
        self.check_not_updating()?;
        let value = lock(&self.0.value).clone();
        if value.dtype() == DType::INVALID {
            bail!(
                FailedPrecondition,
                "the variable {:?} has no value: run its initializer, or load a SavedModel or a \
                 frozen graph, which hold their weights",
                self.0.name
            );
        }
        Ok(value)
    }

    /// An op that is given one variable twice would otherwise wait for itself.
    fn check_not_updating(&self) -> Result<()> {
        let is_free = self.0.updater.load(Ordering::Relaxed) != this_thread();
        ensure!(is_free, "the variable {:?} is given twice to an op that changes it", self.0.name);
        Ok(())
    }

    pub fn update(&self, update: &mut dyn Update) -> Result<()> {
        self.check_not_updating()?;
        let Shared { name, dtype, value, version, updater } = &*self.0;
        let mut value = lock(value);
        version.fetch_add(1, Ordering::AcqRel);
        updater.store(this_thread(), Ordering::Relaxed);
        let outcome = update.apply(&mut value);
        updater.store(0, Ordering::Relaxed);
        let given = value.dtype();
        if given != *dtype {
            *value = Tensor::default();
        }
        outcome?;
        let fits = given == *dtype || given == DType::INVALID;
        ensure!(fits, "the variable {name:?} holds {dtype}, but was given {given}");
        Ok(())
    }
}

/// A number, never 0, that no other living thread has.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}
