//! Runs the command in a scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tenon_abi::{Buffer, Tensor};
use tenon_formats::npy;

/// A path in the repository.
pub fn checkout(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn read_npy(path: impl AsRef<Path>) -> Tensor {
    npy::read(Buffer::from_storage(fs::read(path).unwrap())).unwrap()
}

pub fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match entry.file_name().to_str() {
            Some("target" | "Cargo.lock") => {}
            _ if from.is_dir() => copy_tree(&from, &to),
            _ => write(&to, fs::read(from).unwrap()),
        }
    }
}

/// Leaves a file alone if it is right already, so that Cargo does not build it again.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) {
    if fs::read(path).ok().as_deref() != Some(contents.as_ref()) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
}

/// A working folder, which is also the user's home. It starts with the example model as `digits`
/// and its sample as `digit.npy`.
pub struct Desk {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self { folder: TempDir::new().unwrap(), variables: Vec::new() };
        copy_tree(checkout("examples/digits/saved_model").as_ref(), &desk.path("digits"));
        desk.write("digit.npy", fs::read(checkout("examples/digits/digit.npy")).unwrap());
        desk
    }

    /// A desk with `graph.pbtxt`.
    pub fn with_graph(nodes: &[String]) -> Self {
        let desk = Self::new();
        desk.write("graph.pbtxt", nodes.concat());
        desk
    }

    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    /// Puts a library on the desk, as `name`.
    pub fn with_library(self, name: &str, library: &Path) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(library, self.path(name)).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        write(&self.path(name), contents);
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.args(words).current_dir(self.path("")).env_clear().env("HOME", self.path(""));
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Runs `tenon` with words that hold no spaces.
    pub fn tenon(&self, line: &str) -> Ran {
        self.tenon_with(line, &[])
    }

    pub fn tenon_with(&self, line: &str, more: &[&str]) -> Ran {
        let words: Vec<&str> = line.split_whitespace().chain(more.iter().copied()).collect();
        Ran::of(self.command(&words))
    }

    /// Runs a copy of the example model on its sample, and compares with TensorFlow's answer.
    #[track_caller]
    pub fn reads_the_digit(&self, model: &str, flags: &str) -> Ran {
        let line = format!("run {model} --input image=digit.npy --output probabilities=p.npy");
        let ran = self.tenon(&format!("{line} {flags}")).succeeds();
        let (got, want) = (self.path("p.npy"), checkout("examples/digits/expected.npy"));
        let (got, want) = (read_npy(got), read_npy(want));
        assert_eq!(got.shape(), want.shape());
        let mut pairs = got.as_slice::<f32>().unwrap().iter().zip(want.as_slice::<f32>().unwrap());
        assert!(pairs.all(|(got, want)| (got - want).abs() < 1e-5), "{got:?} for {want:?}");
        fs::remove_file(self.path("p.npy")).unwrap();
        ran
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

impl Ran {
    pub fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|x| String::from_utf8(x).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, parts: &[&str]) -> Self {
        let ran = self.succeeds();
        assert_mentions(&ran.stdout, parts);
        ran
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }

    /// The values of an output, from `run --json`.
    #[track_caller]
    pub fn values(self, output: &str) -> Value {
        self.json()["outputs"][output]["values"].take()
    }

    /// Exit status 1, no result, and one line that says all of these.
    #[track_caller]
    pub fn is_refused(&self, parts: &[&str]) {
        let seen = (self.status, self.stdout.as_str(), self.stderr.lines().count());
        assert_eq!(seen, (Some(1), "", 1), "{}", self.stderr);
        assert_mentions(&self.stderr, parts);
    }
}
