//! Feature crosses: for each example, every way to take one value from each column.

use tenon_abi::{Bytes, Call, Context, DType, Element, Node, Result, Tensor, bail, ensure, status};

use super::Sparse;
use crate::define::{Kernel, Ops, kernel};
use crate::partition::{positions_in_rows, splits_of_ids};
use crate::shapes::{sparse_matrix, vectors};
use crate::tensors::{collect, count, dims, filled, index_vector, scalar, splits, vector};
use crate::text::hash::{concatenate, fingerprint, keyed};
use crate::text::join::joined;

const SEPARATOR: &[u8] = b"_X_";

pub fn define(ops: &mut Ops) {
    const INPUTS: &str =
        "indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types";
    const DENSE: &str = "dense_types: list({int64, string}) >= 0";
    const HASHING: &str = "hashed_output: bool; num_buckets: int >= 0; hash_key: int";
    let attrs = format!("N: int >= 0; sparse_types: list({{int64, string}}) >= 0; {DENSE}");
    let outputs =
        |values| format!("(output_indices: int64, output_values: {values}, output_shape: int64)");
    ops.pure(
        &format!(
            "SparseCross({INPUTS}) -> {} [{attrs}; {HASHING}; out_type: {{int64, string}}; \
             internal_type: {{int64, string}}]",
            outputs("out_type")
        ),
        sparse_matrix,
        sparse_cross,
    );
    ops.pure(
        &format!("SparseCrossV2({INPUTS}, sep: string) -> {} [{attrs}]", outputs("string")),
        sparse_matrix,
        joined_cross,
    );
    ops.pure(
        &format!(
            "SparseCrossHashed({INPUTS}, num_buckets: int64, strong_hash: bool, salt: int64) \
             -> {} [{attrs}]",
            outputs("int64")
        ),
        sparse_matrix,
        salted_cross,
    );
    ops.pure(
        &format!(
            "RaggedCross(ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, \
             sparse_indices: Nsparse * int64, sparse_values: sparse_values_types, \
             sparse_shape: Nsparse * int64, dense_inputs: dense_types) \
             -> (output_values: out_values_type, output_row_splits: out_row_splits_type) \
             [Nsparse: int >= 0; input_order: string; {HASHING}; {DENSE}; \
             ragged_values_types: list({{int64, string}}) >= 0; \
             ragged_splits_types: list({{int32, int64}}) >= 0; \
             sparse_values_types: list({{int64, string}}) >= 0; \
             out_values_type: {{int64, string}}; out_row_splits_type: {{int32, int64}}]"
        ),
        vectors,
        ragged_cross,
    );
}

/// One feature's values, and which of them are each example's.
struct Column<'a> {
    values: &'a Tensor,
    splits: Vec<usize>,
    is_dense: bool,
}

impl<'a> Column<'a> {
    fn dense(context: &dyn Context, values: &'a Tensor) -> Result<Self> {
        let [rows, width] = dims(values, "a dense input")?;
        let mut splits = filled(context, 0, rows + 1)?;
        splits.iter_mut().enumerate().for_each(|(row, split)| *split = row * width);
        Ok(Self { values, splits, is_dense: true })
    }

    fn sparse(
        context: &dyn Context,
        indices: &Tensor,
        values: &'a Tensor,
        shape: &Tensor,
    ) -> Result<Self> {
        let sparse = Sparse::new(indices, values, shape)?;
        ensure!(sparse.rank() == 2, "a sparse input must have rank 2, not be {:?}", sparse.shape);
        let ids: Vec<i64> = sparse.entries().map(|entry| entry[0]).collect();
        Ok(Self { values, splits: splits_of_ids(context, &ids, sparse.shape[0])?, is_dense: false })
    }

    /// `indices`, `values` and `shapes` of `count` sparse tensors, and then dense ones.
    fn all(context: &dyn Context, inputs: &'a [Tensor], count: usize) -> Result<Vec<Self>> {
        let sparse = (0..count)
            .map(|i| Self::sparse(context, &inputs[i], &inputs[count + i], &inputs[2 * count + i]));
        sparse
            .chain(inputs[3 * count..].iter().map(|values| Self::dense(context, values)))
            .collect()
    }

