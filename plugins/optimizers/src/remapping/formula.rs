//! A normal form for small expressions in one tensor, so that all spellings of a layer are equal.
//!
//! A formula is a sum of terms. Each is a coefficient, which may vary by channel, times a product
//! of factors: the tensor itself, or a function of another formula.

use std::ops::{Add, Mul, Sub};

use tenon_abi::Output;
use tenon_patterns::Site;

use super::{is_tame, per_channel, with_number};

/// Constants are often written with few digits, as in 0.7071 and 0.79788.
const TOLERANCE: f64 = 1.5e-5;

/// How many nodes a formula may take, counting one again each time that it is reached.
pub(super) const MAX_STEPS: usize = 64;

const MAX_TERMS: usize = 8;
const MAX_DEGREE: usize = 4;
/// Layer normalization has a mean in a mean in a root. Comparing takes time exponential in this.
const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    Erf,
    Tanh,
    Exp,
    Reciprocal,
    Rsqrt,
    Sqrt,
    /// Over the last axis, which stays.
    Mean,
    Relu,
    /// The argument, limited to between 0 and 1.
    Saturate,
}

#[derive(Clone, PartialEq)]
pub(super) enum Factor {
    X,
    Call(Function, Formula),
}

/// One number, or one for each channel.
#[derive(Clone)]
pub(super) struct Coefficient(pub Vec<f64>);

#[derive(Clone)]
pub(super) struct Term {
    pub coefficient: Coefficient,
    pub factors: Vec<Factor>,
}

#[derive(Clone)]
pub(super) struct Formula(pub Vec<Term>);

impl Coefficient {
    pub fn at(&self, channel: usize) -> f64 {
        self.0[channel.min(self.0.len() - 1)]
    }

    fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (f64, f64)> + 'a {
        (0..self.0.len().max(other.0.len())).map(|index| (self.at(index), other.at(index)))
    }

    fn combine(&self, other: &Self, op: fn(f64, f64) -> f64) -> Self {
        Self(self.pairs(other).map(|(a, b)| op(a, b)).collect())
    }
}

impl PartialEq for Coefficient {
    fn eq(&self, other: &Self) -> bool {
        self.pairs(other).all(|(a, b)| (a - b).abs() <= TOLERANCE * a.abs().min(b.abs()))
    }
}

fn same_items<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    let count = |items: &[T], item: &T| items.iter().filter(|other| *other == item).count();
    let is_matched = |item: &T| {
        let found = count(b, item);
        found > 0 && found == count(a, item)
    };
    a.len() == b.len() && a.iter().all(is_matched)
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        same_items(&self.factors, &other.factors) && self.coefficient == other.coefficient
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        same_items(&self.0, &other.0)
    }
}

impl From<f64> for Formula {
    fn from(number: f64) -> Self {
        Coefficient(vec![number]).into()
    }
}

impl From<Coefficient> for Formula {
    fn from(coefficient: Coefficient) -> Self {
        Self(vec![Term { coefficient, factors: Vec::new() }])
    }
}

impl From<Factor> for Formula {
    fn from(factor: Factor) -> Self {
        Self(vec![Term { coefficient: Coefficient(vec![1.0]), factors: vec![factor] }])
    }
}

impl<T: Into<Formula>> Add<T> for Formula {
    type Output = Self;
    fn add(mut self, other: T) -> Self {
        for term in other.into().0 {
            match self.0.iter_mut().find(|like| same_items(&like.factors, &term.factors)) {
                Some(like) => {
                    like.coefficient = like.coefficient.combine(&term.coefficient, f64::add)
                }
                None => self.0.push(term),
            }
        }
        // Only a constant may cancel: `x - x` is not 0 where `x` is infinite.
        self.0.retain(|term| {
            !term.factors.is_empty() || term.coefficient.0.iter().any(|&c| c != 0.0)
        });
        self
    }
}

impl<T: Into<Formula>> Sub<T> for Formula {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        self + other.into() * -1.0
    }
}

