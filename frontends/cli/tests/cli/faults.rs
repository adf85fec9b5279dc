//! A plugin that goes wrong once it is loaded gives one line, and leaves the host working.

use serde_json::json;
use tenon_abi::{Result, Tensor};
use tenon_runtime::{Model, Options, Runtime};

use crate::builds::faulty;
use crate::command::{Desk, assert_mentions};
use crate::graphs::{float, node, placeholder};

const RUN: &str = "run graph.pbtxt --plugin faulty.so --threads 2 --input x=[1,2] --json";

/// `y = 2x + x`.
fn desk() -> Desk {
    let x = placeholder("x", "FLOAT", &[-1]);
    let nodes = [x, node("twice", "Twice", &["x"], ""), float("y", "AddV2", &["twice", "x"])];
    Desk::with_graph(&nodes).with_library("faulty.so", &faulty())
}

#[test]
fn a_kernels_fault_fails_its_run_and_no_other() -> Result<()> {
    let (desk, runtime) = (desk(), Runtime::builder().threads(2).plugin(faulty()).build()?);
    let path = desk.path("graph.pbtxt");
    for (fault, says) in [
        ("prepare-panics", "planted: prepare-panics"),
        ("compute-panics", "planted: compute-panics"),
        ("pool-panics", "planted: pool-panics"),
        ("no-output", "output 0"),
        ("wrong-type", "int32"),
    ] {
        desk.tenon(&format!("{RUN} --set faulty.fault={fault}")).is_refused(&["twice", says]);

        let model = Model::load(&runtime, path.to_str().unwrap(), &Options::default())?;
        let run = || model.session().run(&[("x", Tensor::vector(&[1f32, 2.0]))], &["y"], &[]);
        runtime.set("faulty.fault", fault)?;
        assert_mentions(run().unwrap_err().message(), &[says]);
        runtime.set("faulty.fault", "")?;
        assert_eq!(run()?, [Tensor::vector(&[3f32, 6.0])]);
    }
    Ok(())
}

#[test]
fn a_panic_in_a_device_or_a_filesystem_is_an_error() {
    let desk = desk();
    desk.tenon(&format!("{RUN} --set faulty.fault=platform-panics --device faulty"))
        .is_refused(&["FAULTY", "planted: platform-panics"]);
    desk.tenon(&format!("{RUN} --set faulty.fault=filesystem-panics --output y=faulty://y"))
        .is_refused(&["planted: filesystem-panics"]);
}

#[test]
fn after_a_panic_in_a_drop_or_a_broken_pass_the_run_goes_on() {
    let desk = desk();
    for (fault, says) in [
        ("drop-panics", "destructor"),
        // This one has turned the sum into a difference by then, which must be undone.
        ("pass-panics", "meddle"),
        ("pass-makes-cycle", "cycle"),
        ("pass-changes-type", "must stay float32"),
        ("pass-edits-preserved", "meddle"),
    ] {
        let ran = desk.tenon(&format!("{RUN} --set faulty.fault={fault}"));
        assert_eq!(ran.stderr.lines().count(), 1, "{fault}: {}", ran.stderr);
        assert_mentions(&ran.stderr, &[says]);
        assert_eq!(ran.values("y"), json!([3.0, 6.0]), "{fault}");
    }
}