    fn hashes(
        &self,
        of_text: impl Fn(&[u8]) -> u64,
        of_number: impl Fn(i64) -> u64,
    ) -> Result<Vec<u64>> {
        Ok(match self.values.dtype() {
            DType::STRING => self.values.as_slice::<Bytes>()?.iter().map(|x| of_text(x)).collect(),
            _ => self.values.as_slice::<i64>()?.iter().map(|&x| of_number(x)).collect(),
        })
    }

    fn texts(&self) -> Result<Tensor> {
        let Ok(numbers) = self.values.as_slice::<i64>() else { return Ok(self.values.clone()) };
        collect(&[numbers.len()], numbers.iter().map(|number| Bytes::from(number.to_string())))
    }
}

/// The values and their row splits.
type Crosses = (Tensor, Vec<usize>);

/// `make` gets the position of one value in each column.
fn cross<T: Element>(
    context: &dyn Context,
    columns: &[Column],
    make: impl Fn(&[usize]) -> Result<T>,
) -> Result<Crosses> {
    let batch = columns.first().map_or(0, |column| column.splits.len() - 1);
    let alike = columns.iter().all(|column| column.splits.len() == batch + 1);
    ensure!(alike, "the inputs must all have the first one's batch size, {batch}");
    let mut ends = vec![0_usize];
    for row in 0..batch {
        let lens = columns.iter().map(|column| column.splits[row + 1] - column.splits[row]);
        ends.push(ends[row].saturating_add(lens.fold(1, usize::saturating_mul)));
    }
    let mut values = context.allocate(T::DTYPE, &[ends[batch]])?;
    let (crosses, mut picks) = (values.as_mut_slice::<T>()?, Vec::new());
    for row in 0..batch {
        picks.clear();
        picks.extend(columns.iter().map(|column| column.splits[row]));
        for cross in &mut crosses[ends[row]..ends[row + 1]] {
            *cross = make(&picks)?;
            for (pick, column) in picks.iter_mut().zip(columns).rev() {
                *pick += 1;
                if *pick < column.splits[row + 1] {
                    break;
                }
                *pick = column.splits[row];
            }
        }
    }
    Ok((values, ends))
}

fn cross_texts(context: &dyn Context, columns: &[Column], separator: &[u8]) -> Result<Crosses> {
    let texts = columns.iter().map(Column::texts).collect::<Result<Vec<_>>>()?;
    let texts = texts.iter().map(Tensor::as_slice::<Bytes>).collect::<Result<Vec<_>>>()?;
    cross(context, columns, |picks| {
        joined(context, picks.iter().zip(&texts).map(|(&pick, texts)| &*texts[pick]), separator)
    })
}

/// Zero buckets is as many as an `int64` can count.
fn cross_hashes(
    context: &dyn Context,
    columns: &[Column],
    hashes: &[Vec<u64>],
    key: Option<u64>,
    buckets: usize,
) -> Result<Crosses> {
    let buckets = if buckets == 0 { i64::MAX as u64 } else { buckets as u64 };
    cross(context, columns, |picks| {
        let picked = picks.iter().zip(hashes).map(|(&pick, hashes)| hashes[pick]);
        Ok((key.into_iter().chain(picked).reduce(concatenate).unwrap_or_default() % buckets) as i64)
    })
}

/// How `SparseCross` and `RaggedCross` combine values: by hashing, if their output is numbers.
fn combiner(
    node: &Node,
    out_type: &str,
) -> Result<impl Fn(&dyn Context, &[Column]) -> Result<Crosses> + use<>> {
    let hashed = node.attr::<DType>(out_type)? == DType::I64;
    let (key, buckets) = (node.attr::<i64>("hash_key")? as u64, node.attr("num_buckets")?);
    Ok(move |context: &dyn Context, columns: &[Column]| {
        if !hashed {
            return cross_texts(context, columns, SEPARATOR);
        }
        let hashes = columns.iter().map(|column| column.hashes(fingerprint, |x| x as u64));
        cross_hashes(context, columns, &hashes.collect::<Result<Vec<_>>>()?, Some(key), buckets)
    })
}

fn as_sparse(call: &Call, (values, splits): Crosses) -> Result<Vec<Tensor>> {
    let (indices, shape) = positions_in_rows(&**call, &[&splits])?;
    Ok(vec![indices, values, shape])
}

