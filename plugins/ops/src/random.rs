//! Random numbers: from a stream that each node keeps, or as a pure function of a seed.

use tenon_abi::{Dim, Infer, Registrar, Result};

use crate::define::{REAL, define, unchanged};
use crate::dims;
use crate::rules::shaped_by;

const SEEDS: &str = "seed: int = 0; seed2: int = 0";
const FLOAT: &str = "dtype: {half, bfloat16, float, double} = float";
const BITS: &str = "dtype: {int32, int64, uint32, uint64} = uint64";
const SEED: &str = "Tseed: {int32, int64} = int64";
const SHAPE: &str = "Tshape: {int32, int64} = int32";
const CLASSES: &str = "output_dtype: {int32, int64} = int64";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, crate::term::none;
        RandomUniform | RandomStandardNormal | TruncatedNormal "(shape: T) -> (output: dtype)"
            [SEEDS, "dtype: {half, bfloat16, float, double}; T: {int32, int64}"]
            stateful => spelled;
        RandomUniformInt "(shape: T, minval: Tout, maxval: Tout) -> (output: Tout)"
            [SEEDS, "Tout: {int32, int64}; T: {int32, int64}"] stateful => spelled;
        RandomShuffle "(value: T) -> (output: T)" [SEEDS, "T: type"] stateful => unchanged;
        Multinomial "(logits: T, num_samples: int32) -> (output: output_dtype)"
            [SEEDS, REAL, CLASSES] stateful => samples;

        StatelessRandomUniform | StatelessRandomNormal | StatelessTruncatedNormal
            "(shape: T, seed: Tseed) -> (output: dtype)"
            [FLOAT, "T: {int32, int64} = int32", SEED] => spelled;
        StatelessRandomUniformInt
            "(shape: T, seed: Tseed, minval: dtype, maxval: dtype) -> (output: dtype)"
            ["dtype: {int32, int64}; T: {int32, int64}", SEED] => spelled;
        StatelessRandomUniformFullInt "(shape: T, seed: Tseed) -> (output: dtype)"
            [BITS, "T: {int32, int64} = int32; Tseed: {int32, int64, uint32, uint64} = int64"]
            => spelled;
        StatelessMultinomial "(logits: T, num_samples: int32, seed: Tseed) -> (output: output_dtype)"
            [REAL, SEED, CLASSES] => samples;

        StatelessRandomUniformV2 | StatelessRandomNormalV2 | StatelessTruncatedNormalV2
            "(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype)"
            [FLOAT, SHAPE] => spelled;
        StatelessRandomUniformIntV2
            "(shape: Tshape, key: uint64, counter: uint64, alg: int32, minval: dtype, maxval: dtype)
             -> (output: dtype)" ["dtype: {int32, int64, uint32, uint64}", SHAPE] => spelled;
        StatelessRandomUniformFullIntV2
            "(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype)"
            [BITS, SHAPE] => spelled;
        StatelessShuffle "(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T)"
            ["T: type"] => unchanged;
        StatelessRandomGetKeyCounter "(seed: Tseed) -> (key: uint64, counter: uint64)"
            [SEED] => key_and_counter;
        StatelessRandomGetKeyCounterAlg "(seed: Tseed) -> (key: uint64, counter: uint64, alg: int32)"
            [SEED] => key_and_counter;
        StatelessRandomGetAlg "() -> (alg: int32)" [] stateful => |op| op.scalars();
        RngReadAndSkip "(resource: resource, alg: int32, delta: uint64) -> (value: int64)"
            [] stateful => |op| op.set_shape(0, [3_usize]);
    }
}

fn spelled(op: &mut Infer) -> Result<Vec<Dim>> {
    shaped_by(op, 0)
}

fn samples(op: &mut Infer) -> Result<()> {
    let [batch, _] = dims::ranked(op, 0)?;
    op.set_shape(0, [batch, dims::scalar(op, 1)])
}

fn key_and_counter(op: &mut Infer) -> Result<()> {
    op.scalars()?;
    op.set_shape(0, [1_usize])?;
    op.set_shape(1, [2_usize])
}
