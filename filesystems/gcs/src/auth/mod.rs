//! Application Default Credentials: where they are found, and the tokens that they give.

mod aws;
mod file;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::Value;
use tenon_abi::{Code, Result, Status};
use tenon_object_store::net::{Attempt, Client, Env, Expiring, Request, garbled};

use crate::json;
use file::CredentialFile;

const METADATA_HOST: &str = "169.254.169.254";
const TOKEN_PATH: &str = "computeMetadata/v1/instance/service-accounts/default/token";
/// How long to go without a token before asking again for a metadata server.
const ANONYMOUS_SPELL: Duration = Duration::from_secs(600);

/// An access token and how long it lasts.
type Grant = (String, Duration);

enum Source {
    Fixed(String),
    File(CredentialFile),
    Metadata(String),
    Anonymous,
}

/// Who makes the requests.
pub(crate) struct Credentials {
    source: Source,
    token: Expiring<Option<String>>,
    /// Once the metadata server has given a token, its silence is a fault and not an answer.
    has_served: OnceLock<()>,
}

impl Credentials {
    /// Looks in TensorFlow's order. An emulator gets only credentials that a variable names, never
    /// those that happen to be on the machine.
    pub(crate) fn find(env: &Env, emulated: bool) -> Result<Self> {
        let source = if let Some(token) = env.get("GOOGLE_AUTH_TOKEN_FOR_TESTING") {
            Source::Fixed(token.to_owned())
        } else if let Some(path) = credential_path(env, emulated) {
            Source::File(CredentialFile::read(path, env)?)
        } else {
            let host = env.get("GCE_METADATA_HOST").or((!emulated).then_some(METADATA_HOST));
            match host.filter(|_| !env.is_true("NO_GCE_CHECK")) {
                Some(host) => Source::Metadata(format!("http://{host}/{TOKEN_PATH}")),
                None => Source::Anonymous,
            }
        };
        Ok(Self { source, token: Expiring::default(), has_served: OnceLock::new() })
    }

    /// A current token, or none if there are no credentials.
    pub(crate) fn token(&self, client: &Client) -> Result<Option<String>> {
        self.token.get(|| {
            let grant = match &self.source {
                Source::Fixed(token) => Some((token.clone(), Duration::MAX)),
                Source::File(file) => Some(file.grant(client)?),
                Source::Metadata(url) => {
                    client.retry(|| match ask_metadata_server(client, url)? {
                        None if self.has_served.get().is_some() => {
                            Err(garbled("no token, though it did before"))
                        }
                        grant => Ok(grant.inspect(|_| _ = self.has_served.set(()))),
                    })?
                }
                Source::Anonymous => None,
            };
            Ok(grant.map_or((None, ANONYMOUS_SPELL), |(token, lifetime)| (Some(token), lifetime)))
        })
    }

    /// Drops a token that the service has refused.
    pub(crate) fn forget_token(&self) {
        self.token.forget();
    }

    /// The project that pays for the requests' quota, if the credentials name one.
    pub(crate) fn quota_project(&self) -> Option<&str> {
        match &self.source {
            Source::File(file) => file.quota_project(),
            _ => None,
        }
    }
}

fn credential_path(env: &Env, emulated: bool) -> Option<PathBuf> {
    if let Some(path) = env.get("GOOGLE_APPLICATION_CREDENTIALS") {
        return Some(path.into());
    }
    let folder = match (env.get("CLOUDSDK_CONFIG"), env.get("APPDATA")) {
        (Some(folder), _) => folder.into(),
        _ if emulated => return None,
        (None, Some(folder)) => PathBuf::from(folder).join("gcloud"),
        (None, None) => env.in_home(".config/gcloud")?,
    };
    Some(folder.join("application_default_credentials.json")).filter(|path| path.exists())
}

fn ask_metadata_server(client: &Client, url: &str) -> Attempt<Option<Grant>> {
    let request = Request::new("GET", url).header("metadata-flavor", "Google").probing();
    let Ok(response) = client.send(request) else { return Ok(None) };
    // Other clouds answer at the same address, and a machine may have no service account.
    let is_google = response.header("metadata-flavor") == Some("Google");
    match response.status() {
        200 if is_google => oauth_grant(&json::parse(response)?).map(Some),
        200 => Ok(json::parse(response).and_then(|answer| oauth_grant(&answer)).ok()),
        429 | 500.. if is_google => Err(response.failure()),
        _ => Ok(None),
    }
}

fn oauth_grant(answer: &Value) -> Attempt<Grant> {
    let lifetime = Duration::from_secs(json::number(answer, "expires_in").unwrap_or(3600));
    Ok((json::text(answer, "access_token")?.to_owned(), lifetime))
}

fn field<'a>(document: &'a Value, name: &str) -> Result<&'a str> {
    document[name].as_str().ok_or_else(|| unusable(format!("the field {name:?} is missing")))
}

fn unusable(message: String) -> Status {
    Status::new(Code::Unauthenticated, message)
}
