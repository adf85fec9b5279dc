//! Compares every op's definition with the one in TensorFlow's registry.

use std::collections::{BTreeSet, HashMap};

use tenon_abi::{Attr, DType, Effect};
use tenon_formats::convert::{attr_from_proto, dtype_from_proto};
use tenon_formats::proto::op_def::{ArgDef, AttrDef};
use tenon_formats::proto::{OpDef, OpList};
use tenon_runtime::{Arg, ArgType, AttrKind, AttrSchema, OpSchema, Runtime};

use crate::cases;

/// TensorFlow calls these stateful to keep its optimizer off their memory. Tenon's tensors are
/// values, so here they are pure.
const PURE_HERE: [&str; 3] = ["DeepCopy", "Empty", "GuaranteeConst"];

#[test]
fn definitions_are_tensorflows() {
    let registry: OpList = cases::decode(&cases::folder().join("registry.pb.gz"));
    let theirs: HashMap<&str, &OpDef> = registry.op.iter().map(|op| (&op.name[..], op)).collect();
    let ops = Runtime::new().unwrap().ops();
    let faults = ops.iter().filter(|op| !op.name.starts_with('_')).flat_map(|op| {
        let faults = match theirs.get(&op.name[..]) {
            Some(theirs) => differences(op, theirs),
            None => vec!["TensorFlow has no such op".into()],
        };
        faults.into_iter().map(|fault| (op.name.clone(), fault))
    });
    crate::report(faults);
}

fn differences(ours: &OpSchema, theirs: &OpDef) -> Vec<String> {
    let mut faults = Vec::new();
    let mut compare = |ours: Vec<String>, theirs: Vec<String>| {
        if ours != theirs {
            let shared = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
            faults.push(format!("{:?} should be {:?}", ours.get(shared), theirs.get(shared)));
        }
    };
    for (ours, theirs) in [(&ours.inputs, &theirs.input_arg), (&ours.outputs, &theirs.output_arg)] {
        compare(ours.iter().map(our_arg).collect(), theirs.iter().map(their_arg).collect());
    }
    let sorted = |attrs: BTreeSet<String>| Vec::from_iter(attrs);
    compare(
        sorted(ours.attrs.iter().map(our_attr).collect()),
        sorted(theirs.attr.iter().map(their_attr).collect()),
    );
    if theirs.is_stateful && ours.effect == Effect::Pure && !PURE_HERE.contains(&&ours.name[..]) {
        faults.push("it should be stateful".into());
    }
    faults
}

fn our_arg(arg: &Arg) -> String {
    format!("{}: {:?} * {:?}, ref {}", arg.name, arg.count, arg.arg_type, arg.is_ref)
}

fn their_arg(arg: &ArgDef) -> String {
    let arg_type = match (&arg.type_attr[..], &arg.type_list_attr[..]) {
        ("", "") => ArgType::Fixed(dtype_from_proto(arg.r#type)),
        (attr, "") => ArgType::Attr(attr.into()),
        (_, list) => ArgType::List(list.into()),
    };
    let count = Some(&arg.number_attr).filter(|count| !count.is_empty());
    format!("{}: {count:?} * {arg_type:?}, ref {}", arg.name, arg.is_ref)
}

fn attr(
    name: &str,
    kind: &str,
    types: &[DType],
    strings: &[String],
    minimum: Option<i64>,
    default: Option<&Attr>,
) -> String {
    // The registry has 8-bit floats and 4-bit integers too, which Tenon cannot hold.
    let types: BTreeSet<_> = types.iter().filter(|dtype| dtype.size() > 0).collect();
    let strings = BTreeSet::from_iter(strings);
    format!("{name}: {kind} in {types:?} {strings:?} >= {minimum:?} = {default:?}")
}

fn our_attr(schema: &AttrSchema) -> String {
    let kind = match schema.kind {
        AttrKind::Function => "func".into(),
        kind => format!("{kind:?}").to_lowercase(),
    };
    let kind = if schema.is_list { format!("list({kind})") } else { kind };
    let (types, strings) = (&schema.allowed_types, &schema.allowed_strings);
    attr(&schema.name, &kind, types, strings, schema.minimum, schema.default.as_ref())
}

fn their_attr(def: &AttrDef) -> String {
    let [allowed, default] = [&def.allowed_values, &def.default_value]
        .map(|value| value.as_ref().map(|value| attr_from_proto(value).unwrap()));
    let types: Vec<DType> = allowed.as_ref().and_then(Attr::get).unwrap_or_default();
    let strings: Vec<String> = allowed.as_ref().and_then(Attr::get).unwrap_or_default();
    attr(
        &def.name,
        &def.r#type,
        &types,
        &strings,
        def.has_minimum.then_some(def.minimum),
        default.as_ref(),
    )
}
