//! Compiles the logging functions, which take variable arguments as Rust functions cannot.

fn main() {
    println!("cargo::rerun-if-changed=src/logging.c");
    cc::Build::new().file("src/logging.c").compile("tenon_tf_logging");
}
