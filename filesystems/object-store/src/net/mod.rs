//! What stores behind HTTP share.

pub mod aws;
mod client;
mod crc;
mod download;
mod env;
mod expiring;
mod response;
mod retry;
mod spool;
mod transport;

use std::time::SystemTime;

pub use client::{Client, Request, escape, form, with_scheme};
pub use crc::encode_crc;
pub use download::{BlockCache, Download, replaced};
pub use env::Env;
pub use expiring::Expiring;
pub use response::{Explain, Response, garbled};
pub use retry::{Attempt, Failure};
pub use spool::Spool;

/// Nanoseconds since 1970, from a time in a listing or a header; 0 if there is none.
pub fn parse_time(text: Option<&str>) -> i64 {
    let nanos = |text| {
        let time = humantime::parse_rfc3339(text).ok().or(httpdate::parse_http_date(text).ok())?;
        time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
    };
    text.and_then(nanos).unwrap_or(0)
}
