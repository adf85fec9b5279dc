//! `tenon plugin check`.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use tenon_abi::{Header, Result, bail, ensure};
use tenon_conformance::{Check, Finding, Outcome, Report};

use crate::host::Host;
use crate::limits::seconds;
use crate::table::table;
use crate::terminal::print;

/// More checks than this that were not supported are only counted, without `--verbose`.
const MAX_LISTED: usize = 12;

#[derive(Args)]
pub struct CheckArgs {
    /// The plugin's shared library, or the name of a plugin that is linked in
    #[arg(value_name = "PATH")]
    library: String,
    /// Where a filesystem may be written [default: SCHEME://tenon-check/]
    #[arg(long, value_name = "URI")]
    root: Vec<String>,
    /// Also try the passes on this SavedModel, with random inputs
    #[arg(long)]
    model: Vec<String>,
    /// Run only the checks whose subject holds this text, such as 'kernel Conv2D'
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Draw other cases
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// How long one check may take before it counts as hung
    #[arg(long, default_value = "60", value_name = "SECONDS", value_parser = seconds)]
    timeout: Duration,
    /// Print every finding as JSON
    #[arg(long)]
    json: bool,
}

impl CheckArgs {
    pub fn execute(&self, host: &Host) -> Result<()> {
        let library = &self.library;
        let is_linked = Header::linked().any(|header| header.name() == library);
        let check = match is_linked && !Path::new(library).is_file() {
            true => Check::linked(library),
            false => Check::library(library),
        };
        let check = check.runtime(host.builder()).seed(self.seed);
        let check = self.only.iter().fold(check, |check, subject| check.only(subject));
        let check = host.settings.iter().fold(check, |check, (name, value)| check.set(name, value));
        let check = self.root.iter().fold(check, |check, root| check.root(root));
        let check = self.model.iter().fold(check, |check, model| check.model(model));
        let report = check.timeout(self.timeout).run();

        // One that cannot even be loaded gets a line like any other refusal.
        if let ([Finding { outcome: Outcome::Failed(why), .. }], false) =
            (report.findings(), self.json)
        {
            bail!(InvalidArgument, "{why}");
        }
        print(if self.json { to_json(&report) } else { to_text(&report, host.verbose) })?;
        let (failed, all) = (report.failed(), report.findings().len());
        ensure!(
            failed > 0 || all > 1 || self.only.is_none(),
            "no check matches --only; see all with --verbose"
        );
        ensure!(failed == 0, "{library} failed {failed} of {all} checks");
        Ok(())
    }
}

fn to_json(report: &Report) -> String {
    let finding = |Finding { subject, check, outcome, .. }: &Finding| {
        let (outcome, why) = match outcome {
            Outcome::Passed => ("passed", None),
            Outcome::NotSupported(why) => ("not_supported", Some(why)),
            Outcome::Failed(why) => ("failed", Some(why)),
        };
        json!({ "subject": subject, "check": check, "outcome": outcome, "reason": why })
    };
    let totals = json!({
        "passed": report.passed(), "not_supported": report.not_supported(),
        "failed": report.failed(), "findings": Vec::from_iter(report.findings().iter().map(finding)),
    });
    totals.to_string()
}

fn to_text(report: &Report, verbose: bool) -> String {
    let is_listed = |finding: &&Finding| match finding.outcome {
        Outcome::Passed => verbose,
        Outcome::NotSupported(_) => verbose || report.not_supported() <= MAX_LISTED,
        Outcome::Failed(_) => true,
    };
    let mut lines: Vec<_> =
        report.findings().iter().filter(is_listed).map(|x| x.to_string()).collect();
    // A subject starts with its kind, and those of a kind are together.
    let kind = |finding: &Finding| finding.subject.split(' ').next().unwrap_or_default().to_owned();
    let kinds = report.findings().chunk_by(|a, b| kind(a) == kind(b)).map(|findings| {
        let part: Report = findings.iter().cloned().collect();
        let [passed, unsupported, failed] =
            [part.passed(), part.not_supported(), part.failed()].map(|count| count.to_string());
        [kind(&findings[0]), passed, unsupported, failed]
    });
    lines.extend(lines.first().map(|_| String::new()));
    lines.push(table(["", ">passed", ">not supported", ">failed"], kinds));
    lines.push(format!("\n{}", report.totals()));
    lines.join("\n")
}
