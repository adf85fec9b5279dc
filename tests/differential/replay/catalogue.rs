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

## Where Tenon differs

| Ops | Difference |
|---|---|
| `AvgPool3D`, `MaxPool3D`, `Conv3D` | With `SAME` padding and a stride over the window, windows start at the edge. So they do in TensorFlow with oneDNN, under XLA and in gradients; its other CPU kernels centre them. |
| `MaxPool`, `MaxPool3D` | pass over NaN, as TensorFlow does with oneDNN |
| `FIFOQueue`, `RandomShuffleQueue` | never wait: to enqueue with no room, or to dequeue too many from an open queue, is an error |
| `Svd`, `SelfAdjointEigV2` | may give a vector with another sign |
| `FusedPadConv2D`, `FusedResizeAndPadConv2D` | convolve every image of a batch; TensorFlow gets only the first right |
| random ops with a seed | Inside a function, the sequence starts afresh whenever the caller is compiled again. |

The [data plugin](../plugins/data/README.md) lists its own.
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
