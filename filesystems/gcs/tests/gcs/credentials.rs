use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_abi::{Code, Result};
use tenon_mock_server::{Fault, Reply, Request, Server, decode};

use crate::connect;
use crate::fake::Fake;

/// Made for these tests by `openssl genpkey -algorithm RSA | openssl pkcs8 -topk8 -nocrypt -outform DER`.
const KEY: &[u8] = include_bytes!("throwaway-key.der");

/// Stands for every service that hands out tokens: `token-0`, `token-1` and so on.
fn token_service(lifetime: u32) -> Server {
    let count = AtomicUsize::new(0);
    Server::start(move |request| match &*request.path {
        "/subject" => Reply::new(200, r#"{"id_token": "from-url"}"#),
        "/zone" => Reply::new(200, "eu-west-1b"),
        "/roles" | "/session" => Reply::new(200, "name"),
        "/roles/name" => {
            Reply::new(200, r#"{"AccessKeyId": "id", "SecretAccessKey": "s", "Token": "t"}"#)
        }
        "/impersonate" => Reply::new(200, r#"{"accessToken": "impersonated"}"#),
        _ => {
            let token = format!("token-{}", count.fetch_add(1, Ordering::Relaxed));
            Reply::new(200, json!({"access_token": token, "expires_in": lifetime}).to_string())
        }
    })
}

/// Reads an object, which takes two requests, and returns them.
fn read_with(variables: &[(&str, &str)]) -> Result<Vec<Request>> {
    let fake = Fake::start();
    fake.put("key", b"content");
    connect(&fake.server, variables).map("gs://bkt/key")?;
    Ok(fake.server.take_log())
}

fn read_with_file(content: &Value) -> Result<Vec<Request>> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("credentials.json");
    std::fs::write(&path, content.to_string()).unwrap();
    read_with(&[("GOOGLE_APPLICATION_CREDENTIALS", path.to_str().unwrap())])
}

fn bearers(log: &[Request]) -> Vec<&str> {
    let header = |request| Request::header(request, "authorization").unwrap_or("Bearer nobody");
    log.iter().map(|request| header(request).strip_prefix("Bearer ").unwrap()).collect()
}

fn user(service: &Server) -> Value {
    json!({
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "hush",
        "refresh_token": "1//re+fresh",
        "quota_project_id": "payer",
        "token_uri": service.url("/token"),
    })
}

#[test]
fn a_service_account_signs_its_request_for_a_token() {
    let service = token_service(3600);
    let label = "PRIVATE KEY";
    let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(KEY));
    let url = service.url("/token");
    let file = json!({"type": "service_account", "client_email": "a@example.com", "private_key": pem, "token_uri": url});
    assert_eq!(bearers(&read_with_file(&file).unwrap()), ["token-0"; 2]);

    let assertion = service.take_log()[0].field("assertion").unwrap();
    let (message, signature) = assertion.rsplit_once('.').unwrap();
    let decode = |part| URL_SAFE_NO_PAD.decode(part).unwrap();
    let key = RsaKeyPair::from_pkcs8(KEY).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public().as_ref());
    public.verify(message.as_bytes(), &decode(signature)).unwrap();
    let claims: Value =
        serde_json::from_slice(&decode(message.split_once('.').unwrap().1)).unwrap();
    assert_eq!((&claims["iss"], &claims["aud"]), (&json!("a@example.com"), &json!(url)));
}

#[test]
fn a_user_is_found_in_the_gcloud_folder() {
    let (service, folder) = (token_service(3600), TempDir::new().unwrap());
    let path = folder.path().join("application_default_credentials.json");
    std::fs::write(path, user(&service).to_string()).unwrap();
    let log = read_with(&[("CLOUDSDK_CONFIG", folder.path().to_str().unwrap())]).unwrap();
    assert_eq!(bearers(&log), ["token-0"; 2]);
    assert_eq!(log[0].header("x-goog-user-project"), Some("payer"));
    assert_eq!(service.take_log()[0].field("refresh_token").unwrap(), "1//re+fresh");
}

#[test]
fn a_federated_identity_comes_from_a_file_or_a_url_and_may_impersonate() {
    let (service, folder) = (token_service(3600), TempDir::new().unwrap());
    let subject = folder.path().join("subject");
    std::fs::write(&subject, "from-file\n").unwrap();
    let mut file = json!({
        "type": "external_account",
        "audience": "//iam.example/pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": service.url("/sts"),
        "credential_source": {"file": subject},
    });
    assert_eq!(bearers(&read_with_file(&file).unwrap()), ["token-0"; 2]);
    assert_eq!(service.take_log()[0].field("subject_token").unwrap(), "from-file");

    let format = json!({"type": "json", "subject_token_field_name": "id_token"});
    file["credential_source"] =
        json!({"url": service.url("/subject"), "headers": {"Metadata": "True"}, "format": format});
    file["service_account_impersonation_url"] = service.url("/impersonate").into();
    assert_eq!(bearers(&read_with_file(&file).unwrap()), ["impersonated"; 2]);
    let log = service.take_log();
    assert_eq!(log[0].header("metadata"), Some("True"));
    assert_eq!(log[1].field("subject_token").unwrap(), "from-url");
    assert_eq!(bearers(&log[2..]), ["token-1"]);
}

