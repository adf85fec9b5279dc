use std::sync::atomic::Ordering::SeqCst;

use tenon::{GraphFile, Model, Session};

use crate::relay::Relay;
use crate::*;

const DIGITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/digits");

fn remote(address: &str) -> Options {
    let mut options = Options::default();
    (options.device, options.cluster) = (FIRST.parse().unwrap(), Some(cluster(&[address])));
    options
}

#[test]
fn a_model_gives_the_same_answers_there_and_its_weights_go_once() -> Result<()> {
    let worker = Worker::new();
    let (relay, runtime) = (Relay::to(worker.address()), runtime(&[]));
    let load = |options| Model::load(&runtime, &format!("{DIGITS}/saved_model"), &options);
    let inputs = [("image", tenon::read_npy(&format!("{DIGITS}/digit.npy"))?)];
    let (expected, model) =
        (load(Options::default())?.run(&inputs)?, load(remote(&relay.address))?);
    assert_eq!(model.run(&inputs)?, expected);
    let at_first = relay.faults.sent.swap(0, SeqCst);
    assert_eq!(model.run(&inputs)?, expected);
    assert!(relay.faults.sent.load(SeqCst) < at_first / 10);
    let wrong = [("image", Tensor::scalar(1f32))];
    assert_refused(model.run(&wrong), Code::InvalidArgument, &["image", "shape"]);
    Ok(())
}

const COUNTER: &str = r#"
    node { name: "one" op: "Const" attr { key: "dtype" value { type: DT_INT64 } }
           attr { key: "value" value { tensor { dtype: DT_INT64 tensor_shape {} int64_val: 1 } } } }
    node { name: "v" op: "VarHandleOp" attr { key: "dtype" value { type: DT_INT64 } }
           attr { key: "shape" value { shape {} } } }
    node { name: "start" op: "AssignVariableOp" input: ["v", "one"]
           attr { key: "dtype" value { type: DT_INT64 } } }
    node { name: "add" op: "AssignAddVariableOp" input: ["v", "one"]
           attr { key: "dtype" value { type: DT_INT64 } } }
    node { name: "count" op: "ReadVariableOp" input: "v" attr { key: "dtype" value { type: DT_INT64 } } }
"#;

#[test]
fn each_sessions_variables_last_from_run_to_run_and_are_its_own() -> Result<()> {
    let (worker, runtime) = (Worker::new(), runtime(&[]));
    let session = |options| {
        Ok::<_, tenon::Status>(Session::new(&runtime, GraphFile::parse(COUNTER.into())?, &options))
    };
    let (first, second) =
        (session(remote(&worker.address()))?, session(remote(&worker.address()))?);
    ["start", "add", "add"]
        .iter()
        .try_for_each(|target| first.run(&[], &[], &[target]).map(drop))?;
    assert_eq!(first.run(&[], &["count"], &[])?, [Tensor::scalar(3i64)]);
    assert_refused(second.run(&[], &["count"], &[]), Code::FailedPrecondition, &[FIRST]);

    let mut nowhere = remote(&worker.address());
    nowhere.cluster = None;
    assert_refused(
        session(nowhere)?.run(&[], &["one"], &[]),
        Code::InvalidArgument,
        &["--cluster"],
    );
    Ok(())
}

#[test]
fn a_session_goes_on_after_an_outage_unless_its_state_is_gone() -> Result<()> {
    let (worker, runtime) = (Worker::new(), runtime(&[]));
    let relay = Relay::to(worker.address());
    let session =
        Session::new(&runtime, GraphFile::parse(COUNTER.into())?, &remote(&relay.address));
    session.run(&[], &[], &["start"])?;
    let count = session.callable(&[], &["count"], &[])?;
    count.run(&[])?;
    relay.faults.loses_replies.store(true, SeqCst);
    assert_refused(count.run(&[]), Code::Unavailable, &[FIRST]);
    relay.faults.loses_replies.store(false, SeqCst);
    assert_eq!(eventually(|| count.run(&[])), [Tensor::scalar(1i64)]);
    drop(worker);
    assert_refused(count.run(&[]), Code::Unavailable, &[FIRST]);
    assert_refused(count.run(&[]), Code::Unavailable, &["load the model again"]);
    Ok(())
}

#[test]
fn a_session_on_a_replaced_worker_is_refused_and_a_new_one_runs() -> Result<()> {
    let (mut worker, runtime) = (Worker::new(), runtime(&[]));
    let relay = Relay::to(worker.address());
    let started = || {
        let graph = GraphFile::parse(COUNTER.into())?;
        let session = Session::new(&runtime, graph, &remote(&relay.address));
        session.run(&[], &[], &["start"]).map(|_| session)
    };
    let old = started()?;
    worker.replace(&relay);
    assert_refused(old.run(&[], &["count"], &[]), Code::Unavailable, &[FIRST]);
    assert_refused(old.run(&[], &["count"], &[]), Code::Unavailable, &["load the model again"]);
    assert_eq!(started()?.run(&[], &["count"], &[])?, [Tensor::scalar(1i64)]);
    Ok(())
}
