//! A whole recurrent layer.

use smallvec::SmallVec;
use tenon_abi::{Call, DType, Prepare, Registrar, Result, Tensor, bail, ensure};
use tenon_cpu_math::{Matrix, PackedMatrix, Recurrence};

use super::def;
use super::elementwise::{broadcast_to, steps};
use super::layer::pack_constant;
use crate::backend::Backend;

pub(super) fn register(registrar: &mut Registrar) {
    registrar.kernel(def("_TenonRecurrence"), prepare);
}

fn prepare(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let Some(&[units @ (1..), columns @ (1..)]) = node.constant(1).map(Tensor::shape) else {
        bail!(Unimplemented, "the weights are not a constant matrix");
    };
    ensure!(
        columns.is_multiple_of(units),
        "{columns} columns are not whole gates of {units} units"
    );
    let (backend, states) = (Backend::of(&**node)?, node.inputs.len() - 2);
    let operands = columns / units + states;
    let (chain, results) = (steps(node.node, operands)?, node.attr::<Vec<usize>>("results")?);
    let known = results.iter().all(|&result| result < operands + chain.len());
    ensure!(
        known && states > 0 && results.len() == states,
        "each state needs one of the values as its result"
    );
    let weights = pack_constant(node, 1, |context, weights| {
        let matrix = Matrix::new(weights.as_slice()?, units, columns);
        backend.run(context, |cpu| PackedMatrix::new(cpu, matrix))
    })?;
    let weights = weights.expect("the weights are a constant");
    Ok(move |call: &mut Call| {
        let ([inputs, _], states) = (call.take_inputs()?, call.take_rest());
        let (length, batch) = match *inputs.shape() {
            [length, batch, width] if width == columns => (length, batch),
            ref shape => {
                bail!(InvalidArgument, "the steps must be [time, batch, {columns}], not {shape:?}")
            }
        };
        let mut sequence = call.allocate(DType::F32, &[length, batch, units])?;
        if length > 0 {
            let mut values = SmallVec::<[&mut [f32]; 2]>::new();
            for state in states.iter_mut() {
                *state = broadcast_to(backend, &**call, std::mem::take(state), &[batch, units])?;
                values.push(state.as_mut_slice()?);
            }
            let cell = Recurrence { weights: &weights, chain: &chain, results: &results };
            let (inputs, sequence) = (inputs.as_slice()?, sequence.as_mut_slice()?);
            backend.run(&**call, |cpu| cpu.recur(&cell, inputs, &mut values, sequence))?;
        }
        for (index, state) in states.iter_mut().enumerate() {
            call.set_output(1 + index, std::mem::take(state))?;
        }
        call.set_output(0, sequence)
    })
}
