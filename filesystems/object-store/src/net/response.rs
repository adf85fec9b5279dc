use std::io::{self, Read};
use std::time::Duration;

use tenon_abi::{Code, Status};
use ureq::ResponseExt;

use super::transport::transport_failure;
use super::{Attempt, Failure};

/// The most that a listing, a token or an error may take.
const DOCUMENT_LIMIT: u64 = 64 << 20;
const LONGEST_EXPLANATION: usize = 400;

/// Finds the sentence for people in the body of a server's error response.
pub type Explain = fn(&[u8]) -> Option<String>;

/// A server's answer, with its body still to be read.
pub struct Response {
    inner: ureq::http::Response<ureq::Body>,
    secrets: Vec<String>,
    explain: Explain,
}

impl Response {
    pub(super) fn new(
        inner: ureq::http::Response<ureq::Body>,
        secrets: Vec<String>,
        explain: Explain,
    ) -> Self {
        Self { inner, secrets, explain }
    }

    /// The HTTP status code.
    pub fn status(&self) -> u16 {
        self.inner.status().as_u16()
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    /// The path that answered, after any redirects.
    pub fn final_path(&self) -> &str {
        self.inner.get_uri().path()
    }

    /// The length of the body, if the server has stated it.
    pub fn length(&self) -> Option<u64> {
        self.header("content-length")?.parse().ok()
    }

    /// The first byte of a partial response, and the size of the whole.
    pub fn content_range(&self) -> Option<(u64, u64)> {
        let (range, size) =
            self.header("content-range")?.strip_prefix("bytes ")?.split_once('/')?;
        Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
    }

    /// The response if its status is 2xx, else the failure that it stands for.
    pub fn accept(self) -> Attempt<Self> {
        if self.inner.status().is_success() { Ok(self) } else { Err(self.failure()) }
    }

    /// The failure that this response's status stands for, with the server's reason.
    pub fn failure(mut self) -> Failure {
        let status = self.status();
        let asked = self.header("retry-after").and_then(|seconds| seconds.parse::<u32>().ok());
        let reason = self.document().ok().and_then(|body| (self.explain)(&body));
        let slow_down = reason.as_ref().is_some_and(|reason| reason.starts_with("SlowDown"));
        let (code, meaning) = match status {
            401 => (Code::Unauthenticated, "not signed in"),
            403 => (Code::PermissionDenied, "permission denied"),
            404 | 410 => (Code::NotFound, "not found"),
            408 => (Code::DeadlineExceeded, "the server timed out"),
            409 | 412 => (Code::FailedPrecondition, "a precondition failed"),
            416 => (Code::OutOfRange, "the range lies past the end"),
            429 => (Code::ResourceExhausted, "throttled"),
            503 if slow_down => (Code::ResourceExhausted, "throttled"),
            501 => (Code::Unimplemented, "the server does not support this"),
            300..=399 => (Code::FailedPrecondition, "the server redirects elsewhere"),
            400..=499 => (Code::InvalidArgument, "the server refused the request"),
            _ => (Code::Unavailable, "the server failed"),
        };
        let mut message = format!("{meaning} (HTTP {status}");
        if let Some(reason) = reason {
            let reason =
                self.secrets.iter().fold(reason, |text, secret| text.replace(secret, "***"));
            message += ": ";
            message.extend(reason.chars().filter(|c| !c.is_control()).take(LONGEST_EXPLANATION));
        }
        let error = Status::new(code, message + ")");
        match status {
            408 | 429 | 500 | 502.. => {
                Failure::Transient(error, Duration::from_secs(asked.unwrap_or(0).into()))
            }
            _ => Failure::Final(error),
        }
    }

    /// The whole body of a response that describes something, rather than being a file's content.
    pub fn document(&mut self) -> Attempt<Vec<u8>> {
        let body = self.inner.body_mut().with_config().limit(DOCUMENT_LIMIT);
        body.read_to_vec().map_err(transport_failure)
    }

    /// Reads more of the body. Zero means that it has ended.
    pub fn read(&mut self, buffer: &mut [u8]) -> Attempt<usize> {
        let read = self.inner.body_mut().as_reader().read(buffer);
        read.map_err(|error| transport_failure(error.into()))
    }

    /// Passes over `count` bytes of the body.
    pub(super) fn skip(&mut self, count: u64) -> Attempt<()> {
        let skipped = io::copy(&mut self.inner.body_mut().as_reader().take(count), &mut io::sink());
        skipped.map(drop).map_err(|error| transport_failure(error.into()))
    }
}

/// The failure of a response that makes no sense, which may have been damaged on its way.
pub fn garbled(what: &str) -> Failure {
    Failure::transient(Status::new(Code::Unavailable, format!("the server sent {what}")))
}