#[test]
fn a_workload_on_aws_presents_a_signed_request() {
    let service = token_service(3600);
    let file = json!({
        "type": "external_account",
        "audience": "//iam.example/pool",
        "subject_token_type": "urn:ietf:params:aws:token-type:aws4_request",
        "token_url": service.url("/sts"),
        "credential_source": {
            "environment_id": "aws1",
            "region_url": service.url("/zone"),
            "url": service.url("/roles"),
            "imdsv2_session_token_url": service.url("/session"),
            "regional_cred_verification_url": service.url("/{region}?Action=GetCallerIdentity"),
        },
    });
    assert_eq!(bearers(&read_with_file(&file).unwrap()), ["token-0"; 2]);
    let log = service.take_log();
    assert!(
        log[1..4].iter().all(|request| request.header("x-aws-ec2-metadata-token") == Some("name"))
    );
    let subject: Value =
        serde_json::from_str(&decode(&log[4].field("subject_token").unwrap())).unwrap();
    assert_eq!(subject["url"], service.url("/eu-west-1?Action=GetCallerIdentity"));
    let signed = "/eu-west-1/sts/aws4_request, \
                  SignedHeaders=host;x-amz-date;x-amz-security-token;x-goog-cloud-target-resource,";
    assert_eq!(subject["headers"][4]["key"], "Authorization");
    assert!(subject["headers"][4]["value"].as_str().unwrap().contains(signed), "{subject}");
}

#[test]
fn the_metadata_server_is_asked_again_when_its_token_expires() {
    let service = token_service(0);
    let host = ("GCE_METADATA_HOST", &*service.host);
    assert_eq!(bearers(&read_with(&[host]).unwrap()), ["token-0", "token-1"]);
    assert_eq!(service.take_log()[0].header("metadata-flavor"), Some("Google"));
    assert_eq!(bearers(&read_with(&[host, ("NO_GCE_CHECK", "true")]).unwrap()), ["nobody"; 2]);
}

#[test]
fn a_silent_or_foreign_metadata_server_is_asked_once_and_means_no_credentials() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let foreign = Server::start(|_| Reply::new(404, "<html>"));
    for host in [silent.local_addr().unwrap().to_string(), foreign.host.clone()] {
        assert_eq!(bearers(&read_with(&[("GCE_METADATA_HOST", &host)]).unwrap()), ["nobody"; 2]);
    }
    assert_eq!(foreign.take_log().len(), 1);
}

#[test]
fn a_revoked_token_is_replaced() {
    let (service, fake) = (token_service(3600), Fake::start());
    fake.put("key", b"content");
    fake.server.fail(|_| true, &[Some(Fault::Status(401))]);
    connect(&fake.server, &[("GCE_METADATA_HOST", &service.host)]).map("gs://bkt/key").unwrap();
    assert_eq!(bearers(&fake.server.take_log()), ["token-0", "token-1", "token-1"]);
}

#[test]
fn unusable_credentials_are_an_error_that_shows_no_secret() {
    let echo = r#"{"error": "invalid_grant", "error_description": "1//re+fresh is revoked"}"#;
    let cases = [
        (user(&Server::start(move |_| Reply::new(400, echo))), "*** is revoked"),
        (json!({"type": "service_account", "private_key": "junk"}), "not an RSA key"),
        (
            json!({"type": "external_account", "credential_source": {"executable": {}}}),
            "is supported",
        ),
        (json!({"type": "novel"}), "\"novel\""),
        (json!([]), "\"type\" is missing"),
    ];
    for (file, reason) in cases {
        let error = read_with_file(&file).unwrap_err();
        assert_eq!(error.code(), Code::Unauthenticated, "{error}");
        assert!(
            error.message().contains(reason) && error.message().contains("credentials.json"),
            "{error}"
        );
    }
}

#[test]
fn a_token_neither_follows_a_redirect_nor_shows_in_an_error() {
    let elsewhere = Server::start(|request| Reply::ranged(request, b"moved"));
    let location = elsewhere.url("/content");
    let server = Server::start(move |request| match &*request.path {
        "/storage/v1/b/bkt/o/key" => {
            Reply::new(200, r#"{"name": "key", "size": "5", "generation": "1"}"#)
        }
        "/download/storage/v1/b/bkt/o/key" => Reply::new(302, "").header("location", &location),
        _ => Reply::new(403, format!("{} is denied", request.header("authorization").unwrap())),
    });
    let files = connect(&server, &[("GOOGLE_AUTH_TOKEN_FOR_TESTING", "ya29.secret")]);
    assert_eq!(files.map("gs://bkt/key").unwrap().bytes(), b"moved");
    assert_eq!(bearers(&elsewhere.take_log()), ["nobody"]);
    let error = files.stat("gs://bkt/other").unwrap_err();
    assert!(error.message().ends_with("Bearer *** is denied)"), "{error}");
}
