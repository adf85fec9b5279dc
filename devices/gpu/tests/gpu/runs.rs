//! What a whole run asks of the driver, as the plugin logs it.

use std::cell::RefCell;

use tenon_abi::{Function, Result, Tensor};
use tenon_runtime::log;
use tracing::Level;

use crate::{Graph, assert_close, compile, noise, op, runtime_with, windowed};

thread_local!(static LAST_MESSAGE: RefCell<String> = RefCell::default());

/// Takes images and ids, and gives features and then the probabilities that follow from them.
fn network(inputs: &[Tensor]) -> Function {
    let mut graph = Graph::default();
    let arguments = graph.arguments(inputs);
    let [filter, bias, table, weights] =
        [&[3, 3, 4, 8][..], &[8], &[20, 8], &[8, 8]].map(|shape| graph.constant(noise(shape)));
    let axes = graph.constant(Tensor::vector(&[1, 2]));
    let maps = graph.add(windowed("_TenonConv2D", 1, "SAME"), &[arguments[0], filter, bias]);
    let pooled = graph.add(op("Mean"), &[maps, axes]);
    let embedded = graph.add(op("Gather"), &[table, arguments[1]]);
    let features = graph.add(op("AddV2"), &[pooled, embedded]);
    let logits = graph.add(op("_TenonDense"), &[features, weights, bias]);
    let probabilities = graph.add(op("Softmax"), &[logits]);
    graph.returning(&[features, probabilities])
}

#[test]
fn a_steady_run_uploads_each_input_and_downloads_each_output_once() -> Result<()> {
    // A runtime of its own, since the counts are the device's.
    let runtime = runtime_with(&[]);
    log::show(Level::TRACE, |_, message| LAST_MESSAGE.set(message.into()));
    let inputs = [noise(&[2, 6, 6, 4]), Tensor::vector(&[19, 3])];
    let gpu = compile(&runtime, "gpu:0", network(&inputs))?;
    gpu.run(&inputs)?;
    let results = gpu.run(&inputs)?;
    assert_eq!(
        LAST_MESSAGE.take(),
        "gpu run: uploads=2 downloads=2 dispatches=7 submissions=2 waits=1 allocations=0 \
         compilations=0"
    );

    let expected = compile(&runtime, "cpu:0", network(&inputs))?.run(&inputs)?;
    results.iter().zip(&expected).for_each(|(got, want)| assert_close(got, want, "a result"));
    Ok(())
}
