//! What lasts from run to run.

use std::sync::Arc;

use dashmap::DashMap;
use tenon_abi::{FileSystem, Object};

use crate::memory::Budget;
use crate::threads::ThreadPool;
use crate::variables::Variable;

/// What the kernels of one session share.
pub struct State {
    pub resources: DashMap<String, Object>,
    pub files: Arc<dyn FileSystem>,
    pub budget: Arc<Budget>,
    /// In place of the runtime's.
    pub pool: Option<ThreadPool>,
}

impl State {
    pub fn new(files: Arc<dyn FileSystem>, max_memory: Option<usize>) -> Self {
        Self::within(files, Arc::new(Budget::new(max_memory)))
    }

    /// An empty state with the same files, whose tensors count against the same limit.
    pub fn sibling(&self) -> Self {
        Self::within(self.files.clone(), self.budget.clone())
    }

    fn within(files: Arc<dyn FileSystem>, budget: Arc<Budget>) -> Self {
        Self { resources: DashMap::new(), files, budget, pool: None }
    }

    /// The variable with this [`key`](Variable::key), if a run has made it.
    pub fn variable(&self, key: &str) -> Option<Variable> {
        self.resources.get(key)?.get::<Variable>().ok().cloned()
    }
}
