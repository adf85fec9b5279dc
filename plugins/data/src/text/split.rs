//! Splitting strings into sparse tensors of tokens.

use memchr::memmem;
use tenon_abi::{Bytes, Call, Node, Result, Tensor};

use super::{is_space, trim_start};
use crate::define::{Kernel, Ops, kernel};
use crate::shapes::sparse_matrix;
use crate::sparse::positions_in_rows;
use crate::tensors::{scalar, tabulate, vector};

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

fn tokenize<'a>(
    call: &Call,
    input: &'a Tensor,
    split: impl Fn(&'a [u8], &mut Vec<&'a [u8]>),
) -> Result<Vec<Tensor>> {
    let (mut tokens, mut splits) = (Vec::new(), vec![0]);
    for text in vector::<Bytes>(input, "input")? {
        split(text, &mut tokens);
        splits.push(tokens.len());
    }
    let (indices, shape) = positions_in_rows(&[&splits])?;
    let values = tabulate(&**call, &[tokens.len()], |index| Ok(Bytes::from(tokens[index])))?;
    Ok([vec![indices], values, vec![shape]].concat())
}

/// Splits at each byte of the delimiter, or into bytes if it has none.
fn split_at_any(node: &Node) -> Result<Kernel> {
    let skip_empty: bool = node.attr("skip_empty")?;
    kernel(move |call| {
        let [input, delimiter] = call.take_inputs()?;
        let delimiter = scalar::<Bytes>(&delimiter, "delimiter")?;
        let mut delimits = [false; 256];
        delimiter.iter().for_each(|&byte| delimits[usize::from(byte)] = true);
        tokenize(call, &input, |text, tokens| {
            if delimiter.is_empty() || text.is_empty() {
                return tokens.extend(text.chunks(1));
            }
            let pieces = text.split(|&byte| delimits[usize::from(byte)]);
            tokens.extend(pieces.filter(|piece| !(skip_empty && piece.is_empty())));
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
        tokenize(call, &input, |mut rest, tokens| {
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
                tokens.push(token);
            }
            tokens.push(rest);
        })
    })
}
