//! Results on stdout, and diagnostics on stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use tenon_abi::{Result, Status};
use tenon_runtime::log;
use tracing::Level;

use crate::table::printable;

/// Prints a result.
pub fn print(text: impl Display) -> Result<()> {
    write(format!("{text}\n").as_bytes()).map(drop)
}

/// Writes to stdout, and says whether anyone still reads it. A reader may leave, as `head` does.
pub fn write(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Status::from(error).context("cannot write to standard output")),
    }
}

/// Prints a diagnostic on one line.
pub fn say(kind: &str, message: impl Display) {
    crate::progress::clear();
    // There is nowhere left to report a failure.
    let _ = writeln!(
        io::stderr(),
        "{kind}: {}",
        printable(&log::without_secrets(&message.to_string()))
    );
}

/// Shows the warnings of the runtime and of plugins, or all that they log.
pub fn show_log(verbose: bool) {
    log::show(if verbose { Level::DEBUG } else { Level::WARN }, |kind, message| say(kind, message));
}
