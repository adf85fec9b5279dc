//! Regular expressions, in the dialect of RE2.

use std::sync::{Arc, Mutex, PoisonError};

use regex::bytes::{Regex, RegexBuilder};
use tenon_abi::{Bytes, Call, Node, Result, Tensor, bail, status};

use crate::define::{Kernel, Ops, kernel};
use crate::shapes::elementwise;
use crate::tensors::{map, map_with, quoted, scalar, utf8};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string) \
         [replace_global: bool = true]",
        elementwise,
        |node| {
            let (latest, global) = (Latest::default(), node.attr("replace_global")?);
            kernel(move |call| {
                let [input, pattern, rewrite] = call.take_inputs()?;
                let regex = latest.compile(&pattern, false)?;
                replace(call, &input, &regex, &pieces(scalar(&rewrite, "rewrite")?)?, global)
            })
        },
    );
    ops.pure(
        "StaticRegexReplace(input: string) -> (output: string) \
         [pattern: string; rewrite: string; replace_global: bool = true]",
        elementwise,
        static_replace,
    );
    ops.pure(
        "RegexFullMatch(input: string, pattern: string) -> (output: bool)",
        elementwise,
        |_| {
            let latest = Latest::default();
            kernel(move |call| {
                let [input, pattern] = call.take_inputs()?;
                matches(call, &input, &*latest.compile(&pattern, true)?)
            })
        },
    );
    ops.pure(
        "StaticRegexFullMatch(input: string) -> (output: bool) [pattern: string]",
        elementwise,
        static_match,
    );
}

fn static_replace(node: &Node) -> Result<Kernel> {
    let regex = compile(&node.attr("pattern")?, false)?;
    let (rewrite, global) = (pieces(&node.attr("rewrite")?)?, node.attr("replace_global")?);
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        replace(call, &input, &regex, &rewrite, global)
    })
}

fn static_match(node: &Node) -> Result<Kernel> {
    let regex = compile(&node.attr("pattern")?, true)?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        matches(call, &input, &regex)
    })
}

/// The pattern that a node was last fed, compiled.
#[derive(Default)]
struct Latest(Mutex<Option<(Bytes, Arc<Regex>)>>);

impl Latest {
    fn compile(&self, pattern: &Tensor, whole: bool) -> Result<Arc<Regex>> {
        let pattern = scalar::<Bytes>(pattern, "pattern")?;
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, regex)) = latest.as_ref().filter(|(known, _)| known == pattern) {
            return Ok(regex.clone());
        }
        Ok(latest.insert((pattern.clone(), compile(pattern, whole)?.into())).1.clone())
    }
}

fn compile(pattern: &Bytes, whole: bool) -> Result<Regex> {
    let build = |text: &str| {
        RegexBuilder::new(text).octal(true).build().map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            status!(InvalidArgument, "the pattern {} is invalid: {why}", quoted(pattern))
        })
    };
    let translated = translate(utf8(pattern)?);
    // Built bare first, so that the group around it cannot close one of its own.
    let regex = build(&translated)?;
    if whole { build(&format!(r"\A(?:{translated})\z")) } else { Ok(regex) }
}

