//! Trees of ops, written as text.

use std::ops::Index;

use tenon_abi::{Node, Output, Result, ensure, status};

use crate::Site;

const COMMUTATIVE: [&str; 6] = ["AddV2", "Mul", "Maximum", "Minimum", "SquaredDifference", "Equal"];

/// A tree of ops to look for, such as `Mul(x, gate@Sigmoid|Tanh(x))`.
///
/// | Text | Matches |
/// |---|---|
/// | `x` | any value, and the same one wherever the name recurs |
/// | `0.5` | a constant of rank 0 that is this number, to `float32`'s precision |
/// | `Op(a, b)` | a node's first output; a commutative op's inputs may come in either order |
/// | `Op\|Other(a)` | either op |
/// | `name@Op(a)` | as `Op(a)`, and names the value, so that the rule can check attributes |
///
/// The nodes of a match are on one device. An inner node that is not named has no other use.
#[derive(Clone, Debug)]
pub struct Pattern(Tree);

#[derive(Clone, Debug)]
enum Tree {
    Any(String),
    Number(f32),
    Op { name: Option<String>, ops: Vec<String>, inputs: Vec<Tree> },
}

/// The values that a pattern's names stood for. `captures["x"]` panics if it has no such name.
#[derive(Clone, Debug, Default)]
pub struct Captures<'p>(Vec<(&'p str, Output)>);

impl Pattern {
    /// Parses a pattern.
    pub fn new(text: &str) -> Result<Self> {
        let compact: String = text.split_whitespace().collect();
        let mut rest = compact.as_str();
        let tree = parse(&mut rest).map_err(|error| error.context(format!("pattern {text}")))?;
        ensure!(rest.is_empty(), "pattern {text}: expected its end at {rest:?}");
        Ok(Self(tree))
    }

    /// Matches the pattern against the site's value.
    pub fn find(&self, site: &Site) -> Option<Captures<'_>> {
        solve(site, vec![(&self.0, site.value)], Captures::default())
    }
}

fn parse(text: &mut &str) -> Result<Tree> {
    let (head, rest) = text.split_at(text.find(['(', ')', ',']).unwrap_or(text.len()));
    ensure!(!head.is_empty(), "expected a name, a number or an op at {rest:?}");
    *text = rest;
    if !rest.starts_with('(') {
        return Ok(head.parse().map_or_else(|_| Tree::Any(head.into()), Tree::Number));
    }
    let mut inputs = Vec::new();
    while let Some(rest) = text.strip_prefix(if inputs.is_empty() { '(' } else { ',' }) {
        *text = rest;
        inputs.push(parse(text)?);
    }
    *text = text.strip_prefix(')').ok_or_else(|| status!(InvalidArgument, "{head}( has no )"))?;
    let (name, ops) = head.split_once('@').map_or((None, head), |(name, ops)| (Some(name), ops));
    let ops = ops.split('|').map(String::from).collect();
    Ok(Tree::Op { name: name.map(String::from), ops, inputs })
}

/// Matches each tree against its value, going back on the order of commutative inputs if need be.
fn solve<'p>(
    site: &Site,
    mut goals: Vec<(&'p Tree, Output)>,
    mut captures: Captures<'p>,
) -> Option<Captures<'p>> {
    while let Some((tree, value)) = goals.pop() {
        match tree {
            Tree::Any(name) => captures.bind(name, value)?,
            Tree::Number(number) => (site.number(value)? as f32 == *number).then_some(())?,
            Tree::Op { name, ops, inputs } => {
                let fits = |node: &&Node| {
                    ops.iter().any(|op| op == node.op()) && node.inputs().len() == inputs.len()
                };
                let node = site.source(value).filter(fits)?;
                match name {
                    Some(name) => captures.bind(name, value)?,
                    None => (value == site.value || site.is_used_once(value)).then_some(())?,
                }
                if COMMUTATIVE.contains(&node.op()) {
                    let mut in_order = goals.clone();
                    in_order.extend(inputs.iter().zip(node.inputs().iter().copied()));
                    if let Some(captures) = solve(site, in_order, captures.clone()) {
                        return Some(captures);
                    }
                    goals.extend(inputs.iter().zip(node.inputs().iter().copied().rev()));
                } else {
                    goals.extend(inputs.iter().zip(node.inputs().iter().copied()));
                }
            }
        }
    }
    Some(captures)
}

impl<'p> Captures<'p> {
    fn get(&self, name: &str) -> Option<&Output> {
        self.0.iter().find(|(bound, _)| *bound == name).map(|(_, value)| value)
    }

    fn bind(&mut self, name: &'p str, value: Output) -> Option<()> {
        self.0.push((name, value));
        (self.get(name) == Some(&value)).then_some(())
    }
}

impl Index<&str> for Captures<'_> {
    type Output = Output;
    fn index(&self, name: &str) -> &Output {
        self.get(name).unwrap_or_else(|| panic!("the pattern has no name {name}"))
    }
}
