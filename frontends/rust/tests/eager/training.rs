use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use tenon::eager::{Context, Tape, Value, Variable};
use tenon::train::{Method, Optimizer, restore_checkpoint, save_checkpoint, save_model};
use tenon::{DType, Dim, Result, Tensor};

use crate::{assert_refused, assert_values, context_with, vector};

/// One step on the sum of squares of `w * x - 1`.
fn step(optimizer: &Optimizer, w: &Variable, x: &Value) -> Result<Vec<Value>> {
    let tape = Tape::new();
    let loss = ((w.read() * x)? - 1.0)?.square()?.sum(&[0])?;
    let gradients = optimizer.gradients(tape, &loss)?;
    optimizer.apply(&[Some(gradients[0].as_ref().unwrap().apply("AllReduce", &[])?)])?;
    Ok(vec![loss])
}

#[test]
fn each_method_takes_the_steps_that_its_formula_gives_eagerly_and_traced() -> Result<()> {
    // The gradient is 2(w - 1), from w = 3.
    for (method, path) in [
        (Method::sgd(0.1), [2.6, 2.28]),
        (Method::momentum(0.1, 0.5), [2.6, 2.08]),
        (Method::nesterov(0.1, 0.5), [2.4, 1.88]),
        (Method::adam(0.1), [2.9, 2.800_166]),
    ] {
        let context = context_with(1);
        let (x, w) = (vector(&context, &[1.0]), Variable::new("w", &vector(&context, &[3.0]))?);
        let optimizer = Optimizer::new(method, std::slice::from_ref(&w))?;
        step(&optimizer, &w, &x)?;
        assert_values(&w.read()?, &path[..1]);
        context.function(|x| step(&optimizer, &w, &x[0])).call(&[&x])?;
        assert_values(&w.read()?, &path[1..]);
    }
    Ok(())
}

#[test]
fn two_replicas_get_the_weights_of_one_device_on_the_joined_batch() -> Result<()> {
    let context = context_with(2);
    context.create_device("parallel:0", &["cpu:0", "cpu:1"])?;
    let train = |x: &Value, device| {
        let w = Variable::new("w", &vector(&context, &[3.0]).to_device(device)?)?;
        let optimizer = Optimizer::new(Method::momentum(0.01, 0.9), std::slice::from_ref(&w))?;
        let traced = context.function(|x| step(&optimizer, &w, &x[0]));
        (0..10).try_for_each(|_| traced.call(&[x]).map(drop))?;
        w.read()
    };
    let halves = context
        .pack("parallel:0", &[&vector(&context, &[1.0, 2.0]), &vector(&context, &[-1.0, 0.5])])?;
    let alone = train(&vector(&context, &[1.0, 2.0, -1.0, 0.5]), "cpu:0")?.item::<f32>()?;
    assert_values(&train(&halves, "parallel:0")?, &[alone]);
    assert!((alone - 3.0).abs() > 1.0);
    Ok(())
}

#[test]
fn training_goes_on_from_a_checkpoint_as_if_it_had_not_stopped() -> Result<()> {
    let (context, folder) = (context_with(1), "ram://training/checkpoints");
    let x = vector(&context, &[1.0]);
    let start = || -> Result<_> {
        let w = Variable::new("w", &vector(&context, &[3.0]))?;
        Ok((Optimizer::new(Method::adam(0.1), std::slice::from_ref(&w))?, w))
    };
    let (first, w) = start()?;
    assert!(!restore_checkpoint(folder, &first.state())?);
    for number in 1..=4 {
        step(&first, &w, &x)?;
        assert_eq!(save_checkpoint(folder, &first.state())?, format!("{folder}/ckpt-{number}"));
    }
    let (second, resumed) = start()?;
    assert!(restore_checkpoint(folder, &second.state())?);
    step(&first, &w, &x)?;
    step(&second, &resumed, &x)?;
    assert_eq!(resumed.read()?.tensor()?, w.read()?.tensor()?);
    let wrong = Variable::new("w", &vector(&context, &[1.0, 2.0]))?;
    assert_refused(restore_checkpoint(folder, &[wrong]), &["w is float32[2]", "float32[1]"]);
    assert_refused(save_checkpoint(folder, &[w.clone(), w]), &["two variables"]);
    Ok(())
}

fn counters(context: &Context) -> Result<[Variable; 2]> {
    let zeros = context.constant(Tensor::zeros(DType::I32, &[50_000])?);
    Ok([Variable::new("a", &zeros)?, Variable::new("b", &zeros)?])
}

/// The test runs itself as a child, which saves until it is killed.
#[test]
fn killing_the_process_during_a_save_leaves_a_whole_checkpoint() -> Result<()> {
    const FOLDER: &str = "TENON_TEST_SAVE_INTO";
    let variables = counters(&context_with(1))?;
    if let Ok(folder) = std::env::var(FOLDER) {
        for _ in 0..10_000 {
            variables
                .iter()
                .try_for_each(|variable| variable.assign(&(variable.read()? + 1.0)?))?;
            save_checkpoint(&folder, &variables)?;
            println!("\nsaved");
        }
    }
    let scratch = tempfile::tempdir()?;
    let folder = &format!("{}/not/there/yet", scratch.path().display());
    for delay in 0..12 {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["killing_the_process_during_a_save", "--nocapture"])
            .env(FOLDER, folder)
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "saved"));
        std::thread::sleep(Duration::from_micros(1700 * delay));
        child.kill()?;
        child.wait()?;
        assert!(restore_checkpoint(folder, &variables)?);
        assert_eq!(variables[0].read()?.tensor()?, variables[1].read()?.tensor()?);
    }
    Ok(())
}

#[test]
fn a_saved_model_loads_and_replaces_the_one_before() -> Result<()> {
    let context = context_with(1);
    let w = Variable::new("w", &vector(&context, &[2.0, 3.0]))?;
    let rows = [Dim::UNKNOWN, 2usize.into()].into_iter().collect();
    let function = context.trace(&[(DType::F32, rows)], |x| {
        let is_large = x[0].sum(&[0, 1])?.greater(&context.constant(Tensor::scalar(1f32)))?;
        context.cond(&is_large, || Ok(vec![(w.read() * &x[0])?]), || Ok(vec![x[0].clone()]))
    })?;
    let scratch = tempfile::tempdir()?;
    for (folder, y) in [
        ("ram://training/model", [2.0, 3.0]),
        (scratch.path().to_str().unwrap(), [4.0, 6.0]),
        ("ram://training/model", [8.0, 12.0]),
    ] {
        save_model(folder, &function, &["x"], &["y"], std::slice::from_ref(&w))?;
        let outputs =
            tenon::load(folder)?.run(&[("x", Tensor::from_slice(&[1, 2], &[1f32, 1.0])?)])?;
        assert_eq!(outputs["y"].as_slice::<f32>()?, y);
        w.assign_add(&w.read()?)?;
    }
    assert_refused(
        save_model("ram://training/bad", &function, &["x"], &["y"], &[]),
        &["not among the variables"],
    );
    Ok(())
}
