//! Reads a plugin's header as a host of version 1.0 does, and compares the contract with its record.

use std::collections::BTreeMap;

use abi_stable::library::AbiHeader;
use abi_stable::std_types::{RStr, RVec};
use abi_stable::type_layout::{TLData, TLField, TypeLayout};

const RECORD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/abi-layout.txt");

#[repr(C)]
struct Header {
    stamp: AbiHeader,
    major: u32,
    minor: u32,
    package: RStr<'static>,
    version: RStr<'static>,
    description: RStr<'static>,
    contract: extern "C" fn() -> RVec<Method>,
    entry_and_register: [usize; 2],
}

#[repr(C)]
struct Method {
    interface: RStr<'static>,
    name: RStr<'static>,
    layout: &'static TypeLayout,
}

fn header() -> &'static Header {
    static HEADER: tenon_abi::Header = tenon_abi::Header::new("name", "2.3.4", "Text", |_| Ok(()));
    assert_eq!(size_of_val(&HEADER), size_of::<Header>());
    // SAFETY: the two have one layout, unless the contract is broken, which a crash would show too.
    unsafe { &*(&raw const HEADER).cast() }
}

/// A line for each of the contract's own types that has been named.
#[derive(Default)]
struct Types(BTreeMap<&'static str, String>);

impl Types {
    /// Other crates' types are named with what they hold. Their own layout is their version's.
    fn name(&mut self, layout: &'static TypeLayout) -> String {
        let name = layout.name().to_owned();
        if layout.package() == "tenon-abi" {
            self.define(layout);
            return name;
        }
        // What a pointer points to is no field of its own.
        let fields = layout.get_fields().unwrap_or(layout.phantom_fields()).to_vec();
        let held = match &*name {
            "Tuple2" | "RResult" | "ROption" | "Option" => &fields[..],
            "RString" | "RStr" | "AtomicUsize" => &[],
            _ => &fields[..fields.len().min(1)],
        };
        let held: Vec<_> = held.iter().map(|field| self.field(field)).collect();
        match (&*name, &held[..]) {
            (_, []) => name,
            ("*const" | "*mut", [to]) => format!("{name} {to}"),
            ("NonNull", [pointer]) => pointer.clone(),
            ("RVec" | "RSlice" | "RBox" | "RArc", [pointer]) => {
                format!("{name}<{}>", pointer.strip_prefix("*const ").unwrap_or(pointer))
            }
            ("Tuple2", [first, rest]) if rest == "()" => format!("({first})"),
            ("Tuple2", [first, rest]) if rest.starts_with('(') => {
                format!("({first}, {}", &rest[1..])
            }
            ("Tuple2", _) => format!("({})", held.join(", ")),
            _ => format!("{name}<{}>", held.join(", ")),
        }
    }

    fn field(&mut self, field: &TLField) -> String {
        let function = field.function_range().iter().next().map(|function| {
            let arguments =
                Vec::from_iter(function.param_type_layouts.iter().map(|at| self.name(at())));
            format!(" fn({})", arguments.join(", "))
        });
        self.name(field.layout()) + &function.unwrap_or_default()
    }

    fn define(&mut self, layout: &'static TypeLayout) {
        let name = layout.name();
        // A type may hold itself.
        if self.0.contains_key(name) {
            return;
        }
        self.0.insert(name, String::new());
        let (size, alignment, repr) = (layout.size(), layout.alignment(), layout.repr_attr());
        let members = self.members(layout).join(", ");
        let line = format!("{name}: size {size}, alignment {alignment}, {repr:?} {{ {members} }}");
        self.0.insert(name, line);
    }

    fn members(&mut self, layout: &'static TypeLayout) -> Vec<String> {
        let fields = layout.get_fields().map(|fields| fields.to_vec()).unwrap_or_default();
        let TLData::Enum(choices) = layout.data() else {
            return fields.iter().map(|at| format!("{}: {}", at.name(), self.field(at))).collect();
        };
        let mut fields = fields.iter();
        let variant = |(name, &count): (&str, &u8)| {
            let held = Vec::from_iter(fields.by_ref().take(count.into()).map(|at| self.field(at)));
            if held.is_empty() { name.to_owned() } else { format!("{name}({})", held.join(", ")) }
        };
        choices.variant_names_iter().zip(choices.field_count.iter()).map(variant).collect()
    }
}

fn contract() -> Vec<String> {
    let (mut types, mut slots) = (Types::default(), BTreeMap::<&str, usize>::new());
    let mut lines = Vec::new();
    for method in (header().contract)() {
        let slot = slots.entry(method.interface.as_str()).or_default();
        let parts = method.layout.get_fields().expect("the arguments and the result");
        let [arguments, result] = [0, 1].map(|at| types.field(&parts.get(at).unwrap()));
        lines.push(format!("{}[{slot}] {}{arguments} -> {result}", method.interface, method.name));
        *slot += 1;
    }
    lines.extend(types.0.into_values());
    lines
}

#[test]
fn the_header_is_as_released() {
    let header = header();
    assert!(header.stamp.is_valid());
    assert_eq!((header.major, header.minor), (1, tenon_abi::VERSION.1));
    let texts = [header.package, header.version, header.description];
    assert_eq!(texts.map(|text| text.as_str()), ["name", "2.3.4", "Text"]);
    assert_eq!(tenon_abi::SYMBOL_PREFIX, "tenon_plugin_");
}

#[test]
fn the_contract_is_as_recorded() {
    let (record, now) = (std::fs::read_to_string(RECORD).unwrap(), contract());
    let lost = Vec::from_iter(record.lines().filter(|line| !now.iter().any(|now| now == line)));
    assert!(lost.is_empty(), "released plugins rely on these:\n{}", lost.join("\n"));
    let new = now.iter().map(String::as_str).filter(|now| !record.lines().any(|old| old == *now));
    let new = Vec::from_iter(new).join("\n");
    assert!(new.is_empty(), "the contract has grown; add these to {RECORD}:\n{new}\n");
}
