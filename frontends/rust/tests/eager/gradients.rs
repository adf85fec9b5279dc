use tenon::eager::{Context, ContextOptions, Tape, Value, Variable};
use tenon::{DType, GraphFile, Model, Node, Options, Result, Session, Tensor};

use crate::{assert_refused, assert_values, context_with, vector};

fn only(gradients: Result<Vec<Option<Value>>>) -> Result<Value> {
    Ok(gradients?.remove(0).expect("a gradient"))
}

/// Checks the gradient of `f` at `x`, both on an eager tape and on one inside a trace.
#[track_caller]
fn assert_gradient(f: impl Fn(&Value) -> Result<Value>, x: &Value, expected: &[f32]) {
    let differentiate = |x: &[Value]| {
        let tape = Tape::watching_only(&[&x[0]]);
        let y = f(&x[0])?;
        Ok(vec![only(tape.gradient(&y, &[&x[0]]))?])
    };
    assert_values(&differentiate(std::slice::from_ref(x)).unwrap()[0], expected);
    assert_values(&x.context().function(differentiate).call(&[x]).unwrap()[0], expected);
}

#[test]
fn a_value_used_twice_and_broadcast_gets_the_sum() {
    let context = context_with(1);
    let column = context.constant(Tensor::from_slice(&[3, 1], &[1f32, 2.0, 3.0]).unwrap());
    assert_gradient(|x| x * x + &column, &vector(&context, &[1.0, -2.0]), &[6.0, -12.0]);
}

#[test]
fn variables_are_watched_and_other_values_are_not() -> Result<()> {
    let context = context_with(1);
    let (x, w) = (vector(&context, &[3.0]), Variable::new("w", &vector(&context, &[2.0]))?);
    let tape = Tape::new();
    let y = (w.read()? * w.read()? * &x)?;
    let gradients = tape.gradient(&y, &[w.handle(), &x.exp()?])?;
    assert_values(gradients[0].as_ref().unwrap(), &[12.0]);
    assert!(gradients[1].is_none());
    Ok(())
}

#[test]
fn a_persistent_tape_answers_again_and_takes_seeds() -> Result<()> {
    let context = context_with(1);
    let x = vector(&context, &[3.0]);
    let tape = Tape::watching_only(&[&x]);
    let y = x.square()?;
    let z = y.square()?;
    assert_values(&only(tape.gradients(&[(&z, None)], &[&x]))?, &[108.0]);
    assert_values(&only(tape.gradients(&[(&z, None)], &[&y]))?, &[18.0]);
    assert_values(&only(tape.gradients(&[(&y, Some(&x)), (&z, None)], &[&x]))?, &[126.0]);
    Ok(())
}

#[test]
fn nested_tapes_give_higher_orders() {
    fn derivative(order: usize, x: &Value) -> Result<Value> {
        if order == 0 {
            return x.square()?.square();
        }
        let tape = Tape::watching_only(&[x]);
        let y = derivative(order - 1, x)?;
        only(tape.gradient(&y, &[x]))
    }
    let x = vector(&context_with(1), &[2.0]);
    assert_gradient(|x| derivative(1, x), &x, &[48.0]);
    assert_gradient(|x| derivative(2, x), &x, &[48.0]);
}

#[test]
fn a_custom_gradient_replaces_the_ops_own() -> Result<()> {
    let context = context_with(1);
    let reversed = |x: &Value| {
        let backward = |incoming: &[Value]| Ok(vec![Some((-&incoming[0])?)]);
        context.custom_gradient(&[x], || Ok((vec![x.exp()?], backward)))?[0].clone() * 3.0
    };
    assert_gradient(reversed, &vector(&context, &[1.0]), &[-3.0]);
    let w = Variable::new("w", &vector(&context, &[1.0]))?;
    let forgetful =
        context.custom_gradient(&[], || Ok((vec![w.read()?], |_: &[Value]| Ok(Vec::new()))));
    assert_refused(forgetful, &["variable"]);
    let traced =
        context.trace(&[(DType::F32, Default::default())], |x| Ok(vec![reversed(&x[0])?]))?;
    assert_refused(context.gradient_function(&traced, &[0], &[]), &["does not outlive"]);
    let x = vector(&context, &[1.0, 2.0]);
    let tape = Tape::watching_only(&[&x]);
    let y =
        context.custom_gradient(&[&x], || Ok((vec![x.exp()?], |_: &[Value]| Ok(Vec::new()))))?;
    assert_refused(tape.gradients(&[(&y[0], None)], &[&x]), &["0 gradients for 1 inputs"]);
    assert_refused(tape.gradients(&[(&y[0], Some(&w.read()?))], &[&x]), &["seed", "[1]", "[2]"]);
    Ok(())
}

