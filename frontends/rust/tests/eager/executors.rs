use std::thread;

use tenon::eager::{Executor, Variable};
use tenon::{Code, Result, Tensor};

use crate::{assert_refused, assert_values, context_with, endless, vector};

#[test]
fn queued_ops_run_in_order_and_never_exceed_the_limit() -> Result<()> {
    let (context, executor) = (context_with(1), Executor::asynchronous(3)?);
    let _executor = context.use_executor(&executor);
    let one = vector(&context, &[1.0]);
    let variable = Variable::new("v", &one)?;
    for _ in 0..10 {
        variable.assign(&(variable.read() * &vector(&context, &[2.0]))?)?;
        assert!(executor.in_flight() <= 3);
    }
    assert_values(&variable.read()?, &[1024.0]);
    executor.wait()
}

#[test]
fn an_error_surfaces_at_the_next_wait_and_can_be_cleared() -> Result<()> {
    let (context, executor) = (context_with(1), Executor::asynchronous(8)?);
    let _executor = context.use_executor(&executor);
    let (two, three) = (vector(&context, &[1.0; 2]), vector(&context, &[1.0; 3]));
    let bad = (&two + &three)?;
    assert_refused(executor.wait(), &["AddV2"]);
    assert_refused(&two + &two, &["AddV2"]);
    let elsewhere = thread::scope(|scope| scope.spawn(|| &two + &two).join().unwrap());
    assert_values(&elsewhere?, &[2.0, 2.0]);
    executor.clear_error();
    assert_values(&(&two + &two)?, &[2.0, 2.0]);
    assert_refused(bad.tensor(), &["AddV2"]);
    Ok(())
}

#[test]
fn cancelling_stops_a_running_loop_and_what_waits_behind_it() -> Result<()> {
    let (context, executor) = (context_with(1), Executor::asynchronous(8)?);
    let _executor = context.use_executor(&executor);
    let one = context.constant(Tensor::scalar(1f32));
    let never = context.function(endless).call(&[&one])?;
    let behind = (&one + &one)?;
    assert_eq!(executor.in_flight(), 2);
    executor.cancel();
    for outcome in [executor.wait(), never[0].tensor().map(drop), behind.tensor().map(drop)] {
        assert_eq!(outcome.unwrap_err().code(), Code::Cancelled);
    }
    executor.clear_error();
    assert_values(&(&one + &one)?, &[2.0]);
    Ok(())
}
