//! How a call ended, as gRPC says it.

use std::error::Error;

use tenon_abi::{Code, Result, Status};
use tonic::codegen::http::HeaderMap;

/// gRPC's other implementations drop a status whose message passes a few kilobytes.
const MAX_STATUS_CHARS: usize = 600;

const REPORTED: &str = "the task reports: ";

pub fn status_to_headers(outcome: Result<()>) -> HeaderMap {
    let status = outcome.err().unwrap_or_else(|| Status::new(Code::Ok, ""));
    let message: String = status.message().chars().take(MAX_STATUS_CHARS).collect();
    let mut headers = HeaderMap::new();
    // The message is escaped, so no header can be invalid.
    let _ = tonic::Status::new((status.code() as i32).into(), message).add_header(&mut headers);
    headers
}

/// How a call ended, if these headers say.
pub fn status_from_headers(headers: &HeaderMap) -> Option<Result<()>> {
    let status = tonic::Status::from_header_map(headers)?;
    let code = Code::from_number(status.code().into());
    if code == Code::Ok {
        return Some(Ok(()));
    }
    // TensorFlow's messages run over several lines.
    let message = Vec::from_iter(status.message().split_whitespace()).join(" ");
    let source = if code == Code::Unavailable { REPORTED } else { "" };
    Some(Err(Status::new(code, format!("{source}{message}"))))
}

/// Whether an `Unavailable` is the other side's own word, as against a failure to reach it.
pub fn is_reported(error: &Status) -> bool {
    error.message().starts_with(REPORTED)
}

/// The outer errors of a transport say only that there was one.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