#[test]
fn an_op_declared_not_differentiable_stops_the_gradient_and_one_with_no_rule_is_named() -> Result<()>
{
    let context = context_with(1);
    let x = vector(&context, &[3.0]);
    assert_gradient(|x| x.stop_gradient()? * x, &x, &[3.0]);
    assert_gradient(|x| x.cast(DType::I32)?.cast(DType::F32)? + x, &x, &[1.0]);
    let tape = Tape::watching_only(&[&x]);
    let y = context.op(&Node::new("ListDiff", &[]), &[&x, &vector(&context, &[1.0])])?;
    assert_refused(tape.gradient(&y, &[&x]), &["ListDiff has no gradient"]);
    Ok(())
}

#[test]
fn a_fused_op_is_differentiated_through_its_expansion() {
    let context = context_with(1);
    let silu = Node::new("_TenonActivation", &[]).with_attr("activation", "Silu");
    assert_gradient(
        |x| context.op(&silu, &[x]),
        &vector(&context, &[0.0, 1.0]),
        &[0.5, 0.927_670_5],
    );
}

#[test]
fn gradients_flow_through_branches() {
    let context = context_with(1);
    let f = |x: &Value| {
        let is_positive = x.sum(&[0])?.greater(&context.constant(Tensor::scalar(0f32)))?;
        Ok(context.cond(&is_positive, || Ok(vec![x.square()?]), || Ok(vec![(x * 5.0)?]))?.remove(0))
    };
    assert_gradient(f, &vector(&context, &[3.0]), &[6.0]);
    assert_gradient(f, &vector(&context, &[-3.0]), &[5.0]);
}

#[test]
fn gradients_flow_through_loops_to_their_variables_and_to_what_they_capture() {
    let context = context_with(1);
    // The least power of x, from the first, that reaches 20.
    let f = |x: &Value| {
        let limit = context.constant(Tensor::scalar(20f32));
        let powers =
            context.while_loop(&[x], |y| y[0].sum(&[0])?.less(&limit), |y| Ok(vec![(&y[0] * x)?]));
        Ok(powers?.remove(0))
    };
    assert_gradient(f, &vector(&context, &[2.0]), &[80.0]);
    assert_gradient(f, &vector(&context, &[30.0]), &[1.0]);
}

#[test]
fn a_traced_branch_that_cannot_be_repeated_is_refused() {
    let context = context_with(1);
    let x = vector(&context, &[1.0]);
    let count = Variable::new("count", &x).unwrap();
    let traced = context.function(|x| {
        let tape = Tape::watching_only(&[&x[0]]);
        let bump = || count.assign_add(&x[0]).and_then(|()| Ok(vec![x[0].exp()?]));
        let y = context.cond(&context.constant(Tensor::scalar(true)), bump, bump)?;
        Ok(vec![only(tape.gradient(&y[0], &[&x[0]]))?])
    });
    assert_refused(traced.call(&[&x]), &["AssignAddVariableOp", "no gradient"]);
}

/// A fixture's signature as a function, with its inputs in order of name.
fn loaded(
    name: &str,
    signature: &str,
    output: &str,
) -> Result<(Context, tenon::eager::GraphFunction, Vec<Variable>)> {
    let folder = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    let model = Model::load(tenon::runtime()?, &folder, &Options::default())?;
    let (_, signature) = model.signature(Some(signature))?;
    let feeds: Vec<&str> = signature.inputs.values().map(|spec| spec.tensor.as_str()).collect();
    let context = Context::with_session(model.session(), &ContextOptions::default())?;
    let (function, variables) = context.import(&feeds, &[&signature.outputs[output].tensor])?;
    Ok((context, function, variables))
}

#[test]
fn a_loaded_loop_with_a_branch_a_call_and_a_list_has_the_same_gradient_both_ways() -> Result<()> {
    // The steps are xW, -xW and -xWW, so their sum is that of -xWW.
    let (context, function, variables) = loaded("functions", "power", "steps")?;
    let (n, x) = (
        context.constant(Tensor::scalar(3)),
        context.constant(Tensor::from_slice(&[1, 2], &[1f32, 0.0])?),
    );
    let tape = Tape::watching_only(&[&x, variables[0].handle()]);
    let steps = function.call(&[&n, &x])?;
    let taped =
        tape.gradient(&steps[0], &[&x, variables[0].handle()])?.into_iter().flatten().collect();
    let symbolic = context.gradient_function(&function, &[1], &[&variables[0]])?.call(&[&n, &x])?;
    for gradients in [taped, symbolic] {
        assert_values(&gradients[0], &[-17.0, -37.0]);
        assert_values(&gradients[1], &[-4.0, -8.0, -2.0, -2.0]);
    }
    Ok(())
}

