//! A workload on AWS proves who it is with a signed request, which Google then sends to Amazon.

use serde_json::{Value, json};
use tenon_abi::Result;
use tenon_object_store::net::aws::{Keys, Unsigned};
use tenon_object_store::net::{Client, Env, Request, escape};

use super::field;

/// `source` names the addresses of the instance's metadata service; the environment comes first.
pub(super) fn subject_token(
    client: &Client,
    env: &Env,
    source: &Value,
    audience: &str,
) -> Result<String> {
    let region = env.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).map(str::to_owned);
    let keys = Keys::from_settings(|name| env.get(name))?;
    let fetch = |request: Request| {
        let body = client.retry(|| client.send(request.clone().probing())?.accept()?.document());
        body.map(|body| String::from_utf8_lossy(&body).trim().to_owned())
    };
    let session =
        source["imdsv2_session_token_url"].as_str().filter(|_| region.is_none() || keys.is_none());
    let session = session.map(|url| {
        fetch(Request::new("PUT", url).header("x-aws-ec2-metadata-token-ttl-seconds", "60"))
    });
    let session = session.transpose()?;
    let ask = |url: &str| {
        let with_token = |request: Request<'static>, token: &String| {
            request.header("x-aws-ec2-metadata-token", token).hiding(token)
        };
        fetch(session.iter().fold(Request::new("GET", url), with_token))
    };

    let region = match region {
        Some(region) => region,
        // The answer is a zone: a region and a letter.
        None => ask(field(source, "region_url")?)?.trim_end_matches(char::is_alphabetic).to_owned(),
    };
    let keys = match keys {
        Some(keys) => keys,
        None => {
            let roles = field(source, "url")?.trim_end_matches('/');
            let answer = ask(&format!("{roles}/{}", ask(roles)?))?;
            let answer = serde_json::from_str(&answer).unwrap_or(Value::Null);
            Keys::from_answer(|name| answer[name].as_str())?
        }
    };

    let url = &field(source, "regional_cred_verification_url")?.replace("{region}", &region);
    let headers = &[("x-goog-cloud-target-resource", audience)];
    let request =
        Unsigned { service: "sts", region: &region, method: "POST", url, headers, body: &[] };
    let headers: Vec<_> = keys
        .sign(&request)
        .into_iter()
        .map(|(key, value)| {
            let key = if key == "authorization" { "Authorization" } else { &key };
            json!({"key": key, "value": value})
        })
        .collect();
    Ok(escape(&json!({"url": url, "method": "POST", "headers": headers}).to_string()))
}
