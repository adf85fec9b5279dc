use std::sync::atomic::Ordering::SeqCst;

use tenon::eager::{Executor, Variable};

use crate::relay::Relay;
use crate::*;

const IMPATIENT: &[(&str, &str)] = &[("remote.deadline", "2")];

#[test]
fn a_dead_worker_is_an_error_that_names_it() -> Result<()> {
    let workers = [Worker::new(), Worker::new()];
    let relay = Relay::to(workers[1].address());
    let context = connect(&cluster(&[&workers[0].address(), &relay.address]), &[])?;
    let (x, y) = (on(FIRST, &context, &[2.0]), on(SECOND, &context, &[1.0]).sum(&[0])?);
    let task = "/job:worker/task:1".parse()?;
    assert!(context.is_alive(&task)?);

    let executor = Executor::asynchronous(10)?;
    let scope = context.use_executor(&executor);
    context.function(endless).call(&[&y])?;
    workers[1].0.stop()?;
    workers[1].0.join()?;
    assert_refused(executor.wait(), Code::Unavailable, &[SECOND, &relay.address]);
    drop(scope);
    assert_refused(y.tensor(), Code::Unavailable, &[SECOND, "update the cluster"]);
    assert!(!context.is_alive(&task)?);
    assert_eq!(floats(&x.square()?), [4.0]);
    Ok(())
}

#[test]
fn a_silent_worker_is_given_up_and_can_be_taken_back() -> Result<()> {
    let worker = Worker::new();
    let relay = Relay::to(worker.address());
    let cluster = cluster(&[&relay.address]);
    let context = connect(&cluster, IMPATIENT)?;
    let x = on(FIRST, &context, &[3.0]);
    relay.faults.frozen.store(true, SeqCst);
    assert_refused(x.square(), Code::Unavailable, &[FIRST, "no answer in 2s"]);
    relay.faults.frozen.store(false, SeqCst);
    assert_refused(x.square(), Code::Unavailable, &["update the cluster"]);
    context.update_cluster(&cluster)?;
    assert_eq!(floats(&x.square()?), [9.0]);
    Ok(())
}

#[test]
fn a_replaced_worker_is_used_once_the_cluster_is_updated() -> Result<()> {
    for executor in [Executor::synchronous(), Executor::asynchronous(10)?] {
        let mut worker = Worker::new();
        let relay = Relay::to(worker.address());
        let cluster = cluster(&[&relay.address]);
        let context = connect(&cluster, &[])?;
        let _scope = context.use_executor(&executor);
        let square = context.function(|x| Ok(vec![x[0].square()?]));
        let old = on(FIRST, &context, &[2.0]);
        assert_eq!(floats(&square.call(&[&old])?[0]), [4.0]);

        worker.replace(&relay);
        let outcome = old.square().and_then(|_| executor.wait());
        assert_refused(outcome, Code::Unavailable, &[FIRST, "update the cluster"]);
        executor.clear_error();
        assert!(context.is_alive(&"/job:worker/task:0".parse()?)?);
        context.update_cluster(&cluster)?;

        // The new worker has never seen the function.
        let new = on(FIRST, &context, &[3.0]);
        assert_eq!(floats(&square.call(&[&new])?[0]), [9.0]);
    }
    Ok(())
}

/// Each context numbers its tensors from 1, so the old and the new value have the same number.
#[test]
fn a_replaced_workers_values_are_not_taken_for_the_new_ones() -> Result<()> {
    let mut worker = Worker::new();
    let relay = Relay::to(worker.address());
    let cluster = cluster(&[&relay.address]);
    let context = connect(&cluster, &[])?;
    let old = on(FIRST, &context, &[2.0]);
    let variable = Variable::new("v", &old)?;
    worker.replace(&relay);
    context.update_cluster(&cluster)?;

    let new = on(FIRST, &context, &[3.0]);
    assert_refused(old.tensor(), Code::Unavailable, &[FIRST]);
    assert_refused(new.greater(&old), Code::Unavailable, &[FIRST]);
    assert_refused(variable.assign_add(&new), Code::Unavailable, &[FIRST]);
    drop((old, variable));
    assert_eq!(floats(&new.square()?), [9.0]);
    Ok(())
}

#[test]
fn a_busy_worker_is_waited_for_beyond_the_deadline() -> Result<()> {
    let worker = Worker::new();
    let context = connect(&cluster(&[&worker.address()]), IMPATIENT)?;
    let x = on(FIRST, &context, &[1.0]).sum(&[0])?;
    let executor = Executor::asynchronous(10)?;
    let _scope = context.use_executor(&executor);
    context.function(endless).call(&[&x])?;
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(executor.in_flight(), 1);
    executor.cancel();
    Ok(())
}

#[test]
fn an_op_whose_reply_is_lost_is_not_run_again() -> Result<()> {
    let worker = Worker::new();
    let relay = Relay::to(worker.address());
    let cluster = cluster(&[&relay.address]);
    let context = connect(&cluster, &[])?;
    let one = on(FIRST, &context, &[1.0]);
    let count = Variable::new("count", &one)?;
    // Whatever else is on its way, such as the release of a tensor, has arrived by then.
    std::thread::sleep(Duration::from_millis(500));
    relay.faults.loses_replies.store(true, SeqCst);
    assert_refused(count.assign_add(&one), Code::Unavailable, &[FIRST]);
    relay.faults.loses_replies.store(false, SeqCst);
    context.update_cluster(&cluster)?;
    assert!(floats(&count.read()?)[0] <= 2.0);
    Ok(())
}

#[test]
fn a_client_that_vanishes_loses_its_context_and_one_that_idles_does_not() -> Result<()> {
    let worker = Worker::with(&[("remote.max_contexts", "2")], &Options::default());
    let (relay, direct) = (Relay::to(worker.address()), cluster(&[&worker.address()]));
    let leased = |address: &str| {
        let mut cluster = cluster(&[address]);
        cluster.keep_alive = Duration::from_secs(3);
        connect(&cluster, &[]).map(|context| on(FIRST, &context, &[1.0]))
    };
    let (idle, vanishing) = (leased(&worker.address())?, leased(&relay.address)?);
    assert_refused(connect(&direct, &[]), Code::ResourceExhausted, &["limit of 2 contexts"]);
    relay.faults.frozen.store(true, SeqCst);
    drop(eventually(|| connect(&direct, &[])));
    relay.faults.frozen.store(false, SeqCst);
    assert_refused(vanishing.tensor(), Code::Unavailable, &["gave this client up"]);
    assert_eq!(floats(&idle), [1.0]);

    vanishing.context().update_cluster(&vanishing.context().cluster())?;
    assert_eq!(floats(&on(FIRST, vanishing.context(), &[2.0])), [2.0]);
    Ok(())
}

#[test]
fn a_client_waits_for_a_worker_that_is_starting() -> Result<()> {
    let worker = Worker::unstarted("127.0.0.1:0", &[], &Options::default())?;
    let mut cluster = cluster(&[&worker.address()]);
    cluster.patience = Duration::from_secs(60);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| connect(&cluster, &[("remote.deadline", "0.5")]));
        std::thread::sleep(Duration::from_secs(1));
        worker.0.start()?;
        client.join().unwrap().map(drop)
    })
}