#[test]
fn a_loaded_lstm_has_the_gradient_that_differences_give() -> Result<()> {
    let (context, function, variables) = loaded("recurrent", "serving_default", "output_0")?;
    let x = context.constant(tenon::read_npy(&format!(
        "{}/tests/fixtures/recurrent/x1.npy",
        env!("CARGO_MANIFEST_DIR")
    ))?);
    let variables: Vec<&Variable> =
        variables.iter().filter(|variable| variable.dtype() == DType::F32).collect();
    let gradients = context.gradient_function(&function, &[], &variables)?.call(&[&x])?;
    let total = |value: &Value| value.reshape(&[-1])?.sum(&[0])?.item::<f32>();
    assert_eq!(variables.len(), 5);
    for (variable, gradient) in variables.into_iter().zip(gradients) {
        let (start, step) = (variable.read()?, 1e-3);
        let shifted = |by: f64| {
            variable.assign(&(&start + by)?).and_then(|()| total(&function.call(&[&x])?[0]))
        };
        let expected = (shifted(step)? - shifted(-step)?) / (2.0 * step as f32);
        variable.assign(&start)?;
        assert!(
            (total(&gradient)? - expected).abs() < 0.01 * expected.abs().max(1.0),
            "{}",
            variable.name()
        );
    }
    Ok(())
}

#[test]
fn two_functions_of_one_model_share_a_variables_gradient() -> Result<()> {
    let model = tenon::load(&format!("{}/tests/fixtures/functions", env!("CARGO_MANIFEST_DIR")))?;
    let context = Context::with_session(model.session(), &ContextOptions::default())?;
    let import = || context.import_signature(model.signature(Some("apply"))?.1);
    let ((first, variables), (second, _)) = (import()?, import()?);
    let x = context.constant(Tensor::from_slice(&[1, 2], &[1f32, 0.0])?);
    let tape = Tape::new();
    let y = (&first.call(&[&x])?[0] + &second.call(&[&x])?[0])?;
    assert_values(&only(tape.gradient(&y, &[variables[0].handle()]))?, &[2.0, 2.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn a_loaded_custom_gradient_is_refused_unless_it_may_be_ignored() -> Result<()> {
    let float = "attr { key: 'T' value { type: DT_FLOAT } }";
    let custom = "attr { key: '_gradient_op_type' value { s: 'CustomGradient-7' } }";
    let graph = format!(
        "node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }} }}
         node {{ name: 'square' op: 'Square' input: 'x' {float} }}
         node {{ name: 'decorated' op: 'IdentityN' input: ['square', 'x'] {custom}
                 attr {{ key: 'T' value {{ list {{ type: [DT_FLOAT, DT_FLOAT] }} }} }} }}
         node {{ name: 'overridden' op: 'Identity' input: 'square' {float} {custom} }}
         node {{ name: 'called' op: 'f' input: 'square' }}
         library {{
           function {{ signature {{ name: 'f' input_arg {{ name: 'v' type: DT_FLOAT }}
                                   output_arg {{ name: 'r' type: DT_FLOAT }} }}
                      ret {{ key: 'r' value: 'v' }} }}
           gradient {{ function_name: 'f' gradient_func: 'g' }} }}"
    );
    let session =
        Session::new(tenon::runtime()?, GraphFile::parse(graph.into())?, &Options::default());
    for (fetch, ignore) in
        ["decorated", "overridden", "called"].into_iter().flat_map(|x| [(x, false), (x, true)])
    {
        let mut options = ContextOptions::default();
        options.ignore_custom_gradients = ignore;
        let context = Context::with_session(&session, &options)?;
        let ((function, _), x) = (context.import(&["x"], &[fetch])?, vector(&context, &[3.0]));
        let tape = Tape::watching_only(&[&x]);
        let y = function.call(&[&x])?.remove(0);
        assert_values(&y, &[9.0]);
        let taped = only(tape.gradient(&y, &[&x]));
        let symbolic = context.gradient_function(&function, &[0], &[]);
        for gradient in [taped, symbolic.and_then(|f| Ok(f.call(&[&x])?.remove(0)))] {
            match ignore {
                true => assert_values(&gradient?, &[6.0]),
                false => assert_refused(gradient, &[fetch, "ignore_custom_gradients"]),
            }
        }
    }
    Ok(())
}

#[test]
fn a_loaded_loop_whose_functions_return_nothing_is_refused() -> Result<()> {
    let graph = "
        node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'y' op: 'While' input: 'x' attr { key: 'T' value { list { type: DT_FLOAT } } }
               attr { key: 'cond' value { func { name: 'f' } } }
               attr { key: 'body' value { func { name: 'f' } } } }
        library { function { signature { name: 'f' input_arg { name: 'v' type: DT_FLOAT } } } }";
    let session =
        Session::new(tenon::runtime()?, GraphFile::parse(graph.into())?, &Options::default());
    let context = Context::with_session(&session, &ContextOptions::default())?;
    let (function, _) = context.import(&["x"], &["y"])?;
    assert_refused(context.gradient_function(&function, &[0], &[]), &["returns 0 values"]);
    Ok(())
}
