//! Nodes of a text GraphDef.

/// A node. `fields` are any others, such as attributes.
pub fn node(name: &str, op: &str, inputs: &[&str], fields: &str) -> String {
    format!("node {{ name: {name:?} op: {op:?} input: {inputs:?} {fields} }}\n")
}

pub fn attr(name: &str, value: &str) -> String {
    format!("attr {{ key: {name:?} value {{ {value} }} }} ")
}

/// A type attribute; `dtype` is as in `FLOAT`.
pub fn typed(name: &str, dtype: &str) -> String {
    attr(name, &format!("type: DT_{dtype}"))
}

fn dims(shape: &[i64]) -> String {
    shape.iter().map(|size| format!("dim {{ size: {size} }} ")).collect()
}

pub fn placeholder(name: &str, dtype: &str, shape: &[i64]) -> String {
    let shape = attr("shape", &format!("shape {{ {} }}", dims(shape)));
    node(name, "Placeholder", &[], &(typed("dtype", dtype) + &shape))
}

/// `values` are as in `float_val: [1, 2]`.
pub fn constant(name: &str, dtype: &str, shape: &[i64], values: &str) -> String {
    let tensor =
        format!("tensor {{ dtype: DT_{dtype} tensor_shape {{ {} }} {values} }}", dims(shape));
    node(name, "Const", &[], &(typed("dtype", dtype) + &attr("value", &tensor)))
}

/// A node whose `T` is float.
pub fn float(name: &str, op: &str, inputs: &[&str]) -> String {
    float_with(name, op, inputs, "")
}

pub fn float_with(name: &str, op: &str, inputs: &[&str], fields: &str) -> String {
    node(name, op, inputs, &(typed("T", "FLOAT") + fields))
}

/// `y = op(x)`, for a vector of floats.
pub fn unary(op: &str) -> [String; 2] {
    [placeholder("x", "FLOAT", &[-1]), float("y", op, &["x"])]
}

/// `y = x`.
pub fn echo(dtype: &str, shape: &[i64]) -> [String; 2] {
    [placeholder("x", dtype, shape), node("y", "Identity", &["x"], &typed("T", dtype))]
}
