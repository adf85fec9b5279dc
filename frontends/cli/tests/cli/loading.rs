//! Libraries that load, and libraries that are refused with nothing left behind.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;
use tenon_runtime::{Model, Options, Runtime};
use {tenon_cpu as _, tenon_data as _, tenon_local as _, tenon_ops as _, tenon_optimizers as _};

use crate::builds::{Abi, against, example, faulty, not_a_plugin};
use crate::command::{Desk, assert_mentions, checkout, read_npy};
use crate::graphs::{float, node, placeholder};

/// Uses the op, the device, the pass and the filesystem of `plugin.so`.
fn uses_every_kind(desk: &Desk) {
    let x = placeholder("x", "FLOAT", &[-1]);
    let nodes = [x, node("twice", "Twice", &["x"], ""), float("sum", "AddV2", &["twice", "x"])];
    desk.write("graph.pbtxt", nodes.concat() + &float("y", "Relu", &["sum"]));
    let line = "run graph.pbtxt --plugin plugin.so --device faulty --input x=[-1,2] --json";
    let ran = desk.tenon(&format!("{line} --output y --output sum=faulty://sum.npy"));
    assert_eq!(ran.stderr, "");
    assert_eq!(ran.values("y"), json!([0.0, 6.0]));
}

#[test]
fn a_plugin_for_an_older_minor_version_works() {
    let desk = Desk::new().with_library("plugin.so", &against(Abi::Older));
    uses_every_kind(&desk);
    for kind in ["device", "filesystem"] {
        desk.tenon_with("plugin check plugin.so --only", &[kind]).prints(&[kind, " 0 failed"]);
    }
}

#[test]
fn a_plugin_for_a_newer_minor_version_works() {
    let desk = Desk::new().with_library("plugin.so", &against(Abi::Newer));
    uses_every_kind(&desk);
    let version = format!("tenon-abi {}.{}", tenon_abi::VERSION.0, tenon_abi::VERSION.1 + 1);
    // The host lacks the method that the plugin calls, so its default answers.
    desk.tenon("plugins newer --plugin plugin.so").prints(&[&version, "an older host"]);
}

/// `broken/plugin.so` is an error when it is named. On the search path it is skipped, and nothing
/// of it stays.
#[track_caller]
fn is_refused_whole(desk: Desk, says: &[&str]) {
    desk.tenon("run digits --input digit.npy --plugin broken/plugin.so").is_refused(says);
    let clean = desk.tenon("plugins --json").json();
    let desk = desk.with_variable("TENON_PLUGIN_PATH", "broken");
    let warning = desk.reads_the_digit("digits", "").stderr;
    assert_eq!(warning.lines().count(), 1, "{warning}");
    assert_mentions(&warning, &[&["warning", "plugin.so"], says].concat());
    desk.tenon("plugins").prints(&[&["skipped broken/plugin.so"], says].concat());
    assert_eq!(desk.tenon("plugins --json").json()["plugins"], clean["plugins"]);

    desk.write("graph.pbtxt", placeholder("x", "FLOAT", &[]) + &node("y", "Twice", &["x"], ""));
    for (line, lacks) in [
        ("run graph.pbtxt --input 1", "Twice"),
        ("run faulty://model", "faulty"),
        ("run digits --input digit.npy --device faulty", "FAULTY"),
        ("run digits --input digit.npy --optimizers +meddle", "meddle"),
        ("plugins --set faulty.fault=x", "faulty.fault"),
    ] {
        let ran = desk.tenon(line);
        assert_eq!(ran.status, Some(1), "{line}");
        assert_mentions(ran.stderr.lines().last().unwrap(), &["error", lacks]);
    }
}

#[test]
fn files_that_are_not_plugins_for_this_machine() {
    let sound = fs::read(faulty()).unwrap();
    // An ELF header names its machine at byte 18. This one is RISC-V.
    let foreign = [&sound[..18], &[243, 0], &sound[20..]].concat();
    let files: [(&[u8], &str); 6] = [
        (b"just some text, and no library at all", "not a shared library"),
        (b"", "not a shared library"),
        (&fs::read(not_a_plugin()).unwrap(), "not a Tenon plugin"),
        (&sound[..sound.len() / 2], "truncated"),
        (&sound[..100], "truncated"),
        (&foreign, "another architecture"),
    ];
    for (bytes, says) in files {
        let desk = Desk::new();
        desk.write("broken/plugin.so", bytes);
        is_refused_whole(desk, &[says]);
    }
}

#[test]
fn another_major_version() {
    let desk = Desk::new().with_library("broken/plugin.so", &against(Abi::NextMajor));
    is_refused_whole(desk, &[&format!("built for tenon-abi {}", tenon_abi::VERSION.0 + 1)]);
}

#[test]
fn a_changed_layout() {
    let desk = Desk::new().with_library("broken/plugin.so", &against(Abi::Altered));
    is_refused_whole(desk, &["layout of FileSystem::stat", "rebuild"]);
}

#[test]
fn faults_in_registration() {
    let faults: [(&str, &[&str]); 5] = [
        ("invalid-scheme", &["not_a_scheme"]),
        ("taken-scheme", &["faulty", "ram"]),
        ("taken-device", &["faulty", "CPU", "cpu"]),
        ("taken-op", &["faulty", "Relu", "ops"]),
        ("register-panics", &["panicked", "planted: register-panics"]),
    ];
    for (fault, says) in faults {
        let desk = Desk::new().with_library("broken/plugin.so", &faulty());
        is_refused_whole(desk.with_variable("TENON_FAULT", fault), says);
    }
}

#[test]
fn plugins_load_while_other_threads_run_models() {
    let libraries = [faulty(), example("sim"), example("lora"), example("zip"), not_a_plugin()];
    let runtime = Runtime::new().unwrap();
    let load =
        || Model::load(&runtime, &checkout("examples/digits/saved_model"), &Options::default());
    let inputs = [("image", read_npy(checkout("examples/digits/digit.npy")))];
    let (shared, is_loading) = (load().unwrap(), AtomicBool::new(true));
    let (want, started) = (shared.run(&inputs).unwrap(), std::sync::Barrier::new(4));
    let loaded = std::thread::scope(|scope| {
        // Two threads run one plan, and the third keeps making new ones from the registries.
        for reloads in [false, false, true] {
            let (shared, want, inputs, load) = (&shared, &want, &inputs, &load);
            let (started, is_loading) = (&started, &is_loading);
            scope.spawn(move || {
                started.wait();
                while is_loading.load(Relaxed) {
                    let fresh = reloads.then(|| load().unwrap());
                    assert_eq!(fresh.as_ref().unwrap_or(shared).run(inputs).unwrap(), *want);
                }
            });
        }
        started.wait();
        let loaded = libraries.map(|library| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            runtime.load_plugin(library).is_ok()
        });
        is_loading.store(false, Relaxed);
        loaded
    });
    assert_eq!(loaded, [true, true, true, true, false]);
    assert!(runtime.op("Twice").is_some());
}