fn count_of(node: &Node, count: &str, types: &str) -> Result<usize> {
    let (indices, values) = (node.attr(count)?, node.attr::<Vec<DType>>(types)?.len());
    ensure!(indices == values, "there are {indices} sparse indices for {values} sparse values");
    Ok(indices)
}

fn sparse_cross(node: &Node) -> Result<Kernel> {
    let (sparse, combine) = (count_of(node, "N", "sparse_types")?, combiner(node, "out_type")?);
    kernel(move |call| {
        let columns = call.take_rest();
        as_sparse(call, combine(&**call, &Column::all(&**call, columns, sparse)?)?)
    })
}

/// The columns, and the `N` inputs after them.
fn columns_and<'a, const N: usize>(
    call: &mut Call<'a>,
    sparse: usize,
) -> Result<(Vec<Column<'a>>, &'a [Tensor; N])> {
    let parts = call.take_rest().split_last_chunk();
    let (columns, rest) = parts.ok_or_else(|| status!(Internal, "the node has too few inputs"))?;
    Ok((Column::all(&**call, columns, sparse)?, rest))
}

fn joined_cross(node: &Node) -> Result<Kernel> {
    let sparse = count_of(node, "N", "sparse_types")?;
    kernel(move |call| {
        let (columns, [separator]) = columns_and(call, sparse)?;
        as_sparse(call, cross_texts(&**call, &columns, scalar::<Bytes>(separator, "sep")?)?)
    })
}

fn salted_cross(node: &Node) -> Result<Kernel> {
    let sparse = count_of(node, "N", "sparse_types")?;
    kernel(move |call| {
        let (columns, [buckets, strong, salt]) = columns_and(call, sparse)?;
        let (strong, hasher) = (*scalar(strong, "strong_hash")?, keyed(vector(salt, "salt")?)?);
        let hash = |bytes: &[u8]| if strong { hasher.hash(bytes) } else { fingerprint(bytes) };
        // TensorFlow hashes four of a number's bytes, or none if it is dense and the hash is weak.
        let hashes = columns.iter().map(|column| {
            column.hashes(hash, |x| {
                if column.is_dense && !strong { x as u64 } else { hash(&x.to_le_bytes()[..4]) }
            })
        });
        let hashes = hashes.collect::<Result<Vec<_>>>()?;
        as_sparse(
            call,
            cross_hashes(&**call, &columns, &hashes, None, count(buckets, "num_buckets")?)?,
        )
    })
}

fn ragged_cross(node: &Node) -> Result<Kernel> {
    let sparse = count_of(node, "Nsparse", "sparse_values_types")?;
    let ragged = node.attr::<Vec<DType>>("ragged_values_types")?.len();
    let split_count = node.attr::<Vec<DType>>("ragged_splits_types")?.len();
    ensure!(ragged == split_count, "there are {split_count} row splits for {ragged} ragged values");
    let (order, splits_type): (String, DType) =
        (node.attr("input_order")?, node.attr("out_row_splits_type")?);
    let combine = combiner(node, "out_values_type")?;
    kernel(move |call| {
        let (ragged_inputs, others) = call.take_rest().split_at(2 * ragged);
        let (values, row_splits) = ragged_inputs.split_at(ragged);
        let mut ragged = values.iter().zip(row_splits).map(|(values, row_splits)| -> Result<_> {
            let [len] = dims(values, "a ragged input's values")?;
            Ok(Column { values, splits: splits(row_splits, len)?, is_dense: false })
        });
        let mut sparse_columns = Column::all(&**call, others, sparse)?;
        let (mut dense, mut sparse) =
            (sparse_columns.split_off(sparse).into_iter(), sparse_columns.into_iter());
        let mut columns = Vec::new();
        for kind in order.chars() {
            let column = match kind {
                'R' => ragged.next().transpose()?,
                'S' => sparse.next(),
                'D' => dense.next(),
                _ => None,
            };
            let Some(column) = column else {
                bail!(InvalidArgument, "input_order {order:?} does not fit the inputs")
            };
            columns.push(column);
        }
        let (values, splits) = combine(&**call, &columns)?;
        Ok(vec![values, index_vector(splits_type, &splits)?])
    })
}
