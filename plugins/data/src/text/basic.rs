//! Case, length, trimming and substrings.

use tenon_abi::{Bytes, Call, Infer, Node, Result, Tensor, ensure, status};

use super::trim;
use crate::define::{Kernel, Ops, kernel};
use crate::moves::broadcast_index;
use crate::shapes::elementwise;
use crate::tensors::{integers, map, quoted, tabulate};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "StringLower|StringUpper(input: string) -> (output: string) [encoding: string = '']",
        elementwise,
        change_case,
    );
    ops.pure("StringStrip(input: string) -> (output: string)", elementwise, |_| kernel(strip));
    ops.pure(
        "StringLength(input: string) -> (output: int32) [unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE']",
        elementwise,
        length,
    );
    ops.pure(
        "Substr(input: string, pos: T, len: T) -> (output: string) \
         [T: {int32, int64}; unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE']",
        substring_shape,
        substring,
    );
}

fn change_case(node: &Node) -> Result<Kernel> {
    let encoding: String = node.attr("encoding")?;
    ensure!(
        ["", "utf-8"].contains(&&*encoding),
        "encoding must be '' or 'utf-8', not {encoding:?}"
    );
    let change: fn(&[u8]) -> Vec<u8> = match (node.op() == "StringLower", encoding.is_empty()) {
        (true, true) => <[u8]>::to_ascii_lowercase,
        (false, true) => <[u8]>::to_ascii_uppercase,
        (true, false) => |text| String::from_utf8_lossy(text).to_lowercase().into(),
        (false, false) => |text| String::from_utf8_lossy(text).to_uppercase().into(),
    };
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        map(&**call, &input, |text: &Bytes| Ok(Bytes::from(change(text))))
    })
}

fn strip(call: &mut Call) -> Result<Vec<Tensor>> {
    let [input] = call.take_inputs()?;
    map(&**call, &input, |text: &Bytes| Ok(Bytes::from(trim(text))))
}

fn counts_bytes(node: &Node) -> Result<bool> {
    Ok(node.attr::<String>("unit")? == "BYTE")
}

fn length(node: &Node) -> Result<Kernel> {
    let bytes = counts_bytes(node)?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        map(&**call, &input, |text: &Bytes| {
            let len = if bytes {
                text.len()
            } else {
                text.iter().filter(|b| !is_continuation(b)).count()
            };
            Ok(len as i32)
        })
    })
}

fn substring_shape(op: &mut Infer) -> Result<()> {
    if op.dims(1) == Some(&[]) {
        return op.same_shape_as(0);
    }
    let (Some(texts), Some(starts)) = (op.inputs[0].shape.known(), op.inputs[1].shape.known())
    else {
        return Ok(());
    };
    op.set_shape(0, tenon_geometry::broadcast(&texts, &starts)?.iter().copied())
}

fn substring(node: &Node) -> Result<Kernel> {
    let cut = if counts_bytes(node)? { cut_bytes } else { cut_characters };
    kernel(move |call| {
        let [input, pos, len] = call.take_inputs()?;
        let alike = pos.shape() == len.shape();
        ensure!(alike, "pos is {:?} and len is {:?}; they must be alike", pos.shape(), len.shape());
        let shape = tenon_geometry::broadcast(input.shape(), pos.shape())?;
        let (texts, starts, lens) = (input.as_slice::<Bytes>()?, integers(&pos)?, integers(&len)?);
        tabulate(&**call, &shape, |index| {
            let text = &texts[broadcast_index(index, &shape, &input)];
            let place = broadcast_index(index, &shape, &pos);
            cut(text, starts[place], lens[place]).map(Bytes::from).ok_or_else(|| {
                status!(
                    InvalidArgument,
                    "pos {} is out of range for {}",
                    starts[place],
                    quoted(text)
                )
            })
        })
    })
}

/// A negative position counts from the end. `None` is out of range.
fn position(pos: i64, len: usize) -> Option<usize> {
    usize::try_from(if pos < 0 { pos + len as i64 } else { pos }).ok().filter(|&pos| pos <= len)
}

fn cut_bytes(text: &[u8], pos: i64, len: i64) -> Option<&[u8]> {
    let rest = &text[position(pos, text.len())?..];
    // A negative length takes all.
    Some(&rest[..rest.len().min(len as usize)])
}

fn cut_characters(text: &[u8], pos: i64, len: i64) -> Option<&[u8]> {
    let inner = (0..text.len()).filter(|&at| at == 0 || !is_continuation(&text[at]));
    let mut starts = inner.clone().chain([text.len()]);
    let skipped =
        if pos < 0 { position(pos, inner.count()).filter(|_| len >= 0)? } else { pos as usize };
    let start = starts.nth(skipped)?;
    Some(&text[start..starts.take(len.max(0) as usize).last().unwrap_or(start)])
}

/// Whether a byte continues a UTF-8 character, as against starting one.
fn is_continuation(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}
