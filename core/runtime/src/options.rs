//! How a session runs.

use std::str::FromStr;
use std::time::Duration;

use tenon_abi::{PassDef, Result, Stage, Status, Toggle, ensure};

use crate::{Cluster, DeviceName};

/// How a model is loaded and run. Start from the default, and change the fields that matter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The tags of the MetaGraph to load. With none: the only one, or else the one tagged `serve`.
    pub tags: Vec<String>,
    /// Where nodes run unless the model asks for another device. The default is the CPU.
    pub device: DeviceName,
    /// Whether a node that its device cannot run goes to the CPU, which is the default. Shape
    /// arithmetic, assertions and the loading of weights always may.
    pub fallback: bool,
    /// Whether a node that asks for a device that is not there goes to [`device`](Self::device),
    /// which is the default.
    pub soft_placement: bool,
    /// Which graph passes run.
    pub passes: Passes,
    /// Files and folders that a loaded model may read, besides its own variables and assets.
    pub allow_read: Vec<String>,
    /// Files and folders that a loaded model may write.
    pub allow_write: Vec<String>,
    /// Whether a loaded model may touch any file, as in TensorFlow.
    pub trusted: bool,
    /// Whether an input must have its placeholder's declared shape, which is the default.
    pub check_shapes: bool,
    /// How many threads its kernels may use, if not as many as the runtime has.
    pub threads: Option<usize>,
    /// How long one run may take. It stops between two nodes, with `DeadlineExceeded`.
    pub timeout: Option<Duration>,
    /// How many bytes of host tensors the session's kernels may hold at once. The weights that
    /// are read from files do not count. One more is `ResourceExhausted`.
    pub max_memory: Option<usize>,
    /// Where to find the task of a [`device`](Self::device) that names one. Runs then go there
    /// whole, and the session's variables move there when a run first needs them.
    pub cluster: Option<Cluster>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tags: Vec::new(),
            device: DeviceName::cpu(),
            fallback: true,
            soft_placement: true,
            passes: Passes::default(),
            allow_read: Vec::new(),
            allow_write: Vec::new(),
            trusted: false,
            check_shapes: true,
            threads: None,
            timeout: None,
            max_memory: None,
            cluster: None,
        }
    }
}

/// The user's wishes about graph passes, which beat the plugins' recommendations.
///
/// It reads as a list such as `none`, `-layout` or `none,+constant_folding`.
#[derive(Clone, Debug, Default)]
pub struct Passes {
    none: bool,
    /// Whether nothing may be handed to a compiler.
    uncompiled: bool,
    wishes: Vec<(String, Toggle)>,
}

impl Passes {
    /// No pass but those that are then turned on.
    pub fn none() -> Self {
        Self { none: true, ..Self::default() }
    }

    /// Turns one pass on or off, or leaves it to the plugins.
    pub fn with(mut self, pass: &str, toggle: Toggle) -> Self {
        self.wishes.push((pass.to_owned(), toggle));
        self
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = &str> {
        self.wishes.iter().map(|(pass, _)| pass.as_str())
    }

    pub(crate) fn uncompiled(self) -> Self {
        Self { uncompiled: true, ..self }
    }

    pub(crate) fn wish(&self, pass: &PassDef) -> Toggle {
        let is_clustering = pass.stage == Stage::Clustering;
        if self.uncompiled && is_clustering {
            return Toggle::Off;
        }
        let otherwise = if self.none && !is_clustering { Toggle::Off } else { Toggle::Default };
        let last = self.wishes.iter().rfind(|(name, _)| pass.name == *name);
        last.map_or(otherwise, |&(_, toggle)| toggle)
    }
}

impl FromStr for Passes {
    type Err = Status;
    fn from_str(text: &str) -> Result<Self> {
        text.split(',').map(str::trim).try_fold(Self::default(), |passes, word| {
            Ok(match word.split_at_checked(1) {
                Some(("+", pass)) => passes.with(pass, Toggle::On),
                Some(("-", pass)) => passes.with(pass, Toggle::Off),
                _ => {
                    ensure!(word == "none", "expected none, +PASS or -PASS, not {word:?}");
                    Self::none()
                }
            })
        })
    }
}
