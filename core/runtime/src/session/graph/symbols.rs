//! Arithmetic on symbolic dimensions.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use tenon_abi::{Dim, DimOp, Symbols};

/// Products and broadcasts of more symbols than this are not taken apart.
const MAX_TERMS: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Expression {
    /// Whatever a run makes it.
    Free,
    /// A number times symbols, in order.
    Product(i64, Vec<Dim>),
    /// A symbol plus a number.
    Offset(Dim, i64),
    /// What symbols, in order, broadcast to.
    Broadcast(Vec<Dim>),
    Other(DimOp, Dim, Dim),
}

/// Gives equal expressions the same symbol.
#[derive(Default)]
pub struct SymbolTable(RefCell<Table>);

#[derive(Default)]
struct Table {
    meanings: HashMap<Dim, Expression>,
    symbols: HashMap<Expression, Dim>,
    /// The symbols that are never negative.
    sizes: HashSet<Dim>,
    count: u32,
}

impl SymbolTable {
    pub fn fresh(&self, is_size: bool) -> Dim {
        let mut table = self.0.borrow_mut();
        let symbol = table.fresh();
        table.sizes.extend(is_size.then_some(symbol));
        symbol
    }
}

impl Symbols for SymbolTable {
    fn combine(&self, op: DimOp, a: Dim, b: Dim) -> Dim {
        let mut table = self.0.borrow_mut();
        let mut name = |dim| if dim == Dim::UNKNOWN { table.fresh() } else { dim };
        let (a, b) = (name(a), name(b));
        let commutes = matches!(op, DimOp::Add | DimOp::Mul | DimOp::Broadcast);
        // Symbols sort before numbers.
        let (a, b) = if commutes { (a.min(b), a.max(b)) } else { (a, b) };
        let result =
            table.simplify(op, a, b).unwrap_or_else(|| table.intern(Expression::Other(op, a, b)));
        if op != DimOp::Sub && table.is_size(a) && table.is_size(b) {
            table.sizes.insert(result);
        }
        result
    }

    fn is_size(&self, dim: Dim) -> bool {
        self.0.borrow().is_size(dim)
    }
}

impl Table {
    fn is_size(&self, dim: Dim) -> bool {
        dim.size().is_some() || self.sizes.contains(&dim)
    }

    fn fresh(&mut self) -> Dim {
        self.count += 1;
        Dim::symbol(self.count - 1)
    }

    fn intern(&mut self, expression: Expression) -> Dim {
        if let Some(&symbol) = self.symbols.get(&expression) {
            return symbol;
        }
        let symbol = self.fresh();
        self.symbols.insert(expression.clone(), symbol);
        self.meanings.insert(symbol, expression);
        symbol
    }

    fn meaning(&self, dim: Dim) -> &Expression {
        self.meanings.get(&dim).unwrap_or(&Expression::Free)
    }

    fn simplify(&mut self, op: DimOp, a: Dim, b: Dim) -> Option<Dim> {
        match op {
            DimOp::Add => self.offset(a, b.value()?),
            DimOp::Sub if b.value().is_some() => self.offset(a, b.value()?.checked_neg()?),
            DimOp::Sub => {
                let ((left, m), (right, n)) = (self.as_offset(a), self.as_offset(b));
                m.checked_sub(n).filter(|_| left == right).map(Dim::from)
            }
            DimOp::Mul => {
                let ((m, mut factors), (n, more)) = (self.as_product(a), self.as_product(b));
                factors.extend(more);
                self.product(m.checked_mul(n)?, factors)
            }
            DimOp::FloorDiv => self.divide(a, b),
            DimOp::Broadcast => self.broadcast(a, b),
        }
    }

    fn as_offset(&self, dim: Dim) -> (Dim, i64) {
        match *self.meaning(dim) {
            Expression::Offset(base, offset) => (base, offset),
            _ => (dim, 0),
        }
    }

    fn offset(&mut self, dim: Dim, by: i64) -> Option<Dim> {
        if let Some(value) = dim.value() {
            return value.checked_add(by).map(Dim::from);
        }
        let (base, offset) = self.as_offset(dim);
        let offset = offset.checked_add(by)?;
        Some(if offset == 0 { base } else { self.intern(Expression::Offset(base, offset)) })
    }

    fn as_product(&self, dim: Dim) -> (i64, Vec<Dim>) {
        match (dim.value(), self.meaning(dim)) {
            (Some(value), _) => (value, Vec::new()),
            (None, Expression::Product(number, factors)) => (*number, factors.clone()),
            (None, _) => (1, vec![dim]),
        }
    }

    fn product(&mut self, number: i64, mut factors: Vec<Dim>) -> Option<Dim> {
        factors.sort();
        match (number, &factors[..]) {
            (0, _) | (_, []) => Some(number.into()),
            (1, &[only]) => Some(only),
            _ if factors.len() > MAX_TERMS => None,
            _ => Some(self.intern(Expression::Product(number, factors))),
        }
    }

    fn divide(&mut self, a: Dim, b: Dim) -> Option<Dim> {
        let ((m, mut factors), (n, divisors)) = (self.as_product(a), self.as_product(b));
        let (quotient, remainder) = (m.checked_div(n)?, m.checked_rem(n)?);
        if factors.is_empty() && divisors.is_empty() {
            return Some((quotient - i64::from(remainder != 0 && (m < 0) != (n < 0))).into());
        }
        for divisor in divisors {
            factors.remove(factors.iter().position(|&factor| factor == divisor)?);
        }
        if remainder == 0 { self.product(quotient, factors) } else { None }
    }

    fn broadcast(&mut self, a: Dim, b: Dim) -> Option<Dim> {
        match (a.value(), b.value()) {
            (_, Some(1)) => return Some(a),
            (Some(1), _) | (None, Some(_)) => return Some(b),
            (Some(_), _) => return (a == b).then_some(a),
            (None, None) => {}
        }
        let members = |dim| match self.meaning(dim) {
            Expression::Broadcast(members) => members.clone(),
            _ => vec![dim],
        };
        let mut members = [members(a), members(b)].concat();
        members.sort();
        members.dedup();
        match members[..] {
            [only] => Some(only),
            _ if members.len() > MAX_TERMS => None,
            _ => Some(self.intern(Expression::Broadcast(members))),
        }
    }
}
