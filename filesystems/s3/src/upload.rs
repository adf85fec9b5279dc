//! Uploads and copies, in one request or in parts. Uploads carry their CRC32, which the store
//! checks, and keeps for downloads to be checked by.

use std::sync::Arc;

use tenon_abi::{Result, Status, bail, status};
use tenon_object_store::net::{Attempt, Failure, Response, encode_crc, garbled};
use tenon_object_store::{CHUNK_SIZE, Crc, Expect, Location, Object, Upload, overtaken};

use crate::api::{Api, Call, escape_key};
use crate::xml;

const MOST_PARTS: usize = 10_000;
/// The largest object that one request may copy, and the size of the parts of a larger one.
const COPY_LIMIT: u64 = 5 << 30;
/// The checksum that Amazon's own libraries send, and so the one that other stores know.
const CRC: Crc = Crc::Ieee;
const CRC_HEADER: &str = "x-amz-checksum-crc32";
const WHOLE_OBJECT: (&str, &str) = ("x-amz-checksum-type", "FULL_OBJECT");

fn precondition(expect: &Expect) -> Option<(&str, &str)> {
    match expect {
        Expect::Anything => None,
        Expect::Nothing => Some(("if-none-match", "*")),
        Expect::Version(etag) => Some(("if-match", etag)),
    }
}

/// The response to a write if it succeeded. Damage in transit is worth another try.
fn accept_write(response: Response) -> Attempt<Response> {
    match response.status() {
        409 | 412 => Err(overtaken().into()),
        400 => {
            let refusal = Status::from(response.failure());
            let passing =
                ["BadDigest", "XAmzContentSHA256Mismatch", "IncompleteBody", "RequestTimeout"];
            match passing.iter().any(|code| refusal.message().contains(code)) {
                true => Err(Failure::transient(status!(DataLoss, "{refusal}"))),
                false => Err(refusal.into()),
            }
        }
        _ => response.accept(),
    }
}

/// Whether the object is already this, as when a try succeeded but its answer was lost.
fn has_arrived(api: &Api, at: Location, size: u64, crc: u32) -> bool {
    api.head(at).is_ok_and(|stored| (stored.size, stored.checksum) == (size, Some((CRC, crc))))
}

pub(crate) fn put(api: &Api, at: Location, body: &[u8], expect: &Expect) -> Result<()> {
    let crc = CRC.of(body);
    let encoded = encode_crc(crc);
    let mut headers = vec![("x-amz-sdk-checksum-algorithm", "CRC32"), (CRC_HEADER, &*encoded)];
    headers.push(("content-type", "application/octet-stream"));
    headers.extend(precondition(expect));
    let mut tries = 0;
    api.client.retry(|| {
        tries += 1;
        let response = api.send(Call { headers: &headers, body, ..Call::new("PUT", at) })?;
        match response.status() {
            412 if tries > 1 && has_arrived(api, at, body.len() as u64, crc) => Ok(()),
            _ => accept_write(response).map(drop),
        }
    })
}

pub(crate) fn copy(api: &Arc<Api>, bucket: &str, source: &Object, to: Location) -> Result<()> {
    if (bucket, &*source.key) == (to.bucket, to.key) {
        return Ok(());
    }
    let path = format!("/{bucket}/{}", escape_key(&source.key));
    let from = [("x-amz-copy-source", &*path), ("x-amz-copy-source-if-match", &*source.version)];
    if source.size <= COPY_LIMIT {
        let call = Call { headers: &from, is_slow: true, ..Call::new("PUT", to) };
        return api.client.retry(|| xml::parse(api.send(call)?, |_| Ok(())));
    }
    let mut upload = Multipart::begin(api.clone(), to, &Expect::Anything, &[])?;
    // Otherwise an empty object at the target would pass for a copy whose answer was lost.
    upload.size = source.size;
    let copied = (0..source.size).step_by(COPY_LIMIT as usize).try_for_each(|start| {
        let range =
            format!("bytes={start}-{}", source.size.min(start.saturating_add(COPY_LIMIT)) - 1);
        upload.add_part(&[from[0], from[1], ("x-amz-copy-source-range", &range)], &[], "")
    });
    copied.and_then(|()| upload.complete(&[])).inspect_err(|_| upload.abandon())
}

