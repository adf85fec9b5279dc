//! SavedModels, as `fixtures/make.py` had TensorFlow write them.

use tenon::{Bytes, Code, Model, Options, Tensor};

use crate::{assert_close, assert_refused, both_options, fixture, load, rows};

fn n(value: i32) -> (&'static str, Tensor) {
    ("n", Tensor::scalar(value))
}

#[test]
fn the_example_model_gives_tensorflows_answer() {
    let digits = |name| format!("{}/../../examples/digits/{name}", env!("CARGO_MANIFEST_DIR"));
    let model = tenon::load(&digits("saved_model")).unwrap();
    let outputs = model.run(&[("image", tenon::read_npy(&digits("digit.npy")).unwrap())]).unwrap();
    assert_close(&outputs["probabilities"], &tenon::read_npy(&digits("expected.npy")).unwrap());
}

#[test]
fn one_loaded_model_takes_any_batch_size_and_length() {
    for options in both_options() {
        let model = load("recurrent", &options);
        for case in [0, 1, 2, 1, 0] {
            let read = |side| tenon::read_npy(&fixture(&format!("recurrent/{side}{case}.npy")));
            let outputs = model.run(&[("series", read("x").unwrap())]).unwrap();
            assert_close(&outputs["output_0"], &read("y").unwrap());
        }
    }
}

#[test]
fn a_while_loop_with_a_branch_a_call_and_a_list() {
    for options in both_options() {
        let model = load("functions", &options);
        let outputs = model.run_signature("power", &[("x", rows(&[1.0, 0.0])), n(3)]).unwrap();
        assert_eq!(outputs["last"], rows(&[-7.0, -10.0]));
        let steps = Tensor::from_slice(&[3, 1, 2], &[1f32, 2.0, -1.0, -2.0, -7.0, -10.0]).unwrap();
        assert_eq!(outputs["steps"], steps);
    }
}

#[test]
fn a_case_takes_its_last_branch_when_out_of_range_and_assertions_fail_the_run() {
    for options in both_options() {
        let model = load("functions", &options);
        let pick = |index| model.run_signature("pick", &[("x", rows(&[1.0, 1.0])), n(index)]);
        for (index, y) in [(0, [2.0, 2.0]), (1, [4.0, 6.0]), (7, [0.0, 0.0]), (-1, [0.0, 0.0])] {
            assert_eq!(pick(index).unwrap()["y"], rows(&y));
        }
        assert_refused(pick(100), &["n is too large"]);
        assert_eq!(pick(0).unwrap()["y"], rows(&[2.0, 2.0]), "a failed run leaves no trace");
    }
}

#[test]
fn a_variable_written_inside_a_loop_keeps_its_value() {
    for options in both_options() {
        let model = load("functions", &options);
        for (steps, count) in [(3, 3), (0, 3), (4, 7)] {
            let outputs = model.run_signature("count_to", &[n(steps)]).unwrap();
            assert_eq!(outputs["count"], Tensor::scalar(count));
        }
    }
}

#[test]
fn a_plan_that_packed_a_variable_sees_it_change() {
    for options in both_options() {
        let model = load("functions", &options);
        for factor in [1.0, 2.0, 4.0] {
            let x = || ("x", rows(&[1.0, 0.0]));
            let y = rows(&[factor, 2.0 * factor]);
            assert_eq!(model.run_signature("apply", &[x()]).unwrap()["y"], y);
            assert_eq!(model.run_signature("power", &[x(), n(1)]).unwrap()["last"], y);
            model.run_signature("scale", &[n(2)]).unwrap();
        }
    }
}

#[test]
fn a_model_reads_its_own_assets_and_nothing_else_unless_allowed() {
    let model = load("functions", &Options::default());
    let greeting = model.run_signature("greeting", &[]).unwrap();
    assert_eq!(greeting["text"], Tensor::scalar(Bytes::from("hello")));

    let read = |model: &Model, name| {
        model.run_signature("read", &[("path", Tensor::scalar(Bytes::from(fixture(name))))])
    };
    for name in ["make.py", "functions/assets/../../make.py"] {
        assert_eq!(read(&model, name).unwrap_err().code(), Code::PermissionDenied);
    }
    let mut options = Options::default();
    options.allow_read.push(fixture("make.py"));
    let script = read(&load("functions", &options), "make.py").unwrap();
    assert!(script["text"].item::<Bytes>().unwrap().starts_with(b"\"\"\"Write"));
}

#[test]
fn nested_tf1_loops_with_a_branch_and_a_tensor_array() {
    for options in both_options() {
        let model = load("dataflow", &options);
        for totals in [&[3, 5, 10, 14][..], &[], &[3]] {
            let outputs = model.run_signature("loops", &[n(totals.len() as i32)]).unwrap();
            assert_eq!(outputs["totals"], Tensor::vector(totals));
            assert_eq!(outputs["total"], Tensor::scalar(*totals.last().unwrap_or(&0)));
        }
    }
}

#[test]
fn a_reference_variable_set_by_the_init_op_changes_only_on_the_branch_taken() {
    for options in both_options() {
        let model = load("dataflow", &options);
        for (by, calls) in [(-5, 10), (2, 12), (0, 12), (1, 13)] {
            assert_eq!(
                model.run_signature("bump", &[n(by)]).unwrap()["calls"],
                Tensor::scalar(calls)
            );
        }
    }
}

#[test]
fn tags_choose_a_meta_graph_in_any_order() {
    let mut options = Options::default();
    options.tags = vec!["cpu".into(), "train".into()];
    assert_eq!(load("dataflow", &options).run(&[n(1)]).unwrap()["total"], Tensor::scalar(3));
    options.tags = vec!["gpu".into()];
    let outcome = Model::load(tenon::runtime().unwrap(), &fixture("dataflow"), &options);
    assert_refused(outcome, &["gpu", "serve or train,cpu"]);
}

#[test]
fn wrong_names_types_and_shapes_are_refused_by_name() {
    let model = load("functions", &Options::default());
    let apply = |name, value| model.run_signature("apply", &[(name, value)]);
    assert_refused(model.run(&[]), &["serving_default", "apply, count_to"]);
    assert_refused(apply("z", rows(&[1.0, 2.0])), &["no input \"z\"", "are: x"]);
    assert_refused(apply("x", Tensor::scalar(1)), &["input x must be float32, not int32"]);
    assert_refused(apply("x", Tensor::vector(&[1f32, 2.0])), &["input x", "[?, 2], not [2]"]);
    assert_refused(model.run_signature("apply", &[]), &["needs a value for its input x"]);
}
