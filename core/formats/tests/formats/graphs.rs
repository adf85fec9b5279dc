use tenon_abi::{Attr, DType, Dim, FunctionRef, PartialShape, Result, Tensor};
use tenon_formats::convert::{attr_from_proto, attr_to_proto, dtype_from_proto};
use tenon_formats::graph::GraphFile;

use crate::{assert_refused, contents, json, numbers, strings};

fn constant(graph: &GraphFile, name: &str) -> Result<Tensor> {
    let node = graph.nodes.iter().find(|node| node.name == name).unwrap();
    Ok(attr_from_proto(&node.attr["value"])?.get().unwrap())
}

fn of_text(tensor: &str) -> Result<Tensor> {
    let text = format!(
        "node {{ name: 'c' op: 'Const' attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }} }}"
    );
    constant(&GraphFile::parse(text.into())?, "c")
}

#[test]
fn constants_of_every_type_are_read_from_both_encodings() {
    for file in ["constants.pb", "constants.pbtxt"] {
        let graph = GraphFile::parse(contents(file).into()).unwrap();
        assert!(graph.producer > 2000);
        for dtype in numbers() {
            assert_eq!(constant(&graph, &format!("{dtype}/all")), Ok(json("[1, 0, 1]", dtype)));
            assert_eq!(constant(&graph, &format!("{dtype}/filled")), Ok(json("[1, 1, 1]", dtype)));
        }
        assert_eq!(constant(&graph, "special"), Ok(Tensor::vector(&[f32::NAN, -f32::INFINITY])));
        assert_eq!(constant(&graph, "strings"), Ok(strings(&[b"a\xff\n{", b""])));
    }
}

#[test]
fn a_short_list_repeats_its_last_value() {
    let shape = "dtype: DT_INT32 tensor_shape { dim { size: 4 } }";
    assert_eq!(of_text(&format!("{shape} int_val: [7, 8]")), Ok(Tensor::vector(&[7, 8, 8, 8])));
    assert_eq!(of_text(shape), Ok(Tensor::vector(&[0; 4])));
    assert_eq!(of_text("dtype: DT_FLOAT float_val: -inf"), Ok(Tensor::scalar(-f32::INFINITY)));
}

#[test]
fn impossible_constants_are_refused() {
    let sized =
        |size: i64, rest| of_text(&format!("tensor_shape {{ dim {{ size: {size} }} }} {rest}"));
    assert_refused(sized(1 << 33, "dtype: DT_FLOAT float_val: 1"), "too large");
    assert_refused(sized(1 << 62, "dtype: DT_FLOAT"), "too large");
    assert_refused(sized(1 << 30, "dtype: DT_STRING"), "too large");
    assert_refused(sized(1 << 32, "dtype: DT_STRING tensor_content: 'a'"), "cut short");
    assert_refused(sized(-1, "dtype: DT_FLOAT"), "cannot have the shape [?]");
    assert_refused(sized(2, "dtype: DT_FLOAT tensor_content: 'abc'"), "takes 8 bytes, but has 3");
    assert_refused(sized(1, "dtype: DT_INT4"), "cannot hold");
}

#[test]
fn attributes_survive_being_written() {
    let mut function = FunctionRef::new("f");
    function.attrs.set("T", DType::F16);
    let shape = PartialShape::from_iter([Dim::UNKNOWN, 2_i64.into()]);
    let mut attrs: Vec<Attr> =
        vec![3_i64.into(), 0.5_f32.into(), true.into(), "s".into(), function.into()];
    attrs.extend([
        vec![shape, PartialShape::default()].into(),
        vec!["a", ""].into(),
        Vec::<f32>::new().into(),
    ]);
    attrs.extend([strings(&[b"a", b""]).into(), vec![DType::BOOL].into()]);
    attrs.extend(numbers().map(|dtype| json("[[1], [0]]", dtype).into()));
    for attr in attrs {
        assert_eq!(attr_from_proto(&attr_to_proto(&attr)), Ok(attr));
    }
    assert_eq!(dtype_from_proto(101), DType::F32);
}

#[test]
fn text_is_read_as_editors_save_it() {
    let text = "\u{feff}# A { in a comment.\r\nnode: < name: \"a{\" op: 'NoOp', \
        experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_TENSOR } } \
        experimental_debug_info { original_node_names: 'b' } >\r\n";
    assert_eq!(GraphFile::parse(text.into()).unwrap().nodes[0].name, "a{");
    assert_refused(GraphFile::parse("node { nme: 'a' }".into()), "nme");
    assert_refused(GraphFile::parse("node { name: 'a' ".into()), "not a whole");
    let deep = "node { ".to_owned() + &"attr { value { func { ".repeat(50_000);
    assert_refused(GraphFile::parse(deep.into()), "nested");
}
