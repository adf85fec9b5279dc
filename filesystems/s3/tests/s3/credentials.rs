use tempfile::TempDir;
use tenon_mock_server::{Reply, Request, Server};

use crate::{KEYS, connect};

const EMPTY_LISTING: &str = "<R><IsTruncated>false</IsTruncated></R>";

/// Stands for the bucket and for every service that hands out keys.
fn services() -> Server {
    let keys =
        |id| format!(r#"{{"AccessKeyId": "{id}", "SecretAccessKey": "s", "Token": "session"}}"#);
    Server::start(move |request| {
        let has_token = request.header("x-aws-ec2-metadata-token") == Some("imds");
        let body = match request.path.trim_start_matches("/latest/meta-data/iam") {
            "/bkt" => EMPTY_LISTING.into(),
            "/latest/api/token" if request.method == "PUT" => "imds".into(),
            "/security-credentials/" if has_token => "role\n".into(),
            "/security-credentials/role" if has_token => keys("instance"),
            "/container" if request.header("authorization") == Some("pass") => keys("container"),
            "/" if request.field("WebIdentityToken").as_deref() == Some("pass") => {
                "<R><AccessKeyId>web</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                 <SessionToken>session</SessionToken></R>"
                    .into()
            }
            _ => return Reply::new(404, ""),
        };
        Reply::new(200, body)
    })
}

/// The key and the region that `request` was signed with.
fn signer(request: &Request) -> Option<(&str, &str)> {
    let scope: Vec<_> =
        request.header("authorization")?.split_once("Credential=")?.1.split('/').collect();
    Some((scope[0], scope[2]))
}

fn write(folder: &TempDir, name: &str, text: &str) -> String {
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn keys_come_from_each_of_the_usual_places() {
    let (server, folder) = (services(), TempDir::new().unwrap());
    let token = write(&folder, "token", "pass\n");
    write(&folder, ".aws/config", "[profile work]\nregion = eu-west-3\n");
    write(
        &folder,
        ".aws/credentials",
        "[work]\naws_access_key_id = filed\naws_secret_access_key = s\n",
    );
    let (home, container) = (folder.path().to_str().unwrap(), server.url("/container"));
    let cases = [
        (vec![], None, None),
        (
            vec![KEYS[0], KEYS[1], ("AWS_SESSION_TOKEN", "own"), ("AWS_REGION", "auto")],
            Some(("id", "auto")),
            Some("own"),
        ),
        (vec![("HOME", home), ("AWS_PROFILE", "work")], Some(("filed", "eu-west-3")), None),
        (
            vec![("AWS_ROLE_ARN", "arn"), ("AWS_WEB_IDENTITY_TOKEN_FILE", &token)],
            Some(("web", "us-east-1")),
            Some("session"),
        ),
        (
            vec![
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container),
                ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token),
            ],
            Some(("container", "us-east-1")),
            Some("session"),
        ),
        (
            vec![("AWS_EC2_METADATA_DISABLED", "false")],
            Some(("instance", "us-east-1")),
            Some("session"),
        ),
    ];
    for (variables, expected, session) in cases {
        connect(&server, &variables).list("s3://bkt").unwrap();
        let request = server.take_log().pop().unwrap();
        assert_eq!((signer(&request), request.header("x-amz-security-token")), (expected, session));
    }
}

#[test]
fn a_set_up_that_cannot_work_is_named() {
    let (server, folder) = (services(), TempDir::new().unwrap());
    let config = write(&folder, "config", "[default]\nsso_session = work\n");
    let cases = [
        (KEYS[0], "AWS_SECRET_ACCESS_KEY"),
        (("AWS_PROFILE", "absent"), "AWS_PROFILE"),
        (("AWS_REGION", "elsewhere/"), "AWS_REGION"),
        (("AWS_CONFIG_FILE", &*config), "export-credentials"),
    ];
    for (variable, advice) in cases {
        let error = connect(&server, &[variable]).list("s3://bkt").unwrap_err();
        assert!(error.message().contains(advice), "{error}");
    }
}

#[test]
fn a_bucket_in_another_region_is_found_once() {
    let server = Server::start(|request| match signer(request) {
        Some((_, "eu-north-1")) => Reply::new(200, EMPTY_LISTING),
        _ => Reply::new(301, "").header("x-amz-bucket-region", "eu-north-1"),
    });
    let files = connect(&server, &KEYS);
    files.list("s3://bkt").and(files.list("s3://bkt")).unwrap();
    assert_eq!(server.take_log().len(), 3);
}

#[test]
fn a_signed_request_follows_no_redirect() {
    let elsewhere = services();
    let location = elsewhere.url("/bkt");
    let server = Server::start(move |_| Reply::new(307, "").header("location", &location));
    assert!(connect(&server, &KEYS).list("s3://bkt").unwrap_err().message().contains("redirects"));
    assert!(elsewhere.take_log().is_empty());
}
