use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tenon_abi::Result;
use tenon_object_store::net::{BlockCache, Download, Env, Request, replaced};
use tenon_object_store::{Content, Expect, Listing, Location, Object, Page, Store, Upload};

use crate::api::{Api, OBJECT_FIELDS, object, object_path};
use crate::{json, upload};

pub(crate) struct Gcs {
    api: Arc<Api>,
    cache: Arc<BlockCache>,
}

impl Gcs {
    pub(crate) fn connect(env: &Env) -> Result<Self> {
        let max_age = match env.number("GCS_READ_CACHE_MAX_STALENESS", 0)? {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds),
        };
        let block_size = env.mebibytes("GCS_READ_CACHE_BLOCK_SIZE_MB", BlockCache::BLOCK_SIZE)?;
        let capacity = env.mebibytes("GCS_READ_CACHE_MAX_SIZE_MB", BlockCache::CAPACITY)?;
        let cache = Arc::new(BlockCache::new(block_size, capacity, max_age));
        Ok(Self { api: Arc::new(Api::new(env)?), cache })
    }
}

impl Store for Gcs {
    fn head(&self, at: Location) -> Result<Object> {
        self.api.head(at)
    }

    fn list(&self, prefix: Location, listing: Listing, token: Option<&str>) -> Result<Page> {
        let fields = format!("items({OBJECT_FIELDS}),prefixes,nextPageToken");
        let mut query = vec![("prefix", prefix.key), ("fields", &fields)];
        query.extend((listing != Listing::All).then_some(("delimiter", "/")));
        query.extend((listing == Listing::Glance).then_some(("maxResults", "2")));
        query.extend(token.map(|token| ("pageToken", token)));
        let url = self.api.url("", &format!("b/{}/o", prefix.bucket), &query);
        self.api.client.retry(|| {
            let page = json::parse(self.api.send(Request::new("GET", &url))?)?;
            // The service leaves out a list that is empty.
            let items = |field: &str| page[field].as_array().into_iter().flatten();
            Ok(Page {
                objects: items("items").map(object).collect::<Result<_, _>>()?,
                prefixes: items("prefixes").filter_map(Value::as_str).map(Into::into).collect(),
                next: page["nextPageToken"].as_str().map(Into::into),
            })
        })
    }

    fn content(&self, uri: &str, at: Location, object: Object) -> Result<Box<dyn Content>> {
        let (api, generation) = (self.api.clone(), object.version.clone());
        let query = [("alt", "media"), ("ifGenerationMatch", &*generation)];
        let url = api.url("/download", &object_path(at), &query);
        // Unless it is accepted as stored, a gzip object is unpacked, and the range is ignored.
        let encoding = if object.gzip { "gzip" } else { "identity" };
        let (client, cache) = (api.client.clone(), self.cache.clone());
        Ok(Box::new(Download::new(uri, object, client, cache, move |range| {
            let request = Request::new("GET", &url).header("range", range);
            let response =
                api.send(request.header("accept-encoding", encoding).following_redirects())?;
            match response.header("x-goog-generation") {
                Some(served) if served != generation => Err(replaced().into()),
                _ => Ok(response),
            }
        })))
    }

    fn put(&self, at: Location, bytes: &[u8], expect: &Expect) -> Result<()> {
        upload::put(&self.api, at, bytes, expect)
    }

    fn start_upload(&self, at: Location, expect: &Expect) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::Resumable::start(self.api.clone(), at, expect)?))
    }

    /// A copy between places or storage classes takes several calls, joined by a token.
    fn copy(&self, bucket: &str, source: &Object, to: Location) -> Result<()> {
        let from = Location { bucket, key: &source.key };
        let path = format!("{}/rewriteTo/{}", object_path(from), object_path(to));
        let mut token = None::<String>;
        loop {
            let mut query = vec![("sourceGeneration", &*source.version)];
            query.extend(token.as_deref().map(|token| ("rewriteToken", token)));
            let url = self.api.url("", &path, &query);
            token = self.api.client.retry(|| {
                let answer = json::parse(self.api.send(Request::new("POST", &url).slow())?)?;
                match answer["done"].as_bool() {
                    Some(true) => Ok(None),
                    _ => Ok(Some(json::text(&answer, "rewriteToken")?.to_owned())),
                }
            })?;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    fn delete(&self, bucket: &str, object: &Object) -> Result<()> {
        let path = object_path(Location { bucket, key: &object.key });
        let url = self.api.url("", &path, &[("ifGenerationMatch", &object.version)]);
        self.api.client.retry(|| match self.api.send(Request::new("DELETE", &url))? {
            // Someone has replaced it, so this version is gone, and theirs must stay.
            response if response.status() == 412 => Ok(()),
            response => response.accept().map(drop),
        })
    }
}
