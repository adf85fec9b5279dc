//! What a child process tells its parent: a line before and after each check.

use std::io::{self, Write};

use crate::finding::Outcome;

/// Starts the child's lines, which tells them from whatever a plugin prints.
pub const MARK: &str = "tenon-conformance\t";

pub struct Journal {
    /// How many checks earlier children have been through.
    pub to_skip: usize,
}

impl Journal {
    /// Announces a check, unless an earlier child has been through it.
    pub fn begin(&mut self, subject: &str, check: &str) -> bool {
        let is_new = self.to_skip == 0;
        self.to_skip = self.to_skip.saturating_sub(1);
        if is_new {
            tell(&["begin", subject, check]);
        }
        is_new
    }

    pub fn end(&self, outcome: &Outcome) {
        match outcome {
            Outcome::Passed => tell(&["passed"]),
            Outcome::NotSupported(why) => tell(&["not supported", why]),
            Outcome::Failed(why) => tell(&["failed", why]),
        }
    }
}

pub fn tell(fields: &[&str]) {
    let fields: Vec<String> = fields.iter().map(|x| x.replace(char::is_control, " ")).collect();
    let line = format!("\n{MARK}{}\n", fields.join("\t"));
    if io::stdout().write_all(line.as_bytes()).is_err() {
        // The parent is gone.
        std::process::exit(1);
    }
}
