//! `plugin new`, and the guides, which quote the templates and the examples.

use std::fs;
use std::path::Path;

use crate::builds::{build, cargo};
use crate::command::{Desk, assert_mentions, checkout};

/// Goes as a vendor would, from nothing to an installed plugin.
fn from_new_to_installed(kind: &str, provides: &str, least_passed: u64) {
    let (desk, name) = (Desk::new(), format!("acme-{kind}"));
    desk.tenon_with(&format!("plugin new {kind} {name} --abi-path"), &[&checkout("")]).succeeds();
    assert_mentions(&cargo("test", &desk.path(&name)), &["1 passed"]);
    let library = build(&name, &desk.path(&name));
    let desk = desk.with_library("plugin.so", &library);
    let report = desk.tenon("plugin check plugin.so --json").json();
    assert!(report["passed"].as_u64() >= Some(least_passed), "{report}");
    desk.tenon("plugin install plugin.so").succeeds();
    desk.tenon(&format!("plugins {name}")).prints(&[provides]);
    desk.reads_the_digit("digits", if kind == "device" { "--device acme_device" } else { "" });
}

#[test]
fn a_new_device() {
    from_new_to_installed("device", "ACME_DEVICE:0", 13);
}

#[test]
fn a_new_op() {
    from_new_to_installed("op", "AcmeOp", 10);
}

#[test]
fn a_new_optimizer() {
    from_new_to_installed("optimizer", "acme-optimizer", 4);
}

#[test]
fn a_new_filesystem() {
    from_new_to_installed("filesystem", "acme-filesystem://", 90);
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
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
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
            let source = words(&fs::read_to_string(&file).unwrap());
            assert!(source.contains(&words(block)), "{guide:?} misquotes {file:?}:\n{block}");
        }
    }
    assert!(quoting >= 4);
}
