//! `plugin install`, `plugin remove`, discovery and `plugins`.

use std::fs;

use serde_json::json;

use crate::builds::{Abi, against, built_in, example, faulty};
use crate::command::Desk;

#[test]
fn an_installed_plugin_is_found_until_it_is_removed() {
    let desk = Desk::new().with_library("download.bin", &example("sim"));
    desk.tenon("plugins sim").is_refused(&["\"sim\"", "cpu"]);
    for _ in 0..2 {
        desk.tenon("plugin install download.bin").prints(&[".local/share/tenon/plugins"]);
    }
    assert_eq!(desk.reads_the_digit("digits", "--device sim").stderr, "");
    desk.tenon("plugins").prints(&["device SIM", "libtenon_sim", "SIM:0   a simulated"]);
    desk.tenon("plugins sim").prints(&["SIM:1", "256 MiB", "sim.devices=2", "Conv2D", "float32"]);
    let listed = desk.tenon("plugins sim --json --set sim.devices=3").json();
    assert_eq!(listed["settings"]["sim.devices"]["value"], 3);
    assert_eq!(listed["device_types"], json!(["SIM"]));

    desk.tenon("plugin remove sim").succeeds();
    desk.tenon("plugins sim").is_refused(&["\"sim\""]);
    desk.tenon("plugin remove sim").is_refused(&["not installed"]);
}

#[test]
fn what_would_not_work_is_not_installed() {
    let desk = Desk::new().with_library("cpu.so", &built_in("cpu"));
    let desk = desk.with_library("one.so", &faulty()).with_library("two.so", &against(Abi::Older));
    desk.tenon("plugin install digit.npy").is_refused(&["not a shared library"]);
    desk.tenon("plugin install cpu.so").is_refused(&["linked in", "--without-plugin cpu"]);
    desk.tenon("plugin remove cpu").is_refused(&["linked in"]);
    desk.tenon("plugin remove ../../../../digit.npy").is_refused(&["not installed"]);
    desk.tenon("plugin install one.so").succeeds();
    desk.tenon("plugin install two.so").is_refused(&["Twice", "faulty", "older"]);
    assert_eq!(fs::read_dir(desk.path(".local/share/tenon/plugins")).unwrap().count(), 1);
}

#[test]
fn a_plugin_that_crashes_the_command_can_be_removed() {
    let desk = Desk::new().with_library("faulty.so", &faulty());
    desk.tenon("plugin install faulty.so").succeeds();
    let desk = desk.with_variable("TENON_FAULT", "register-aborts");
    desk.tenon("plugin remove faulty").succeeds();
    desk.tenon("plugins").succeeds();
}

#[test]
fn plugins_are_found_beside_the_program() {
    let desk = Desk::new().with_library("lib/tenon/plugins/any.so", &example("sim"));
    fs::create_dir(desk.path("bin")).unwrap();
    // Another process makes the copy: a file that this one has open for writing cannot be run.
    let mut copy = std::process::Command::new("cp");
    assert!(
        copy.arg(env!("CARGO_BIN_EXE_tenon")).arg(desk.path("bin")).status().unwrap().success()
    );
    let mut command = std::process::Command::new(desk.path("bin/tenon"));
    assert!(command.args(["plugins", "sim"]).env_clear().output().unwrap().status.success());
}

#[test]
fn the_working_folder_and_a_models_folder_are_not_searched() {
    let desk =
        Desk::new().with_library("a.so", &example("sim")).with_variable("TENON_PLUGIN_PATH", ":");
    let desk = desk.with_library("digits/b.so", &example("sim"));
    desk.tenon("run digits --input digit.npy --device sim").is_refused(&["SIM"]);
}

#[test]
fn a_copy_of_a_linked_plugin_is_passed_over_unless_that_is_left_out() {
    let desk = Desk::new().with_library("path/ram.so", &built_in("ram"));
    let desk = desk.with_variable("TENON_PLUGIN_PATH", "path");
    assert_eq!(desk.tenon("plugins ram").prints(&["linked in"]).stderr, "");
    desk.tenon("plugins ram --without-plugin ram").prints(&["libtenon_ram"]);
}
