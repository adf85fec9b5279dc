//! Finds the last reader of each slot, which takes the value in place of sharing it.

use std::collections::{HashMap, HashSet};

use super::frames::ROOT;
use crate::session::plan::{Action, Slot, Source, Step};

#[derive(Default)]
pub struct Lifetimes {
    /// The frame that fills each slot. A loop inside it reads the slot many times, so never takes.
    homes: HashMap<Slot, usize>,
    /// The loops' frames, in the order in which their steps end.
    loops: Vec<usize>,
    read: HashSet<Slot>,
}

impl Lifetimes {
    pub fn set_home(&mut self, slot: Slot, frame: usize) {
        self.homes.insert(slot, frame);
    }

    pub fn add_loop(&mut self, frame: usize) {
        self.loops.push(frame);
    }

    pub fn is_read(&self, slot: Slot) -> bool {
        self.read.contains(&slot)
    }

    /// Marks last reads, and forgets the outputs that neither a step nor the caller reads.
    pub(super) fn resolve(&mut self, steps: &mut [Step], results: &[Slot]) {
        self.read.extend(results);
        self.walk_back(steps, ROOT);
    }

    fn walk_back(&mut self, steps: &mut [Step], frame: usize) {
        for step in steps.iter_mut().rev() {
            if let Action::Loop(inner) = &mut step.action {
                self.read.extend(inner.carries.iter().map(|&(staged, _)| staged));
                let id = self.loops.pop().unwrap_or(usize::MAX);
                self.walk_back(&mut inner.steps, id);
            }
            for output in &mut step.outputs {
                *output = output.filter(|slot| self.read.contains(slot));
            }
            for source in step.inputs.iter_mut().rev() {
                if let Source::Share(slot) = *source
                    && self.read.insert(slot)
                    && self.homes[&slot] == frame
                {
                    *source = Source::Take(slot);
                }
            }
        }
    }
}
