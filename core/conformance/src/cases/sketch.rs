//! A case before it has types.

use std::ops::{Deref, DerefMut};

use tenon_abi::{Attr, Node};

use super::dice::Dice;

/// An input's shape, and its elements if they matter.
pub struct Input {
    pub shape: Vec<usize>,
    pub numbers: Option<Vec<f64>>,
}

/// What a recipe fills in. It dereferences to the dice.
pub struct Sketch<'a> {
    pub dice: &'a mut Dice,
    /// It comes with attributes drawn from the op's definition, which a recipe may change.
    pub node: Node,
    pub inputs: Vec<Input>,
}

impl Sketch<'_> {
    /// Adds an input of random elements.
    pub fn data(&mut self, shape: &[usize]) {
        self.inputs.push(Input { shape: shape.to_vec(), numbers: None });
    }

    /// Adds an input of random elements and a rank from `low` to `high`, and returns its shape.
    pub fn any(&mut self, low: usize, high: usize) -> Vec<usize> {
        let shape = self.shape(low, high);
        self.data(&shape);
        shape
    }

    /// Adds an input that broadcasts to `shape`.
    pub fn broadcasting_to(&mut self, shape: &[usize]) {
        let part = self.part_of(shape);
        self.data(&part);
    }

    pub fn numbers(&mut self, shape: &[usize], numbers: impl IntoIterator<Item = f64>) {
        let numbers = Some(numbers.into_iter().collect());
        self.inputs.push(Input { shape: shape.to_vec(), numbers });
    }

    pub fn scalar(&mut self, value: i64) {
        self.numbers(&[], [value as f64]);
    }

    pub fn sizes(&mut self, sizes: &[usize]) {
        self.numbers(&[sizes.len()], sizes.iter().map(|&size| size as f64));
    }

    /// Adds an input whose elements are below `bound`.
    pub fn indices(&mut self, shape: &[usize], bound: usize) {
        let len = shape.iter().product();
        let indices: Vec<f64> = (0..len).map(|_| self.below(bound) as f64).collect();
        self.numbers(shape, indices);
    }

    /// Adds an input that names an axis, and returns the axis.
    pub fn axis_input(&mut self, rank: usize) -> usize {
        let (axis, spelling) = self.axis(rank);
        self.scalar(spelling);
        axis
    }

    /// Sets an attribute, if the op has it.
    pub fn set(&mut self, name: &str, value: impl Into<Attr>) {
        if self.node.attrs.find(name).is_some() {
            self.node.attrs.set(name, value);
        }
    }

    pub fn set_sizes(&mut self, name: &str, sizes: &[usize]) {
        self.set(name, sizes.iter().map(|&size| size as i64).collect::<Vec<_>>());
    }

    /// Sets an attribute to a number from `low` to `high`, and returns it.
    pub fn count(&mut self, name: &str, low: usize, high: usize) -> usize {
        let count = self.between(low, high);
        self.set(name, count as i64);
        count
    }

    /// Whether the op has this attribute, and it is true.
    pub fn flag(&self, name: &str) -> bool {
        self.node.attr(name).unwrap_or(false)
    }

    /// A string attribute, or nothing if the op lacks it.
    pub fn text(&self, name: &str) -> String {
        self.node.attr(name).unwrap_or_default()
    }
}

impl Deref for Sketch<'_> {
    type Target = Dice;
    fn deref(&self) -> &Dice {
        self.dice
    }
}

impl DerefMut for Sketch<'_> {
    fn deref_mut(&mut self) -> &mut Dice {
        self.dice
    }
}
