//! Gives the library the name and the symbol versions that TensorFlow's clients ask for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=versions.map");
    let is = |key: &str, value: &str| env::var(key).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtensorflow.so.2");
        // Its threads and its signal handler outlast a dlclose.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
        // GNU ld refuses named versions beside the unnamed one that rustc writes.
        println!("cargo::rustc-cdylib-link-arg=-fuse-ld=lld");
        println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={script}");
    }
}
