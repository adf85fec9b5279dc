//! How a session runs.

use std::str::FromStr;

use tenon_abi::{Result, Status, Toggle, ensure};

use crate::DeviceName;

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
        }
    }
}

/// The user's wishes about graph passes, which beat the plugins' recommendations.
///
/// It reads as a list such as `none`, `-layout` or `none,+constant_folding`.
#[derive(Clone, Debug, Default)]
pub struct Passes {
    none: bool,
    wishes: Vec<(String, Toggle)>,
}

impl Passes {
    /// No pass but those that are then turned on.
    pub fn none() -> Self {
        Self { none: true, wishes: Vec::new() }
    }

    /// Turns one pass on or off, or leaves it to the plugins.
    pub fn with(mut self, pass: &str, toggle: Toggle) -> Self {
        self.wishes.push((pass.to_owned(), toggle));
        self
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = &str> {
        self.wishes.iter().map(|(pass, _)| pass.as_str())
    }

    pub(crate) fn wish(&self, pass: &str) -> Toggle {
        let otherwise = if self.none { Toggle::Off } else { Toggle::Default };
        self.wishes.iter().rfind(|(name, _)| name == pass).map_or(otherwise, |&(_, toggle)| toggle)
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
