//! What the checks found.

use std::fmt;

use tenon_abi::{Code, Result};

use crate::finding::{Finding, Outcome};
use crate::journal::Journal;

/// The findings of a suite, in order.
#[derive(Default)]
pub struct Report {
    findings: Vec<Finding>,
    /// In a child process, the way to its parent.
    journal: Option<Journal>,
    /// Checks whose subject lacks this text are left out.
    only: String,
}

impl Report {
    pub(crate) fn with_journal(journal: Journal) -> Self {
        Self { journal: Some(journal), ..Self::default() }
    }

    pub(crate) fn keep_only(&mut self, subject: &str) {
        self.only = subject.to_lowercase();
    }

    /// Runs one check. `Ok` passes, [`Code::Unimplemented`] is "not supported", and any other
    /// error fails. No check may rely on an earlier one: after a crash, a new process goes on
    /// with the next.
    pub(crate) fn check(&mut self, subject: &str, check: &str, body: impl FnOnce() -> Result<()>) {
        if !subject.to_lowercase().contains(&self.only)
            || self.journal.as_mut().is_some_and(|journal| !journal.begin(subject, check))
        {
            return;
        }
        let outcome = match body() {
            Ok(()) => Outcome::Passed,
            Err(why) if why.code() == Code::Unimplemented => Outcome::NotSupported(why.to_string()),
            Err(why) => Outcome::Failed(why.to_string()),
        };
        self.journal.iter().for_each(|journal| journal.end(&outcome));
        self.add(Finding { subject: subject.into(), check: check.into(), outcome });
    }

    pub(crate) fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Every finding.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// How many checks passed.
    pub fn passed(&self) -> usize {
        self.count(|outcome| *outcome == Outcome::Passed)
    }

    /// How many checks did not apply.
    pub fn not_supported(&self) -> usize {
        self.count(|outcome| matches!(outcome, Outcome::NotSupported(_)))
    }

    /// How many checks failed.
    pub fn failed(&self) -> usize {
        self.count(|outcome| matches!(outcome, Outcome::Failed(_)))
    }

    /// The three counts, in one line.
    pub fn totals(&self) -> String {
        let (passed, unsupported, failed) = (self.passed(), self.not_supported(), self.failed());
        format!("{passed} passed, {unsupported} not supported, {failed} failed")
    }

    /// For a test: panics with the whole report if any check failed, or if none passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.failed() == 0 && self.passed() > 0, "\n{self}");
    }

    fn count(&self, wanted: impl Fn(&Outcome) -> bool) -> usize {
        self.findings.iter().filter(|finding| wanted(&finding.outcome)).count()
    }
}

/// The checks that did not pass, and the totals.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in self.findings.iter().filter(|finding| finding.outcome != Outcome::Passed) {
            writeln!(f, "{finding}")?;
        }
        f.write_str(&self.totals())
    }
}

impl FromIterator<Finding> for Report {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        Self { findings: findings.into_iter().collect(), ..Self::default() }
    }
}
