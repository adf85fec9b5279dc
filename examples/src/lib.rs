//! What the example programs share.

pub mod digits;
pub mod logging;

use std::process::ExitCode;

use tenon::Result;

/// Runs a program on its `N` arguments, and prints its usage or its error.
pub fn run<const N: usize>(usage: &str, program: fn([String; N]) -> Result<()>) -> ExitCode {
    let Ok(arguments) = std::env::args().skip(1).collect::<Vec<_>>().try_into() else {
        eprintln!("usage: {usage}");
        return ExitCode::from(2);
    };
    program(arguments)
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
