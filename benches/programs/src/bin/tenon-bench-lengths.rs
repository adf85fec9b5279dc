//! Times a text model on ever-changing sequence lengths, and prints the figures as JSON.
//!
//! The one argument is a folder that `export.py` wrote, whose inputs all have the shape `[1, length]`.

use std::time::Instant;

use tenon::{Model, Tensor};
use tenon_benches::{Result, resident_mib};

const PASSES: usize = 2;
/// A prime above any length, so that its multiples visit every length in a scattered order.
const SHUFFLER: usize = 100_003;

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).ok_or("usage: tenon-bench-lengths MODEL_FOLDER")?;
    let model = tenon::load(&format!("{folder}/saved_model"))?;
    let mut example = Vec::new();
    for name in model.signature(None)?.1.inputs.keys() {
        example.push((name.as_str(), tenon::read_npy(&format!("{folder}/inputs/{name}.npy"))?));
    }
    let longest = example.first().ok_or("the model has no input")?.1.len();
    time_ms(&model, &example, longest)?;

    let (mut changing, mut repeated, mut memory) = (0.0, 0.0, Vec::new());
    for _ in 0..PASSES {
        for length in (0..longest).map(|step| 1 + step * SHUFFLER % longest) {
            changing += time_ms(&model, &example, length)?;
            repeated += time_ms(&model, &example, length)?;
        }
        memory.push(resident_mib()?);
    }
    let runs = (PASSES * longest) as f64;
    println!(
        r#"{{"fixed_ms": {}, "changing_ms": {}, "first_mib": {}, "last_mib": {}}}"#,
        repeated / runs,
        changing / runs,
        memory[0],
        memory[PASSES - 1]
    );
    Ok(())
}

/// Times one run on the first `length` positions of the example.
fn time_ms(model: &Model, example: &[(&str, Tensor)], length: usize) -> Result<f64> {
    let mut inputs = Vec::new();
    for (name, tensor) in example {
        inputs.push((*name, tensor.view(0, &[1, length])?));
    }
    let start = Instant::now();
    model.run(&inputs)?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}
