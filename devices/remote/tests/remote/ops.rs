use tenon::eager::{Executor, Policy, Tape, Variable};
use tenon::{Bytes, DType, Node};

use crate::*;

#[test]
fn results_stay_on_the_worker_until_they_are_read() -> Result<()> {
    let worker = Worker::new();
    let context = client(&[&worker]);
    assert_eq!(context.remote_devices(), [FIRST.parse()?]);
    let product = (&on("/job:worker/task:0", &context, &[1.0, 2.0]) * 3.0)?;
    assert_eq!((device(&product), &product.shape()?[..]), (FIRST.into(), &[2][..]));
    assert_eq!(floats(&product), [3.0, 6.0]);
    let here = context.op(&Node::new("Neg", &[]).with_device("cpu:0"), &[&product])?;
    assert_eq!((device(&here), floats(&here)), ("/device:CPU:0".into(), vec![-3.0, -6.0]));
    Ok(())
}

#[test]
fn tensors_of_each_kind_come_back_the_same() -> Result<()> {
    let worker = Worker::new();
    let context = client(&[&worker]);
    let large = Vec::from_iter(0..6_000_000);
    for tensor in [
        Tensor::scalar(true),
        Tensor::scalar(tenon::f16::from_f32(1.5)),
        Tensor::vector(&[tenon::Complex64::new(1.0, -2.0)]),
        Tensor::vector(&[Bytes::from(""), Bytes::from(b"\xff\0")]),
        Tensor::zeros(DType::STRING, &[0])?,
        Tensor::zeros(DType::F64, &[3, 0])?,
        Tensor::vector::<i32>(&large),
    ] {
        assert_eq!(context.constant(tensor.clone()).to_device(FIRST)?.tensor()?, tensor);
    }
    Ok(())
}

#[test]
fn an_op_takes_inputs_from_two_workers_unless_the_policy_forbids() -> Result<()> {
    let workers = [Worker::new(), Worker::new()];
    let context = client(&workers.each_ref());
    let (a, b) = (on(FIRST, &context, &[1.0]), on(SECOND, &context, &[2.0]));
    assert_eq!(floats(&(&a + &b)?), [3.0]);
    let _strict = context.use_policy(Policy::Explicit);
    assert_refused(&a + &b, Code::InvalidArgument, &[FIRST, SECOND]);
    assert_eq!(floats(&(&a + &b.to_device(FIRST)?)?), [3.0]);
    Ok(())
}

#[test]
fn ops_go_to_their_variables() -> Result<()> {
    let workers = [Worker::new(), Worker::new()];
    let context = client(&workers.each_ref());
    let there = Variable::new("there", &on(SECOND, &context, &[1.0]))?;
    let here = Variable::new("here", &on("cpu:0", &context, &[10.0]))?;
    let _elsewhere = context.use_device(FIRST)?;
    there.assign_add(&on(FIRST, &context, &[2.0]))?;
    assert_eq!((device(&there.read()?), floats(&there.read()?)), (SECOND.into(), vec![3.0]));
    let both = context.function(|x| Ok(vec![((&there.read()? + &here.read()?)? * &x[0])?]));
    let result = both.call(&[&on(FIRST, &context, &[2.0])])?.remove(0);
    assert_eq!((device(&result), floats(&result)), (FIRST.into(), vec![26.0]));
    assert_refused(there.handle().tensor(), Code::Unimplemented, &["resource cannot move"]);
    Ok(())
}

#[test]
fn functions_with_loops_run_there_and_gradients_flow() -> Result<()> {
    let worker = Worker::new();
    let context = client(&[&worker]);
    let x = on(FIRST, &context, &[3.0]);
    let doubled_past_100 = context.function(|x| {
        let limit = context.constant(Tensor::scalar(100f32));
        let is_small = |x: &[Value]| limit.greater(&x[0].sum(&[0])?);
        context.while_loop(&[&x[0]], is_small, |x| Ok(vec![(&x[0] * 2.0)?]))
    });
    for _ in 0..2 {
        let result = doubled_past_100.call(&[&x])?.remove(0);
        assert_eq!((device(&result), floats(&result)), (FIRST.into(), vec![192.0]));
    }
    let tape = Tape::watching_only(&[&x]);
    let square = x.square()?;
    assert_eq!(floats(tape.gradient(&square, &[&x])?[0].as_ref().unwrap()), [6.0]);
    Ok(())
}

