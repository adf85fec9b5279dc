//! The choices that one thread has made about a context.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Arc;

use tenon_abi::Result;

use super::place::Place;
use super::{Context, Executor, Policy};

thread_local! {
    /// In the order in which they were made.
    static CHOICES: RefCell<Vec<(u64, Context, Choice)>> = const { RefCell::new(Vec::new()) };
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

enum Choice {
    Device(Arc<Place>),
    Policy(Policy),
    Executor(Executor),
}

/// Keeps a choice in force on this thread until it is dropped.
#[must_use = "the choice ends when this is dropped"]
pub struct Scope(u64, PhantomData<*const ()>);

impl Drop for Scope {
    fn drop(&mut self) {
        let _ = CHOICES.try_with(|choices| {
            let position = choices.borrow().iter().rposition(|(id, ..)| *id == self.0);
            let ended = position.map(|position| choices.borrow_mut().remove(position));
            // Later ops must see what these did. A failure stays for the executor's next wait.
            if let Some((.., Choice::Executor(executor))) = ended {
                let _ = executor.wait();
            }
        });
    }
}

/// The latest choice of each kind.
#[derive(Default)]
pub(super) struct Choices {
    pub device: Option<Arc<Place>>,
    pub policy: Option<Policy>,
    pub executor: Option<Executor>,
    pub soft_placement: Option<bool>,
}

impl Context {
    /// Runs this thread's ops on a device, unless their nodes name another.
    pub fn use_device(&self, name: &str) -> Result<Scope> {
        Ok(self.choose(Choice::Device(self.place_softly(name)?)))
    }

    /// Sets this thread's placement policy.
    pub fn use_policy(&self, policy: Policy) -> Scope {
        self.choose(Choice::Policy(policy))
    }

    /// Sends this thread's ops to an executor. Dropping the scope waits for them.
    pub fn use_executor(&self, executor: &Executor) -> Scope {
        self.choose(Choice::Executor(executor.clone()))
    }

    fn choose(&self, choice: Choice) -> Scope {
        let id = COUNT.replace(COUNT.get() + 1);
        CHOICES.with_borrow_mut(|choices| choices.push((id, self.clone(), choice)));
        Scope(id, PhantomData)
    }

    pub(super) fn choices(&self) -> Choices {
        let mut latest = Choices::default();
        CHOICES.with_borrow(|choices| {
            for (.., choice) in choices.iter().filter(|(_, context, _)| context.is(self)) {
                match choice {
                    Choice::Device(place) => latest.device = Some(place.clone()),
                    Choice::Policy(policy) => latest.policy = Some(*policy),
                    Choice::Executor(executor) => latest.executor = Some(executor.clone()),
                }
            }
        });
        latest
    }
}
