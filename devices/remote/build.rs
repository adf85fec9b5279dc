//! Compiles `proto/` into Rust types.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let schema = protox::compile(["services.proto"], ["proto"])?;
    let mut config = prost_build::Config::new();
    config.bytes(["."]).btree_map(["."]).extern_path(".formats", "::tenon_formats::proto");
    Ok(config.compile_fds(schema)?)
}
