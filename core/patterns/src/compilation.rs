//! Functions that ask to be compiled.

use tenon_abi::{Host, Node};

/// Whether a node calls a function that is marked `jit_compile=True`.
pub fn must_compile(node: &Node) -> bool {
    node.attrs.find("_XlaMustCompile").and_then(|mark| mark.get()) == Some(true)
}

/// Tells the user, once, that compilation was asked for and no device can do it.
pub fn say_uncompiled(host: &dyn Host) {
    let message = "no compiler is loaded, so what asks for XLA runs uncompiled; to compile it, \
                   load the plugins jit and pjrt, and a PJRT library";
    host.warn_once(message);
}
