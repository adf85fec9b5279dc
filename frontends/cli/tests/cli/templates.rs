//! `plugin new`, and the guides, which quote the templates and the examples.

use std::fs;
use std::path::Path;

use crate::builds::{build, cargo};
use crate::command::{Desk, Ran, assert_mentions, checkout};

fn words_of(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Goes as a vendor would, from nothing to an installed plugin.
fn from_new_to_installed(kind: &str, provides: &str, shows: &[&str], least_passed: u64) {
    let (desk, name) = (Desk::new(), format!("acme-{kind}"));
    desk.tenon_with(&format!("plugin new {kind} {name} --abi-path"), &[&checkout("")]).succeeds();
    assert_mentions(&cargo("test", &desk.path(&name)), &["1 passed"]);
    let library = build(&name, &desk.path(&name));
    let desk = desk.with_library("plugin.so", &library);
    let report = desk.tenon("plugin check plugin.so --json").json();
    assert!(report["passed"].as_u64() >= Some(least_passed), "{report}");
    desk.tenon("plugin install plugin.so").succeeds();
    let readme = fs::read_to_string(desk.path(&name).join("README.md")).unwrap();
    let trial = readme.lines().find_map(|line| line.split_once(" --plugin ")).unwrap().0;
    let words = Vec::from_iter(trial.split(' ').skip(1).map(|word| word.trim_matches('\'')));
    let mut command = desk.command(&words);
    command.current_dir(desk.path(&name));
    let printed = Ran::of(command).succeeds().stdout;
    assert_mentions(&words_of(&printed), shows);
    desk.tenon(&format!("plugins {name}")).prints(&[provides]);
    desk.reads_the_digit("digits", if kind == "device" { "--device acme_device" } else { "" });
}

#[test]
fn a_new_device() {
    from_new_to_installed("device", "ACME_DEVICE:0", &["acme-device", "[0.0, 2.0]"], 13);
}

#[test]
fn a_new_op() {
    from_new_to_installed("op", "AcmeOp", &["[3.0, 7.0]"], 10);
}

#[test]
fn a_new_optimizer() {
    from_new_to_installed("optimizer", "acme-optimizer", &["acme-optimizer 6 5 1"], 4);
}

#[test]
fn a_new_filesystem() {
    from_new_to_installed("filesystem", "acme-filesystem://", &[], 90);
}

#[test]
fn the_contract_can_come_from_git() {
    let desk = Desk::new();
    desk.tenon("plugin new op quoted --abi-git https://example.com/a\"b.git").succeeds();
    let manifest = fs::read_to_string(desk.path("quoted/Cargo.toml")).unwrap();
    assert_mentions(&manifest, &[r#"tenon-abi = { git = "https://example.com/a\"b.git" }"#]);
}

#[test]
fn what_would_not_build_or_load_is_not_written() {
    let desk = Desk::new();
    desk.tenon("plugin new op digits").is_refused(&["not an empty folder"]);
    desk.tenon("plugin new op 3d").is_refused(&["cannot name a plugin"]);
    desk.tenon("plugin new op relu").is_refused(&["ops", "Relu"]);
    desk.tenon("plugin new filesystem gs").is_refused(&["gcs", "gs"]);
    desk.tenon("plugin new op mine --abi-path digits").is_refused(&["does not hold tenon-abi"]);
    assert!(!desk.path("mine").exists());
}

/// Each block of Rust follows a link to the file that it quotes, which other tests compile.
#[test]
fn the_guides_quote_code_that_is_compiled() {
    let folder = checkout("docs/plugins");
    let mut quoting = 0;
    for guide in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        let (text, mut start) = (fs::read_to_string(&guide).unwrap(), 0);
        quoting += usize::from(text.contains("```rust\n"));
        while let Some(offset) = text[start..].find("```rust\n") {
            start += offset + "```rust\n".len();
            let block = text[start..].split("```").next().unwrap();
            let link = &text[..text[..start].rfind(".rs)").unwrap() + ".rs".len()];
            let file = Path::new(&folder).join(link.rsplit('(').next().unwrap());
            let source = words_of(&fs::read_to_string(&file).unwrap());
            assert!(source.contains(&words_of(block)), "{guide:?} misquotes {file:?}:\n{block}");
        }
    }
    assert!(quoting >= 4);
}
