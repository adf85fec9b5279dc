//! Row splits, as sparse tensors, ragged ones, strings and examples all need them.

use tenon_abi::{Context, DType, Result, Tensor, ensure};

use crate::tensors::{by_rows, filled, index, index_vector, rows};

/// The indices and the shape of the sparse tensor whose values lie in nested rows. The splits come
/// outermost first, and each covers the rows of the next.
pub fn positions_in_rows(context: &dyn Context, nested: &[&[usize]]) -> Result<(Tensor, Tensor)> {
    let mut shape = vec![nested[0].len() - 1];
    let mut indices = Tensor::default();
    for (depth, splits) in (1..).zip(nested) {
        let outer = if depth == 1 { &[] } else { indices.as_slice::<i64>()? };
        let deeper = by_rows(context, splits, &[depth + 1], &|row, entries: &mut [i64]| {
            for (entry, column) in entries.chunks_exact_mut(depth + 1).zip(0..) {
                if depth == 1 {
                    entry[0] = row as i64;
                } else {
                    entry[..depth].copy_from_slice(&outer[row * depth..][..depth]);
                }
                entry[depth] = column;
            }
            Ok(())
        })?;
        shape.push(longest(splits));
        indices = deeper;
    }
    Ok((indices, index_vector(DType::I64, &shape)?))
}

/// The length of the longest row.
pub fn longest(splits: &[usize]) -> usize {
    rows(splits).map(|row| row.len()).max().unwrap_or(0)
}

/// The splits of `rows` rows, given each value's row.
pub fn splits_of_ids(context: &dyn Context, ids: &[i64], rows: usize) -> Result<Vec<usize>> {
    ensure!(ids.is_sorted(), "the values' rows must ascend");
    let mut splits = filled(context, 0, rows.saturating_add(1))?;
    for &id in ids {
        splits[index(id, rows, "a vector of row ids")? + 1] += 1;
    }
    (1..splits.len()).for_each(|row| splits[row] += splits[row - 1]);
    Ok(splits)
}

/// The row of each value.
pub fn ids_of_splits(splits: &[usize]) -> Vec<usize> {
    rows(splits).enumerate().flat_map(|(row, range)| range.map(move |_| row)).collect()
}
