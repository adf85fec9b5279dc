//! `http://` against servers with and without ranges.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tenon_abi::{Code, FileSystem};
use tenon_conformance::{Report, check_filesystem};
use tenon_mock_server::{Fault, Reply, Request, Server, noise};
use tenon_runtime::Files;

/// The ways in which servers send a file.
const MANNERS: [fn(&Request, &[u8]) -> Reply; 3] = [
    Reply::ranged,
    |_, bytes| Reply::new(200, bytes),
    |_, bytes| Reply::new(200, bytes).without_length(),
];

fn connect() -> Files {
    let files = Files::default();
    files.mount("http", "http", tenon_http::filesystem(&[("TENON_FS_RETRY_SECS", "5")])).unwrap();
    files
}

fn serve(bytes: Vec<u8>, manner: fn(&Request, &[u8]) -> Reply) -> Server {
    Server::start(move |request| match &*request.path {
        "/file" => manner(request, &bytes),
        _ => Reply::new(404, "<html>"),
    })
}

#[test]
fn passes_the_checks_that_need_no_writing_or_listing() {
    for manner in MANNERS {
        for len in [0, 50_000] {
            let mut report = Report::default();
            check_filesystem(&connect(), &serve(noise(1, len), manner).url("/file"), &mut report);
            assert_eq!((report.passed(), report.failed()), (4, 0), "{report}");
        }
    }
}

#[test]
fn faults_do_not_change_what_is_read() {
    let bytes = noise(2, 100_000);
    for manner in &MANNERS[..2] {
        let server = serve(bytes.clone(), *manner);
        server.fail(
            |_| true,
            &[
                Some(Fault::Status(503)),
                Some(Fault::LostAnswer),
                Some(Fault::Reset),
                Some(Fault::Reset),
            ],
        );
        assert!(connect().map(&server.url("/file")).unwrap().bytes() == bytes);
    }
}

#[test]
fn a_server_with_ranges_sends_only_the_block_that_is_read() {
    let server = serve(noise(3, 9 << 20), Reply::ranged);
    connect().open(&server.url("/file")).unwrap().read_at(8 << 20, &mut [0; 4]).unwrap();
    let ranges: Vec<_> =
        server.take_log().iter().map(|request| request.headers["range"].clone()).collect();
    assert_eq!(ranges, ["bytes=0-0", "bytes=8388608-9437183"]);
}

#[test]
fn a_server_without_ranges_is_asked_once() {
    let server = serve(noise(4, 1000), MANNERS[1]);
    let reader = connect().open(&server.url("/file")).unwrap();
    for offset in [900, 0] {
        assert_eq!(reader.read_at(offset, &mut [0; 100]).unwrap(), 100);
    }
    assert_eq!(server.take_log().len(), 1);
}

#[test]
fn a_file_replaced_mid_read_is_an_error() {
    let version = Arc::new(AtomicU64::new(0));
    let shared = version.clone();
    let server = Server::start(move |request| {
        let version = shared.load(Ordering::Relaxed);
        Reply::ranged(request, &noise(version, 100)).header("etag", format!("\"{version}\""))
    });
    let reader = connect().open(&server.url("/file")).unwrap();
    version.store(1, Ordering::Relaxed);
    assert_eq!(reader.read_at(0, &mut [0; 10]).unwrap_err().code(), Code::Aborted);
}

#[test]
fn the_cache_tells_files_apart_by_their_query() {
    let server = Server::start(|request| {
        Reply::ranged(request, request.query.as_bytes()).header("etag", "\"same\"")
    });
    let files = connect();
    for query in ["id=1", "id=2"] {
        let mut bytes = [0; 4];
        files.open(&server.url(&format!("/get?{query}"))).unwrap().read_at(0, &mut bytes).unwrap();
        assert_eq!(bytes, query.as_bytes());
    }
}

#[test]
fn an_address_is_escaped_as_a_browser_would() {
    let server =
        Server::start(|request| Reply::new(200, format!("{}?{}", request.path, request.query)));
    let sent = connect().map(&server.url("/a b+é%23\r\n?sig=x%2F#part")).unwrap();
    assert_eq!(sent.bytes(), b"/a%20b+%C3%A9%23%0D%0A?sig=x%2F");
}

#[test]
fn secrets_stay_out_of_messages_and_redirects() {
    let elsewhere = Server::start(|_| Reply::new(403, ""));
    let location = elsewhere.url("/file");
    let server = Server::start(move |_| Reply::new(302, "").header("location", &location));
    let error =
        connect().stat(&format!("http://me:hush@{}/file?token=hush", server.host)).unwrap_err();
    assert_eq!(error.code(), Code::PermissionDenied);
    assert_eq!(error.message(), server.url("/file?...: permission denied (HTTP 403)"));
    assert!(server.take_log()[0].header("authorization").is_some());
    assert!(elsewhere.take_log()[0].header("authorization").is_none());
}

#[test]
fn a_redirect_that_loops_is_an_error() {
    let server = Server::start(|_| Reply::new(302, "").header("location", "/again"));
    assert!(connect().stat(&server.url("/file")).unwrap_err().message().contains("redirects"));
}

#[test]
fn an_index_page_is_a_directory() {
    let server = Server::start(|request| match &*request.path {
        "/model" => Reply::new(301, "").header("location", "/model/"),
        _ => Reply::new(200, "<html>").header("content-type", "text/html; charset=utf-8"),
    });
    let (files, uri) = (connect(), server.url("/model"));
    assert!(files.stat(&uri).unwrap().is_dir);
    assert_eq!(files.map(&uri).err().unwrap().code(), Code::FailedPrecondition);
    assert_eq!(files.list(&uri).unwrap_err().code(), Code::Unimplemented);
}

#[test]
fn a_file_that_is_sent_compressed_is_unpacked() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(b"plain").unwrap();
    let server = serve(packer.finish().unwrap(), |request, bytes| {
        Reply::ranged(request, bytes).header("content-encoding", "gzip")
    });
    assert_eq!(connect().map(&server.url("/file")).unwrap().bytes(), b"plain");
}

#[test]
fn a_size_too_large_to_hold_is_refused() {
    let range = format!("bytes 0-0/{}", u64::MAX);
    let server = Server::start(move |_| Reply::new(206, "x").header("content-range", &range));
    assert_eq!(connect().map(&server.url("/file")).err().unwrap().code(), Code::ResourceExhausted);
}
