//! Loads the example model and reads one digit.

use tenon_examples::digits::path;

fn main() -> tenon::Result<()> {
    let model = tenon::load(&path("saved_model"))?;
    let outputs = model.run(&[("image", tenon::read_npy(&path("digit.npy"))?)])?;
    println!("The digit is {}", outputs["digit"].item::<i64>()?);
    Ok(())
}
