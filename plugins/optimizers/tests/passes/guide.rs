//! The pattern library, and the pass that `docs/optimizers.md` teaches.

mod example;

use tenon_abi::{Header, inventory};
use tenon_patterns::Pattern;

use crate::harness::check;

// `export_plugin!` would give it this package's name, which the passes under test have.
static EXAMPLE: Header = Header::new("example", "1.0.0", "The guide's pass", example::register);
inventory::submit!(&EXAMPLE);

#[test]
fn the_guide_shows_the_code_that_is_tested() {
    let guide = include_str!("../../../../docs/optimizers.md");
    assert!(guide.contains(include_str!("guide/example.rs")));
}

#[test]
fn the_example_fuses_what_it_should() {
    check(
        "none,+use_log_softmax",
        &[
            ("return Log(Softmax(arg[2, 3]))", "LogSoftmax"),
            ("p = Softmax(arg[2, 3]); return Log(p), p", "Log Softmax"),
            ("return Log(Softmax(arg[2, 3], ^Assert(no[], 1)))", "! Assert LogSoftmax^"),
            (
                "e = Exp(arg[2, 3]); return Log(RealDiv(e, Sum(e, -1, keep_dims=true)))",
                "LogSoftmax",
            ),
            ("e = Exp(arg[3, 3]); return Log(RealDiv(e, Sum(e, -1)))", "Exp Log RealDiv Sum"),
            (
                "e = Exp(arg[2, 3]); return Log(RealDiv(e, Sum(e, 0, keep_dims=true)))",
                "Exp Log RealDiv Sum",
            ),
        ],
    );
}

#[test]
fn a_malformed_pattern_is_refused() {
    for (text, why) in [
        ("", "expected a name"),
        ("Mul(x, ", "expected a name"),
        ("Neg(x", "has no )"),
        ("Neg(x))", "its end"),
    ] {
        let message = Pattern::new(text).unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
}
