//! Compiles `proto/` into Rust types, and into a descriptor set for the text format.

use std::collections::HashSet;
use std::error::Error;
use std::path::PathBuf;

use prost::Message;
use prost_types::DescriptorProto;
use prost_types::field_descriptor_proto::Type;

const ROOTS: [&str; 7] = [
    "saved_model.proto",
    "bundle.proto",
    "catalog.proto",
    "cluster.proto",
    "config.proto",
    "example.proto",
    "summary.proto",
];

/// Files whose messages Tenon never reads. They get no Rust types: a field that holds one stays
/// encoded, which costs nothing to load and survives being written back.
const OPAQUE: [&str; 3] = ["debug_info.proto", "full_type.proto", "object_graph.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut schema = protox::compile(ROOTS, ["proto"])?;
    schema.file.iter_mut().for_each(|file| file.source_code_info = None);
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("schema.pb"), schema.encode_to_vec())?;

    let opaque: HashSet<String> = (schema.file)
        .extract_if(.., |file| OPAQUE.contains(&file.name()))
        .flat_map(|file| file.message_type)
        .map(|message| format!(".tensorflow.{}", message.name()))
        .collect();
    for message in schema.file.iter_mut().flat_map(|file| &mut file.message_type) {
        keep_encoded(message, &opaque);
    }
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(schema)?;
    Ok(())
}

fn keep_encoded(message: &mut DescriptorProto, opaque: &HashSet<String>) {
    for field in message.field.iter_mut().filter(|field| opaque.contains(field.type_name())) {
        field.type_name = None;
        field.set_type(Type::Bytes);
    }
    message.nested_type.iter_mut().for_each(|nested| keep_encoded(nested, opaque));
}
