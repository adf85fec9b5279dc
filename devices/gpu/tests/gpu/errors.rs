//! Bad indices and exhausted memory.

use std::thread;

use tenon_abi::{Code, Result, Tensor};

use crate::{
    Graph, RUNTIME, assert_agrees_with_cpu, assert_close, compile, noise, on_gpu, op, runtime_with,
};

#[test]
fn an_index_out_of_range_is_the_same_error_as_on_the_cpu() {
    let cases = [
        Tensor::vector(&[0, 5, 7]),
        Tensor::vector(&[1, 2, -1]),
        Tensor::vector(&[1_i64 << 32]),
        Tensor::vector(&[4, i64::MIN]),
    ];
    for indices in cases {
        let inputs = [noise(&[5, 3]), indices];
        let want = RUNTIME.execute(&op("Gather"), &inputs).expect_err("the index is bad");
        let node = op("Gather").with_name("lookup");
        let got = on_gpu(&RUNTIME, &node, &inputs).expect_err("the index is bad");
        assert_eq!(got.code(), Code::InvalidArgument);
        let want = want.message().replace("Gather:", "node \"lookup\" (Gather):");
        assert!(got.message().ends_with(&want), "{got}, not {want}");
    }
}

#[test]
fn runs_at_once_each_get_their_own_result_or_error() -> Result<()> {
    let mut graph = Graph::default();
    let indices = graph.arguments(&[Tensor::vector(&[0])])[0];
    let table = graph.constant(noise(&[8, 40]));
    let rows = graph.add(op("Gather"), &[table, indices]);
    let result = graph.add(op("Softmax"), &[rows]);
    let function = graph.returning(&[result]);
    let [gpu, cpu] = ["gpu:0", "cpu:0"].map(|device| compile(&RUNTIME, device, function.clone()));
    let (gpu, cpu) = (&gpu?, &cpu?);

    let work = |thread: usize| {
        for round in 0..30 {
            let inputs = [Tensor::vector(&vec![(thread + round) as i32 % 10; 1 + thread])];
            match (gpu.run(&inputs), cpu.run(&inputs)) {
                (Ok(got), Ok(want)) => assert_close(&got[0], &want[0], "a run among others"),
                (got, want) => assert_eq!(got.map_err(|e| e.code()), want.map_err(|e| e.code())),
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
    Ok(())
}

#[test]
fn running_out_of_memory_is_an_error_that_the_device_survives() {
    let runtime = runtime_with(&[("gpu.megabytes", "1")]);
    let error = on_gpu(&runtime, &op("Neg"), &[noise(&[200_000])]).expect_err("two do not fit");
    assert_eq!(error.code(), Code::ResourceExhausted);
    assert!(error.message().contains("gpu.megabytes"), "{error}");
    // This fits only if the pool gives up the buffer that the failed run left in it.
    assert_agrees_with_cpu(&runtime, op("Neg"), &[noise(&[100_000])]);
}
