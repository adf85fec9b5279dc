//! One bucket, `bkt`, with the rules that emulators leave out: paging, preconditions, chunk sizes,
//! chunks kept in part, rewrite tokens, checksums and the unpacking of gzip objects.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tenon_mock_server::{Reply, Request, Server, decode, page_of};
use tenon_object_store::Crc;
use tenon_object_store::net::encode_crc;

const GRANULE: usize = 256 << 10;
/// No request of an upload is kept beyond this.
const MOST_KEPT: usize = 20 << 20;

#[derive(Clone)]
struct Stored {
    bytes: Arc<Vec<u8>>,
    resource: Value,
}

struct Session {
    start: Request,
    bytes: Vec<u8>,
    result: Option<Value>,
}

#[derive(Default)]
struct Bucket {
    objects: BTreeMap<String, Stored>,
    sessions: BTreeMap<String, Session>,
    counter: u64,
}

#[derive(Clone)]
pub struct Fake {
    pub server: Server,
    bucket: Arc<Mutex<Bucket>>,
}

impl Fake {
    pub fn start() -> Self {
        let bucket = Arc::<Mutex<Bucket>>::default();
        let shared = bucket.clone();
        let answer = move |request: &Request| {
            shared.lock().unwrap().answer(request).unwrap_or_else(|refusal| refusal)
        };
        Self { server: Server::start(answer), bucket }
    }

    pub fn put(&self, key: &str, bytes: &[u8]) {
        self.bucket.lock().unwrap().store(key, bytes.to_vec());
    }

    pub fn mark_as_gzip(&self, key: &str) {
        self.bucket.lock().unwrap().objects.get_mut(key).unwrap().resource["contentEncoding"] =
            "gzip".into();
    }

    pub fn get(&self, key: &str) -> Arc<Vec<u8>> {
        self.bucket.lock().unwrap().objects[key].bytes.clone()
    }

    pub fn keys(&self) -> Vec<String> {
        self.bucket.lock().unwrap().objects.keys().cloned().collect()
    }

    pub fn open_sessions(&self) -> usize {
        self.bucket
            .lock()
            .unwrap()
            .sessions
            .values()
            .filter(|session| session.result.is_none())
            .count()
    }
}

fn ok(document: &Value) -> Result<Reply, Reply> {
    Ok(Reply::new(200, document.to_string()))
}

fn error(status: u16, message: &str) -> Reply {
    Reply::new(status, json!({"error": {"code": status, "message": message}}).to_string())
}

fn require(holds: bool, status: u16, message: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(error(status, message)) }
}

impl Bucket {
    fn answer(&mut self, request: &Request) -> Result<Reply, Reply> {
        let (service, path) =
            request.path.split_once("/storage/v1/b/bkt/o").ok_or(error(404, "No bucket"))?;
        let names: Vec<_> = path.split('/').skip(1).map(decode).collect();
        match (&*request.method, service, &names[..]) {
            ("GET", "", []) => self.list(request),
            ("GET", "", [key]) => ok(&self.find(key)?.resource),
            ("GET", "/download", [key]) => self.download(request, key),
            ("DELETE", "", [key]) => {
                self.find(key).and(self.check_generation(request, key))?;
                self.objects.remove(key);
                Ok(Reply::new(204, ""))
            }
            ("POST", "", [from, _, _, _, _, to]) => self.rewrite(request, from, to),
            ("POST", "/upload", []) => self.insert(request),
            ("PUT", "/upload", []) => self.chunk(request),
            ("DELETE", "/upload", []) => {
                self.sessions.remove(&request.parameter("upload_id").unwrap());
                Ok(Reply::new(499, ""))
            }
            _ => Err(error(400, "No such method")),
        }
    }

    fn find(&self, key: &str) -> Result<&Stored, Reply> {
        self.objects.get(key).ok_or(error(404, "No object"))
    }

    fn store(&mut self, key: &str, bytes: Vec<u8>) -> Value {
        self.counter += 1;
        let resource = json!({
            "name": key,
            "size": bytes.len().to_string(),
            "generation": self.counter.to_string(),
            "updated": "2024-02-03T04:05:06.789Z",
            "crc32c": encode_crc(Crc::Castagnoli.of(&bytes)),
        });
        self.objects.insert(key.into(), Stored { bytes: bytes.into(), resource: resource.clone() });
        resource
    }

    fn check_generation(&self, request: &Request, key: &str) -> Result<(), Reply> {
        let generation =
            self.objects.get(key).map_or(json!("0"), |old| old.resource["generation"].clone());
        let wanted = request.parameter("ifGenerationMatch");
        require(wanted.is_none_or(|wanted| generation == wanted), 412, "Precondition failed")
    }

