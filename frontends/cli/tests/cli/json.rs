//! The keys of each command's JSON. Scripts rely on them, so these lists may only grow.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::command::Desk;

/// The objects whose keys are names from a model or a plugin.
const BY_NAME: [&str; 6] = ["inputs", "outputs", "signatures", "ops", "settings", "types"];

/// Adds the path of every key under `value`, with `*` for a name.
fn gather(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather(item, path, paths)),
        Value::Object(fields) => {
            let is_by_name = path.rsplit('.').nth(1).is_some_and(|key| BY_NAME.contains(&key));
            for (key, field) in fields {
                let path = format!("{path}{}", if is_by_name { "*" } else { key });
                gather(field, &format!("{path}."), paths);
                paths.insert(path);
            }
        }
        _ => {}
    }
}

/// Each row is the path of an object, and all of its keys.
#[track_caller]
fn assert_keys(result: &Value, rows: &[(&str, &str)]) {
    let mut found = BTreeSet::new();
    gather(result, "", &mut found);
    let paths =
        rows.iter().flat_map(|(at, keys)| keys.split(' ').map(move |key| [at, key].concat()));
    assert_eq!(found, paths.collect());
}

#[test]
fn run() {
    let line = "run digits --input digit.npy --output digit --output probabilities=p.npy --explain";
    let rows = [
        ("", "outputs nodes"),
        ("outputs.", "*"),
        ("outputs.*.", "dtype shape values file"),
        ("nodes.", "name op device plugin reason"),
    ];
    assert_keys(&Desk::new().tenon_with(line, &["--json"]).json(), &rows);
}

#[test]
fn bench() {
    let rows = [
        ("", "median_ms min_ms p90_ms runs threads load_ms first_run_ms by_op by_node"),
        ("by_op.", "op nodes ms"),
        ("by_node.", "name op calls ms input_shapes output_shapes"),
    ];
    assert_keys(&Desk::new().tenon("bench digits --runs 1 --json").json(), &rows);
}

#[test]
fn inspect() {
    let rows = [
        ("", "format graphs"),
        ("graphs.", "tags signatures signatures.* ops ops.* undefined_ops"),
        ("graphs.signatures.*.", "inputs inputs.* outputs outputs.*"),
        ("graphs.signatures.*.inputs.*.", "tensor dtype shape"),
        ("graphs.signatures.*.outputs.*.", "tensor dtype shape"),
    ];
    assert_keys(&Desk::new().tenon("inspect digits --json").json(), &rows);
}

#[test]
fn optimize() {
    let rows = [
        ("", "file nodes bytes passes inputs inputs.* outputs outputs.*"),
        ("inputs.*.", "tensor"),
        ("outputs.*.", "tensor"),
        ("passes.", "name nodes_before nodes_after patches ms failure"),
    ];
    assert_keys(&Desk::new().tenon("optimize digits -o frozen.pb --json").json(), &rows);
}

#[test]
fn plugins() {
    let desk = Desk::new().with_variable("TENON_PLUGIN_PATH", "path");
    desk.write("path/broken.so", "");
    let rows = [
        ("", "plugins skipped"),
        ("plugins.", "name version description abi path device_types custom_device_types"),
        ("plugins.", "services protocols ops kernels passes schemes settings settings.*"),
        ("plugins.kernels.", "op device_type rank types types.*"),
        ("plugins.settings.*.", "summary value"),
        ("skipped.", "path reason"),
    ];
    let all = desk.tenon("plugins --json").json();
    assert_keys(&all, &rows);
    let cpu = desk.tenon("plugins cpu --json").json();
    assert!(all["plugins"].as_array().unwrap().contains(&cpu));
    let mut kernels = cpu["kernels"].as_array().unwrap().iter();
    assert!(kernels.any(|kernel| kernel["types"] == json!({ "T": ["float32"] })));
}

#[test]
fn plugin_check() {
    let rows = [
        ("", "passed not_supported failed findings"),
        ("findings.", "subject check outcome reason"),
    ];
    assert_keys(&Desk::new().tenon("plugin check ram --json").json(), &rows);
}