impl<T: Into<Formula>> Mul<T> for Formula {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let other = other.into();
        let products = self.0.iter().flat_map(|a| {
            other.0.iter().map(|b| Term {
                coefficient: a.coefficient.combine(&b.coefficient, f64::mul),
                factors: [&a.factors[..], &b.factors].concat(),
            })
        });
        products.fold(Self(Vec::new()), |sum, term| sum.add(Self(vec![term])))
    }
}

impl Formula {
    fn depth(&self) -> usize {
        let depth = |factor: &Factor| match factor {
            Factor::X => 0,
            Factor::Call(_, inner) => 1 + inner.depth(),
        };
        self.0.iter().flat_map(|term| &term.factors).map(depth).max().unwrap_or(0)
    }

    pub fn x() -> Self {
        Factor::X.into()
    }

    pub fn square(self) -> Self {
        self.clone() * self
    }

    pub fn sigmoid(self) -> Self {
        ((self * -1.0).call(Function::Exp) + 1.0).call(Function::Reciprocal)
    }

    /// The formula, limited to between two numbers.
    pub fn clamp(self, low: f64, high: f64) -> Self {
        ((self - low) * (high - low).recip()).call(Function::Saturate) * (high - low) + low
    }

    /// A function of the formula, in its normal form.
    pub fn call(self, function: Function) -> Self {
        let is_negative = self.0.iter().all(|term| term.coefficient.0.iter().all(|&c| c < 0.0));
        match (function, &self.0[..]) {
            (Function::Erf | Function::Tanh, [_, ..]) if is_negative => {
                (self * -1.0).call(function) * -1.0
            }
            (Function::Reciprocal, [Term { coefficient, factors }]) => {
                let inverse = Self::from(Coefficient(vec![1.0]).combine(coefficient, |a, b| a / b));
                match &factors[..] {
                    [] => inverse,
                    [Factor::Call(Function::Sqrt, inner)] => {
                        inverse * inner.clone().call(Function::Rsqrt)
                    }
                    _ => Factor::Call(function, self).into(),
                }
            }
            _ => Factor::Call(function, self).into(),
        }
    }

    /// The coefficient of a product of factors, if the formula has that term.
    pub fn coefficient(&self, factors: &[Factor]) -> Option<&Coefficient> {
        self.0.iter().find(|term| same_items(&term.factors, factors)).map(|term| &term.coefficient)
    }

    /// The site's value in terms of `x`, if nothing else but constants goes into it.
    pub fn of(site: &Site, x: Output) -> Option<Self> {
        Reader { site, x, steps: 0 }.read(site.value)
    }
}

/// The inputs that a formula can be followed into; `None` for an op that it cannot hold.
pub(super) fn operands<'a>(site: &Site<'a>, value: Output) -> Option<&'a [Output]> {
    let node = site.source(value)?;
    match node.op() {
        "Add" | "AddV2" | "Sub" | "Mul" | "RealDiv" | "Div" | "SquaredDifference" | "Pow"
        | "Neg" | "Square" | "Sqrt" | "Rsqrt" | "Reciprocal" | "Erf" | "Erfc" | "Tanh" | "Exp"
        | "Sigmoid" | "Relu" | "Relu6" | "Maximum" | "Minimum" | "ClipByValue" => {
            Some(node.inputs())
        }
        "Mean" | "Sum" | "Identity" | "StopGradient" => node.inputs().get(..1),
        _ => None,
    }
}

struct Reader<'s, 'a> {
    site: &'s Site<'a>,
    x: Output,
    steps: usize,
}

impl Reader<'_, '_> {
    fn read(&mut self, value: Output) -> Option<Formula> {
        if value == self.x {
            return Some(Formula::x());
        }
        if self.site.constant(value).is_some() {
            let numbers =
                per_channel(self.site, value, self.x).filter(|numbers| is_tame(numbers))?;
            return Some(Coefficient(numbers.iter().map(|&number| number.into()).collect()).into());
        }
        self.steps += 1;
        let operands = operands(self.site, value).filter(|_| self.steps <= MAX_STEPS)?;
        let formula = match (self.clamped(value), operands) {
            (Some((inner, low, high)), _) => self.read(inner)?.clamp(low, high),
            (None, &[a]) => self.unary(value, a)?,
            (None, &[a, b]) => self.binary(value, a, b)?,
            _ => return None,
        };
        let is_small = formula.0.iter().all(|term| term.factors.len() <= MAX_DEGREE);
        (is_small && formula.0.len() <= MAX_TERMS && formula.depth() <= MAX_DEPTH)
            .then_some(formula)
    }

