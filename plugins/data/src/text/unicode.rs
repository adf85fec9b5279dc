//! Between encoded text and code points.

use icu_properties::CodePointMapData;
use icu_properties::props::Script;
use tenon_abi::{Bytes, Call, DType, DimOp, Infer, Node, Result, Tensor, bail, ensure};

use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{dim, elementwise, vectors};
use crate::tensors::{index_vector, map, quoted, splits, tabulate, vector};

const ERRORS: &str =
    "errors: {'strict', 'replace', 'ignore'} = 'replace'; replacement_char: int = 65533";
const INPUT: &str = "input_encoding: string; replace_control_characters: bool = false";
const OUTPUT: &str = "output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}";
const SPLITS: &str = "Tsplits: {int32, int64} = int64";

pub fn define(ops: &mut Ops) {
    ops.pure(
        &format!(
            "UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32) \
             [{INPUT}; {ERRORS}; {SPLITS}]"
        ),
        vectors,
        decode,
    );
    ops.pure(
        &format!(
            "UnicodeDecodeWithOffsets(input: string) \
             -> (row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64) \
             [{INPUT}; {ERRORS}; {SPLITS}]"
        ),
        vectors,
        decode,
    );
    ops.pure(
        &format!(
            "UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: string) \
             [{OUTPUT}; {ERRORS}; {SPLITS}]"
        ),
        one_a_row,
        encode,
    );
    ops.pure(
        &format!(
            "UnicodeTranscode(input: string) -> (output: string) [{INPUT}; {OUTPUT}; {ERRORS}]"
        ),
        elementwise,
        transcode,
    );
    ops.pure("UnicodeScript(input: int32) -> (output: int32)", elementwise, |_| kernel(script));
}

fn one_a_row(op: &mut Infer) -> Result<()> {
    op.set_shape(0, [op.combine(DimOp::Sub, dim(op, 1, 0), 1_i64)])
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    /// UTF-16 or UTF-32. With no byte order, a mark at the start gives it.
    Wide {
        width: usize,
        big_endian: Option<bool>,
    },
    /// Each byte below the limit is its own code point.
    Bytes {
        limit: u32,
    },
}

impl Encoding {
    fn of(node: &Node, attr: &str) -> Result<Self> {
        let name: String = node.attr(attr)?;
        let bare = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
        let big_endian =
            bare.strip_suffix("be").map(|_| true).or(bare.strip_suffix("le").map(|_| false));
        Ok(match &*bare {
            "utf8" => Self::Utf8,
            "utf16" | "utf16be" | "utf16le" => Self::Wide { width: 2, big_endian },
            "utf32" | "utf32be" | "utf32le" => Self::Wide { width: 4, big_endian },
            "ascii" | "usascii" => Self::Bytes { limit: 0x80 },
            "latin1" | "iso88591" => Self::Bytes { limit: 0x100 },
            _ => bail!(
                Unimplemented,
                "{attr} is {name:?}; Tenon reads UTF-8, -16, -32, ASCII and Latin-1"
            ),
        })
    }

    /// Visits each character, or `None` for what is malformed, with its offset.
    fn decode(self, text: &[u8], mut visit: impl FnMut(usize, Option<char>)) {
        match self {
            Self::Utf8 => {
                let mut offset = 0;
                for chunk in text.utf8_chunks() {
                    chunk.valid().char_indices().for_each(|(at, c)| visit(offset + at, Some(c)));
                    offset += chunk.valid().len();
                    if !chunk.invalid().is_empty() {
                        visit(offset, None);
                    }
                    offset += chunk.invalid().len();
                }
            }
            Self::Bytes { limit } => (text.iter().enumerate()).for_each(|(at, &byte)| {
                visit(at, (u32::from(byte) < limit).then_some(byte.into()))
            }),
            Self::Wide { width, big_endian } => decode_wide(text, width, big_endian, &mut visit),
        }
    }

    fn encode(self, character: char, text: &mut Vec<u8>) {
        match self {
            Self::Wide { width: 2, .. } => {
                text.extend(
                    character.encode_utf16(&mut [0; 2]).iter().flat_map(|u| u.to_be_bytes()),
                );
            }
            Self::Wide { .. } => text.extend(u32::from(character).to_be_bytes()),
            _ => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

fn decode_wide(
    text: &[u8],
    width: usize,
    big_endian: Option<bool>,
    visit: &mut dyn FnMut(usize, Option<char>),
) {
    let unit = |at: usize, big_endian: bool| {
        let (bytes, push) =
            (text.get(at..at + width)?.iter(), |unit, &byte| unit << 8 | u32::from(byte));
        Some(if big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) })
    };
    let marked =
        [true, false].into_iter().find(|&big| big_endian.is_none() && unit(0, big) == Some(0xfeff));
    let big_endian = big_endian.or(marked).unwrap_or(true);
    // The mark counts as a part of the first character.
    let (mut start, mut at) = (0, if marked.is_some() { width } else { 0 });
    while at < text.len() {
        let (mut point, next) = (unit(at, big_endian), unit(at + width, big_endian));
        match (width, point, next) {
            (2, Some(high @ 0xd800..0xdc00), Some(low @ 0xdc00..0xe000)) => {
                point = Some(0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff));
                at += width;
            }
            (2, Some(0xd800..0xdc00), None) => at += width,
            _ => {}
        }
        visit(start, point.and_then(char::from_u32));
        at += width;
        start = at;
    }
}

