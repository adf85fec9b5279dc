//! Showing messages: what the runtime and plugins log through `tracing`, and errors.

use std::fmt;

use tenon_abi::Status;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Gives `say` each message up to `level`, after its kind: `warning` or `note`. It does nothing if
/// the process has a subscriber already.
pub fn show(level: Level, say: fn(&str, &str)) {
    let _ = tracing::subscriber::set_global_default(Log { level, say });
}

/// A message with no password or query, which may be a signature, in its web addresses.
pub fn without_secrets(message: &str) -> String {
    message.split(' ').map(public_part).collect::<Vec<_>>().join(" ")
}

/// The error, with its message [without secrets](without_secrets).
pub fn public_error(error: Status) -> Status {
    Status::new(error.code(), without_secrets(error.message()))
}

fn public_part(word: &str) -> String {
    let is_web = |(scheme, _): &(&str, &str)| scheme.ends_with("http") || scheme.ends_with("https");
    let Some((scheme, rest)) = word.split_once("://").filter(is_web) else {
        return word.to_owned();
    };
    let mark = if word.ends_with(':') { "?...:" } else { "?..." };
    let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, mark));
    let host = &place[..place.find('/').unwrap_or(place.len())];
    format!("{scheme}://{}{query}", &place[host.rfind('@').map_or(0, |at| at + 1)..])
}

/// Events up to a level, with no spans.
struct Log {
    level: Level,
    say: fn(&str, &str),
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let is_ours =
            ["tenon", "tensorflow"].iter().any(|name| metadata.target().starts_with(name));
        metadata.is_event() && *metadata.level() <= self.level && is_ours
    }

    fn event(&self, event: &Event) {
        let kind = if *event.metadata().level() <= Level::WARN { "warning" } else { "note" };
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            (self.say)(kind, &format!("{value:?}"))
        });
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
