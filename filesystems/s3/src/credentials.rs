//! Where AWS keys come from, in the order of Amazon's own tools.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use tenon_abi::{Code, Result, Status};
use tenon_object_store::net::aws::Keys;
use tenon_object_store::net::{Attempt, Client, Env, Expiring, Request, Response, form};

use crate::profile::Profile;
use crate::xml;

/// How long to go without keys before asking again for a metadata server.
const ANONYMOUS_SPELL: Duration = Duration::from_secs(600);

/// Keys and how long they last.
type Grant = (Keys, Duration);

enum Source {
    Fixed(Keys),
    WebIdentity { service: String, role: String, session: String, token_file: String },
    Container { url: String, token: Option<String>, token_file: Option<String> },
    Instance(String),
    Anonymous,
}

/// Who makes the requests.
pub(crate) struct Credentials {
    source: Source,
    keys: Expiring<Option<Keys>>,
}

impl Credentials {
    pub(crate) fn find(env: &Env, profile: &Profile, region: &str) -> Result<Self> {
        let variable = |name: &str| env.get(name).map(str::to_owned);
        let source = if let Some(keys) = Keys::from_settings(|name| env.get(name))? {
            Source::Fixed(keys)
        } else if let (Some(role), Some(token_file)) =
            (variable("AWS_ROLE_ARN"), variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        {
            let service = env.first(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]);
            let service = service.map_or(format!("https://sts.{region}.amazonaws.com"), Into::into);
            let session = variable("AWS_ROLE_SESSION_NAME").unwrap_or("tenon".into());
            Source::WebIdentity { service, role, session, token_file }
        } else if let Some(keys) = profile_keys(profile)? {
            Source::Fixed(keys)
        } else if let Some(url) = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            .map(|path| format!("http://169.254.170.2{path}"))
            .or(variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
        {
            let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
            let token_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
            Source::Container { url, token, token_file }
        } else if env.is_true("AWS_EC2_METADATA_DISABLED") {
            Source::Anonymous
        } else {
            let url = env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT");
            Source::Instance(url.unwrap_or("http://169.254.169.254").trim_end_matches('/').into())
        };
        Ok(Self { source, keys: Expiring::default() })
    }

    /// Current keys, or none if there are no credentials.
    pub(crate) fn keys(&self, client: &Client) -> Result<Option<Keys>> {
        self.keys.get(|| match client.retry(|| self.source.grant(client)) {
            Ok(Some((keys, lifetime))) => Ok((Some(keys), lifetime)),
            Ok(None) => Ok((None, ANONYMOUS_SPELL)),
            Err(error) => Err(unusable(format!("cannot get AWS keys: {}", error.message()))),
        })
    }
}

impl Source {
    fn grant(&self, client: &Client) -> Attempt<Option<Grant>> {
        match self {
            Self::Fixed(keys) => Ok(Some((keys.clone(), Duration::MAX))),
            Self::WebIdentity { service, role, session, token_file } => {
                let token = read_token(token_file)?;
                let body = form(&[
                    ("Action", "AssumeRoleWithWebIdentity"),
                    ("Version", "2011-06-15"),
                    ("RoleArn", role),
                    ("RoleSessionName", session),
                    ("WebIdentityToken", &token),
                ]);
                let request = Request::new("POST", service)
                    .header("content-type", "application/x-www-form-urlencoded")
                    .hiding(&token)
                    .body(body.as_bytes());
                xml::parse(client.send(request)?, |root| {
                    temporary_keys(|name| xml::find(root, name))
                })
            }
            Self::Container { url, token, token_file } => {
                let mut request = Request::new("GET", url).probing();
                if let Some(token) =
                    token_file.as_deref().map(read_token).transpose()?.or(token.clone())
                {
                    request = request.hiding(&token).header("authorization", token);
                }
                json_keys(client.send(request)?)
            }
            Self::Instance(url) => instance_keys(client, url),
            Self::Anonymous => Ok(None),
        }
    }
}

fn profile_keys(profile: &Profile) -> Result<Option<Keys>> {
    let indirect = ["role_arn", "sso_session", "sso_start_url", "credential_process"];
    match indirect.into_iter().find(|key| profile.get(key).is_some()) {
        None => Keys::from_settings(|name| profile.get(&name.to_lowercase())),
        Some(key) => Err(unusable(format!(
            "the AWS profile uses {key}, which is not supported; \
             `aws configure export-credentials --format env` gives keys for it"
        ))),
    }
}

/// Asks an EC2 instance's metadata service, in its second version, for the keys of its role.
fn instance_keys(client: &Client, url: &str) -> Attempt<Option<Grant>> {
    let text = |request: Request| {
        let body = client.send(request.probing()).ok()?.accept().ok()?.document().ok()?;
        String::from_utf8(body).ok()
    };
    let request = Request::new("PUT", format!("{url}/latest/api/token"));
    let Some(token) = text(request.header("x-aws-ec2-metadata-token-ttl-seconds", "60")) else {
        return Ok(None);
    };
    let about = |role: &str| {
        let url = format!("{url}/latest/meta-data/iam/security-credentials/{role}");
        Request::new("GET", url).header("x-aws-ec2-metadata-token", &token).hiding(&token).probing()
    };
    match text(about("")) {
        Some(role) => json_keys(client.send(about(role.trim()))?),
        None => Ok(None),
    }
}

fn json_keys(response: Response) -> Attempt<Option<Grant>> {
    let answer = serde_json::from_slice(&response.accept()?.document()?).unwrap_or(Value::Null);
    temporary_keys(|name| answer[name].as_str())
}

fn temporary_keys<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Attempt<Option<Grant>> {
    let keys = Keys::from_answer(&field)?;
    let end = field("Expiration").and_then(|time| humantime::parse_rfc3339_weak(time).ok());
    let lifetime = end.and_then(|end| end.duration_since(SystemTime::now()).ok());
    Ok(Some((keys, lifetime.unwrap_or(ANONYMOUS_SPELL))))
}

fn read_token(path: &str) -> Result<String> {
    let token = std::fs::read_to_string(path);
    token.map(|token| token.trim().to_owned()).map_err(|error| unusable(format!("{path}: {error}")))
}

fn unusable(message: String) -> Status {
    Status::new(Code::Unauthenticated, message)
}
