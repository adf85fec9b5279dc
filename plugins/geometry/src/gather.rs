//! The axes of a gather.

use tenon_abi::{Result, ensure};

/// The axis and the number of batch dimensions of a gather, checked against its inputs' ranks.
pub fn gather_axes(
    axis: i64,
    batch_dims: i64,
    params_rank: usize,
    indices_rank: usize,
) -> Result<(usize, usize)> {
    let axis = crate::axis(axis, params_rank)?;
    let batch = if batch_dims < 0 { batch_dims + indices_rank as i64 } else { batch_dims };
    ensure!(
        (0..=indices_rank.min(axis) as i64).contains(&batch),
        "batch_dims {batch_dims} does not suit axis {axis} and indices of rank {indices_rank}"
    );
    Ok((axis, batch as usize))
}
