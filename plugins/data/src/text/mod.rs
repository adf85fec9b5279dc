//! String ops. A string is any bytes; only the ops that say so read it as text.

mod basic;
pub mod binary;
mod csv;
mod farmhash;
mod format;
pub mod hash;
pub mod join;
pub mod numbers;
mod pattern;
mod split;
mod unicode;

use crate::define::Ops;

pub fn define(ops: &mut Ops) {
    basic::define(ops);
    binary::define(ops);
    csv::define(ops);
    format::define(ops);
    hash::define(ops);
    join::define(ops);
    numbers::define(ops);
    pattern::define(ops);
    split::define(ops);
    unicode::define(ops);
}

/// As C's `isspace`, which unlike Rust's takes in the vertical tab.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(byte)).count()..]
}

fn trim(text: &[u8]) -> &[u8] {
    let text = trim_start(text);
    &text[..text.len() - text.iter().rev().take_while(|byte| is_space(byte)).count()]
}
