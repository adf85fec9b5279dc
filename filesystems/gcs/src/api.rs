//! The JSON API's addresses, its sign-in and its object resource.

use std::sync::Arc;

use serde_json::Value;
use tenon_abi::{Result, Status};
use tenon_object_store::net::{
    Attempt, Client, Env, Request, Response, escape, form, garbled, parse_time, with_scheme,
};
use tenon_object_store::{Crc, Location, Object};

use crate::auth::Credentials;
use crate::json;

/// The parts of an object's resource that [`object`] reads.
pub(crate) const OBJECT_FIELDS: &str = "name,size,updated,generation,crc32c,contentEncoding";

pub(crate) struct Api {
    pub client: Arc<Client>,
    endpoint: String,
    credentials: Credentials,
}

impl Api {
    pub(crate) fn new(env: &Env) -> Result<Self> {
        let emulator = env
            .get("STORAGE_EMULATOR_HOST")
            .map(|host| with_scheme(host, "http").trim_end_matches("/storage/v1").to_owned());
        Ok(Self {
            client: Arc::new(Client::new(env, None, json::explain)?),
            credentials: Credentials::find(env, emulator.is_some())?,
            endpoint: emulator.unwrap_or("https://storage.googleapis.com".into()),
        })
    }

    /// The address of `path` in `service`, which is empty, `/upload` or `/download`.
    pub(crate) fn url(&self, service: &str, path: &str, query: &[(&str, &str)]) -> String {
        let mark = if query.is_empty() { "" } else { "?" };
        format!("{}{service}/storage/v1/{path}{mark}{}", self.endpoint, form(query))
    }

    /// Sends `request` once, or twice if the token has been revoked before its time.
    pub(crate) fn send(&self, request: Request) -> Attempt<Response> {
        let Some(token) = self.credentials.token(&self.client)? else {
            return anonymous(self.client.send(request)?);
        };
        let request = match self.credentials.quota_project() {
            Some(project) => request.header("x-goog-user-project", project),
            None => request,
        };
        let response = self.client.send(request.clone().bearer(&token))?;
        if response.status() != 401 {
            return Ok(response);
        }
        self.credentials.forget_token();
        match self.credentials.token(&self.client)? {
            Some(new) if new != token => self.client.send(request.bearer(&new)),
            _ => Ok(response),
        }
    }

    pub(crate) fn head(&self, at: Location) -> Result<Object> {
        let url = self.url("", &object_path(at), &[("fields", OBJECT_FIELDS)]);
        self.client.retry(|| object(&json::parse(self.send(Request::new("GET", &url))?)?))
    }
}

/// Tells someone who is refused, and has no credentials, how to get some.
fn anonymous(response: Response) -> Attempt<Response> {
    if !matches!(response.status(), 401 | 403) {
        return Ok(response);
    }
    let status = Status::from(response.failure());
    let advice = "no credentials were found: set GOOGLE_APPLICATION_CREDENTIALS, or run \
                  `gcloud auth application-default login`";
    Err(Status::new(status.code(), format!("{status}; {advice}")).into())
}

pub(crate) fn object_path(at: Location) -> String {
    format!("b/{}/o/{}", at.bucket, escape(at.key))
}

pub(crate) fn object(resource: &Value) -> Attempt<Object> {
    let number = |field| json::number(resource, field).ok_or_else(|| garbled("half an object"));
    Ok(Object {
        key: json::text(resource, "name")?.to_owned(),
        size: number("size")?,
        modified_nanos: parse_time(resource["updated"].as_str()),
        version: number("generation")?.to_string(),
        checksum: resource["crc32c"].as_str().and_then(|text| Crc::Castagnoli.decode(text)),
        gzip: resource["contentEncoding"] == "gzip",
    })
}
