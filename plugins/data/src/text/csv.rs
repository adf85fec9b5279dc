//! Lines of comma-separated values, by TensorFlow's rules, which are stricter than most.

use std::borrow::Cow;

use tenon_abi::{Bytes, Context, Node, Result, Tensor, bail, ensure};

use super::numbers::parse_all;
use crate::define::{Kernel, Ops, kernel};
use crate::moves::{self, Mover};
use crate::tensors::quoted;

pub fn define(ops: &mut Ops) {
    ops.pure(
        "DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE) \
         [OUT_TYPE: list({float, double, int32, int64, string}) >= 1; field_delim: string = ','; \
         use_quote_delim: bool = true; na_value: string = ''; select_cols: list(int) = []]",
        |op| {
            op.outputs.iter_mut().for_each(|output| output.shape = op.inputs[0].shape.clone());
            Ok(())
        },
        decode,
    );
}

fn decode(node: &Node) -> Result<Kernel> {
    let [delimiter] = *node.attr::<Bytes>("field_delim")? else {
        bail!(InvalidArgument, "field_delim must be one byte");
    };
    let (quotes, missing): (bool, Bytes) = (node.attr("use_quote_delim")?, node.attr("na_value")?);
    let selected: Vec<usize> = node.attr("select_cols")?;
    ensure!(selected.is_sorted_by(|a, b| a < b), "select_cols must ascend, not be {selected:?}");
    kernel(move |call| {
        let [records] = call.take_inputs()?;
        let defaults = call.take_rest();
        let mut table = Vec::new();
        for record in records.as_slice::<Bytes>()? {
            let (before, mut rest) = (table.len(), (!record.is_empty()).then_some(&**record));
            for column in 0..selected.last().map_or(usize::MAX, |last| last + 1) {
                let Some(text) = rest else { break };
                let field;
                (field, rest) =
                    next_field(text, delimiter, quotes).map_err(|e| e.context(quoted(record)))?;
                table.extend((selected.is_empty() || selected.contains(&column)).then_some(field));
            }
            let (found, wanted) = (table.len() - before, defaults.len());
            ensure!(found == wanted, "{} has {found} fields, not {wanted}", quoted(record));
        }
        let columns = defaults.iter().enumerate().map(|(column, default)| {
            let fields = table.iter().skip(column).step_by(defaults.len());
            let given =
                fields.enumerate().filter(|(_, field)| !field.is_empty() && ***field != *missing);
            let (rows, texts): (Vec<_>, Vec<_>) = given.map(|(row, field)| (row, &**field)).unzip();
            to_column(&**call, &rows, &texts, default, records.shape())
                .map_err(|error| error.context(format_args!("field {column}")))
        });
        columns.collect()
    })
}

type Field<'a> = Cow<'a, [u8]>;

/// A field, and the text after its delimiter if it has one.
fn next_field(text: &[u8], delimiter: u8, quotes: bool) -> Result<(Field<'_>, Option<&[u8]>)> {
    let Some(mut rest) = text.strip_prefix(b"\"").filter(|_| quotes) else {
        let mut parts = text.splitn(2, |&byte| byte == delimiter);
        let field = parts.next().unwrap_or_default();
        let is_special = |&byte| byte == b'\n' || byte == b'\r' || (quotes && byte == b'"');
        ensure!(!field.iter().any(is_special), "a field with quotes or line breaks must be quoted");
        return Ok((field.into(), parts.next()));
    };
    let mut field = Vec::new();
    loop {
        match *rest {
            [b'"'] => return Ok((field.into(), None)),
            [b'"', next, ref after @ ..] if next == delimiter => {
                return Ok((field.into(), Some(after)));
            }
            [byte @ b'"', b'"', ref after @ ..] | [byte @ (..b'"' | b'#'..), ref after @ ..] => {
                field.push(byte);
                rest = after;
            }
            _ => bail!(InvalidArgument, "a quoted field must be closed, and its quotes doubled"),
        }
    }
}

fn to_column(
    context: &dyn Context,
    rows: &[usize],
    texts: &[&[u8]],
    default: &Tensor,
    shape: &[usize],
) -> Result<Tensor> {
    ensure!(default.rank() <= 1 && default.len() <= 1, "its default must be one value or none");
    let given = parse_all(texts, default.dtype())?;
    if given.len() == shape.iter().product::<usize>() {
        return given.reshaped(shape);
    }
    ensure!(!default.is_empty(), "it has no default, but a record leaves it out");
    let mut column = moves::repeated(context, default, shape)?;
    let mut mover = Mover::new(&given, &mut column)?;
    rows.iter().enumerate().for_each(|(from, &to)| mover.copy(from, to, 1));
    Ok(column)
}
