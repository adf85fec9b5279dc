//! `plugin check` passes sound plugins, and catches a planted bug of each kind.

use serde_json::Value;

use crate::builds::{built_in, faulty};
use crate::command::Desk;

/// The findings with an outcome, each as one line.
fn findings(report: &Value, outcome: &str) -> Vec<String> {
    let all = report["findings"].as_array().unwrap().iter().filter(|x| x["outcome"] == outcome);
    let line = |x: &Value| {
        ["subject", "check", "reason"].map(|key| x[key].as_str().unwrap_or("")).join(": ")
    };
    all.map(line).collect()
}

fn check_with(fault: &str, only: &str) -> Value {
    let desk = Desk::new().with_library("faulty.so", &faulty()).with_variable("TENON_FAULT", fault);
    let ran = desk.tenon_with("plugin check faulty.so --json --only", &[only]);
    assert_eq!(ran.status, Some(i32::from(!fault.is_empty())), "{fault}: {}", ran.stdout);
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn what_is_not_supported_is_counted_apart() {
    let report = check_with("", "");
    let unsupported = findings(&report, "not_supported");
    assert!(unsupported.iter().any(|line| line.contains("copies between buffers")));
    assert_eq!(report["not_supported"], unsupported.len());
    assert_eq!(report["passed"], findings(&report, "passed").len());
    for subject in ["device FAULTY", "op Twice", "kernel Relu", "optimizer meddle", "filesystem"] {
        assert!(findings(&report, "passed").iter().any(|line| line.starts_with(subject)));
    }
}

#[test]
fn planted_bugs_are_caught() {
    for (fault, subject, says) in [
        ("copies-whole-words", "device FAULTY", "keep their own bytes"),
        ("never-runs-out", "device FAULTY", "claims to have allocated"),
        ("drops-remainder", "kernel Relu", "odd sizes"),
        ("loses-nan", "kernel Relu", "is 0, not NaN"),
        ("device-overrun", "kernel Relu", "guard bytes"),
        ("spoils-input", "kernel Relu", "changed input 0"),
        ("host-overrun", "kernel Twice", "guard bytes"),
        ("unwritten", "kernel Twice", "element 0"),
        ("no-output", "kernel Twice", "did not set output 0"),
        ("compute-panics", "kernel Twice", "panicked"),
        ("shape-reversed", "op Twice", "it says"),
        ("pass-subtracts", "optimizer meddle", "keeps results"),
        ("pass-drops-assertion", "optimizer meddle", "assertion is false"),
        ("pass-edits-preserved", "optimizer meddle", "preserved nodes"),
        ("wrong-size", "filesystem faulty", "stat"),
    ] {
        let failures = findings(&check_with(fault, subject), "failed");
        let is_it = |line: &String| line.starts_with(subject) && line.contains(says);
        assert!(failures.iter().any(is_it), "{fault}: {failures:#?}");
    }
}

#[test]
fn a_crash_is_a_finding_and_the_other_checks_still_run() {
    let (sound, report) = (check_with("", "Relu"), check_with("aborts-on-empty", "Relu"));
    let [failure] = &findings(&report, "failed")[..] else { panic!("{report}") };
    assert!(failure.contains("empty inputs") && failure.contains("SIGABRT"), "{failure}");
    assert_eq!(findings(&report, "passed").len() + 1, findings(&sound, "passed").len());

    let [failure] = &findings(&check_with("register-aborts", ""), "failed")[..] else { panic!() };
    assert!(failure.contains("loads and registers") && failure.contains("SIGABRT"), "{failure}");
}

#[test]
fn what_cannot_be_loaded_is_refused_in_one_line() {
    Desk::new().tenon("plugin check digit.npy").is_refused(&["not a shared library"]);
}

#[track_caller]
fn passes(name: &str) {
    let desk = Desk::new().with_library("plugin.so", &built_in(name));
    let ran = desk.tenon("plugin check plugin.so --json --timeout 600");
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(findings(&report, "failed"), [""; 0]);
    assert!(report["passed"].as_u64() > Some(20), "{name}");
}

/// The plugins that need a server are checked by their own tests, which start one. `cpu` and `ops`
/// take minutes without optimization, so `.ci/plugins` checks their release builds.
macro_rules! built_in_plugins {
    ($($name:ident),*) => {
        mod built_in_plugin_passes {$(
            #[test]
            fn $name() {
                super::passes(stringify!($name));
            }
        )*}
    };
}

built_in_plugins!(data, optimizers, local, ram);
