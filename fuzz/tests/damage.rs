//! A few seeded rounds of what the fuzzer does, so that the targets keep working.

const ROUNDS: usize = 200;

fn fixture(path: &str) -> Vec<u8> {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../core/formats/tests/fixtures");
    std::fs::read(format!("{fixtures}/{path}")).unwrap()
}

/// Gives `target` the input, and then copies with one byte changed. It panics on a fault.
fn damage(target: fn(&[u8]), sound: &[u8]) {
    target(sound);
    for round in 0..ROUNDS {
        let mut damaged = sound.to_vec();
        damaged[round * 7919 % sound.len()] ^= (1 + round * 37 % 255) as u8;
        target(&damaged);
    }
}

#[test]
fn arrays() {
    damage(tenon_fuzz::arrays, &fixture("arrays/fortran.npy"));
    damage(tenon_fuzz::arrays, &fixture("arrays/deflated.npz"));
}

#[test]
fn attributes() {
    let definition = b"Blend(parts: N * T) -> (y: T)\nN: int >= 1; T: {float, int32} = float";
    damage(tenon_fuzz::attributes, definition);
}

#[test]
fn checkpoints() {
    let [index, data] = ["index", "data-00000-of-00001"]
        .map(|part| fixture(&format!("tf2/variables/variables.{part}")));
    damage(
        tenon_fuzz::checkpoints,
        &[&(index.len() as u16).to_le_bytes(), &index[..], &data].concat(),
    );
}

#[test]
fn graphs() {
    damage(tenon_fuzz::graphs, &fixture("constants.pb"));
}

#[test]
fn kernels() {
    damage(tenon_fuzz::kernels, &[1, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn paths() {
    damage(tenon_fuzz::paths, b"ram://top/open/a/../../secre[t]\nram://top/open/copy");
}
