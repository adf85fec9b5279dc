//! Results on stdout, and diagnostics on stderr.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use tenon_abi::{Result, Status};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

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
    let words: Vec<String> = message.to_string().split(' ').map(without_secrets).collect();
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{kind}: {}", printable(&words.join(" ")));
}

/// Drops a web address's password and query, which may be a signature.
fn without_secrets(word: &str) -> String {
    let is_web = |(scheme, _): &(&str, &str)| scheme.ends_with("http") || scheme.ends_with("https");
    let Some((scheme, rest)) = word.split_once("://").filter(is_web) else {
        return word.to_owned();
    };
    let mark = if word.ends_with(':') { "?...:" } else { "?..." };
    let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, mark));
    let host = &place[..place.find('/').unwrap_or(place.len())];
    format!("{scheme}://{}{query}", &place[host.rfind('@').map_or(0, |at| at + 1)..])
}

/// Shows the warnings of the runtime and of plugins, or all that they log.
pub fn show_log(verbose: bool) {
    let log = Log(if verbose { Level::DEBUG } else { Level::WARN });
    // This fails only if there is a log already.
    let _ = tracing::subscriber::set_global_default(log);
}

/// Events up to a level, with no spans.
struct Log(Level);

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= self.0 && metadata.target().starts_with("tenon")
    }

    fn event(&self, event: &Event) {
        let kind = if *event.metadata().level() <= Level::WARN { "warning" } else { "note" };
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| say(kind, format_args!("{value:?}")));
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
