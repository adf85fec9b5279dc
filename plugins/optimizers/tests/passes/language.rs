//! A small language for graphs, so that a test is a line or two.
//!
//! Statements end with `;`: `name = value`, `return value, ...` and `await name, ...`. A value is
//! a name, `name:1`, `name := value`, a literal (`1.0`, `2`, `true`, `[[0, 1]]`), or `Op(value, attr=1, ^control)`.
//! `arg[?2, 3]` is a `float32` argument whose first dimension is 2 but not declared; `int[]`,
//! `yes[]`, `no[]`, `list[]` and `handle[]` are arguments of other types.
//! `rand[3]` and `pos[3]` are random constants.

use std::collections::HashMap;

use tenon_abi::{Attr, DType, Dim, Function, FunctionRef, Node, Output, PartialShape, Tensor};

/// A graph, and inputs for it.
pub struct Program {
    pub function: Function,
    pub inputs: Vec<Tensor>,
}

struct Parser<'a> {
    text: &'a str,
    program: Program,
    names: HashMap<&'a str, Output>,
    functions: &'a HashMap<String, String>,
    seed: u32,
}

/// Reads a graph. `functions` has the session's name for each function that it names.
pub fn parse(text: &str, functions: &HashMap<String, String>) -> Program {
    let program = Program { function: Function::default(), inputs: Vec::new() };
    let mut parser = Parser { text, program, names: HashMap::new(), functions, seed: 1 };
    while !parser.text.trim().is_empty() {
        parser.statement();
        parser.eat(";");
    }
    parser.program
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.text.trim_start().strip_prefix(token).map(|rest| self.text = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.text.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && !"_.-?".contains(c));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        assert!(!word.is_empty(), "expected a word at {text:?}");
        self.text = rest;
        word
    }

    fn until<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.eat(end) && !self.text.trim().is_empty() {
            items.push(item(self));
            self.eat(",");
        }
        items
    }

    fn add(&mut self, node: Node) -> Output {
        self.program.function.add(node).output(0)
    }

    fn statement(&mut self) {
        match self.word() {
            "return" => {
                for (index, value) in (0_i64..).zip(self.until(";", Self::value)) {
                    self.add(Node::new("_Retval", &[value]).with_attr("index", index));
                }
            }
            "await" => {
                let awaited = self.until(";", |parser| parser.value().node);
                self.add(Node::new("_Effects", &[]).with_controls(awaited));
            }
            name => {
                assert!(self.eat("="), "expected = after {name}");
                let value = self.value();
                self.names.insert(name, value);
            }
        }
    }

    fn value(&mut self) -> Output {
        if self.eat("[") {
            let constant = self.array();
            return self.add(Node::constant(constant));
        }
        let word = self.word();
        if self.eat(":=") {
            let value = self.value();
            self.names.insert(word, value);
            return value;
        }
        let value = if self.eat("(") {
            self.call(word)
        } else if self.eat("[") {
            self.random(word)
        } else if let Some(&value) = self.names.get(word) {
            value
        } else {
            let constant = (word.parse::<i32>().map(Tensor::scalar).ok())
                .or_else(|| word.parse::<bool>().map(Tensor::scalar).ok())
                .or_else(|| word.parse::<f32>().map(Tensor::scalar).ok());
            self.add(Node::constant(constant.unwrap_or_else(|| panic!("{word} is not defined"))))
        };
        if self.eat(":") { value.node.output(self.word().parse().unwrap()) } else { value }
    }

    /// A vector of integers or floats, or a matrix of integers.
    fn array(&mut self) -> Tensor {
        let mut rows = 0;
        let words = self.until("]", |parser| match parser.eat("[") {
            true => {
                rows += 1;
                parser.until("]", Self::word)
            }
            false => vec![parser.word()],
        });
        let words = words.concat();
        let shape = if rows == 0 { vec![words.len()] } else { vec![rows, words.len() / rows] };
        let floats = || words.iter().map(|word| word.parse().unwrap()).collect::<Vec<f32>>();
        match words.iter().map(|word| word.parse()).collect::<Result<Vec<i32>, _>>() {
            Ok(integers) => Tensor::from_slice(&shape, &integers).unwrap(),
            Err(_) => Tensor::from_slice(&shape, &floats()).unwrap(),
        }
    }

    fn random(&mut self, kind: &str) -> Output {
        let words = self.until("]", Self::word);
        let size = |word: &&str| word.trim_start_matches('?').parse::<usize>().unwrap();
        let shape: Vec<usize> = words.iter().map(size).collect();
        let count = shape.iter().product();
        let tensor = match kind {
            "int" => Tensor::from_slice(&shape, &Vec::from_iter((0..count as i32).map(|n| n % 3))),
            "yes" | "no" => Tensor::from_slice(&shape, &vec![kind == "yes"; count]),
            _ => {
                let offset = if kind == "pos" { 0.5 } else { -1.0 };
                let numbers = std::iter::repeat_with(|| {
                    self.seed = self.seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                    (self.seed >> 8) as f32 / (1 << 23) as f32 + offset
                });
                Tensor::from_slice(&shape, &numbers.take(count).collect::<Vec<_>>())
            }
        };
        let tensor = tensor.unwrap();
        if matches!(kind, "rand" | "pos") {
            return self.add(Node::constant(tensor));
        }
        let declared =
            words.iter().map(|word| word.parse::<usize>().map_or(Dim::UNKNOWN, Dim::from));
        let dtype = match kind {
            "list" => DType::VARIANT,
            "handle" => DType::RESOURCE,
            _ => tensor.dtype(),
        };
        let node = Node::new("_Arg", &[])
            .with_attr("T", dtype)
            .with_attr("index", self.program.inputs.len() as i64)
            .with_attr("shape", declared.collect::<PartialShape>());
        self.program.inputs.push(tensor);
        self.add(node)
    }

    fn call(&mut self, op: &str) -> Output {
        let (mut node, mut inputs, mut controls) = (Node::new(op, &[]), Vec::new(), Vec::new());
        self.until(")", |parser| {
            let ahead =
                parser.text.trim_start_matches(|c: char| c.is_alphanumeric() || " _\n".contains(c));
            if parser.eat("^") {
                controls.push(parser.value().node);
            } else if ahead.starts_with('=') {
                let name = parser.word();
                parser.eat("=");
                node.attrs.set(name, parser.attr(name));
            } else {
                inputs.push(parser.value());
            }
        });
        self.add(node.with_inputs(inputs).with_controls(controls))
    }

    fn attr(&mut self, name: &str) -> Attr {
        if self.eat("'") {
            let (text, rest) = self.text.split_once('\'').unwrap();
            self.text = rest;
            return text.into();
        }
        let is_list = self.eat("[");
        let items = if is_list { self.until("]", Self::word) } else { vec![self.word()] };
        fn all<T>(items: &[&str], list: bool, read: impl Fn(&str) -> Option<T>) -> Option<Attr>
        where
            Attr: From<T> + From<Vec<T>>,
        {
            let mut values: Vec<T> = items.iter().map(|word| read(word)).collect::<Option<_>>()?;
            Some(if list { values.into() } else { values.remove(0).into() })
        }
        if name == "shape" {
            let dim = |word: &&str| word.parse::<usize>().map_or(Dim::UNKNOWN, Dim::from);
            return items.iter().map(dim).collect::<PartialShape>().into();
        }
        all(&items, is_list, |word| word.parse::<i64>().ok())
            .or_else(|| all(&items, is_list, |word| word.parse::<f32>().ok()))
            .or_else(|| all(&items, is_list, |word| word.parse::<bool>().ok()))
            .or_else(|| all(&items, is_list, DType::from_name))
            .or_else(|| {
                all(&items, is_list, |word| Some(FunctionRef::new(self.functions.get(word)?)))
            })
            .or_else(|| all(&items, is_list, |word| Some(tenon_abi::Bytes::from(word))))
            .unwrap()
    }
}
