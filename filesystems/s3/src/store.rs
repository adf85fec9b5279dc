use std::sync::Arc;

use percent_encoding::percent_decode_str;
use roxmltree::Node;
use tenon_abi::Result;
use tenon_object_store::net::{Attempt, BlockCache, Download, Env, garbled, parse_time, replaced};
use tenon_object_store::{Content, Expect, Listing, Location, Object, Page, Store, Upload};

use crate::api::{Api, Call};
use crate::{upload, xml};

pub(crate) struct S3 {
    api: Arc<Api>,
    cache: Arc<BlockCache>,
}

impl S3 {
    pub(crate) fn connect(env: &Env) -> Result<Self> {
        Ok(Self { api: Arc::new(Api::new(env)?), cache: Arc::default() })
    }
}

impl Store for S3 {
    fn head(&self, at: Location) -> Result<Object> {
        self.api.head(at)
    }

    fn list(&self, prefix: Location, listing: Listing, token: Option<&str>) -> Result<Page> {
        // Keys may hold characters that XML cannot, so they are asked for escaped.
        let mut query = vec![("list-type", "2"), ("encoding-type", "url"), ("prefix", prefix.key)];
        query.extend((listing != Listing::All).then_some(("delimiter", "/")));
        query.extend((listing == Listing::Glance).then_some(("max-keys", "2")));
        query.extend(token.map(|token| ("continuation-token", token)));
        let call = Call { query: &query, ..Call::new("GET", Location { key: "", ..prefix }) };
        self.api.client.retry(|| xml::parse(self.api.send(call)?, page))
    }

    fn content(&self, uri: &str, at: Location, object: Object) -> Result<Box<dyn Content>> {
        let (api, bucket, pinned) = (self.api.clone(), at.bucket.to_owned(), object.clone());
        let (client, cache) = (api.client.clone(), self.cache.clone());
        Ok(Box::new(Download::new(uri, object, client, cache, move |range| {
            let headers = &[("range", range), ("if-match", &pinned.version)];
            let at = Location { bucket: &bucket, key: &pinned.key };
            let response = api.send(Call { headers, ..Call::new("GET", at) })?;
            match response.header("etag") {
                Some(served) if served != pinned.version => Err(replaced().into()),
                _ => Ok(response),
            }
        })))
    }

    fn put(&self, at: Location, bytes: &[u8], expect: &Expect) -> Result<()> {
        upload::put(&self.api, at, bytes, expect)
    }

    fn start_upload(&self, at: Location, expect: &Expect) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::Multipart::start(self.api.clone(), at, expect)?))
    }

    fn copy(&self, bucket: &str, source: &Object, to: Location) -> Result<()> {
        upload::copy(&self.api, bucket, source, to)
    }

    fn delete(&self, bucket: &str, object: &Object) -> Result<()> {
        let call = Call::new("DELETE", Location { bucket, key: &object.key });
        self.api.client.retry(|| self.api.send(call)?.accept().map(drop))
    }
}

fn page(root: Node) -> Attempt<Page> {
    let is_escaped = xml::find(root, "EncodingType") == Some("url");
    let key = |node: Node, name| -> Attempt<String> {
        let text = xml::text(node, name)?;
        if !is_escaped {
            return Ok(text.to_owned());
        }
        Ok(percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned())
    };
    let mut page = Page::default();
    for node in root.children() {
        match node.tag_name().name() {
            "Contents" => page.objects.push(Object {
                key: key(node, "Key")?,
                size: xml::text(node, "Size")?.parse().map_err(|_| garbled("a bad size"))?,
                modified_nanos: parse_time(xml::find(node, "LastModified")),
                version: xml::find(node, "ETag").unwrap_or_default().to_owned(),
                ..Object::default()
            }),
            "CommonPrefixes" => page.prefixes.push(key(node, "Prefix")?),
            _ => {}
        }
    }
    if xml::text(root, "IsTruncated")? == "true" {
        page.next = Some(xml::text(root, "NextContinuationToken")?.to_owned());
    }
    Ok(page)
}
