//! `gs://` against a fake that is as strict as the JSON API's documentation.

mod credentials;
mod fake;
mod reading;
mod writing;

use tenon_abi::{Code, FileSystem};
use tenon_conformance::{Report, check_filesystem};
use tenon_mock_server::{Fault, Reply, Server};
use tenon_runtime::Files;

use fake::Fake;

/// The host with `gs://` served by `server`. Only `variables` configure it, and with an emulator
/// no metadata server is asked unless they name one.
fn connect(server: &Server, variables: &[(&str, &str)]) -> Box<dyn FileSystem> {
    let base = [("STORAGE_EMULATOR_HOST", &*server.host), ("TENON_FS_RETRY_SECS", "20")];
    let files = Files::default();
    files.mount("gs", "gcs", tenon_gcs::filesystem(&[&base, variables].concat())).unwrap();
    files.mount("ram", "ram", tenon_ram::filesystem()).unwrap();
    Box::new(files)
}

#[test]
fn passes_the_conformance_suite() {
    let fake = Fake::start();
    let mut report = Report::default();
    check_filesystem(&*connect(&fake.server, &[]), "gs://bkt/root", &mut report);
    report.assert_passed();
    assert_eq!(report.not_supported(), 0, "{report}");
    assert_eq!(fake.keys(), [""; 0]);
}

#[test]
fn a_directory_is_its_marker_or_its_children() {
    let fake = Fake::start();
    let files = connect(&fake.server, &[]);
    files.create_dir("gs://bkt/made").unwrap();
    assert_eq!(fake.keys(), ["made/"]);
    fake.put("both", b"file");
    fake.put("both/child", b"");
    assert!(files.stat("gs://bkt/both").unwrap().is_dir);
    assert_eq!(files.map("gs://bkt/both").unwrap().bytes(), b"file");
    assert_eq!(files.delete_dir("gs://bkt/both").unwrap_err().code(), Code::FailedPrecondition);
    files.delete_dir("gs://bkt/made/").unwrap();
    files.delete_dir("gs://bkt/made").unwrap();
    assert_eq!(fake.keys(), ["both", "both/child"]);
    assert!(files.stat("GS://bkt").unwrap().is_dir);
    assert_eq!(files.stat("gs://other").unwrap_err().code(), Code::NotFound);
    for bad in ["gs://", "gs:///key", "gs://b?x/key", "gs://../key"] {
        assert_eq!(files.stat(bad).unwrap_err().code(), Code::InvalidArgument, "{bad}");
    }
}

#[test]
fn a_glob_lists_only_the_prefixes_that_it_needs() {
    let fake = Fake::start();
    for key in ["logs/run1/a.npy", "logs/run2/b.npy", "logs/old/a.npy", "other/run1/a.npy"] {
        fake.put(key, b"");
    }
    let found = connect(&fake.server, &[]).glob("gs://bkt/logs/run*/a*").unwrap();
    assert_eq!(found, ["gs://bkt/logs/run1/a.npy"]);
    let log = fake.server.take_log();
    let mut prefixes: Vec<_> =
        log.iter().map(|request| request.parameter("prefix").unwrap()).collect();
    prefixes.dedup();
    assert_eq!(prefixes, ["logs/run", "logs/run1/a", "logs/run2/a"]);
}

#[test]
fn each_refusal_has_its_own_status_and_names_the_uri() {
    let cases = [
        (401, Code::Unauthenticated, false),
        (403, Code::PermissionDenied, false),
        (404, Code::NotFound, false),
        (400, Code::InvalidArgument, false),
        (408, Code::DeadlineExceeded, true),
        (429, Code::ResourceExhausted, true),
        (500, Code::Unavailable, true),
        (503, Code::Unavailable, true),
    ];
    for (status, code, is_retried) in cases {
        let fake = Fake::start();
        fake.put("key", b"x");
        fake.server.sabotage(move |_| Some(Fault::Status(status)));
        let error = connect(&fake.server, &[("TENON_FS_RETRY_SECS", "0")])
            .map("gs://bkt/key")
            .err()
            .unwrap();
        assert_eq!(error.code(), code, "{error}");
        assert!(error.message().starts_with("gs://bkt/key: "), "{error}");

        fake.server.fail(|_| true, &[Some(Fault::Status(status)); 2]);
        assert_eq!(connect(&fake.server, &[]).map("gs://bkt/key").is_ok(), is_retried, "{status}");
    }
}

#[test]
fn a_wait_longer_than_the_deadline_is_not_begun() {
    let server = Server::start(|_| Reply::new(429, "").header("retry-after", 3600));
    let error = connect(&server, &[]).map("gs://bkt/key").err().unwrap();
    assert_eq!((error.code(), server.take_log().len()), (Code::ResourceExhausted, 1));
}

#[test]
fn a_listing_that_never_ends_is_an_error() {
    let server = Server::start(|_| Reply::new(200, r#"{"nextPageToken": "again"}"#));
    assert_eq!(connect(&server, &[]).list("gs://bkt/").unwrap_err().code(), Code::Internal);
}

#[test]
fn a_bad_variable_is_named() {
    let files = connect(&Fake::start().server, &[("GCS_READ_CACHE_MAX_SIZE_MB", "lots")]);
    let error = files.stat("gs://bkt/key").unwrap_err();
    assert!(error.message().contains("GCS_READ_CACHE_MAX_SIZE_MB"), "{error}");
}
