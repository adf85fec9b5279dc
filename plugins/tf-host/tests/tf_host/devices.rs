//! Devices of `stream_executor.h`.

use tenon_abi::{Node, Tensor};
use tenon_runtime::{Options, Passes};

use crate::{Library, assert_fails, compile, run_local_digits};

fn on_toy() -> Options {
    let mut options = Options::default();
    options.device = "toy".parse().unwrap();
    options
}

#[test]
fn the_example_conforms_and_runs_its_part_of_a_model() {
    let library = Library::of_file("toy");
    library.assert_conforms(&["device TOY", "kernel MatMul on TOY", "kernel Relu on TOY"]);
    let nodes = run_local_digits(&library.load(), &on_toy());
    for op in ["MatMul", "Relu"] {
        assert!(nodes.contains(&(op.into(), "toy".into())), "{nodes:?}");
    }
}

#[test]
fn a_device_that_only_queues_its_work_conforms() {
    Library::of_file("lazy").assert_conforms(&["device TOY", "kernel Neg on TOY"]);
}

#[test]
fn queued_kernels_take_effect_in_order_and_a_late_failure_fails_the_run() {
    let library = Library::new("lazy", "#define WITH_UNCHECKED_KERNELS\n#include \"lazy.c\"\n");
    let (runtime, mut options) = (library.load(), on_toy());
    (options.passes, options.fallback) = (Passes::none(), false);
    let chain = |ops: &[&str]| {
        compile(&runtime, &options, |graph, x| {
            let dims = graph.add(Node::constant(Tensor::vector(&[3]))).output(0);
            let filled = graph.add(Node::new("Fill", &[dims, x])).output(0);
            vec![ops.iter().fold(filled, |x, op| graph.add(Node::new(op, &[x])).output(0))]
        })
    };
    let (negating, failing) = (chain(&["Neg"; 5]), chain(&["Neg", "Tanh"]));
    for x in [1f32, 2.0] {
        assert_eq!(negating.run(&[Tensor::scalar(x)]).unwrap(), [Tensor::vector(&[-x; 3])]);
        assert_fails(failing.run(&[Tensor::scalar(x)]), "the stream broke");
    }
}

#[test]
fn a_faulty_table_is_refused_by_the_name_of_its_field() {
    let of_platform = [
        ("params->platform->type = NULL", "SP_Platform.type is null"),
        ("params->platform->type = \"toy\"", "must be capitals"),
        ("params->platform->struct_size = 0", "SP_Platform.struct_size is 0"),
        ("params->major_version = 1", "major_version is 1"),
        ("params->platform_fns->create_device = NULL", "SP_PlatformFns.create_device is required"),
        ("TF_SetStatus(status, TF_UNAVAILABLE, \"no driver\")", "SE_InitPlugin: no driver"),
    ];
    let of_executor = [
        ("table->memcpy_htod = NULL", "SP_StreamExecutor.memcpy_htod is required"),
        (
            "table->struct_size = offsetof(SP_StreamExecutor, memcpy_dtod)",
            "memcpy_dtod is required",
        ),
        ("table->record_event = NULL", "SP_StreamExecutor.record_event is required"),
    ];
    let parameters = ["SE_PlatformRegistrationParams* params", "TF_Status* status"];
    for (change, words) in of_platform {
        Library::changed("toy", "SE_InitPlugin", &parameters, "", change).assert_refused(words);
    }
    for (change, words) in of_executor {
        let prelude = format!(
            "static void faulty(const SP_Platform* p, SE_CreateStreamExecutorParams* params,
                                TF_Status* s) {{
               create_executor(p, params, s);
               SP_StreamExecutor* table = params->stream_executor;
               {change};
             }}"
        );
        let change = "params->platform_fns->create_stream_executor = faulty";
        Library::changed("toy", "SE_InitPlugin", &parameters, &prelude, change)
            .assert_refused(words);
    }
}

#[test]
fn a_table_from_a_newer_tensorflow_is_read_as_far_as_it_is_known() {
    let parameters = ["SE_PlatformRegistrationParams* params", "TF_Status* status"];
    let change =
        "memset(params->platform_fns + 1, 0xff, 64); params->platform_fns->struct_size += 64";
    let library = Library::changed("toy", "SE_InitPlugin", &parameters, "", change);
    run_local_digits(&library.load(), &on_toy());
}