/// Rewrites a pattern for the `regex` crate. In RE2 the Perl classes are ASCII, there is `\Q...\E`,
/// and more punctuation stands for itself.
fn translate(mut pattern: &str) -> String {
    let mut out = String::new();
    let mut class_start = None;
    while let Some(next) = pattern.chars().next() {
        let rest = &pattern[next.len_utf8()..];
        let mut taken = next.len_utf8();
        match (next, class_start) {
            ('\\', _) => taken += translate_escape(rest, class_start.is_some(), &mut out),
            ('[', None) => {
                taken += usize::from(rest.starts_with('^'));
                out.push_str(&pattern[..taken]);
                class_start = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                taken += rest.find(":]").unwrap_or_default() + 2;
                out.push_str(&pattern[..taken]);
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            // A hyphen that starts or ends a range, where two would mean set difference.
            ('-', Some(start))
                if out.len() == start || (out.ends_with('-') && !out.ends_with("\\-")) =>
            {
                out.push_str(r"\-");
            }
            ('{', None) if !is_repetition(rest) => out.push_str(r"\{"),
            _ => out.push(next),
        }
        pattern = &pattern[taken..];
    }
    out
}

/// Whether `rest`, which follows a brace, is `n}`, `n,}` or `n,m}`.
fn is_repetition(rest: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    rest.split_once('}').is_some_and(|(bounds, _)| {
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
        !least.is_empty() && digits(least) && digits(most)
    })
}

/// Translates the escape whose backslash came before `rest`, and returns how much of that it took.
fn translate_escape(rest: &str, in_class: bool, out: &mut String) -> usize {
    let Some(letter) = rest.chars().next() else {
        out.push('\\');
        return 0;
    };
    let after = &rest[letter.len_utf8()..];
    match letter {
        'd' => out.push_str("[0-9]"),
        'D' => out.push_str("[^0-9]"),
        'w' => out.push_str("[[:word:]]"),
        'W' => out.push_str("[[:^word:]]"),
        's' => out.push_str(r"[\t\n\f\r ]"),
        'S' => out.push_str(r"[^\t\n\f\r ]"),
        'b' | 'B' if !in_class => out.push_str(&format!(r"(?-u:\{letter})")),
        'C' if !in_class => out.push_str("(?s-u:.)"),
        '<' | '>' => out.push(letter),
        'Q' if !in_class => {
            let literal = after.split_once(r"\E").map_or(after, |(literal, _)| literal);
            out.push_str(&regex::escape(literal));
            return rest.len().min(literal.len() + 3);
        }
        'p' | 'P' | 'x' if after.starts_with('{') => {
            let braced = after.split_inclusive('}').next().unwrap_or(after);
            match braced.strip_prefix("{^") {
                Some(name) => out.extend([if letter == 'p' { r"\P{" } else { r"\p{" }, name]),
                None => out.extend(["\\", &rest[..=braced.len()]]),
            }
            return 1 + braced.len();
        }
        // A back-reference, which neither dialect has: `\8` is refused, where `\1` would be octal.
        '1'..='7' if !after.starts_with(|digit| ('0'..='7').contains(&digit)) => {
            out.push_str(r"\8")
        }
        _ => out.extend(['\\', letter]),
    }
    letter.len_utf8()
}

fn matches(call: &Call, input: &Tensor, regex: &Regex) -> Result<Vec<Tensor>> {
    map(&**call, input, |text: &Bytes| Ok(regex.is_match(text)))
}

enum Piece {
    Byte(u8),
    Group(usize),
}

/// Reads a replacement, in which `\1` is a group and `\\` a backslash.
fn pieces(rewrite: &Bytes) -> Result<Vec<Piece>> {
    let (mut bytes, mut pieces) = (rewrite.iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        pieces.push(match if byte == b'\\' { bytes.next() } else { Some(&b'\\') } {
            Some(b'\\') => Piece::Byte(byte),
            Some(digit @ b'0'..=b'9') => Piece::Group((digit - b'0').into()),
            _ => bail!(
                InvalidArgument,
                "in {}, a backslash needs a digit or another",
                quoted(rewrite)
            ),
        });
    }
    Ok(pieces)
}

fn replace(
    call: &Call,
    input: &Tensor,
    regex: &Regex,
    rewrite: &[Piece],
    global: bool,
) -> Result<Vec<Tensor>> {
    let groups =
        rewrite.iter().filter_map(|p| if let Piece::Group(n) = p { Some(*n) } else { None });
    let (group_count, last_group) = (groups.clone().count(), groups.max());
    if last_group >= Some(regex.captures_len()) {
        // RE2 replaces nothing then.
        return Ok(vec![input.clone()]);
    }
    let start = || regex.capture_locations();
    map_with(&**call, input, start, |groups, text: &Bytes| {
        let mut out = Vec::with_capacity(text.len() + rewrite.len());
        let (mut copied, mut from, mut last_end) = (0, 0, None);
        while from <= text.len() {
            let found = match last_group {
                Some(_) => regex.captures_read_at(groups, text, from),
                None => regex.find_at(text, from),
            };
            let Some(found) = found else { break };
            if found.is_empty() && last_end == Some(found.start()) {
                // An empty match counts for nothing right after another: skip a character.
                let rest = text[from..].get(..4).unwrap_or(&text[from..]).utf8_chunks().next();
                from +=
                    rest.and_then(|chunk| chunk.valid().chars().next()).map_or(1, char::len_utf8);
                continue;
            }
            // No group is longer than the match. Rewriting every match can square a length.
            let most = group_count.saturating_mul(found.len()).saturating_add(rewrite.len());
            let most = most.saturating_add(out.len() + text.len() - copied);
            if most > out.capacity() {
                let written = std::mem::replace(&mut out, call.vec_for(most.saturating_mul(2))?);
                out.extend_from_slice(&written);
            }
            out.extend_from_slice(&text[copied..found.start()]);
            for piece in rewrite {
                match *piece {
                    Piece::Byte(byte) => out.push(byte),
                    Piece::Group(n) => {
                        out.extend(groups.get(n).map_or(&[][..], |(a, b)| &text[a..b]))
                    }
                }
            }
            (copied, from, last_end) = (found.end(), found.end(), Some(found.end()));
            if !global {
                break;
            }
        }
        out.extend_from_slice(&text[copied..]);
        Ok(Bytes::from(out))
    })
}