/// What becomes of malformed input.
#[derive(Clone, Copy)]
struct Errors {
    strict: bool,
    replacement: Option<char>,
    replace_controls: bool,
    controls_are_errors: bool,
}

impl Errors {
    fn of(node: &Node) -> Result<Self> {
        let (policy, point): (String, i64) = (node.attr("errors")?, node.attr("replacement_char")?);
        let replacement = u32::try_from(point).ok().and_then(char::from_u32);
        ensure!(replacement.is_some(), "replacement_char {point} is not a Unicode character");
        Ok(Self {
            strict: policy == "strict",
            replacement: replacement.filter(|_| policy != "ignore"),
            replace_controls: node.attr("replace_control_characters").unwrap_or(false),
            controls_are_errors: node.op() == "UnicodeTranscode",
        })
    }

    fn decode(
        self,
        encoding: Encoding,
        text: &[u8],
        mut visit: impl FnMut(usize, char),
    ) -> Result<()> {
        let mut malformed = false;
        encoding.decode(text, |offset, character| {
            let kept = character.filter(|&c| !(self.replace_controls && c < ' '));
            malformed |= character.is_none() || (kept.is_none() && self.controls_are_errors);
            kept.or(self.replacement).into_iter().for_each(|character| visit(offset, character));
        });
        ensure!(!(malformed && self.strict), "{} is not in the stated encoding", quoted(text));
        Ok(())
    }
}

fn decode(node: &Node) -> Result<Kernel> {
    let (encoding, errors) = (Encoding::of(node, "input_encoding")?, Errors::of(node)?);
    let splits_type: DType = node.attr("Tsplits")?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let with_offsets = call.output_count() == 3;
        let (mut splits, mut points, mut offsets) = (vec![0], Vec::new(), Vec::new());
        for text in input.as_slice::<Bytes>()? {
            errors.decode(encoding, text, |offset, character| {
                points.push(character as i32);
                offsets.extend(with_offsets.then_some(offset as i64));
            })?;
            splits.push(points.len());
        }
        let outputs = [index_vector(splits_type, &splits)?, Tensor::vector(&points)];
        Ok(outputs.into_iter().chain(with_offsets.then(|| Tensor::vector(&offsets))).collect())
    })
}

fn encode(node: &Node) -> Result<Kernel> {
    let (encoding, errors) = (Encoding::of(node, "output_encoding")?, Errors::of(node)?);
    kernel(move |call| {
        let [values, row_splits] = call.take_inputs()?;
        let points = vector::<i32>(&values, "input_values")?;
        let splits = splits(&row_splits, points.len())?;
        tabulate(&**call, &[splits.len() - 1], |row| {
            let mut text = Vec::with_capacity(splits[row + 1] - splits[row]);
            for &point in &points[splits[row]..splits[row + 1]] {
                let character = char::from_u32(point as u32);
                ensure!(
                    character.is_some() || !errors.strict,
                    "{point} is not a Unicode character"
                );
                character
                    .or(errors.replacement)
                    .into_iter()
                    .for_each(|c| encoding.encode(c, &mut text));
            }
            Ok(Bytes::from(text))
        })
    })
}

fn transcode(node: &Node) -> Result<Kernel> {
    let (from, to) =
        (Encoding::of(node, "input_encoding")?, Encoding::of(node, "output_encoding")?);
    let errors = Errors::of(node)?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        map(&**call, &input, |text: &Bytes| {
            let mut out = Vec::with_capacity(text.len());
            errors.decode(from, text, |_, character| to.encode(character, &mut out))?;
            Ok(Bytes::from(out))
        })
    })
}

/// ICU's number for each code point's script, or -1 for what is no code point.
fn script(call: &mut Call) -> Result<Vec<Tensor>> {
    let [input] = call.take_inputs()?;
    let scripts = CodePointMapData::<Script>::new();
    map(&**call, &input, |&point: &i32| {
        let is_point = (0..=char::MAX as i32).contains(&point);
        Ok(if is_point { i32::from(scripts.get32(point as u32).to_icu4c_value()) } else { -1 })
    })
}
