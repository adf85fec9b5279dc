use std::cell::{Cell, RefCell};

use tenon::eager::{Tape, Value, Variable};
use tenon::{DType, PartialShape, Result, Tensor};

use crate::{assert_refused, assert_values, context_with, vector};

#[test]
fn a_function_is_traced_once_for_each_type_and_shape() -> Result<()> {
    let (context, traces) = (context_with(1), Cell::new(0));
    let double = context.function(|x| {
        traces.set(traces.get() + 1);
        Ok(vec![(&x[0] + &x[0])?])
    });
    for (x, count) in [(&[1.0][..], 1), (&[2.0], 1), (&[3.0, 4.0], 2), (&[5.0], 2)] {
        assert_values(
            &double.call(&[&vector(&context, x)])?[0],
            &Vec::from_iter(x.iter().map(|x| 2.0 * x)),
        );
        assert_eq!(traces.get(), count);
    }
    assert_eq!(double.call(&[&context.constant(Tensor::vector(&[4]))])?[0].item::<i32>()?, 8);
    assert_eq!(traces.get(), 3);
    Ok(())
}

#[test]
fn side_effects_keep_the_programs_order_even_when_nothing_is_returned() -> Result<()> {
    let context = context_with(1);
    let x = vector(&context, &[1.0]);
    let v = Variable::new("v", &x)?;
    let step = |x: &[Value]| {
        let before = v.read()?;
        v.assign_add(&x[0])?;
        let between = v.read()?;
        v.assign(&(&between * 10.0)?)?;
        Ok(vec![between, before])
    };
    let traced = context.function(step);
    for (before, between) in [(1.0, 2.0), (20.0, 21.0)] {
        let outputs = traced.call(&[&x])?;
        assert_values(&outputs[0], &[between]);
        assert_values(&outputs[1], &[before]);
    }
    context.function(|x| step(x).map(|_| Vec::new())).call(&[&x])?;
    assert_values(&v.read()?, &[2110.0]);
    Ok(())
}

#[test]
fn a_loop_variable_may_change_shape() -> Result<()> {
    let context = context_with(1);
    let (axis, limit) = (context.constant(Tensor::scalar(0)), context.constant(Tensor::scalar(4)));
    let grow = |x: &[Value]| {
        let is_short = |x: &[Value]| x[0].apply("Size", &[])?.less(&limit);
        context.while_loop(&[&x[0]], is_short, |x| {
            Ok(vec![x[0].apply("ConcatV2", &[&(&x[0] + 1.0)?, &axis])?])
        })
    };
    let x = vector(&context, &[0.0]);
    for outputs in [grow(std::slice::from_ref(&x))?, context.function(grow).call(&[&x])?] {
        assert_values(&outputs[0], &[0.0, 1.0, 1.0, 2.0]);
    }
    Ok(())
}

#[test]
fn a_graph_function_with_unknown_dimensions_runs_nests_and_is_taped() -> Result<()> {
    let context = context_with(1);
    let square =
        context.trace(&[(DType::F32, PartialShape::of_rank(1))], |x| Ok(vec![x[0].square()?]))?;
    assert!(square.function()?.nodes().iter().any(|node| node.op() == "Square"));
    let fourth = context.function(|x| square.call(&[&square.call(&[&x[0]])?[0]]));
    assert_values(&fourth.call(&[&vector(&context, &[1.0, 2.0])])?[0], &[1.0, 16.0]);
    let x = vector(&context, &[2.0]);
    let tape = Tape::watching_only(&[&x]);
    let y = fourth.call(&[&x])?;
    assert_values(tape.gradient(&y[0], &[&x])?[0].as_ref().unwrap(), &[32.0]);
    Ok(())
}

#[test]
fn misusing_a_trace_is_an_error_that_leaves_the_thread_eager() {
    let context = context_with(1);
    let (x, leaked) = (vector(&context, &[1.0]), RefCell::new(Vec::new()));
    let peeks = context.function(|x| {
        leaked.replace(x.to_vec());
        x[0].tensor().map(|_| Vec::new())
    });
    assert_refused(peeks.call(&[&x]), &["has no elements"]);
    assert_refused(
        context.function(|x| Ok(vec![(&x[0] + &leaked.borrow()[0])?])).call(&[&x]),
        &["leaked"],
    );
    assert_refused(
        context.function(|x| Variable::new("v", &x[0]).map(|_| Vec::new())).call(&[&x]),
        &["outside"],
    );
    assert_values(&x.square().unwrap(), &[1.0]);
}
