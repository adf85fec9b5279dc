//! What one check found.

use std::fmt;

/// How one check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The plugin did what the contract asks.
    Passed,
    /// Nothing was shown either way, for this reason.
    NotSupported(String),
    /// The plugin broke the contract in this way.
    Failed(String),
}

/// One check and its outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, such as `filesystem ram`.
    pub subject: String,
    /// What it should do, such as `stat of an absent path is NotFound`.
    pub check: String,
    /// What it did.
    pub outcome: Outcome,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, check, outcome } = self;
        match outcome {
            Outcome::Passed => write!(f, "passed         {subject}: {check}"),
            Outcome::NotSupported(why) => write!(f, "not supported  {subject}: {check}: {why}"),
            Outcome::Failed(why) => write!(f, "FAILED         {subject}: {check}: {why}"),
        }
    }
}
