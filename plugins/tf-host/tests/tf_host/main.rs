//! C plugins, compiled here and loaded through the shared library of the adapter.

mod devices;
mod filesystems;
mod kernels;
mod loading;
mod optimizers;

use std::path::{Path, PathBuf};
use std::process::Command;

use tenon_abi::{DType, Function, Node, Output, Result, Tensor};
use tenon_conformance::{Check, Outcome};
use tenon_formats::npy;
use tenon_runtime::{Callable, Model, Options, Runtime, RuntimeBuilder, Session};
use {tenon_cpu as _, tenon_data as _, tenon_local as _, tenon_ops as _, tenon_optimizers as _};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A library compiled from C, in a folder of its own.
struct Library {
    path: PathBuf,
    folder: tempfile::TempDir,
}

impl Library {
    /// The source may include the examples and the files in `c/`, and `FOLDER` is its folder.
    fn new(name: &str, source: &str) -> Self {
        Self::with_flags(name, source, &[])
    }

    fn with_flags(name: &str, source: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (file, path) =
            (folder.path().join("source.c"), folder.path().join(format!("lib{name}.so")));
        std::fs::write(&file, source).unwrap();
        let includes =
            ["frontends/c/include", "examples/c-plugins", "plugins/tf-host/tests/tf_host/c"];
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-Wno-unused-function"]);
        cc.args(includes.map(|include| format!("-I{REPOSITORY}/{include}")));
        cc.arg(format!("-DFOLDER={:?}", folder.path())).arg(file).arg("-o").arg(&path);
        assert!(cc.args(flags).status().unwrap().success(), "{name} does not compile");
        Self { path, folder }
    }

    fn of_file(name: &str) -> Self {
        Self::new(name, &format!("#include \"{name}.c\"\n"))
    }

    /// A file whose entry point also runs `change`, after all that it did before.
    fn changed(name: &str, entry: &str, parameters: &[&str], prelude: &str, change: &str) -> Self {
        let names: Vec<_> = parameters.iter().filter_map(|p| p.rsplit(' ').next()).collect();
        let (parameters, names) = (parameters.join(", "), names.join(", "));
        let source = format!(
            "#include <stdlib.h>\n#define getenv(name) FOLDER\n\
             #define {entry} original\n#include \"{name}.c\"\n#undef {entry}\n{prelude}\n\
             void {entry}({parameters}) {{ original({names}); {change}; }}\n"
        );
        Self::new(name, &source)
    }

    fn load(&self) -> Runtime {
        builder().plugin(&self.path).build().unwrap()
    }

    /// Loading fails with a message that has these words, and leaves nothing behind.
    #[track_caller]
    fn assert_refused(&self, words: &str) {
        let runtime = builder().build().unwrap();
        let census = || {
            let counts = [runtime.ops().len(), runtime.kernels().len(), runtime.passes().len()];
            (counts, runtime.platforms().len(), runtime.plugins().len())
        };
        let before = census();
        assert_fails(runtime.load_plugin(&self.path), words);
        assert_eq!(census(), before);
        assert_fails(runtime.load_plugin(&self.path), words);
    }

    /// Every check passes or does not apply, and those about `subject` are among the first kind.
    #[track_caller]
    fn assert_conforms(&self, subjects: &[&str]) {
        let report = Check::library(&self.path).runtime(builder()).run_here();
        let failed = report.findings().iter().filter(|x| matches!(x.outcome, Outcome::Failed(_)));
        assert_eq!(Vec::from_iter(failed.map(ToString::to_string)), [""; 0]);
        for subject in subjects {
            let mut about = report.findings().iter().filter(|x| x.subject.starts_with(subject));
            assert!(about.any(|x| x.outcome == Outcome::Passed), "{subject} was not checked");
        }
    }
}

fn builder() -> RuntimeBuilder {
    let adapter = std::env::current_exe().unwrap().with_file_name("libtenon_tf_host.so");
    Runtime::builder().threads(1).plugin(adapter)
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, words: &str) {
    let Err(error) = outcome else { panic!("it succeeded, where {words:?} was expected") };
    assert!(error.message().contains(words), "{error}");
}

/// Compiles a graph of one float input, whose outputs `body` adds.
fn compile(
    runtime: &Runtime,
    options: &Options,
    body: impl FnOnce(&mut Function, Output) -> Vec<Output>,
) -> Callable {
    let mut function = Function::default();
    let marker = |op, inputs: &[Output], index: usize| {
        Node::new(op, inputs).with_name(op).with_attr("index", index as i64)
    };
    let x = function.add(marker("_Arg", &[], 0).with_attr("T", DType::F32)).output(0);
    for (index, output) in body(&mut function, x).into_iter().enumerate() {
        function.add(marker("_Retval", &[output], index));
    }
    Session::new(runtime, Default::default(), options).compile(function).unwrap()
}

fn digits_folder() -> PathBuf {
    Path::new(REPOSITORY).join("examples/digits")
}

/// Checks the example model against TensorFlow's answer. Returns each node's op and plugin.
fn run_digits(runtime: &Runtime, model: &str, options: &Options) -> Vec<(String, String)> {
    let read = |name| {
        let uri = digits_folder().join(name).to_string_lossy().into_owned();
        npy::read(tenon_abi::FileSystem::map(&**runtime.files(), &uri).unwrap()).unwrap()
    };
    let (image, expected): (Tensor, Tensor) = (read("digit.npy"), read("expected.npy"));
    let model = Model::load(runtime, model, options).unwrap();
    let callable = model.callable("serving_default", &["image"], &["probabilities"]).unwrap();
    let inputs = [image];
    let got = callable.run(&inputs).unwrap();
    let pairs = got[0].as_slice::<f32>().unwrap().iter().zip(expected.as_slice::<f32>().unwrap());
    assert!(pairs.into_iter().all(|(got, want)| (got - want).abs() < 1e-5), "{got:?}");
    callable.explain(&inputs).unwrap().into_iter().map(|node| (node.op, node.plugin)).collect()
}

fn run_local_digits(runtime: &Runtime, options: &Options) -> Vec<(String, String)> {
    run_digits(runtime, &digits_folder().join("saved_model").to_string_lossy(), options)
}
