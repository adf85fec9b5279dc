use std::thread;

use tenon::eager::{Context, ContextOptions, Policy, Variable};
use tenon::{DType, Node, Result, Tensor};

use crate::{assert_refused, assert_values, context_with, device, vector};

#[test]
fn operators_methods_and_any_op_by_name() -> Result<()> {
    let context = context_with(1);
    let (a, b) = (vector(&context, &[1.0, 2.0]), vector(&context, &[3.0, 5.0]));
    assert_values(&((&a + &b) * &a - &b)?, &[1.0, 9.0]);
    assert_values(&(&b / 2.0)?, &[1.5, 2.5]);
    assert_values(&a.reshape(&[2, 1])?.matmul(&b.reshape(&[1, 2])?)?.sum(&[0])?, &[9.0, 15.0]);
    assert_eq!((b.cast(DType::I32)? * 2.0)?.tensor()?, Tensor::vector(&[6, 10]));
    let top =
        context.execute(&Node::new("TopKV2", &[]), &[&b, &context.constant(Tensor::scalar(1))])?;
    assert_eq!(top[1].item::<i32>()?, 1);
    Ok(())
}

#[test]
fn the_same_op_with_other_attributes_or_types_is_another_kernel() -> Result<()> {
    let context = context_with(1);
    for _ in 0..2 {
        for alpha in [0.5f32, 0.25] {
            let leaky = Node::new("LeakyRelu", &[]).with_attr("alpha", alpha);
            assert_values(&context.op(&leaky, &[&vector(&context, &[-1.0])])?, &[-alpha]);
            assert_eq!(
                context.op(&leaky, &[&context.constant(Tensor::scalar(-1f64))])?.item::<f64>()?,
                -f64::from(alpha)
            );
        }
    }
    Ok(())
}

#[test]
fn wrong_ops_and_inputs_are_refused() {
    let context = context_with(1);
    let x = vector(&context, &[1.0, 2.0]);
    assert_refused(x.apply("Frob", &[]), &["no plugin defines the op Frob"]);
    assert_refused(&x + &context.constant(Tensor::scalar(1)), &["AddV2", "float32, not int32"]);
    assert_refused(&x + &vector(&context, &[1.0; 3]), &["AddV2"]);
    assert_refused(&x + &vector(&context_with(1), &[1.0]), &["another context"]);
    assert_refused(x.cast(DType::I32).and_then(|x| x * 0.5), &["0.5", "int32"]);
    assert_refused(x.to_device("cpu:1"), &["no /device:CPU:1"]);
}

#[test]
fn ops_run_on_the_device_in_use_or_beside_their_inputs() -> Result<()> {
    let context = context_with(3);
    let x = vector(&context, &[1.0]);
    assert_eq!(device(&x.to_device("cpu:1")?.exp()?), "/device:CPU:1");
    let scope = context.use_device("cpu:2")?;
    assert_eq!(device(&x.exp()?), "/device:CPU:2");
    assert_eq!(
        device(&context.op(&Node::new("Exp", &[]).with_device("cpu:1"), &[&x])?),
        "/device:CPU:1"
    );
    let variable = Variable::new("v", &x)?;
    drop(scope);
    assert_eq!(device(&x.exp()?), "/device:CPU:0");
    assert_eq!(device(&variable.read()?), "/device:CPU:2");
    Ok(())
}

#[test]
fn each_policy_holds_per_context_and_per_thread() -> Result<()> {
    let mut options = ContextOptions::default();
    (options.cpus, options.policy) = (2, Policy::Explicit);
    let context = Context::new(tenon::runtime()?, &options)?;
    let negate = |tensor| {
        context.op(&Node::new("Neg", &[]).with_device("cpu:1"), &[&context.constant(tensor)])
    };
    let allowed = || [Tensor::scalar(1f32), Tensor::scalar(1)].map(|tensor| negate(tensor).is_ok());
    assert_refused(negate(Tensor::scalar(1f32)), &["/device:CPU:1", "/device:CPU:0", "to_device"]);
    for (policy, expected) in [
        (Policy::Explicit, [false, false]),
        (Policy::Warn, [true, true]),
        (Policy::Silent, [true, true]),
        (Policy::SilentForInt32, [false, true]),
    ] {
        let _policy = context.use_policy(policy);
        assert_eq!(allowed(), expected, "{policy:?}");
        assert_eq!(thread::scope(|scope| scope.spawn(allowed).join().unwrap()), [false, false]);
    }
    Ok(())
}

#[test]
fn soft_placement_stands_in_for_a_device_that_is_not_there() -> Result<()> {
    let on_gpu = |context: &Context| {
        context.op(&Node::new("Neg", &[]).with_device("gpu:0"), &[&vector(context, &[1.0])])
    };
    assert_eq!(device(&on_gpu(&context_with(1))?), "/device:CPU:0");
    let mut options = ContextOptions::default();
    options.soft_placement = false;
    assert_refused(on_gpu(&Context::new(tenon::runtime()?, &options)?), &["GPU"]);
    Ok(())
}

#[test]
fn a_value_read_from_a_variable_does_not_change_with_it() -> Result<()> {
    let context = context_with(1);
    let variable = Variable::new("v", &vector(&context, &[1.0, 2.0]))?;
    let before = variable.read()?;
    variable.assign_add(&before)?;
    assert_values(&before, &[1.0, 2.0]);
    assert_values(&variable.read()?, &[2.0, 4.0]);
    assert_refused(variable.assign(&vector(&context, &[1.0])), &["shape"]);
    Ok(())
}

#[test]
fn a_seeded_op_goes_on_with_its_stream_after_thousands_of_other_ops() -> Result<()> {
    let context = context_with(1);
    let (shape, x) = (context.constant(Tensor::vector(&[1])), vector(&context, &[1.0]));
    let random =
        Node::new("RandomUniform", &[]).with_attr("dtype", DType::F32).with_attr("seed", 5);
    let first = context.op(&random, &[&shape])?.item::<f32>()?;
    for alpha in 0..5000 {
        context.op(&Node::new("LeakyRelu", &[]).with_attr("alpha", alpha as f32), &[&x])?;
    }
    assert_ne!(context.op(&random, &[&shape])?.item::<f32>()?, first);
    Ok(())
}

#[test]
fn a_number_that_the_tensors_type_cannot_hold_is_refused() -> Result<()> {
    let x = context_with(1).constant(Tensor::scalar(1u8));
    assert_eq!((&x + 200.0)?.item::<u8>()?, 201);
    for number in [0.5, -1.0, 300.0, f64::NAN] {
        assert_refused(&x + number, &["not a value of uint8"]);
    }
    Ok(())
}
