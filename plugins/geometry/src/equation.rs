//! The equations of `Einsum`.

use tenon_abi::{Result, bail, ensure};

/// The name of an axis in an [`Equation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// A letter. Every axis that has it is of the same size.
    Letter(u8),
    /// One of the axes that `...` stands for, counted from the last. These broadcast.
    Broadcast(usize),
}

/// An equation such as `...ij,...jk->...ik`, with a label for every axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Equation {
    /// The axes of each operand.
    pub inputs: Vec<Vec<Label>>,
    /// The axes of the result, each of which some operand has.
    pub output: Vec<Label>,
}

impl Equation {
    /// Reads the equation of one or two operands with these ranks. Refusals have the phrases that
    /// TensorFlow's clients look for.
    pub fn parse(text: &str, ranks: &[usize]) -> Result<Self> {
        let [inputs, output] = text.split("->").collect::<Vec<_>>()[..] else {
            bail!(InvalidArgument, "Expecting exactly one '->' in {text:?}");
        };
        let terms: Vec<&str> = inputs.split(',').collect();
        let (wanted, count) = (terms.len(), ranks.len());
        ensure!(wanted <= 2, "Expecting 1 or 2 inputs in {text:?}, not {wanted}");
        ensure!(wanted == count, "Expected {wanted} inputs but got: {count}, for {text:?}");

        let mut inputs = Vec::new();
        let mut widest = 0;
        for (term, &rank) in terms.iter().zip(ranks) {
            let spare = rank.saturating_sub(labels(term, 0)?.len());
            let input = labels(term, spare)?;
            ensure!(input.len() == rank, "{term:?} does not describe an operand of rank {rank}");
            widest = widest.max(spare);
            inputs.push(input);
        }
        ensure!(widest == 0 || output.contains("..."), "the result of {text:?} needs a '...'");
        let output = labels(output, widest)?;
        let known = output.iter().all(|label| inputs.iter().any(|input| input.contains(label)));
        ensure!(known, "the result of {text:?} has a label that no operand has");
        Ok(Self { inputs, output })
    }
}

/// The labels of a term, in which `...` stands for `spare` axes.
fn labels(term: &str, spare: usize) -> Result<Vec<Label>> {
    let (head, spare, tail) = match term.split_once("...") {
        Some((head, tail)) => (head, spare, tail),
        None => (term, 0, ""),
    };
    ensure!(!head.contains('.') && !tail.contains('.'), "{term:?} has dots besides one '...'");
    let (head, tail) = (head.bytes().map(Label::Letter), tail.bytes().map(Label::Letter));
    Ok(head.chain((0..spare).rev().map(Label::Broadcast)).chain(tail).collect())
}
