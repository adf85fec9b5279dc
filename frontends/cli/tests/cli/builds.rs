//! Builds plugins outside the workspace, all into one folder so that they share their dependencies.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use tenon_abi::VERSION;

use crate::command::{checkout, copy_tree, write};

const FAULTY: &str = include_str!("../fixtures/faulty.rs");

fn scratch(path: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins").join(path)
}

fn file_name(package: &str) -> String {
    format!("{DLL_PREFIX}{}{DLL_SUFFIX}", package.replace('-', "_"))
}

/// Runs Cargo on a crate, with the workspace's versions of its dependencies, and returns all that
/// it printed. A warning is a failure.
pub fn cargo(verb: &str, folder: &Path) -> String {
    fs::copy(checkout("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([verb, "--offline", "--color=never", "--target-dir"]).arg(scratch("target"));
    cargo.args(["--config=profile.dev.debug=false", "--config=profile.dev.incremental=false"]);
    let output = cargo.current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && !text.contains("warning"), "{text}");
    text
}

/// Builds the crate in `folder`, and returns its shared library.
pub fn build(package: &str, folder: &Path) -> PathBuf {
    cargo("build", folder);
    scratch("target/debug").join(file_name(package))
}

/// Writes and builds a crate, once for all tests.
fn once(package: &str, write_crate: impl FnOnce(&Path)) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let make = || {
        write_crate(&scratch(package));
        build(package, &scratch(package))
    };
    built.entry(package.to_owned()).or_insert_with(make).clone()
}

/// The shared library of a plugin that the command links, which Cargo builds along with it.
pub fn built_in(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(file_name(&format!("tenon-{name}")))
}

/// One of examples/plugins.
pub fn example(name: &str) -> PathBuf {
    once(&format!("tenon-{name}"), |folder| {
        let source = checkout(&format!("examples/plugins/{name}"));
        copy_tree(&Path::new(&source).join("src"), &folder.join("src"));
        let manifest = fs::read_to_string(format!("{source}/Cargo.toml")).unwrap();
        write(&folder.join("Cargo.toml"), manifest.replace("../../../", &checkout("")));
    })
}

fn write_library(folder: &Path, package: &str, abi: &Path, source: &str) {
    let manifest = format!(
        "[package]\nname = {package:?}\nversion = \"0.1.0\"\nedition = \"2024\"\n\
         [lib]\ncrate-type = [\"cdylib\"]\n\
         [dependencies]\ntenon-abi = {{ path = {abi:?} }}\n[workspace]\n"
    );
    write(&folder.join("Cargo.toml"), manifest);
    write(&folder.join("src/lib.rs"), source);
}

fn from_source(package: &str, source: &str) -> PathBuf {
    once(package, |folder| write_library(folder, package, checkout("core/abi").as_ref(), source))
}

/// The plugin of tests/fixtures/faulty.rs.
pub fn faulty() -> PathBuf {
    from_source("faulty", FAULTY)
}

pub fn not_a_plugin() -> PathBuf {
    from_source("plain", "")
}

/// Another release of the contract.
#[derive(Clone, Copy, Debug)]
pub enum Abi {
    /// Two traits lack their last methods.
    Older,
    /// A trait of each side has one more method, and the plugin uses the host's.
    Newer,
    NextMajor,
    /// A field has another type.
    Altered,
}

/// Where a trait ends, inside the macro that declares it.
const TRAIT_END: &str = "\n    }\n}";

/// Puts `method` in the place of the trait's methods from the comment `marker` on, or after them.
fn edit_trait(source: &str, marker: &str, method: Option<&str>) -> String {
    let start = source.find(marker).unwrap_or_else(|| panic!("the contract lacks {marker:?}"));
    let end = start + source[start..].find(TRAIT_END).unwrap();
    let kept = if method.is_some() { end } else { start };
    [&source[..kept], method.unwrap_or_default(), &source[end..]].concat()
}

/// The faulty plugin, with no fault, built against an edited copy of the contract.
pub fn against(abi: Abi) -> PathBuf {
    const NEW_METHOD: Option<&str> =
        Some("\n/// New.\nfn motto(&self) -> Result<String> { Ok(\"an older host\".into()) }");
    let edit = |file: &str, source: String| match (abi, file) {
        (Abi::Older, "device.rs") => {
            edit_trait(&source, "/// Copies `size` bytes", None).replace("{Compiler, ", "{")
        }
        (Abi::Older, "filesystem.rs") => edit_trait(&source, "/// The URIs that match", None),
        (Abi::Newer, "device.rs") => edit_trait(&source, "pub trait Device", NEW_METHOD),
        (Abi::Newer, "context.rs") => edit_trait(&source, "pub trait Host", NEW_METHOD),
        (Abi::Altered, "filesystem.rs") => source.replace("nanos: i64", "nanos: i32"),
        _ => source,
    };
    let (major, minor) = match abi {
        Abi::Older => (VERSION.0, VERSION.1.saturating_sub(1)),
        Abi::Newer => (VERSION.0, VERSION.1 + 1),
        Abi::NextMajor => (VERSION.0 + 1, 0),
        Abi::Altered => VERSION,
    };
    let package = format!("{abi:?}").to_lowercase();
    once(&package, |folder| {
        // The contract's manifest inherits from its workspace's, so that is copied too.
        let root = scratch(&format!("{package}-contract"));
        let manifest = fs::read_to_string(checkout("Cargo.toml")).unwrap();
        let lines = manifest.lines().map(|line| match line.split(' ').next() {
            Some("version") => format!("version = \"{major}.{minor}.0\"\n"),
            _ => format!("{line}\n"),
        });
        write(&root.join("Cargo.toml"), lines.collect::<String>());
        let (original, copy) = (PathBuf::from(checkout("core/abi")), root.join("core/abi"));
        write(&copy.join("Cargo.toml"), fs::read(original.join("Cargo.toml")).unwrap());
        for entry in fs::read_dir(original.join("src")).unwrap().map(Result::unwrap) {
            let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
            let target = copy.join("src").join(&name);
            match path.is_dir() {
                true => copy_tree(&path, &target),
                false => write(&target, edit(&name, fs::read_to_string(path).unwrap())),
            }
        }
        let source = match abi {
            Abi::Newer => {
                FAULTY.replace("Ok(DESCRIPTION.into())", "Ok(self.0.motto()? + DESCRIPTION)")
            }
            _ => FAULTY.to_owned(),
        };
        write_library(folder, &package, &copy, &source);
    })
}
