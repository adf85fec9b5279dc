//! Decoders for models trained with connectionist temporal classification, such as OCR and speech.

use tenon_abi::{Dim, Infer, Registrar, Result};

use crate::define::define;
use crate::dims::ranked;

const SCORES: &str = "T: {float, double} = float";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, crate::term::none;
        CTCGreedyDecoder "(inputs: T, sequence_length: int32) -> (decoded_indices: int64,
            decoded_values: int64, decoded_shape: int64, log_probability: T)"
            ["merge_repeated: bool = false; blank_index: int = -1", SCORES] => decoded;
        CTCBeamSearchDecoder "(inputs: T, sequence_length: int32)
            -> (decoded_indices: top_paths * int64, decoded_values: top_paths * int64,
            decoded_shape: top_paths * int64, log_probability: T)"
            ["beam_width: int >= 1; top_paths: int >= 1; merge_repeated: bool = true", SCORES]
            => decoded;
    }
}

/// A sparse tensor for each path, and then their scores.
fn decoded(op: &mut Infer) -> Result<()> {
    let ([_, batch, _], paths) = (ranked(op, 0)?, op.outputs.len() / 3);
    for path in 0..paths {
        op.set_shape(path, [Dim::UNKNOWN, 2_usize.into()])?;
        op.set_shape(paths + path, [Dim::UNKNOWN])?;
        op.set_shape(2 * paths + path, [2_usize])?;
    }
    op.set_shape(3 * paths, [batch, paths.into()])
}
