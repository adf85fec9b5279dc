//! Addressing buckets, and sending them signed requests.

use std::sync::Arc;

use dashmap::DashMap;
use tenon_abi::{Result, ensure};
use tenon_object_store::net::aws::Unsigned;
use tenon_object_store::net::{
    Attempt, Client, Env, Request, Response, escape, form, garbled, parse_time, with_scheme,
};
use tenon_object_store::{Crc, Location, Object};

use crate::credentials::Credentials;
use crate::profile::Profile;
use crate::xml;

/// One call of the protocol.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub method: &'a str,
    pub at: Location<'a>,
    pub query: &'a [(&'a str, &'a str)],
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
    /// Whether the server may work on it for minutes.
    pub is_slow: bool,
}

impl<'a> Call<'a> {
    pub(crate) fn new(method: &'a str, at: Location<'a>) -> Self {
        Self { method, at, query: &[], headers: &[], body: &[], is_slow: false }
    }
}

pub(crate) struct Api {
    pub client: Arc<Client>,
    credentials: Credentials,
    /// The address of a store other than Amazon's.
    endpoint: Option<String>,
    region: String,
    /// The buckets that turned out to be in other regions.
    regions: DashMap<String, String>,
}

impl Api {
    pub(crate) fn new(env: &Env) -> Result<Self> {
        let profile = Profile::read(env)?;
        let region = env.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or(profile.get("region"));
        let region = region.unwrap_or("us-east-1");
        ensure!(is_region(region), "{region:?} is not an AWS region; check AWS_REGION");
        let endpoint = env.first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT"]);
        Ok(Self {
            client: Arc::new(Client::new(env, env.get("AWS_CA_BUNDLE"), xml::explain)?),
            credentials: Credentials::find(env, &profile, region)?,
            endpoint: endpoint.or(profile.get("endpoint_url")).map(|url| with_scheme(url, "https")),
            region: region.to_owned(),
            regions: DashMap::new(),
        })
    }

    /// Sends `call` once, or twice if its bucket proves to be in another region.
    pub(crate) fn send(&self, call: Call) -> Attempt<Response> {
        let known = self.regions.get(call.at.bucket).map(|region| region.clone());
        let region = known.as_ref().unwrap_or(&self.region);
        let response = self.send_to(region, call)?;
        match response.header("x-amz-bucket-region") {
            Some(actual) if response.status() >= 300 && actual != region && is_region(actual) => {
                self.regions.insert(call.at.bucket.to_owned(), actual.to_owned());
                self.send_to(actual, call)
            }
            _ => Ok(response),
        }
    }

    fn send_to(&self, region: &str, call: Call) -> Attempt<Response> {
        let Call { method, at, headers, body, .. } = call;
        let mut url = self.bucket_url(region, at.bucket);
        if !at.key.is_empty() {
            url = format!("{url}/{}", escape_key(at.key));
        }
        if !call.query.is_empty() {
            let mut query = call.query.to_vec();
            query.sort_unstable();
            url = format!("{url}?{}", form(&query));
        }
        let request = Request::new(method, &url).body(body);
        let request = match self.credentials.keys(&self.client)? {
            Some(keys) => {
                let signed = keys.sign(&Unsigned {
                    service: "s3",
                    region,
                    method,
                    url: &url,
                    headers,
                    body,
                });
                request.headers(signed).hiding(keys.session_token.as_deref().unwrap_or_default())
            }
            None => request.headers(headers.iter().copied()),
        };
        self.client.send(if call.is_slow { request.slow() } else { request })
    }

    fn bucket_url(&self, region: &str, bucket: &str) -> String {
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        // Amazon's certificates cover one plain name before the region's.
        let is_host_name = !bucket.contains(|c: char| "._".contains(c) || c.is_ascii_uppercase());
        match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}"),
            None if is_host_name => format!("https://{bucket}.s3.{region}.{domain}"),
            None => format!("https://s3.{region}.{domain}/{bucket}"),
        }
    }

    pub(crate) fn head(&self, at: Location) -> Result<Object> {
        let call = Call { headers: &[("x-amz-checksum-mode", "ENABLED")], ..Call::new("HEAD", at) };
        self.client.retry(|| {
            let response = self.send(call)?.accept()?;
            // A checksum of the parts' checksums is no checksum of the bytes.
            let is_whole = response.header("x-amz-checksum-type") != Some("COMPOSITE");
            let kinds =
                [(Crc::Ieee, "x-amz-checksum-crc32"), (Crc::Castagnoli, "x-amz-checksum-crc32c")];
            let checksum = kinds.iter().find_map(|(crc, name)| crc.decode(response.header(name)?));
            Ok(Object {
                key: at.key.to_owned(),
                size: response.length().ok_or_else(|| garbled("no length"))?,
                modified_nanos: parse_time(response.header("last-modified")),
                version: response.header("etag").ok_or_else(|| garbled("no ETag"))?.to_owned(),
                checksum: checksum.filter(|_| is_whole),
                gzip: false,
            })
        })
    }
}

pub(crate) fn escape_key(key: &str) -> String {
    escape(key).replace("%2F", "/")
}

/// A region becomes part of a host's name, so it must not be able to name another host.
fn is_region(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
