//! A graph as a drawing or a list.

use tenon_abi::{Function, FunctionRef, Output, Result, TensorInfo};
use tenon_runtime::{Session, Snapshot};

use crate::table::{printable, table};

fn kind(info: &TensorInfo) -> String {
    format!("{}{:?}", info.dtype, info.shape).replace(' ', "")
}

pub fn list(snapshot: &Snapshot) -> String {
    let nodes = snapshot.function.nodes().iter().zip(&snapshot.outputs).enumerate();
    let rows = nodes.map(|(id, (node, outputs))| {
        let edge = |&Output { node, index }: &Output| match index {
            0 => node.0.to_string(),
            _ => format!("{}:{index}", node.0),
        };
        let controls = node.controls().iter().map(|id| format!("^{}", id.0));
        let inputs: Vec<String> = node.inputs().iter().map(edge).chain(controls).collect();
        let outputs: Vec<String> = outputs.iter().map(kind).collect();
        [id.to_string(), node.op().into(), inputs.join(" "), outputs.join(" "), node.name().into()]
    });
    table([">id", "op", "inputs", "outputs", "name"], rows)
}

/// Each function that the graph calls is drawn in a box of its own.
pub fn dot(session: &Session, snapshot: &Snapshot) -> Result<String> {
    let mut lines = vec!["digraph model {".to_owned(), "node [shape=box, style=rounded];".into()];
    draw(&mut lines, "n", &snapshot.function, &snapshot.outputs);
    for (index, name) in session.functions_called_by(&snapshot.function)?.iter().enumerate() {
        lines.push(format!("subgraph cluster_{index} {{ label={};", label([name.as_str()])));
        draw(&mut lines, &format!("f{index}n"), &*session.function(name)?, &[]);
        lines.push("}".into());
    }
    Ok(lines.join("\n  ") + "\n}")
}

fn draw(lines: &mut Vec<String>, prefix: &str, graph: &Function, outputs: &[Vec<TensorInfo>]) {
    for (id, node) in graph.nodes().iter().enumerate() {
        let text = label(
            [node.op(), node.name(), node.device()]
                .into_iter()
                .chain(node.functions().map(FunctionRef::name)),
        );
        let style = if node.op() == "Const" { ", color=gray, fontcolor=gray" } else { "" };
        lines.push(format!("{prefix}{id} [label={text}{style}];"));
        for input in node.inputs() {
            let info = outputs.get(input.node.index()).and_then(|x| x.get(input.index as usize));
            let text = label(info.map(kind).as_deref());
            lines.push(format!("{prefix}{} -> {prefix}{id} [label={text}];", input.node.0));
        }
        for control in node.controls() {
            lines.push(format!("{prefix}{} -> {prefix}{id} [style=dashed];", control.0));
        }
    }
}

/// A quoted string of several lines, in which a model's names stay text.
fn label<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escape =
        |line| printable(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let lines: Vec<String> =
        lines.into_iter().filter(|line| !line.is_empty()).map(escape).collect();
    format!("\"{}\"", lines.join("\\n"))
}
