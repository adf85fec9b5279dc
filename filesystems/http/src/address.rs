use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// What a browser escapes when an address is typed. A `%` is taken to start an escape already.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// A web address, as it is requested and as it appears in messages.
pub(crate) struct Address {
    pub url: String,
    /// Without the password and the query, which is where signed addresses keep their tokens.
    pub shown: String,
}

impl Address {
    pub(crate) fn new(uri: &str) -> Self {
        let uri = uri.split_once('#').map_or(uri, |(uri, _fragment)| uri);
        let (place, query) = uri.split_once('?').map_or((uri, ""), |(place, _)| (place, "?..."));
        let (scheme, rest) = place.split_once("://").unwrap_or(("", place));
        let authority = rest.split_once('/').map_or(rest, |(authority, _)| authority);
        let host_and_path = authority.rfind('@').map_or(rest, |end| &rest[end + 1..]);
        let shown = format!("{scheme}://{host_and_path}{query}");
        Self { url: utf8_percent_encode(uri, UNSAFE).to_string(), shown }
    }
}
