//! AWS Signature Version 4.

use ring::{digest, hmac};
use tenon_object_store::net::Request;

use crate::credentials::Keys;

/// A request as it is signed. The path and the query are already escaped, and the query is sorted.
pub(crate) struct Unsigned<'a> {
    pub method: &'a str,
    pub scheme: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

impl<'a> Unsigned<'a> {
    /// The request to send: signed with `keys` at `now` (RFC 3339, in seconds), or anonymous.
    pub(crate) fn sign(&self, keys: Option<&Keys>, region: &str, now: &str) -> Request<'a> {
        let Self { method, scheme, host, path, query, body, .. } = *self;
        let mark = if query.is_empty() { "" } else { "?" };
        let mut request = Request::new(method, format!("{scheme}://{host}{path}{mark}{query}"));
        let (time, body_hash) = (now.replace(['-', ':'], ""), sha256(body));
        let mut headers = self.headers.to_vec();
        headers.push(("host", host));
        if let Some(keys) = keys {
            headers.extend([("x-amz-date", &*time), ("x-amz-content-sha256", &*body_hash)]);
            if let Some(token) = &keys.session_token {
                headers.push(("x-amz-security-token", token));
                request = request.hiding(token);
            }
            headers.sort_unstable();
            let authorization = self.authorization(keys, region, &time, &headers, &body_hash);
            request = request.header("authorization", authorization);
        }
        headers
            .iter()
            .fold(request.body(body), |request, (name, value)| request.header(name, *value))
    }

    fn authorization(
        &self,
        keys: &Keys,
        region: &str,
        time: &str,
        headers: &[(&str, &str)],
        body_hash: &str,
    ) -> String {
        let Self { method, path, query, .. } = *self;
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let canonical = [method, path, query, &lines, &names, body_hash].join("\n");
        let steps = [&time[..8], region, "s3", "aws4_request"];
        let scope = steps.join("/");
        let message =
            format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
        let secret = format!("AWS4{}", keys.secret).into_bytes();
        let signature = steps.into_iter().chain([&*message]).fold(secret, |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
        let (id, signature) = (&keys.id, hex::encode(signature));
        format!(
            "AWS4-HMAC-SHA256 Credential={id}/{scope},SignedHeaders={names},Signature={signature}"
        )
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}
