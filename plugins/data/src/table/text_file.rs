//! Fills a table from a vocabulary file, one entry a line.

use tenon_abi::{Bytes, DType, Node, Result, Tensor, bail, ensure, status};

use crate::define::{Kernel, kernel};
use crate::tensors::{collect, quoted, scalar, utf8};
use crate::text::numbers::parse_all;

const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

pub fn prepare(node: &Node) -> Result<Kernel> {
    let [delimiter] = *node.attr::<Bytes>("delimiter")? else {
        bail!(InvalidArgument, "delimiter must be one byte");
    };
    let file = TextFile {
        delimiter,
        key_index: node.attr("key_index")?,
        value_index: node.attr("value_index")?,
        limit: node.attr::<i64>("vocab_size")?.try_into().ok(),
        offset: node.attr("offset")?,
    };
    kernel(move |call| {
        let [handle, name] = call.take_inputs()?;
        let (table, name) = (super::table(&handle)?, utf8(scalar::<Bytes>(&name, "filename")?)?);
        let text = call.files().map(name)?;
        file.fill(table, text.bytes()).map_err(|error| error.context(name))?;
        Ok(Vec::new())
    })
}

struct TextFile {
    delimiter: u8,
    key_index: i64,
    value_index: i64,
    limit: Option<usize>,
    offset: i64,
}

impl TextFile {
    fn fill(&self, table: &super::Table, text: &[u8]) -> Result<()> {
        tenon_formats::refuse_placeholder(text)?;
        // TensorFlow drops carriage returns wherever they are.
        let text: Vec<u8> = text.iter().copied().filter(|&byte| byte != b'\r').collect();
        let lines = text.strip_suffix(b"\n").unwrap_or(&text).split(|&byte| byte == b'\n');
        let lines: Vec<&[u8]> = lines.take(self.limit.unwrap_or(usize::MAX)).collect();
        if let Some(blank) = lines.iter().position(|line| line.is_empty()) {
            bail!(InvalidArgument, "line {} is empty", blank + 1);
        }
        let (found, wanted) = (lines.len(), self.limit.unwrap_or_default());
        ensure!(found >= wanted, "it has {found} lines, but vocab_size is {wanted}");
        let keys = self.column(&lines, self.key_index, table.layout().keys)?;
        table.initialize(&keys, &self.column(&lines, self.value_index, table.layout().values)?)
    }

    fn column(&self, lines: &[&[u8]], index: i64, dtype: DType) -> Result<Tensor> {
        match index {
            LINE_NUMBER => {
                collect(&[lines.len()], (0..).map(|line| self.offset.wrapping_add(line)))
            }
            WHOLE_LINE => parse_all(lines, dtype),
            _ => {
                let fields = lines.iter().map(|line| {
                    let field = line.split(|&byte| byte == self.delimiter).nth(index as usize);
                    field.ok_or_else(|| {
                        status!(InvalidArgument, "{} has no column {index}", quoted(line))
                    })
                });
                parse_all(&fields.collect::<Result<Vec<_>>>()?, dtype)
            }
        }
    }
}
