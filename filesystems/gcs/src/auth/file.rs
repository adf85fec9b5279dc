//! Credential files: service accounts, users, workload identity federation and impersonation.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};
use tenon_abi::{Code, Result, Status};
use tenon_object_store::net::{Client, Env, Request, form};

use super::{Grant, aws, field, oauth_grant, unusable};
use crate::json;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct CredentialFile {
    path: PathBuf,
    content: Value,
    env: Env,
}

impl CredentialFile {
    pub(super) fn read(path: PathBuf, env: &Env) -> Result<Self> {
        let content = std::fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        match content {
            Ok(content) => Ok(Self { path, content, env: env.clone() }),
            Err(error) => {
                Err(unusable(format!("cannot read the credentials in {}: {error}", path.display())))
            }
        }
    }

    pub(super) fn quota_project(&self) -> Option<&str> {
        self.content["quota_project_id"].as_str()
    }

    pub(super) fn grant(&self, client: &Client) -> Result<Grant> {
        grant(client, &self.env, &self.content).map_err(|error| {
            // A token service's 400 or 404 must not read as a bad name or a missing object.
            let code = match error.code() {
                code @ (Code::Unavailable | Code::DeadlineExceeded | Code::ResourceExhausted) => {
                    code
                }
                _ => Code::Unauthenticated,
            };
            let path = self.path.display();
            Status::new(code, format!("cannot sign in with {path}: {}", error.message()))
        })
    }
}

fn grant(client: &Client, env: &Env, file: &Value) -> Result<Grant> {
    let token_url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
    let own = match field(file, "type")? {
        "service_account" => {
            let assertion = signed_assertion(file, token_url)?;
            let kind = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
            exchange(client, token_url, &[kind], &[("assertion", &assertion)])?
        }
        "authorized_user" => exchange(
            client,
            token_url,
            &[("grant_type", "refresh_token"), ("client_id", field(file, "client_id")?)],
            &[
                ("client_secret", field(file, "client_secret")?),
                ("refresh_token", field(file, "refresh_token")?),
            ],
        )?,
        "external_account" => federate(client, env, file)?,
        "impersonated_service_account" => grant(client, env, &file["source_credentials"])?,
        other => return Err(unusable(format!("credentials of type {other:?} are not supported"))),
    };
    match file["service_account_impersonation_url"].as_str() {
        Some(url) => impersonate(client, url, &own.0, &file["delegates"]),
        None => Ok(own),
    }
}

/// Posts an OAuth form and reads the token that comes back.
fn exchange(
    client: &Client,
    url: &str,
    plain: &[(&str, &str)],
    secret: &[(&str, &str)],
) -> Result<Grant> {
    let body = form(&[plain, secret].concat());
    client.retry(|| {
        let request = Request::new("POST", url)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body.as_bytes());
        let request = secret.iter().fold(request, |request, (_, value)| request.hiding(value));
        oauth_grant(&json::parse(client.send(request)?)?)
    })
}

/// A JSON Web Token in which a service account asks for access.
fn signed_assertion(file: &Value, audience: &str) -> Result<String> {
    let key = match PrivateKeyDer::from_pem_slice(field(file, "private_key")?.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        _ => None,
    };
    let bad_key = || unusable("\"private_key\" is not an RSA key in PEM form".into());
    let key = key.ok_or_else(bad_key)?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": file["private_key_id"]});
    let claims = json!({
        "iss": field(file, "client_email")?,
        "scope": SCOPE,
        "aud": audience,
        "iat": now,
        "exp": now + LIFETIME.as_secs(),
    });
    let message = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    let random = ring::rand::SystemRandom::new();
    key.sign(&RSA_PKCS1_SHA256, &random, message.as_bytes(), &mut signature)
        .map_err(|_| bad_key())?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

/// Trades another identity provider's token for Google's.
fn federate(client: &Client, env: &Env, file: &Value) -> Result<Grant> {
    let source = &file["credential_source"];
    let subject = match source["environment_id"].as_str() {
        Some("aws1") => aws::subject_token(client, env, source, field(file, "audience")?)?,
        _ => subject_token(client, source)?,
    };
    let options = file["workforce_pool_user_project"]
        .as_str()
        .map(|project| json!({"userProject": project}).to_string());
    let mut fields = vec![
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("scope", SCOPE),
        ("audience", field(file, "audience")?),
        ("subject_token_type", field(file, "subject_token_type")?),
    ];
    fields.extend(options.as_deref().map(|options| ("options", options)));
    exchange(client, field(file, "token_url")?, &fields, &[("subject_token", &subject)])
}

fn subject_token(client: &Client, source: &Value) -> Result<String> {
    let bytes = match (source["file"].as_str(), source["url"].as_str()) {
        (Some(path), _) => std::fs::read(path)
            .map_err(|error| unusable(format!("cannot read the token in {path}: {error}")))?,
        (None, Some(url)) if source["environment_id"].is_null() => client.retry(|| {
            let headers = source["headers"].as_object().into_iter().flatten();
            let request = headers.fold(Request::new("GET", url), |request, (name, value)| {
                let value = value.as_str().unwrap_or_default();
                request.header(name, value).hiding(value)
            });
            client.send(request)?.accept()?.document()
        })?,
        _ => {
            let message = "only a \"credential_source\" that is a file, a URL or AWS is supported";
            return Err(unusable(message.into()));
        }
    };
    if source["format"]["type"] != "json" {
        return Ok(String::from_utf8_lossy(&bytes).trim().to_owned());
    }
    let document = serde_json::from_slice(&bytes).unwrap_or(Value::Null);
    field(&document, field(&source["format"], "subject_token_field_name")?).map(str::to_owned)
}

fn impersonate(client: &Client, url: &str, token: &str, delegates: &Value) -> Result<Grant> {
    let lifetime = format!("{}s", LIFETIME.as_secs());
    let body = json!({"scope": [SCOPE], "lifetime": lifetime, "delegates": delegates}).to_string();
    client.retry(|| {
        let request = Request::new("POST", url).header("content-type", "application/json");
        let answer = json::parse(client.send(request.bearer(token).body(body.as_bytes()))?)?;
        Ok((json::text(&answer, "accessToken")?.to_owned(), LIFETIME))
    })
}
