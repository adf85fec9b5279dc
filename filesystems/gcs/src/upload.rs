//! Uploads. Each carries its CRC32C, so that the service refuses one that was damaged on its way.

use std::sync::Arc;

use serde_json::json;
use tenon_abi::{Code, Result, Status, status};
use tenon_object_store::net::{Attempt, Failure, Request, Response, encode_crc, garbled};
use tenon_object_store::{Crc, Expect, Location, Upload, overtaken};

use crate::api::{Api, object};
use crate::json;

const CRC: Crc = Crc::Castagnoli;
/// Every chunk but the last must be a multiple of this.
const GRANULE: u64 = 256 << 10;

/// An object on its way: where it goes, and the size and checksum of what has been handed over.
struct Content {
    bucket: String,
    key: String,
    size: u64,
    crc: u32,
}

impl Content {
    fn new(at: Location, bytes: &[u8]) -> Self {
        let (bucket, key) = (at.bucket.to_owned(), at.key.to_owned());
        Self { bucket, key, size: bytes.len() as u64, crc: CRC.of(bytes) }
    }

    fn upload_url(&self, api: &Api, kind: &str, expect: &Expect) -> String {
        let mut query = vec![("uploadType", kind), ("name", &self.key)];
        match expect {
            Expect::Anything => {}
            Expect::Nothing => query.push(("ifGenerationMatch", "0")),
            Expect::Version(generation) => query.push(("ifGenerationMatch", generation)),
        }
        api.url("/upload", &format!("b/{}/o", self.bucket), &query)
    }

    /// Checks the service's account of the finished object.
    fn confirm(&self, response: Response) -> Attempt<bool> {
        let stored = object(&json::parse(response)?)?;
        Ok(stored.size == self.size && stored.checksum.is_none_or(|(_, crc)| crc == self.crc))
    }

    /// Whether the object is already this, as when a try succeeded but its answer was lost.
    fn has_arrived(&self, api: &Api) -> bool {
        let stored = api.head(Location { bucket: &self.bucket, key: &self.key });
        stored.is_ok_and(|stored| {
            (stored.size, stored.checksum) == (self.size, Some((CRC, self.crc)))
        })
    }
}

fn damaged() -> Status {
    status!(DataLoss, "the upload was damaged in transit")
}

