//! AWS keys and Signature Version 4, with which S3 is used and AWS workloads sign in to Google.

use std::time::SystemTime;

use ring::{digest, hmac};
use tenon_abi::{Result, bail};

use super::{Attempt, garbled};

/// An AWS identity.
#[derive(Clone)]
pub struct Keys {
    id: String,
    secret: String,
    /// What temporary keys must present with each request.
    pub session_token: Option<String>,
}

/// A request as it is signed. Its URL is escaped already, with the query in order.
pub struct Unsigned<'a> {
    /// The service, such as `s3`.
    pub service: &'a str,
    /// The service's region.
    pub region: &'a str,
    /// The HTTP method.
    pub method: &'a str,
    /// The whole URL.
    pub url: &'a str,
    /// The headers, with their names in lower case.
    pub headers: &'a [(&'a str, &'a str)],
    /// The body.
    pub body: &'a [u8],
}

impl Keys {
    /// The keys in `AWS_ACCESS_KEY_ID` and its fellows, whose values `setting` gives.
    pub fn from_settings<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Self>> {
        let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        match names.map(|name| setting(name).map(str::to_owned)) {
            [Some(id), Some(secret), session_token] => Ok(Some(Self { id, secret, session_token })),
            [None, None, _] => Ok(None),
            _ => bail!(Unauthenticated, "set both {} and {}, or neither", names[0], names[1]),
        }
    }

    /// The temporary keys in a service's answer, whose fields `field` gives.
    pub fn from_answer<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Attempt<Self> {
        let required =
            |name| field(name).map(str::to_owned).ok_or_else(|| garbled("incomplete keys"));
        let session_token = field("SessionToken").or(field("Token")).map(str::to_owned);
        Ok(Self {
            id: required("AccessKeyId")?,
            secret: required("SecretAccessKey")?,
            session_token,
        })
    }

    /// All the headers of `request` once it is signed.
    pub fn sign(&self, request: &Unsigned) -> Vec<(String, String)> {
        let Unsigned { service, region, method, url, .. } = *request;
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (host, path) = place.find('/').map_or((place, "/"), |slash| place.split_at(slash));
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (time, body_hash) = (time.replace(['-', ':'], ""), sha256(request.body));

        let mut headers = [request.headers, &[("host", host), ("x-amz-date", &time)]].concat();
        headers.extend((service == "s3").then_some(("x-amz-content-sha256", &*body_hash)));
        headers.extend(self.session_token.as_deref().map(|token| ("x-amz-security-token", token)));
        headers.sort_unstable();
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let canonical =
            sha256([method, path, query, &lines, &names, &body_hash].join("\n").as_bytes());

        let steps = [&time[..8], region, service, "aws4_request"];
        let (id, scope) = (&self.id, steps.join("/"));
        let message = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{canonical}");
        let secret = format!("AWS4{}", self.secret).into_bytes();
        let signature =
            hex::encode(steps.into_iter().chain([&*message]).fold(secret, |key, text| {
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
                    .as_ref()
                    .to_vec()
            }));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"
        );
        headers.push(("authorization", &authorization));
        headers.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}