    fn list(&self, request: &Request) -> Result<Reply, Reply> {
        let (prefix, token) =
            (request.parameter("prefix").unwrap(), request.parameter("pageToken"));
        let one_level = request.parameter("delimiter").is_some();
        let (names, next) = page_of(self.objects.keys(), &prefix, one_level, token);
        let mut page = json!({"nextPageToken": next});
        for (name, is_prefix) in names {
            let (field, item) = match is_prefix {
                true => ("prefixes", json!(name)),
                false => ("items", self.objects[name].resource.clone()),
            };
            match page[field].as_array_mut() {
                Some(items) => items.push(item),
                None => page[field] = json!([item]),
            }
        }
        ok(&page)
    }

    fn download(&self, request: &Request, key: &str) -> Result<Reply, Reply> {
        let Stored { bytes, resource } = self.find(key)?;
        self.check_generation(request, key)?;
        if resource["contentEncoding"] != "gzip" {
            return Ok(Reply::ranged(request, bytes));
        }
        if request.header("accept-encoding") == Some("gzip") {
            return Ok(Reply::ranged(request, bytes).header("content-encoding", "gzip"));
        }
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut plain).unwrap();
        Ok(Reply::new(200, plain).without_length())
    }

    fn rewrite(&mut self, request: &Request, from: &str, to: &str) -> Result<Reply, Reply> {
        let source = self.find(from)?.clone();
        let is_current =
            source.resource["generation"] == request.parameter("sourceGeneration").unwrap();
        require(is_current, 404, "No such generation")?;
        match request.parameter("rewriteToken").as_deref() {
            None => ok(&json!({"done": false, "rewriteToken": "first+/="})),
            Some("first+/=") => ok(&json!({"done": false, "rewriteToken": "second"})),
            Some("second") => {
                ok(&json!({"done": true, "resource": self.store(to, source.bytes.to_vec())}))
            }
            Some(_) => Err(error(400, "Invalid rewriteToken")),
        }
    }

    fn insert(&mut self, request: &Request) -> Result<Reply, Reply> {
        if request.parameter("uploadType").unwrap() == "resumable" {
            self.counter += 1;
            let session = Session { start: request.clone(), bytes: Vec::new(), result: None };
            self.sessions.insert(format!("secret{}", self.counter), session);
            let (host, path) = (request.header("host").unwrap(), &request.path);
            let location = format!("http://{host}{path}?upload_id=secret{}", self.counter);
            return Ok(Reply::new(200, "").header("location", location));
        }
        let boundary = request.header("content-type").unwrap().split_once("boundary=").unwrap().1;
        // Seven lines come before the content, and the fourth is the metadata.
        let lines: Vec<_> = request.body.splitn(8, |byte| *byte == b'\n').collect();
        let metadata: Value =
            serde_json::from_slice(lines[3]).map_err(|_| error(400, "Bad JSON"))?;
        let bytes = lines[7].strip_suffix(format!("\r\n--{boundary}--\r\n").as_bytes()).unwrap();
        ok(&self.publish(request, bytes.to_vec(), metadata["crc32c"].as_str())?)
    }

    fn publish(
        &mut self,
        start: &Request,
        bytes: Vec<u8>,
        crc: Option<&str>,
    ) -> Result<Value, Reply> {
        let key = start.parameter("name").unwrap();
        self.check_generation(start, &key)?;
        let matches = crc == Some(&encode_crc(Crc::Castagnoli.of(&bytes)));
        require(matches, 400, "Provided CRC32C doesn't match calculated CRC32C")?;
        Ok(self.store(&key, bytes))
    }

    fn chunk(&mut self, request: &Request) -> Result<Reply, Reply> {
        let id = request.parameter("upload_id").unwrap();
        let session = self.sessions.get_mut(&id).ok_or(error(404, "No upload"))?;
        if let Some(resource) = &session.result {
            return ok(resource);
        }
        let (range, total) =
            request.header("content-range").unwrap()["bytes ".len()..].split_once('/').unwrap();
        let total = total.parse::<usize>().ok();
        if let Some((first, last)) = range.split_once('-') {
            let (first, end) =
                (first.parse::<usize>().unwrap(), last.parse::<usize>().unwrap() + 1);
            require(
                end - first == request.body.len() && first <= session.bytes.len(),
                400,
                "Bad range",
            )?;
            require(
                Some(end) == total || request.body.len().is_multiple_of(GRANULE),
                400,
                "Bad chunk size",
            )?;
            let kept = &request.body[..request.body.len().min(MOST_KEPT)];
            session
                .bytes
                .extend_from_slice(kept.get(session.bytes.len() - first..).unwrap_or_default());
        }
        if total != Some(session.bytes.len()) {
            return Ok(match session.bytes.len() {
                0 => Reply::new(308, ""),
                held => Reply::new(308, "").header("range", format!("bytes=0-{}", held - 1)),
            });
        }
        let Session { start, bytes, .. } = self.sessions.remove(&id).unwrap();
        let crc = request.header("x-goog-hash").and_then(|hash| hash.strip_prefix("crc32c="));
        let resource = self.publish(&start, bytes, crc)?;
        self.sessions
            .insert(id, Session { start, bytes: Vec::new(), result: Some(resource.clone()) });
        ok(&resource)
    }
}
