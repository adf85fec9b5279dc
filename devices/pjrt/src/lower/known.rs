//! Values that follow from constants and shapes, worked out on the host only when a rule needs one.

use tenon_abi::{Host, Node, Result, Tensor};

/// One output of a step of the [`Folder`].
#[derive(Clone, Copy)]
pub struct Known {
    step: usize,
    output: usize,
}

impl Known {
    pub fn output(self, output: usize) -> Self {
        Self { output, ..self }
    }
}

enum Step {
    Done(Vec<Tensor>),
    Pending(Node, Vec<Known>),
}

#[derive(Default)]
pub struct Folder(Vec<Step>);

impl Folder {
    pub fn constant(&mut self, tensor: Tensor) -> Known {
        self.push(Step::Done(vec![tensor]))
    }

    /// A node's first output, if all its inputs are known.
    pub fn apply(&mut self, node: &Node, inputs: Option<Vec<Known>>) -> Option<Known> {
        inputs.map(|inputs| self.push(Step::Pending(node.clone(), inputs)))
    }

    /// Does not recurse, since a chain of steps may be as long as a graph.
    pub fn value(&mut self, known: Known, host: &dyn Host) -> Result<Tensor> {
        let mut wanted = vec![known.step];
        while let Some(&step) = wanted.last() {
            let Step::Pending(node, inputs) = &self.0[step] else {
                wanted.pop();
                continue;
            };
            let values: Option<Vec<Tensor>> = inputs.iter().map(|&input| self.get(input)).collect();
            match values {
                Some(values) => self.0[step] = Step::Done(host.evaluate(node, &values)?),
                None => wanted.extend(inputs.iter().map(|input| input.step)),
            }
        }
        Ok(self.get(known).expect("every step on the way is done"))
    }

    fn get(&self, known: Known) -> Option<Tensor> {
        match &self.0[known.step] {
            Step::Done(outputs) => Some(outputs[known.output].clone()),
            Step::Pending(..) => None,
        }
    }

    fn push(&mut self, step: Step) -> Known {
        self.0.push(step);
        Known { step: self.0.len() - 1, output: 0 }
    }
}
