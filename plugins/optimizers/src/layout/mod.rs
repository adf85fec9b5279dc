//! `layout`: convolutions in NHWC, with as little data moved around them as can be.

mod sinking;
mod windows;

use tenon_abi::{Graph, Result};

use crate::{transposes, views};

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    let rules = [
        transposes::compose,
        views::merge,
        transposes::into_product,
        windows::channels_last,
        sinking::sink,
        windows::absorb_padding,
        windows::dilate,
    ];
    crate::apply_rules(graph, &rules)
}
