//! One bucket, `bkt`, with paging, preconditions, checksums and uploads in parts.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tenon_mock_server::{Reply, Request, Server, decode, page_of};
use tenon_object_store::Crc;
use tenon_object_store::net::{encode_crc, escape};

#[derive(Default)]
struct Bucket {
    /// Each object's entity tag and bytes.
    objects: BTreeMap<String, (String, Vec<u8>)>,
    /// The parts of the one upload that is open.
    parts: Option<BTreeMap<usize, Vec<u8>>>,
    writes: u64,
}

pub fn start() -> Server {
    let bucket = Mutex::new(Bucket::default());
    Server::start(move |request| {
        bucket.lock().unwrap().answer(request).unwrap_or_else(|refusal| refusal)
    })
}

pub fn error(status: u16, code: &str) -> Reply {
    Reply::new(status, format!("<Error><Code>{code}</Code><Message>no</Message></Error>"))
}

fn check_crc(request: &Request, bytes: &[u8]) -> Result<(), Reply> {
    let matches = request.header("x-amz-checksum-crc32") == Some(&encode_crc(Crc::Ieee.of(bytes)));
    matches.then_some(()).ok_or(error(400, "BadDigest"))
}

impl Bucket {
    fn answer(&mut self, request: &Request) -> Result<Reply, Reply> {
        let Some(key) = request.path.strip_prefix("/bkt/").map(decode) else {
            return Ok(self.list(request));
        };
        let etag = self.objects.get(&key).map(|(etag, _)| etag.as_str());
        if request.header("if-match").is_some_and(|wanted| Some(wanted) != etag)
            || request.header("if-none-match").is_some() && etag.is_some()
        {
            return Err(error(412, "PreconditionFailed"));
        }
        match (&*request.method, request.parameter("uploadId").is_some()) {
            ("HEAD", _) => {
                let (etag, bytes) = self.find(&key)?;
                let crc = encode_crc(Crc::Ieee.of(bytes));
                Ok(Reply::new(200, &bytes[..])
                    .header("etag", etag)
                    .header("x-amz-checksum-crc32", crc))
            }
            ("GET", _) => Ok(Reply::ranged(request, &self.find(&key)?.1)),
            ("PUT", false) => {
                let bytes = match request.header("x-amz-copy-source") {
                    Some(source) => self.find(&decode(&source["/bkt/".len()..]))?.1.clone(),
                    None => check_crc(request, &request.body).map(|()| request.body.clone())?,
                };
                Ok(self.store(key, bytes))
            }
            ("DELETE", false) => {
                self.objects.remove(&key);
                Ok(Reply::new(204, ""))
            }
            ("POST", false) => {
                self.parts = Some(BTreeMap::new());
                Ok(Reply::new(200, "<Result><UploadId>a+b</UploadId></Result>"))
            }
            ("PUT", true) => {
                check_crc(request, &request.body)?;
                let number = request.parameter("partNumber").unwrap().parse().unwrap();
                self.parts.as_mut().unwrap().insert(number, request.body.clone());
                Ok(Reply::new(200, "").header("etag", "\"part\""))
            }
            (method, _) => {
                let parts = self.parts.take().ok_or(error(404, "NoSuchUpload"))?;
                let bytes = Vec::from_iter(parts.into_values()).concat();
                match method {
                    "POST" => check_crc(request, &bytes).map(|()| self.store(key, bytes)),
                    _ => Ok(Reply::new(204, "")),
                }
            }
        }
    }

    fn find(&self, key: &str) -> Result<&(String, Vec<u8>), Reply> {
        self.objects.get(key).ok_or(error(404, "NoSuchKey"))
    }

    fn store(&mut self, key: String, bytes: Vec<u8>) -> Reply {
        self.writes += 1;
        self.objects.insert(key, (format!("\"{}\"", self.writes), bytes));
        Reply::new(200, "<Result/>")
    }

    fn list(&self, request: &Request) -> Reply {
        let (prefix, token) =
            (request.parameter("prefix").unwrap(), request.parameter("continuation-token"));
        let one_level = request.parameter("delimiter").is_some();
        let (names, next) =
            page_of(self.objects.keys(), &prefix, one_level, token.as_deref().map(decode));
        let mut page = format!(
            "<EncodingType>url</EncodingType><IsTruncated>{}</IsTruncated>",
            next.is_some()
        );
        page.extend(next.map(|token| {
            format!("<NextContinuationToken>{}</NextContinuationToken>", escape(&token))
        }));
        for (name, is_prefix) in names {
            let key = escape(name).replace("%20", "+");
            page += &match self.objects.get(name).filter(|_| !is_prefix) {
                Some((_, bytes)) => {
                    format!("<Contents><Key>{key}</Key><Size>{}</Size></Contents>", bytes.len())
                }
                None => format!("<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"),
            };
        }
        Reply::new(200, format!("<ListBucketResult>{page}</ListBucketResult>"))
    }
}
