//! Runs a suite in a child process, so that a crash or a hang is a finding.
//!
//! The child is this program, started again so that it reaches the same call. It writes a line
//! before and after each check. If it dies between the two, another child takes up the next check.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, io, thread};

use crate::journal::{Journal, MARK, tell};
use crate::{Finding, Outcome, Report};

/// In a child: which of its thread's suites to run, and how many checks are done already.
const VARIABLE: &str = "TENON_CONFORMANCE_CHILD";
/// A plugin that keeps crashing has shown enough.
const MAX_CRASHES: usize = 10;

thread_local! {
    static SUITES_STARTED: Cell<usize> = const { Cell::new(0) };
}

/// Returns the suite's report; in the child, it ends the process instead.
pub fn isolate(patience: Duration, suite: impl FnOnce(&mut Report)) -> Report {
    let number = SUITES_STARTED.replace(SUITES_STARTED.get() + 1);
    let orders = env::var(VARIABLE).unwrap_or_default();
    if let Some(Ok(to_skip)) = orders.strip_prefix(&format!("{number},")).map(str::parse) {
        suite(&mut Report::with_journal(Journal { to_skip }));
        tell(&["done"]);
        std::process::exit(0);
    }
    let mut report = Report::default();
    for _ in 0..MAX_CRASHES {
        let mut running = None;
        let Err(why) = watch_child(number, patience, &mut report, &mut running) else {
            return report;
        };
        // The first check loads the plugin, and every child must do that.
        let can_resume = running.is_some() && !report.findings().is_empty();
        let (subject, check) = running.unwrap_or(("the plugin".into(), "between checks".into()));
        report.add(Finding { subject, check, outcome: Outcome::Failed(why.to_string()) });
        if !can_resume {
            return report;
        }
    }
    let outcome = Outcome::Failed(format!("they were not run, after {MAX_CRASHES} crashes"));
    report.add(Finding { subject: "the plugin".into(), check: "any other checks".into(), outcome });
    report
}

fn this_program() -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    // The test harness names each thread after its test.
    match thread::current().name().filter(|&name| name != "main") {
        Some(test) => command.args([test, "--exact", "--nocapture", "--include-ignored"]),
        None => command.args(env::args_os().skip(1)),
    };
    Ok(command)
}

/// Adds one child's findings. `running` is left with the check that it did not finish.
fn watch_child(
    number: usize,
    patience: Duration,
    report: &mut Report,
    running: &mut Option<(String, String)>,
) -> io::Result<()> {
    let mut command = this_program()?;
    command.env(VARIABLE, format!("{number},{}", report.findings().len()));
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let (sender, lines) = mpsc::channel();
    let stdout = child.stdout.take().map(BufReader::new);
    thread::spawn(move || {
        let lines = stdout.into_iter().flat_map(|out| out.split(b'\n')).map_while(Result::ok);
        let ours =
            |line: Vec<u8>| Some(String::from_utf8(line).ok()?.strip_prefix(MARK)?.to_owned());
        lines.filter_map(ours).try_for_each(|line| sender.send(line))
    });
    let mut is_done = false;
    loop {
        let line = match lines.recv_timeout(patience) {
            Ok(line) => line,
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                child.kill().and_then(|()| child.wait())?;
                return Err(io::Error::other(format!("it hung: no answer in {patience:?}")));
            }
        };
        let outcome = match line.split('\t').collect::<Vec<_>>()[..] {
            ["begin", subject, check] => {
                *running = Some((subject.into(), check.into()));
                continue;
            }
            ["passed"] => Outcome::Passed,
            ["not supported", why] => Outcome::NotSupported(why.into()),
            ["failed", why] => Outcome::Failed(why.into()),
            _ => {
                is_done = line == "done";
                continue;
            }
        };
        if let Some((subject, check)) = running.take() {
            report.add(Finding { subject, check, outcome });
        }
    }
    match child.wait()? {
        status if status.success() && is_done => Ok(()),
        status => Err(io::Error::other(format!("it ended the process ({status})"))),
    }
}
