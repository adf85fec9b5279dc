//! `s3://` against a fake.

mod credentials;
mod fake;

use tenon_abi::{Code, FileSystem};
use tenon_conformance::{Report, check_filesystem};
use tenon_mock_server::{Fault, Reply, Server, noise};
use tenon_object_store::CHUNK_SIZE;
use tenon_runtime::Files;

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "hush")];

/// The host with `s3://` served by `server`, which also stands for the metadata service.
fn connect(server: &Server, variables: &[(&str, &str)]) -> Box<dyn FileSystem> {
    let url = server.url("");
    let base = [
        ("AWS_ENDPOINT_URL", &*url),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*url),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("TENON_FS_RETRY_SECS", "20"),
    ];
    let files = Files::default();
    files.mount("s3", "s3", tenon_s3::filesystem(&[&base, variables].concat())).unwrap();
    Box::new(files)
}

#[test]
fn passes_the_conformance_suite() {
    let mut report = Report::default();
    check_filesystem(&*connect(&fake::start(), &KEYS), "s3://bkt/root", &mut report);
    report.assert_passed();
    assert_eq!(report.not_supported(), 0, "{report}");
}

#[test]
fn a_large_object_survives_faults_both_ways() {
    let (server, bytes) = (fake::start(), noise(1, CHUNK_SIZE + 5));
    let files = connect(&server, &[]);
    // The first part is damaged, the second is refused, and the answer to the join is lost.
    let faults =
        [Some(Fault::Corrupt), None, Some(Fault::Status(503)), None, Some(Fault::LostAnswer)];
    server.fail(|request| !request.body.is_empty(), &faults);
    files.write("s3://bkt/key", &bytes).unwrap();
    server.fail(|request| request.method == "GET", &[Some(Fault::Corrupt), Some(Fault::Reset)]);
    assert!(files.map("s3://bkt/key").unwrap().bytes() == bytes);
}

#[test]
fn a_dropped_writer_aborts_its_upload() {
    let server = fake::start();
    let files = connect(&server, &[]);
    files.create("s3://bkt/key").unwrap().write(&noise(2, CHUNK_SIZE + 1)).unwrap();
    let last = server.take_log().pop().unwrap();
    assert_eq!((&*last.method, last.parameter("uploadId").as_deref()), ("DELETE", Some("a+b")));
    assert_eq!(files.stat("s3://bkt/key").unwrap_err().code(), Code::NotFound);
}

#[test]
fn an_object_replaced_mid_read_or_mid_append_is_an_error() {
    let files = connect(&fake::start(), &[]);
    files.write("s3://bkt/key", b"old").unwrap();
    let reader = files.open("s3://bkt/key").unwrap();
    files.write("s3://bkt/key", b"new").unwrap();
    assert_eq!(reader.read_at(0, &mut [0; 3]).unwrap_err().code(), Code::Aborted);
    let mut writer = files.append("s3://bkt/key").unwrap();
    files.write("s3://bkt/key", b"newer").unwrap();
    assert_eq!(writer.commit().unwrap_err().code(), Code::Aborted);
}

#[test]
fn an_object_over_five_gibibytes_is_copied_in_parts() {
    let server = Server::start(|request| match (&*request.method, &*request.path) {
        ("GET", _) if request.parameter("prefix").unwrap() == "from/" => {
            let object =
                format!("<Contents><Key>from/x</Key><Size>{}</Size></Contents>", 6u64 << 30);
            Reply::new(200, format!("<R><IsTruncated>false</IsTruncated>{object}</R>"))
        }
        ("HEAD", _) => Reply::new(404, ""),
        _ => Reply::new(
            200,
            "<R><IsTruncated>false</IsTruncated><UploadId>u</UploadId><ETag>e</ETag></R>",
        ),
    });
    connect(&server, &[]).rename("s3://bkt/from", "s3://bkt/to").unwrap();
    let log = server.take_log();
    let ranges: Vec<_> =
        log.iter().filter_map(|request| request.header("x-amz-copy-source-range")).collect();
    assert_eq!(ranges, ["bytes=0-5368709119", "bytes=5368709120-6442450943"]);
}

#[test]
fn refusals_have_their_own_statuses() {
    let cases = [
        (403, "AccessDenied", Code::PermissionDenied),
        (404, "NoSuchBucket", Code::NotFound),
        (503, "SlowDown", Code::ResourceExhausted),
        (200, "InternalError", Code::Unavailable),
    ];
    for (status, name, code) in cases {
        let server = Server::start(move |_| fake::error(status, name));
        let error =
            connect(&server, &[("TENON_FS_RETRY_SECS", "0")]).list("s3://bkt/d").unwrap_err();
        assert_eq!(error.code(), code);
        assert!(
            error.message().starts_with("s3://bkt/d: ") && error.message().contains(name),
            "{error}"
        );
    }
}
