//! Tensors as `tf.print` shows them.

use std::io::Write;

use memchr::memmem;
use tenon_abi::{
    Bytes, Complex32, Complex64, Element, Node, Result, Tensor, bail, bf16, ensure, f16,
};

use super::numbers::Printf;
use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{scalars, unknown};
use crate::tensors::{scalar, string};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "StringFormat(inputs: T) -> (output: string) [T: list(type) >= 0; \
         template: string = '%s'; placeholder: string = '%s'; summarize: int = 3]",
        scalars,
        format,
    );
    ops.stateful(
        "PrintV2(input: string) -> () [output_stream: string = 'stderr'; end: string = '\n']",
        unknown,
        print,
    );
}

fn format(node: &Node) -> Result<Kernel> {
    let (template, placeholder): (Bytes, Bytes) =
        (node.attr("template")?, node.attr("placeholder")?);
    let at_each_end = usize::try_from(node.attr::<i64>("summarize")?).unwrap_or(usize::MAX);
    let places: Vec<usize> = memmem::find_iter(&template, &*placeholder).collect();
    kernel(move |call| {
        let inputs = call.take_rest();
        let (count, given) = (places.len(), inputs.len());
        ensure!(count == given, "the template has {count} placeholders for {given} tensors");
        let (mut text, mut copied) = (Vec::new(), 0);
        for (&place, tensor) in places.iter().zip(inputs) {
            text.extend(&template[copied..place]);
            copied = place + placeholder.len();
            let at_each_end = at_each_end.min(tensor.len());
            summarize(&*speller(tensor)?, tensor.shape(), (0, 0), at_each_end, &mut text);
        }
        text.extend(&template[copied..]);
        Ok(vec![string(text)])
    })
}

/// Writes the `index`th subtensor at `depth`.
fn summarize(
    spell: &dyn Fn(usize) -> Vec<u8>,
    shape: &[usize],
    (depth, index): (usize, usize),
    at_each_end: usize,
    text: &mut Vec<u8>,
) {
    let Some(&len) = shape.get(depth) else { return text.extend(spell(index)) };
    let gap = match shape.len() - depth - 1 {
        0 => " ".to_owned(),
        lines => "\n".repeat(lines) + &" ".repeat(depth + 1),
    };
    let (head, tail) = (len.min(at_each_end), len.saturating_sub(at_each_end));
    let ellipsis = (head < tail).then_some(None);
    text.push(b'[');
    for item in (0..head).map(Some).chain(ellipsis).chain((tail.max(head)..len).map(Some)) {
        if item != Some(0) {
            text.extend(gap.as_bytes());
        }
        match item {
            Some(item) => {
                summarize(spell, shape, (depth + 1, index * len + item), at_each_end, text)
            }
            None => text.extend(b"..."),
        }
    }
    text.push(b']');
}

fn speller(tensor: &Tensor) -> Result<Box<dyn Fn(usize) -> Vec<u8> + '_>> {
    macro_rules! spell {
        ($($($type:ty),+ => |$x:ident| $text:expr;)*) => {$($(
            if tensor.dtype() == <$type>::DTYPE {
                let elements = tensor.as_slice::<$type>()?;
                return Ok(Box::new(move |index| {
                    let $x = &elements[index];
                    $text.into()
                }));
            }
        )+)*};
    }
    spell! {
        i8, i16, i32, i64, u8, u16, u32, u64 => |x| x.to_string();
        f16, bf16 => |x| single(x.to_f32());
        f32 => |x| single(*x);
        f64 => |x| double(*x);
        Complex32 => |x| format!("({},{})", single(x.re), single(x.im));
        Complex64 => |x| format!("({},{})", double(x.re), double(x.im));
        bool => |x| u8::from(*x).to_string();
        Bytes => |x| escaped(x);
    }
    bail!(Unimplemented, "StringFormat cannot show a tensor of {}", tensor.dtype())
}

/// Few digits if they read back as the same number, or else enough for any.
fn single(x: f32) -> String {
    let short = Printf::general(6).real(x.into());
    if short.parse() == Ok(x) { short } else { Printf::general(9).real(x.into()) }
}

fn double(x: f64) -> String {
    let short = Printf::general(15).real(x);
    if short.parse() == Ok(x) { short } else { Printf::general(17).real(x) }
}

/// A C string literal, with UTF-8 left as it is.
fn escaped(text: &[u8]) -> Vec<u8> {
    let mut literal = vec![b'"'];
    for &byte in text {
        match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => literal.extend(byte.escape_ascii()),
            _ if byte.is_ascii_control() => literal.extend(format!("\\{byte:03o}").bytes()),
            _ => literal.push(byte),
        }
    }
    literal.push(b'"');
    literal
}

/// Everything goes to stderr, whichever stream the model names: stdout is for its results.
fn print(node: &Node) -> Result<Kernel> {
    let (stream, end): (String, Bytes) = (node.attr("output_stream")?, node.attr("end")?);
    let known = ["stdout", "stderr", "log(info)", "log(warning)", "log(error)"].contains(&&*stream);
    ensure!(known || stream.starts_with("file://"), "there is no output stream {stream:?}");
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let line = [&**scalar::<Bytes>(&input, "input")?, &end].concat();
        if let Some(path) = stream.strip_prefix("file://") {
            let mut file = call.files().append(path)?;
            file.write(&line)?;
            file.commit()?;
        } else {
            std::io::stderr().write_all(&line)?;
        }
        Ok(Vec::new())
    })
}
