use std::sync::{Arc, Mutex};

use tenon::Result;
use tenon::eager::{Context, Variable};

use self::logging::Logging;
use crate::{assert_refused, assert_values, context_with, device, vector};

#[path = "../../../../examples/src/logging.rs"]
mod logging;

/// Adds a logging device, and returns what takes the lines that it has logged.
fn add_logger(context: &Context, name: &str, attracts: bool) -> impl Fn() -> Vec<String> + use<> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = lines.clone();
    let log = Box::new(move |line: String| sink.lock().unwrap().push(line));
    context
        .add_device(name, Box::new(Logging { underlying: "cpu:0".into(), attracts, log }))
        .unwrap();
    move || std::mem::take(&mut *lines.lock().unwrap())
}

#[test]
fn an_op_goes_to_the_custom_device_of_its_inputs() -> Result<()> {
    let context = context_with(1);
    let logged = add_logger(&context, "log:0", true);
    let plain = vector(&context, &[1.0, 2.0]);
    let sum = (&plain.to_device("log:0")? + &plain)?;
    assert_eq!(
        (device(&sum).as_str(), logged()),
        ("/device:LOG:0", vec!["AddV2 -> float32[2]".into()])
    );
    assert_values(&sum, &[2.0, 4.0]);
    let _cpu = context.use_device("cpu:0")?;
    assert_eq!((device(&sum.exp()?).as_str(), logged()), ("/device:CPU:0", Vec::new()));
    Ok(())
}

#[test]
fn a_device_may_refuse_the_ops_of_its_values() -> Result<()> {
    let context = context_with(1);
    let logged = add_logger(&context, "log:0", false);
    let square = vector(&context, &[3.0]).to_device("log:0")?.square()?;
    assert_eq!((device(&square).as_str(), logged()), ("/device:CPU:0", Vec::new()));
    assert_values(&square, &[9.0]);
    Ok(())
}

#[test]
fn variables_and_functions_work_on_a_custom_device() -> Result<()> {
    let context = context_with(1);
    let logged = add_logger(&context, "log:0", true);
    let x = vector(&context, &[2.0]);
    let v = Variable::new("v", &x.to_device("log:0")?)?;
    assert_values(&context.function(|x| Ok(vec![(v.read() * &x[0])?])).call(&[&x])?[0], &[4.0]);
    assert_eq!(
        logged(),
        [
            "VarHandleOp -> resource[]",
            "AssignVariableOp -> ",
            "StatefulPartitionedCall -> float32[1]"
        ]
    );
    Ok(())
}

#[test]
fn mixing_two_custom_devices_names_both_and_a_name_is_taken_once() -> Result<()> {
    let context = context_with(1);
    let _logs = ["log:0", "log:1"].map(|name| add_logger(&context, name, true));
    let x = vector(&context, &[1.0]);
    let (a, b) = (x.to_device("log:0")?, x.to_device("log:1")?);
    assert_refused(&a + &b, &["/device:LOG:0", "/device:LOG:1"]);
    assert_values(&(&a + &b.to_device("log:0")?)?, &[2.0]);
    for name in ["log:0", "cpu:5"] {
        let device = Logging { underlying: "cpu:0".into(), attracts: true, log: Box::new(drop) };
        assert_refused(context.add_device(name, Box::new(device)), &["taken"]);
    }
    Ok(())
}
