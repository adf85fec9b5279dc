//! Watches a computation and its gradient pass through a custom device.

use tenon::Tensor;
use tenon::eager::{Context, ContextOptions, Tape};
use tenon_examples::logging::Logging;

fn main() -> tenon::Result<()> {
    let context = Context::new(tenon::runtime()?, &ContextOptions::default())?;
    let log = Box::new(|line| println!("{line}"));
    context.add_device(
        "log:0",
        Box::new(Logging { underlying: "cpu:0".into(), attracts: true, log }),
    )?;

    let x = context.constant(Tensor::vector(&[1f32, 2.0])).to_device("log:0")?;
    let tape = Tape::watching_only(&[&x]);
    let y = x.tanh()?;
    for gradient in tape.gradient(&y, &[&x])?.into_iter().flatten() {
        println!("The gradient is {:?}", gradient.tensor()?);
    }
    Ok(())
}
