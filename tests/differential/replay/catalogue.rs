//! Writes `docs/ops.md` from the registry.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use tenon_runtime::{Arg, Runtime};

const PREFACE: &str = "\
# Ops

Every op that the `tenon` command knows. Names, inputs, attributes and defaults are those of
TensorFlow 2.21, so its [`tf.raw_ops`](https://www.tensorflow.org/api_docs/python/tf/raw_ops)
reference says what each one does; [the differential tests](../tests/differential/README.md) hold
Tenon to that. Names that start with `_` are Tenon's own.

This page is generated: `TENON_WRITE_DOCS=1 cargo test -p tenon-differential catalogue`.
";

fn page(runtime: &Runtime) -> String {
    let (ops, kernels) = (runtime.ops(), runtime.kernels());
    let names = |args: &[Arg]| args.iter().map(|arg| &arg.name[..]).collect::<Vec<_>>().join(", ");
    let mut page = PREFACE.to_owned();
    for plugin in BTreeSet::from_iter(ops.iter().map(|op| &op.plugin)) {
        let ops: Vec<_> = ops.iter().filter(|op| op.plugin == *plugin).collect();
        writeln!(page, "\n## Defined by `{plugin}`: {} ops\n", ops.len()).unwrap();
        page += "| Op | Inputs | Outputs | Run by |\n|---|---|---|---|\n";
        for op in ops {
            let own = kernels.iter().filter(|kernel| kernel.def.op == op.name.as_str());
            let runners = Vec::from_iter(BTreeSet::from_iter(own.map(|kernel| &kernel.plugin[..])));
            let runners = match (&runners[..], &plugin[..]) {
                ([], "core") => "core".into(),
                ([], _) if op.expands => "its expansion".into(),
                ([], _) => "no kernel".into(),
                _ => runners.join(", "),
            };
            let (inputs, outputs) = (names(&op.inputs), names(&op.outputs));
            writeln!(page, "| `{}` | {inputs} | {outputs} | {runners} |", op.name).unwrap();
        }
    }
    page
}

#[test]
fn the_catalogue_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/ops.md");
    let page = page(&Runtime::new().unwrap());
    if std::env::var_os("TENON_WRITE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let current = std::fs::read_to_string(&path).unwrap() == page;
    assert!(current, "docs/ops.md is stale; run this test with TENON_WRITE_DOCS=1");
}