    fn unary(&mut self, value: Output, input: Output) -> Option<Formula> {
        let (node, a) = (&self.site.graph[value.node], self.read(input)?);
        Some(match node.op() {
            "Identity" | "StopGradient" => a,
            "Neg" => a * -1.0,
            "Square" => a.square(),
            "Sigmoid" => a.sigmoid(),
            "Relu6" => a.clamp(0.0, 6.0),
            "Erfc" => Formula::from(1.0) - a.call(Function::Erf),
            "Erf" => a.call(Function::Erf),
            "Tanh" => a.call(Function::Tanh),
            "Exp" => a.call(Function::Exp),
            "Sqrt" => a.call(Function::Sqrt),
            "Rsqrt" => a.call(Function::Rsqrt),
            "Reciprocal" => a.call(Function::Reciprocal),
            "Relu" => a.call(Function::Relu),
            op => {
                let dims =
                    self.site.dims(input).filter(|&dims| Some(dims) == self.site.dims(self.x))?;
                let [axis] = self.site.integers(*node.inputs().get(1)?)?[..] else { return None };
                let is_last = axis == -1 || axis == dims.len() as i64 - 1;
                let count = if op == "Sum" { dims.last()?.size()? } else { 1 };
                (is_last && node.attr("keep_dims").ok()?)
                    .then(|| a.call(Function::Mean) * count as f64)?
            }
        })
    }

    fn binary(&mut self, value: Output, a: Output, b: Output) -> Option<Formula> {
        let site = self.site;
        Some(match site.graph[value.node].op() {
            "Add" | "AddV2" => self.read(a)? + self.read(b)?,
            "Sub" => self.read(a)? - self.read(b)?,
            "Mul" => self.read(a)? * self.read(b)?,
            "RealDiv" | "Div" => self.read(a)? * self.read(b)?.call(Function::Reciprocal),
            "SquaredDifference" => (self.read(a)? - self.read(b)?).square(),
            "Pow" => match (self.read(a)?, site.number(b)?) {
                (a, 2.0) => a.square(),
                (a, 3.0) => a.clone().square() * a,
                (a, 0.5) => a.call(Function::Sqrt),
                (a, -0.5) => a.call(Function::Rsqrt),
                _ => return None,
            },
            _ => match bounded(site, value, "Maximum")? {
                (inner, 0.0) => self.read(inner)?.call(Function::Relu),
                _ => return None,
            },
        })
    }

    /// What `value` limits, and the two limits.
    fn clamped(&self, value: Output) -> Option<(Output, f64, f64)> {
        let site = self.site;
        let from_below = |value| match site.producer(value, &["Relu"]) {
            Some(relu) => Some((relu.inputs()[0], 0.0)),
            None => bounded(site, value, "Maximum"),
        };
        let (middle, inner, low, high) = if let Some(clip) = site.producer(value, &["ClipByValue"])
        {
            let inputs = clip.inputs();
            (value, inputs[0], site.number(inputs[1])?, site.number(inputs[2])?)
        } else if let Some((middle, high)) = bounded(site, value, "Minimum") {
            from_below(middle).map(|(inner, low)| (middle, inner, low, high))?
        } else {
            let (middle, low) = from_below(value)?;
            bounded(site, middle, "Minimum").map(|(inner, high)| (middle, inner, low, high))?
        };
        (middle != self.x && low < high && (high - low).is_finite()).then_some((inner, low, high))
    }
}

/// The tensor and the number of which `value` is the `op`.
fn bounded(site: &Site, value: Output, op: &str) -> Option<(Output, f64)> {
    with_number(site, site.producer(value, &[op])?)
}
