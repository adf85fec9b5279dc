use tenon::eager::{Context, Tape, Value, Variable};
use tenon::{Node, Result, Tensor};

use crate::{assert_refused, assert_values, context_with, device, endless, vector};

fn pair() -> Context {
    let context = context_with(4);
    context.create_device("parallel:0", &["cpu:0", "cpu:1"]).unwrap();
    context
}

fn packed(context: &Context, a: &[f32], b: &[f32]) -> Value {
    context.pack("parallel:0", &[&vector(context, a), &vector(context, b)]).unwrap()
}

#[track_caller]
fn assert_parts(value: &Value, expected: [&[f32]; 2]) {
    let parts = value.unpack().unwrap();
    assert_eq!(parts.iter().map(device).collect::<Vec<_>>(), ["/device:CPU:0", "/device:CPU:1"]);
    parts.iter().zip(expected).for_each(|(part, expected)| assert_values(part, expected));
}

#[test]
fn an_op_runs_on_each_part_whatever_its_shape() -> Result<()> {
    let context = pair();
    let x = packed(&context, &[1.0], &[2.0, 3.0]);
    assert_parts(&(&x * 2.0)?, [&[2.0], &[4.0, 6.0]]);
    assert_refused(x.tensor(), &["parts differ", "unpack"]);
    assert_refused(
        context.pack("parallel:0", &[&vector(&context, &[1.0])]),
        &["2 components", "1 parts"],
    );
    assert_refused(
        context
            .pack("parallel:0", &[&vector(&context, &[1.0]), &context.constant(Tensor::scalar(1))]),
        &["float32", "int32"],
    );
    Ok(())
}

#[test]
fn a_mirrored_variable_has_a_copy_on_each_component() -> Result<()> {
    let context = pair();
    let v = Variable::new("v", &vector(&context, &[1.0]).to_device("parallel:0")?)?;
    assert_values(&v.read()?, &[1.0]);
    v.assign_add(&packed(&context, &[1.0], &[2.0]))?;
    assert_parts(&v.read()?, [&[2.0], &[3.0]]);
    Ok(())
}

#[test]
fn all_reduce_works_eagerly_in_functions_and_under_a_tape() -> Result<()> {
    let context = pair();
    let x = packed(&context, &[1.0], &[3.0]);
    let share = |x: &[Value]| Ok(vec![(&x[0] / &x[0].apply("AllReduce", &[])?)?]);
    assert_parts(&share(std::slice::from_ref(&x))?[0], [&[0.25], &[0.75]]);
    assert_parts(&context.function(share).call(&[&x])?[0], [&[0.25], &[0.75]]);
    assert_parts(&context.function(|x| Ok(vec![x[0].square()?])).call(&[&x])?[0], [&[1.0], &[9.0]]);
    let tape = Tape::watching_only(&[&x]);
    let total = x.square()?.apply("AllReduce", &[])?;
    assert_parts(tape.gradient(&total, &[&x])?[0].as_ref().unwrap(), [&[4.0], &[12.0]]);
    Ok(())
}

#[test]
fn parallel_devices_nest() -> Result<()> {
    let context = pair();
    context.create_device("parallel:1", &["parallel:0", "cpu:2"])?;
    let x = context
        .pack("parallel:1", &[&packed(&context, &[1.0], &[2.0]), &vector(&context, &[4.0])])?;
    let parts = x.square()?.unpack()?;
    assert_parts(&parts[0], [&[1.0], &[4.0]]);
    assert_values(&parts[1], &[16.0]);
    assert_values(&x.apply("AllReduce", &[])?, &[7.0]);
    Ok(())
}

#[test]
fn one_components_failure_cancels_the_others_and_is_the_error_reported() -> Result<()> {
    let context = pair();
    let fails_or_never_ends = context.function(|x| {
        let check = Node::new("CheckNumerics", &[]).with_attr("message", "no logarithm");
        endless(&[context.op(&check, &[&x[0].sum(&[0])?.log()?])?])
    });
    for (parts, culprit) in [([9.0, -1.0], "CPU:1"), ([-1.0, 9.0], "CPU:0")] {
        let x = packed(&context, &parts[..1], &parts[1..]);
        assert_refused(fails_or_never_ends.call(&[&x]), &["no logarithm", culprit]);
        assert_parts(&x.abs()?, [&[parts[0].abs()], &[parts[1].abs()]]);
    }
    Ok(())
}
