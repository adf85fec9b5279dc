//! Reading the JSON documents of Google's services.

use serde_json::Value;
use tenon_object_store::net::{Attempt, Response, garbled};

/// The body of a successful response.
pub(crate) fn parse(response: Response) -> Attempt<Value> {
    let body = response.accept()?.document()?;
    let document = serde_json::from_slice(&body).ok().filter(Value::is_object);
    document.ok_or_else(|| garbled("something other than JSON"))
}

/// A string that the protocol requires.
pub(crate) fn text<'a>(document: &'a Value, field: &str) -> Attempt<&'a str> {
    document[field].as_str().ok_or_else(|| garbled(&format!("an answer without {field:?}")))
}

/// A 64-bit number, which Google's services write either bare or as a string.
pub(crate) fn number(document: &Value, field: &str) -> Option<u64> {
    document[field].as_u64().or_else(|| document[field].as_str()?.parse().ok())
}

/// The reason in an error of the storage or token services.
pub(crate) fn explain(body: &[u8]) -> Option<String> {
    let Ok(document) = serde_json::from_slice::<Value>(body) else {
        // Downloads fail in plain text.
        let text = std::str::from_utf8(body).ok()?.trim();
        return (!text.is_empty() && !text.starts_with('<')).then(|| text.to_owned());
    };
    let error = &document["error"];
    let reasons = [&error["message"], &document["error_description"], error];
    reasons.into_iter().find_map(Value::as_str).map(str::to_owned)
}