#[test]
fn a_worker_is_sent_the_expansion_of_an_op_that_it_may_lack() -> Result<()> {
    let without = Runtime::builder().without_plugin("parallel").threads(1).build()?;
    let mut config = Attrs::default();
    config.set("task", "/job:worker/replica:0/task:0");
    config.set("listen", "127.0.0.1:0");
    let worker = Worker(without.server("worker", config, &Options::default())?);
    worker.0.start()?;
    let context = client(&[&worker]);
    let x = on(FIRST, &context, &[2.0]);
    assert_eq!(floats(&x.apply("AllReduce", &[])?), [2.0]);
    let inside = context.function(|x| Ok(vec![x[0].apply("AllReduce", &[])?.square()?]));
    assert_eq!(floats(&inside.call(&[&x])?[0]), [4.0]);
    Ok(())
}

#[test]
fn an_error_names_the_device_and_harms_nothing() -> Result<()> {
    let worker = Worker::new();
    let context = client(&[&worker]);
    let x = on(FIRST, &context, &[1.0, 2.0]);
    assert_refused(x.reshape(&[3]), Code::InvalidArgument, &[FIRST, "Reshape"]);
    assert_refused(x.to_device("/job:ps/task:0"), Code::InvalidArgument, &["no task /job:ps"]);
    assert_eq!(floats(&x.square()?), [1.0, 4.0]);
    Ok(())
}

#[test]
fn queued_ops_run_in_order_and_stop_at_the_first_failure() -> Result<()> {
    let worker = Worker::new();
    let context = client(&[&worker]);
    let one = on(FIRST, &context, &[1.0]);
    let count = Variable::new("count", &one)?;
    let executor = Executor::asynchronous(1000)?;
    let scope = context.use_executor(&executor);
    (0..200).try_for_each(|_| count.assign_add(&one.abs()?))?;
    let before = count.read()?;
    let broken = one.reshape(&[2])?;
    // Each of these is refused at once, or fails later.
    (0..200).for_each(|_| _ = count.assign_add(&one));
    assert_refused(executor.wait(), Code::InvalidArgument, &[FIRST, "Reshape"]);
    assert_refused(broken.shape(), Code::InvalidArgument, &["Reshape"]);
    assert_eq!((&before.shape()?[..], floats(&before)), (&[1][..], vec![201.0]));
    executor.clear_error();
    count.assign_add(&one)?;
    drop(scope);
    assert_eq!(floats(&count.read()?), [202.0]);
    Ok(())
}

#[test]
fn a_queued_op_returns_before_it_has_run_and_can_be_cancelled() -> Result<()> {
    let worker = Worker::new();
    let context = client(&[&worker]);
    let x = on(FIRST, &context, &[1.0]).sum(&[0])?;
    let executor = Executor::asynchronous(10)?;
    let scope = context.use_executor(&executor);
    let never = context.function(endless).call(&[&x])?;
    executor.cancel();
    assert_refused(executor.wait(), Code::Cancelled, &[]);
    assert_refused(never[0].tensor(), Code::Cancelled, &[]);
    drop(scope);
    assert_eq!(floats(&x.square()?), [1.0]);
    Ok(())
}

#[test]
fn the_parallel_device_spans_workers() -> Result<()> {
    let workers = [Worker::new(), Worker::new()];
    let context = client(&workers.each_ref());
    context.create_device("parallel:0", &[FIRST, SECOND])?;
    let pack = |a, b| {
        context.pack("parallel:0", &[&on("cpu:0", &context, &[a]), &on(FIRST, &context, &[b])])
    };
    let total = pack(1.0, 3.0)?.square()?.apply("AllReduce", &[])?;
    let parts = total.unpack()?;
    assert_eq!(Vec::from_iter(parts.iter().map(device)), [FIRST, SECOND]);
    assert_eq!(floats(&total), [10.0]);

    let fails_or_never_ends = context.function(|x| {
        let check = Node::new("CheckNumerics", &[]).with_attr("message", "no logarithm");
        endless(&[context.op(&check, &[&x[0].sum(&[0])?.log()?])?])
    });
    let outcome = fails_or_never_ends.call(&[&pack(9.0, -1.0)?]);
    assert_refused(outcome, Code::InvalidArgument, &["no logarithm", SECOND]);
    Ok(())
}
