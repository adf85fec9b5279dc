//! A plugin checks itself from its own tests. The command's tests plant a bug of each kind.

use std::time::Duration;

use tenon_abi::{CPU, Call, Header, KernelDef, Node, Op, Registrar, Result, Tensor, ensure};
use tenon_conformance::{Check, Finding, Outcome, Report};
use {tenon_cpu as _, tenon_ops as _};

/// Takes only a shape that no one would guess.
fn picky(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    ensure!(x.shape() == [11, 19], "x must be 11 by 19");
    call.set_output(0, x)
}

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.op(Op::new("Picky(x: float) -> (y: float)").shape(|op| op.same_shape_as(0)));
    registrar.function_kernel(KernelDef::new("Picky", CPU), picky);
    Ok(())
}

fn register_sleeper(registrar: &mut Registrar) -> Result<()> {
    registrar.op(Op::new("Sleep(x: float) -> (y: float)"));
    registrar.function_kernel(KernelDef::new("Sleep", CPU), |call| {
        let [x] = call.take_inputs()?;
        if x.shape() == [11, 19] {
            std::thread::sleep(Duration::MAX);
        }
        call.set_output(0, x)
    });
    Ok(())
}

tenon_abi::inventory::submit!(&const { Header::new("acme", "1.0.0", "", register) });
tenon_abi::inventory::submit!(&const { Header::new("sleeper", "1.0.0", "", register_sleeper) });

fn odd_input() -> Tensor {
    Tensor::from_slice(&[11, 19], &[1f32; 11 * 19]).unwrap()
}

fn outcome<'a>(report: &'a Report, check: &str) -> &'a Outcome {
    let is_it = |finding: &&Finding| finding.check.contains(check);
    &report.findings().iter().find(is_it).unwrap_or_else(|| panic!("{report}")).outcome
}

#[test]
fn a_test_can_run_several_checks_and_give_its_own_cases() {
    Check::linked("acme").run().assert_passed();
    let guessed = Check::linked("acme").run_here();
    assert!(matches!(outcome(&guessed, "holds for ordinary"), Outcome::NotSupported(_)));

    let input = odd_input();
    let report = Check::linked("acme").case(Node::new("Picky", &[]), vec![input]).run();
    assert_eq!(outcome(&report, "holds for ordinary"), &Outcome::Passed);
    assert_eq!(outcome(&report, "the cases given"), &Outcome::Passed);
}

#[test]
fn a_hang_is_a_finding() {
    let check = Check::linked("sleeper").case(Node::new("Sleep", &[]), vec![odd_input()]);
    let report = check.timeout(Duration::from_secs(5)).run();
    let hung = Outcome::Failed("it hung: no answer in 5s".into());
    assert_eq!(outcome(&report, "the cases given"), &hung);
    assert_eq!(outcome(&report, "else on odd sizes"), &Outcome::Passed);
}

#[test]
fn a_plugin_that_is_not_linked_fails() {
    let report = Check::linked("absent").run();
    assert!(
        matches!(outcome(&report, "loads"), Outcome::Failed(why) if why.contains("not linked"))
    );
}
