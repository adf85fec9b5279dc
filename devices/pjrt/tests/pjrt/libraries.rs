//! What Tenon asks of a PJRT library, as a fake one sees it.

use std::process::Command;

use tempfile::TempDir;
use tenon_abi::{Code, DType, Result, Tensor};
use tenon_runtime::Runtime;

use crate::{Graph, op, runtime_with, session, single};

struct Fake(TempDir);

impl Fake {
    /// Builds `fake.c` with these definitions, and loads it.
    fn start(definitions: &[&str]) -> (Self, Runtime) {
        let fake = Self(TempDir::new().unwrap());
        let (library, log) = (fake.0.path().join("fake.so"), fake.0.path().join("log"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pjrt/fake.c")]);
        cc.args(definitions.iter().map(|definition| format!("-D{definition}")));
        assert!(
            cc.arg(format!("-DLOG={log:?}")).arg("-o").arg(&library).status().unwrap().success()
        );
        (fake, runtime_with(&library))
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.0.path().join("log")).unwrap_or_default()
    }

    fn count(&self, start: &str) -> usize {
        self.log().lines().filter(|line| line.starts_with(start)).count()
    }

    #[track_caller]
    fn assert_all_freed(&self) {
        for kind in ["client", "executable", "buffer", "event", "error"] {
            assert_eq!(
                self.count(&format!("new {kind}")),
                self.count(&format!("free {kind}")),
                "{kind}"
            );
        }
    }
}

fn negate(runtime: &Runtime, device: &str, numbers: &[f32]) -> Result<Vec<f32>> {
    let inputs = [Tensor::vector(numbers)];
    let outputs = single(&session(runtime, device), op("Neg"), &inputs)?.run(&inputs)?;
    Ok(outputs[0].as_slice()?.to_vec())
}

#[test]
fn older_and_newer_libraries_run_and_everything_is_freed() {
    for definitions in
        [&["MINOR=40", "SLOTS=71"][..], &[], &["MINOR=300", "SLOTS=400", "GROWTH=128"]]
    {
        let (fake, runtime) = Fake::start(definitions);
        assert_eq!(negate(&runtime, "xla:1", &[1.0, -2.0]), Ok(vec![-1.0, 2.0]), "{definitions:?}");
        assert_eq!(fake.count("upload 2 to 11"), 1);
        drop(runtime);
        fake.assert_all_freed();
    }
}

#[test]
fn a_library_that_cannot_serve_is_refused_with_the_cause() {
    let causes = [
        ("MINOR=12", "PJRT 0.12; use a library with 0.40"),
        ("MAJOR=1", "PJRT 1.81"),
        ("SLOTS=70", "lacks the PJRT function BufferToHostBuffer"),
        ("SLOTS=-3", "no table of functions"),
    ];
    for (definition, cause) in causes {
        let error = negate(&Fake::start(&[definition]).1, "xla:0", &[1.0]).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn the_failure_of_any_call_is_reported_and_leaks_nothing() {
    for slot in [3, 8, 10, 12, 16, 20, 22, 23, 26, 29, 55, 70] {
        let (fake, runtime) = Fake::start(&[&format!("FAILS={slot}")]);
        let error = negate(&runtime, "xla:0", &[1.0]).unwrap_err();
        assert!(error.message().contains("the fake failed"), "{slot}: {error}");
        assert_eq!(error.code(), Code::ResourceExhausted, "{slot}");
        drop(runtime);
        fake.assert_all_freed();
    }
}

#[test]
fn a_failure_in_queued_work_fails_only_its_run() {
    let (_fake, runtime) = Fake::start(&[]);
    let error = negate(&runtime, "xla:0", &[13.0]).unwrap_err();
    assert!(error.message().contains("the program failed"), "{error}");
    assert_eq!(negate(&runtime, "xla:0", &[14.0]), Ok(vec![-14.0]));
}

#[test]
fn a_library_is_not_loaded_for_a_run_on_the_cpu() {
    let (fake, runtime) = Fake::start(&[]);
    assert_eq!(negate(&runtime, "cpu", &[1.0]), Ok(vec![-1.0]));
    assert_eq!(fake.log(), "");
}

#[test]
fn weights_are_uploaded_once_for_all_runs_and_shapes() {
    let (fake, runtime) = Fake::start(&[]);
    let mut graph = Graph::default();
    let x = graph.argument(DType::F32);
    let weights = graph.constant(Tensor::vector(&[0.0_f32; 1000]));
    let sum = graph.add(op("AddV2"), &[x, weights]);
    let callable = session(&runtime, "xla:0").compile(graph.returning(&[sum])).unwrap();
    for shape in [&[1000], &[1000], &[1]] {
        callable.run(&[Tensor::zeros(DType::F32, shape).unwrap()]).unwrap();
    }
    assert_eq!(fake.count("new executable"), 2);
    assert_eq!((fake.count("upload"), fake.count("download")), (3 + 1, 3));
}

#[test]
fn options_reach_the_client_with_their_types() {
    let (fake, runtime) = Fake::start(&[]);
    runtime
        .set("pjrt.options", "allocator=bfc, nodes=2,memory_fraction=0.5,preallocate=false")
        .unwrap();
    negate(&runtime, "xla:0", &[1.0]).unwrap();
    let expected = "option allocator text bfc\noption nodes integer 2\n\
        option memory_fraction float 0.5\noption preallocate flag 0\n";
    assert!(fake.log().contains(expected), "{}", fake.log());

    let (_fake, runtime) = Fake::start(&[]);
    runtime.set("pjrt.options", "preallocate").unwrap();
    assert!(negate(&runtime, "xla:0", &[1.0]).unwrap_err().message().contains("name=value"));
}

#[test]
fn products_have_full_precision_unless_the_user_opts_out() {
    let (fake, runtime) = Fake::start(&[]);
    let inputs = [(); 2].map(|()| Tensor::zeros(DType::F32, &[2, 2]).unwrap());
    let multiply = || single(&session(&runtime, "xla:0"), op("MatMul"), &inputs)?.run(&inputs);
    multiply().unwrap();
    assert!(fake.log().contains("precision HIGHEST") && !fake.log().contains("precision DEFAULT"));
    runtime.set("pjrt.precision", "fast").unwrap();
    multiply().unwrap();
    assert!(fake.log().contains("precision DEFAULT"));
    runtime.set("pjrt.precision", "half").unwrap();
    assert!(multiply().unwrap_err().message().contains("full or fast"));
}

#[test]
fn the_dump_is_the_program_that_the_library_got() {
    let (fake, runtime) = Fake::start(&[]);
    let folder = fake.0.path().join("new/folder");
    runtime.set("pjrt.dump", folder.to_str().unwrap()).unwrap();
    let (node, inputs) = (op("Neg").with_name("two\nlines"), [Tensor::scalar(1_f32)]);
    single(&session(&runtime, "xla:0"), node, &inputs).unwrap().run(&inputs).unwrap();
    let text = std::fs::read_to_string(folder.read_dir().unwrap().next().unwrap().unwrap().path())
        .unwrap();
    assert!(text.contains("// two\\nlines (Neg)\n") && text.contains("stablehlo.negate"), "{text}");
    assert!(fake.log().contains(&text));
}

#[test]
fn what_would_give_another_answer_is_declined_with_the_reason() {
    let (fake, runtime) = Fake::start(&[]);
    let (floats, ints) = (Tensor::vector(&[1.0_f32; 100]), Tensor::vector(&[0_i32]));
    let cases = [
        (op("Where"), vec![floats.clone()], "Where has no translation"),
        (
            op("Cast").with_attr("DstT", DType::F16).with_attr("Truncate", true),
            vec![floats.clone()],
            "cannot truncate",
        ),
        (
            op("GatherNd").with_attr("bad_indices_policy", "IGNORE"),
            vec![floats.clone(), ints],
            "bad_indices_policy",
        ),
        (
            op("Einsum").with_attr("equation", "ii->i"),
            vec![floats.reshaped(&[10, 10]).unwrap()],
            "diagonals",
        ),
        (op("Exp"), vec![Tensor::zeros(DType::C64, &[3]).unwrap()], "Exp of complex64"),
    ];
    for (node, inputs, reason) in cases {
        let run = || single(&session(&runtime, "xla:0"), node, &inputs)?.run(&inputs);
        let error = run().unwrap_err();
        assert!(error.message().contains(reason), "{error}");
    }
    assert_eq!(fake.count("new executable"), 0);
}