/// Writes a small object in one request.
pub(crate) fn put(api: &Api, at: Location, bytes: &[u8], expect: &Expect) -> Result<()> {
    let content = Content::new(at, bytes);
    let url = content.upload_url(api, "multipart", expect);
    let boundary = format!("{:032x}", fastrand::u128(..));
    let metadata = json!({"name": at.key, "crc32c": encode_crc(content.crc)});
    let head = format!(
        "--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{metadata}\r\n\
         --{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
    );
    let body = [head.as_bytes(), bytes, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
    let mut tries = 0;
    api.client.retry(|| {
        tries += 1;
        let request = Request::new("POST", &url).body(&body);
        let kind = format!("multipart/related; boundary={boundary}");
        let response = api.send(request.header("content-type", kind))?;
        match response.status() {
            412 if tries > 1 && content.has_arrived(api) => Ok(()),
            412 => Err(overtaken().into()),
            400 => match Status::from(response.failure()) {
                refusal if refusal.message().contains("CRC32C") => {
                    Err(Failure::transient(damaged()))
                }
                refusal => Err(refusal.into()),
            },
            _ if content.confirm(response)? => Ok(()),
            _ => Err(Failure::transient(damaged())),
        }
    })
}

/// A resumable upload. The address of its session is all the authority that it needs, so no token
/// is sent there, and the address is never shown.
pub(crate) struct Resumable {
    api: Arc<Api>,
    session: String,
    content: Content,
}

impl Resumable {
    pub(crate) fn start(api: Arc<Api>, at: Location, expect: &Expect) -> Result<Self> {
        let content = Content::new(at, &[]);
        let url = content.upload_url(&api, "resumable", expect);
        let session = api.client.retry(|| {
            let response = api.send(Request::new("POST", &url))?;
            if response.status() == 412 {
                return Err(overtaken().into());
            }
            let session = response.accept()?.header("location").map(str::to_owned);
            session.ok_or_else(|| garbled("no address for the upload"))
        })?;
        Ok(Self { api, session, content })
    }

    /// Sends `chunk` until the service has all of it. After any failure, the service is first
    /// asked how much it kept. Each step that gains something has a deadline of its own.
    fn transmit(&mut self, chunk: &[u8], is_last: bool) -> Result<()> {
        let start = self.content.size;
        self.content.size += chunk.len() as u64;
        self.content.crc = CRC.join(self.content.crc, CRC.of(chunk), chunk.len());
        let end = self.content.size;
        let mut kept = start;
        loop {
            let mut in_doubt = false;
            let advanced = self.api.client.retry(|| {
                let is_retry = std::mem::replace(&mut in_doubt, true);
                let mut held = if is_retry { self.exchange(&[], is_last)? } else { Some(kept) };
                if held == Some(kept) {
                    held = self.exchange(&chunk[(kept - start) as usize..], is_last)?;
                }
                match held {
                    Some(held) if held < kept => Err(damaged().into()),
                    Some(held) if held == kept => Err(garbled("no receipt for the last chunk")),
                    held => Ok(held.filter(|held| *held < end)),
                }
            })?;
            let Some(held) = advanced else { return Ok(()) };
            kept = held;
        }
    }

    /// Sends the `bytes` that end the content so far, or with none asks for the state. Returns the
    /// offset to go on from, or nothing once the object is whole.
    fn exchange(&self, bytes: &[u8], is_last: bool) -> Attempt<Option<u64>> {
        let end = self.content.size;
        let total = if is_last { end.to_string() } else { "*".into() };
        let range = match bytes.len() as u64 {
            0 => format!("bytes */{total}"),
            len => format!("bytes {}-{}/{total}", end - len, end - 1),
        };
        let mut request = self.request("PUT").header("content-range", range).body(bytes);
        if is_last {
            request =
                request.header("x-goog-hash", format!("crc32c={}", encode_crc(self.content.crc)));
        }
        let response = self.api.client.send(request)?;
        match response.status() {
            308 => {
                let last = response.header("range").and_then(|range| range.rsplit_once('-'));
                let held = last.and_then(|(_, last)| last.parse::<u64>().ok()?.checked_add(1));
                // Bytes sent twice are ignored, so going back keeps the chunks whole granules. The
                // last chunk is done only when the service answers with the object.
                let held = held.unwrap_or(0).min(end - u64::from(is_last));
                Ok(Some(held - held % GRANULE))
            }
            400 | 404 | 410 | 412 if is_last && self.content.has_arrived(&self.api) => Ok(None),
            412 => Err(overtaken().into()),
            400 | 404 | 410 => {
                let reason = Status::from(response.failure());
                Err(Status::new(Code::DataLoss, format!("the upload was lost: {reason}")).into())
            }
            _ if self.content.confirm(response)? && is_last => Ok(None),
            _ => Err(damaged().into()),
        }
    }

    fn request<'a>(&self, method: &'a str) -> Request<'a> {
        let id = self.session.split_once("upload_id=").map_or("", |(_, id)| id);
        Request::new(method, &self.session).hiding(id)
    }
}

impl Upload for Resumable {
    fn send(&mut self, chunk: &[u8]) -> Result<()> {
        self.transmit(chunk, false)
    }

    fn finish(&mut self, rest: &[u8]) -> Result<()> {
        self.transmit(rest, true)
    }

    fn abandon(&mut self) {
        // A session that is not cancelled expires in a week.
        let _ = self.api.client.send(self.request("DELETE").header("content-length", "0"));
    }
}
