//! Splitting strings into sparse tensors of tokens.

use memchr::memmem;
use tenon_abi::{Bytes, Call, Node, Result, Tensor};

use super::{is_space, trim_start};
use crate::define::{Kernel, Ops, kernel};
use crate::partition::positions_in_rows;
use crate::shapes::sparse_matrix;
use crate::tensors::{by_rows, scalar, vector};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "StringSplit(input: string, delimiter: string) \
         -> (indices: int64, values: string, shape: int64) [skip_empty: bool = true]",
        sparse_matrix,
        split_at_any,
    );
    ops.pure(
        "StringSplitV2(input: string, sep: string) \
         -> (indices: int64, values: string, shape: int64) [maxsplit: int = -1]",
        sparse_matrix,
        split_as_python,
    );
}

/// `split` gives each token of a text. It runs twice, since counting costs less than keeping them.
fn tokenize(
    call: &Call,
    input: &Tensor,
    split: impl Fn(&[u8], &mut dyn FnMut(&[u8])) + Sync,
) -> Result<Vec<Tensor>> {
    const TEXTS_PER_TASK: usize = 256;
    let texts = vector::<Bytes>(input, "input")?;
    let mut splits = vec![0; texts.len() + 1];
    call.parallel_chunks(&mut splits[1..], TEXTS_PER_TASK, |first, counts| {
        for (count, text) in counts.iter_mut().zip(&texts[first..]) {
            split(text, &mut |_| *count += 1);
        }
        Ok(())
    })?;
    (1..splits.len()).for_each(|row| splits[row] += splits[row - 1]);
    let values = by_rows(&**call, &splits, &[], &|row, tokens: &mut [Bytes]| {
        let mut slots = tokens.iter_mut();
        split(&texts[row], &mut |token| slots.next().into_iter().for_each(|to| *to = token.into()));
        Ok(())
    })?;
    let (indices, shape) = positions_in_rows(&**call, &[&splits])?;
    Ok(vec![indices, values, shape])
}

/// Splits at each byte of the delimiter, or into bytes if it has none.
fn split_at_any(node: &Node) -> Result<Kernel> {
    let skip_empty: bool = node.attr("skip_empty")?;
    kernel(move |call| {
        let [input, delimiter] = call.take_inputs()?;
        let delimiter = scalar::<Bytes>(&delimiter, "delimiter")?;
        let mut delimits = [false; 256];
        delimiter.iter().for_each(|&byte| delimits[usize::from(byte)] = true);
        tokenize(call, &input, |text, emit| {
            if delimiter.is_empty() || text.is_empty() {
                return text.chunks(1).for_each(emit);
            }
            let pieces = text.split(|&byte| delimits[usize::from(byte)]);
            pieces.filter(|piece| !(skip_empty && piece.is_empty())).for_each(emit);
        })
    })
}

/// Splits at the whole separator, or at runs of whitespace if it is empty.
fn split_as_python(node: &Node) -> Result<Kernel> {
    let limit = usize::try_from(node.attr::<i64>("maxsplit")?).unwrap_or(usize::MAX);
    kernel(move |call| {
        let [input, separator] = call.take_inputs()?;
        let separator = scalar::<Bytes>(&separator, "sep")?;
        let finder = memmem::Finder::new(&**separator);
        tokenize(call, &input, |mut rest, emit| {
            for _ in 0..limit {
                let token;
                if separator.is_empty() {
                    rest = trim_start(rest);
                    if rest.is_empty() {
                        return;
                    }
                    (token, rest) =
                        rest.split_at(rest.iter().position(is_space).unwrap_or(rest.len()));
                    rest = trim_start(rest);
                } else {
                    let Some(end) = finder.find(rest) else { break };
                    (token, rest) = (&rest[..end], &rest[end + separator.len()..]);
                }
                emit(token);
            }
            emit(rest);
        })
    })
}
