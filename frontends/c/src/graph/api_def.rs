//! ApiDefs: the names and documentation that a language binding gives to ops.

use std::collections::HashMap;
use std::sync::Mutex;

use tenon_abi::{Result, bail, ensure, status};
use tenon_c_types::{StatusOut, TF_Buffer, guard, slice};
use tenon_formats::proto::api_def::{Arg, Attr, Endpoint, Visibility};
use tenon_formats::proto::op_def::{ArgDef, AttrDef};
use tenon_formats::proto::{ApiDef, ApiDefs, Message, OpDef, OpList, from_text};

use super::{decode, lock};

pub struct TF_ApiDefMap(Mutex<Map>);

struct Map {
    ops: HashMap<String, ApiDef>,
    /// As in TensorFlow, nothing may be put once something has been read.
    was_read: bool,
}

fn from_op(op: OpDef) -> ApiDef {
    let arg = |ArgDef { name, description, .. }| Arg { rename_to: name.clone(), name, description };
    let attr = |AttrDef { name, default_value, description, .. }| Attr {
        rename_to: name.clone(),
        name,
        default_value,
        description,
    };
    ApiDef {
        visibility: Visibility::Visible.into(),
        endpoint: vec![Endpoint { name: op.name.clone(), ..Endpoint::default() }],
        graph_op_name: op.name,
        arg_order: op.input_arg.iter().map(|arg| arg.name.clone()).collect(),
        in_arg: op.input_arg.into_iter().map(arg).collect(),
        out_arg: op.output_arg.into_iter().map(arg).collect(),
        attr: op.attr.into_iter().map(attr).collect(),
        summary: op.summary,
        description: op.description,
        ..ApiDef::default()
    }
}

/// Replaces a field unless the new value is its type's default.
fn overlay<T: Default + PartialEq>(field: &mut T, new: T) {
    if new != T::default() {
        *field = new;
    }
}

fn merge(base: &mut ApiDef, new: ApiDef) -> Result<()> {
    let unknown = |name: &str| {
        status!(
            FailedPrecondition,
            "{name} is not defined in the base api for {}",
            new.graph_op_name
        )
    };
    for (args, changes) in [(&mut base.in_arg, new.in_arg), (&mut base.out_arg, new.out_arg)] {
        for change in changes {
            let arg = args
                .iter_mut()
                .find(|arg| arg.name == change.name)
                .ok_or_else(|| unknown(&change.name))?;
            overlay(&mut arg.rename_to, change.rename_to);
            overlay(&mut arg.description, change.description);
        }
    }
    for change in new.attr {
        let attr = base
            .attr
            .iter_mut()
            .find(|attr| attr.name == change.name)
            .ok_or_else(|| unknown(&change.name))?;
        overlay(&mut attr.rename_to, change.rename_to);
        overlay(&mut attr.default_value, change.default_value);
        overlay(&mut attr.description, change.description);
    }
    let is_permutation = new.arg_order.len() == base.arg_order.len()
        && base.arg_order.iter().all(|name| new.arg_order.contains(name));
    if !new.arg_order.is_empty() && !is_permutation {
        bail!(
            FailedPrecondition,
            "the arg_order of {} must be a permutation of {:?}",
            new.graph_op_name,
            base.arg_order
        );
    }
    overlay(&mut base.arg_order, new.arg_order);
    overlay(&mut base.visibility, new.visibility);
    overlay(&mut base.endpoint, new.endpoint);
    overlay(&mut base.summary, new.summary);
    overlay(&mut base.description, new.description);
    let parts =
        [new.description_prefix, std::mem::take(&mut base.description), new.description_suffix];
    base.description = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
    Ok(())
}

/// Writes each string that runs from `field: <<END` to a line starting with `END` in quotes.
fn quote_blocks(text: &str) -> Result<String> {
    let (mut lines, mut plain) = (text.lines(), String::new());
    while let Some(line) = lines.next() {
        let opening = line
            .split_once(':')
            .and_then(|(field, rest)| Some((field, rest.trim().strip_prefix("<<")?)));
        let Some((field, end)) = opening else {
            plain += &format!("{line}\n");
            continue;
        };
        let mut block = Vec::new();
        let rest = loop {
            let line =
                lines.next().ok_or_else(|| status!(InvalidArgument, "{field} has no {end}"))?;
            match line.strip_prefix(end) {
                Some(rest) => break rest,
                None => block.push(line),
            }
        };
        plain += &format!("{field}: \"{}\"{rest}\n", block.join("\n").as_bytes().escape_ascii());
    }
    Ok(plain)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewApiDefMap(ops: &TF_Buffer, status: StatusOut) -> Option<Box<TF_ApiDefMap>> {
    guard(status, || {
        let list: OpList = decode("OpList", ops.bytes())?;
        let ops = list.op.into_iter().map(|op| (op.name.clone(), from_op(op))).collect();
        Ok(Some(Box::new(TF_ApiDefMap(Mutex::new(Map { ops, was_read: false })))))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteApiDefMap(_map: Option<Box<TF_ApiDefMap>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ApiDefMapPut(
    map: &TF_ApiDefMap,
    text: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        let mut map = lock(&map.0);
        if map.was_read {
            bail!(
                FailedPrecondition,
                "TF_ApiDefMapPut cannot be called after TF_ApiDefMapGet has been called."
            );
        }
        // SAFETY: by the header.
        let text = String::from_utf8_lossy(unsafe { slice(text, length) });
        let changes: ApiDefs = from_text("ApiDefs", &quote_blocks(&text)?)?;
        for change in changes.op {
            ensure!(!change.graph_op_name.is_empty(), "an ApiDef has no graph_op_name");
            if let Some(base) = map.ops.get_mut(&change.graph_op_name) {
                merge(base, change)?;
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ApiDefMapGet(
    map: &TF_ApiDefMap,
    name: *const u8,
    length: usize,
    status: StatusOut,
) -> Option<Box<TF_Buffer>> {
    guard(status, || {
        let mut map = lock(&map.0);
        map.was_read = true;
        // SAFETY: by the header.
        let def = map.ops.get(&*String::from_utf8_lossy(unsafe { slice(name, length) }));
        Ok(def.map(|def| Box::new(TF_Buffer::owning(def.encode_to_vec()))))
    })
}