pub(crate) struct Multipart {
    api: Arc<Api>,
    bucket: String,
    key: String,
    id: String,
    expect: Expect,
    /// Each part's element for the request that joins them.
    parts: Vec<String>,
    size: u64,
    crc: u32,
}

impl Multipart {
    pub(crate) fn start(api: Arc<Api>, at: Location, expect: &Expect) -> Result<Self> {
        Self::begin(api, at, expect, &[("x-amz-checksum-algorithm", "CRC32"), WHOLE_OBJECT])
    }

    fn begin(
        api: Arc<Api>,
        at: Location,
        expect: &Expect,
        headers: &[(&str, &str)],
    ) -> Result<Self> {
        let call = Call { query: &[("uploads", "")], headers, ..Call::new("POST", at) };
        let id = api.client.retry(|| {
            xml::parse(api.send(call)?, |root| Ok(xml::text(root, "UploadId")?.to_owned()))
        })?;
        let (bucket, key, expect) = (at.bucket.to_owned(), at.key.to_owned(), expect.clone());
        Ok(Self { api, bucket, key, id, expect, parts: Vec::new(), size: 0, crc: 0 })
    }

    fn at(&self) -> Location<'_> {
        Location { bucket: &self.bucket, key: &self.key }
    }

    /// Adds a part: `body`, or if that is empty the range of another object that `headers` name.
    fn add_part(&mut self, headers: &[(&str, &str)], body: &[u8], checksum: &str) -> Result<()> {
        if self.parts.len() == MOST_PARTS {
            let limit = (MOST_PARTS * CHUNK_SIZE) >> 30;
            bail!(OutOfRange, "an upload to S3 may hold at most {limit} GiB");
        }
        let number = (self.parts.len() + 1).to_string();
        let query = &[("partNumber", &*number), ("uploadId", &*self.id)];
        let is_copy = body.is_empty();
        let call = Call { query, headers, body, is_slow: is_copy, ..Call::new("PUT", self.at()) };
        let etag = self.api.client.retry(|| {
            let response = accept_write(self.api.send(call)?)?;
            if is_copy {
                return xml::parse(response, |root| Ok(xml::text(root, "ETag")?.to_owned()));
            }
            response.header("etag").map(str::to_owned).ok_or_else(|| garbled("no ETag"))
        })?;
        let etag = etag.replace('&', "&amp;").replace('<', "&lt;");
        self.parts.push(format!(
            "<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag>{checksum}</Part>"
        ));
        Ok(())
    }

    fn complete(&self, headers: &[(&str, &str)]) -> Result<()> {
        let body =
            format!("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", self.parts.concat());
        let mut headers = [headers, &[("content-type", "application/xml")]].concat();
        headers.extend(precondition(&self.expect));
        let (query, body) = (&[("uploadId", &*self.id)], body.as_bytes());
        let call =
            Call { query, headers: &headers, body, is_slow: true, ..Call::new("POST", self.at()) };
        let mut tries = 0;
        self.api.client.retry(|| {
            tries += 1;
            let response = self.api.send(call)?;
            match response.status() {
                404 | 412
                    if tries > 1 && has_arrived(&self.api, self.at(), self.size, self.crc) =>
                {
                    Ok(())
                }
                _ => xml::parse(accept_write(response)?, |_| Ok(())),
            }
        })
    }
}

impl Upload for Multipart {
    fn send(&mut self, chunk: &[u8]) -> Result<()> {
        self.size += chunk.len() as u64;
        let crc = CRC.of(chunk);
        self.crc = CRC.join(self.crc, crc, chunk.len());
        let crc = encode_crc(crc);
        let headers = [(CRC_HEADER, &*crc), ("content-type", "application/octet-stream")];
        self.add_part(&headers, chunk, &format!("<ChecksumCRC32>{crc}</ChecksumCRC32>"))
    }

    fn finish(&mut self, rest: &[u8]) -> Result<()> {
        self.send(rest)?;
        self.complete(&[(CRC_HEADER, &encode_crc(self.crc)), WHOLE_OBJECT])
    }

    fn abandon(&mut self) {
        // If this fails, the parts stay until the bucket's lifecycle rule removes them.
        let query = &[("uploadId", &*self.id)];
        let _ = self.api.send(Call { query, ..Call::new("DELETE", self.at()) });
    }
}
