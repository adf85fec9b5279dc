use tenon::eager::Variable;
use tenon::{DType, Node, PartialShape, TaskName};

use crate::*;

#[test]
fn a_cluster_reads_from_a_flag_or_from_tf_config() -> Result<()> {
    let flag: Cluster = "worker=a:1, [::1]:2,ps=c:3".parse()?;
    let json = r#"{"cluster": {"worker": ["a:1", "[::1]:2"], "ps": {"0": "c:3"}},
                   "task": {"type": "worker", "index": 1}}"#;
    let configured = Cluster::from_tf_config(json)?;
    assert_eq!((&configured.tasks, configured.own_address()?), (&flag.tasks, "[::1]:2"));
    assert_eq!(flag.tasks[&"/job:ps".parse()?], "c:3");
    for (text, words) in
        [("a:1", "worker="), ("w=a", "HOST:PORT"), ("w/x=a:1", "job"), ("w=a:1,", "task:1")]
    {
        assert_refused(text.parse::<Cluster>(), Code::InvalidArgument, &[words]);
    }
    for json in ["", "{}", r#"{"cluster": {"w": "a:1"}}"#, r#"{"cluster": {"w": [1]}}"#] {
        assert_refused(Cluster::from_tf_config(json), Code::InvalidArgument, &["TF_CONFIG"]);
    }
    Ok(())
}

#[test]
fn a_clients_own_task_is_local() -> Result<()> {
    let worker = Worker::new();
    let mut cluster = cluster(&["127.0.0.1:0", &worker.address()]);
    cluster.own = TaskName::new("worker", 0)?;
    let context = connect(&cluster, &[])?;
    assert_eq!(context.remote_devices(), [SECOND.parse()?]);
    let x = on(FIRST, &context, &[1.0]);
    assert_eq!(
        (device(&x), context.full_name(x.device().unwrap())),
        ("/device:CPU:0".into(), FIRST.into())
    );
    Ok(())
}

#[test]
fn an_update_keeps_the_state_of_workers_that_stay() -> Result<()> {
    let [stays, leaves, joins] = [(); 3].map(|()| Worker::new());
    let context = client(&[&stays, &leaves]);
    let variable = Variable::new("v", &on(FIRST, &context, &[1.0]))?;
    let square = context.function(|x| Ok(vec![x[0].square()?]));
    square.call(&[&on(SECOND, &context, &[2.0])])?;
    drop(leaves);

    context.update_cluster(&cluster(&[&stays.address(), &joins.address()]))?;
    variable.assign_add(&square.call(&[&on(SECOND, &context, &[3.0])])?[0])?;
    assert_eq!(floats(&variable.read()?), [10.0]);

    context.update_cluster(&format!("trainer={},{}", joins.address(), stays.address()).parse()?)?;
    let _strict = context.use_policy(tenon::eager::Policy::Explicit);
    variable.assign_add(&on("/job:trainer/task:1", &context, &[5.0]))?;
    assert_eq!(floats(&variable.read()?), [15.0]);
    assert_refused(context.use_device(FIRST), Code::InvalidArgument, &["/job:trainer"]);
    Ok(())
}

#[test]
fn an_update_that_fails_changes_nothing() -> Result<()> {
    let (worker, relay) = (Worker::new(), relay::Relay::to(Worker::new().address()));
    let context = client(&[&worker]);
    let outcome = context.update_cluster(&cluster(&[&worker.address(), &relay.address]));
    assert_refused(outcome, Code::Unavailable, &["task:1", &relay.address]);
    assert_eq!(context.remote_devices(), [FIRST.parse()?]);
    assert_eq!(floats(&on(FIRST, &context, &[1.0])), [1.0]);
    Ok(())
}

#[test]
fn named_variables_are_shared_unless_a_client_is_isolated() -> Result<()> {
    let worker = Worker::new();
    let named = |isolated| {
        let mut cluster = cluster(&[&worker.address()]);
        cluster.isolated = isolated;
        let node = Node::new("VarHandleOp", &[]).with_device(FIRST).with_attr("shared_name", "v");
        let node = node.with_attr("dtype", DType::F32).with_attr("shape", PartialShape::default());
        connect(&cluster, &[])?.op(&node, &[])
    };
    let read = |handle: Value| {
        handle
            .context()
            .op(&Node::new("ReadVariableOp", &[]).with_attr("dtype", DType::F32), &[&handle])
    };
    let handle = named(false)?;
    let value = on(FIRST, handle.context(), &[7.0]);
    handle.context().execute(&Node::new("AssignVariableOp", &[]), &[&handle, &value])?;
    drop((handle, value));
    assert_eq!(floats(&read(named(false)?)?), [7.0]);
    assert_refused(read(named(true)?), Code::FailedPrecondition, &["no value"]);
    Ok(())
}
