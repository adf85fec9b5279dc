use tenon_abi::Code;
use tenon_mock_server::{Fault, Request, noise};
use tenon_object_store::CHUNK_SIZE;

use crate::connect;
use crate::fake::Fake;

fn is_upload(request: &Request) -> bool {
    request.path.starts_with("/upload/")
}

fn has_content(request: &Request) -> bool {
    !request.body.is_empty()
}

#[test]
fn a_large_upload_resumes_after_any_fault() {
    let (fake, bytes) = (Fake::start(), noise(1, CHUNK_SIZE + 12_345));
    let faults = [Fault::Status(503), Fault::LostAnswer, Fault::Status(429), Fault::LostAnswer];
    // The chunk is refused, kept in part with no answer, refused and kept; then the last is kept.
    fake.server.fail(has_content, &[&faults.map(Some)[..], &[Some(Fault::LostAnswer)]].concat());
    let files = connect(&fake.server, &[("GOOGLE_AUTH_TOKEN_FOR_TESTING", "token")]);
    files.write("gs://bkt/key", &bytes).unwrap();
    assert!(*fake.get("key") == bytes);
    let log = fake.server.take_log();
    assert_eq!(log.iter().filter(|request| request.method == "POST").count(), 1);
    assert!(
        log.iter()
            .all(|request| (request.method == "PUT") == request.header("authorization").is_none())
    );
}

#[test]
fn a_damaged_upload_leaves_the_old_object_and_a_copy_starts_again() {
    let (fake, bytes) = (Fake::start(), noise(2, CHUNK_SIZE + 1));
    fake.put("key", b"old");
    let files = connect(&fake.server, &[]);
    fake.server.fail(has_content, &[Some(Fault::Corrupt)]);
    let error = files.write("gs://bkt/key", &bytes).unwrap_err();
    assert_eq!((error.code(), &fake.get("key")[..]), (Code::DataLoss, &b"old"[..]));
    assert!(!error.message().contains("secret"), "{error}");

    files.write("ram://source", &bytes).unwrap();
    fake.server.fail(has_content, &[Some(Fault::Corrupt)]);
    files.copy("ram://source", "gs://bkt/key").unwrap();
    assert!(*fake.get("key") == bytes);
}

#[test]
fn a_damaged_small_upload_is_sent_again() {
    let (fake, bytes) = (Fake::start(), noise(3, 5000));
    fake.server.fail(is_upload, &[Some(Fault::Corrupt); 2]);
    connect(&fake.server, &[]).write("gs://bkt/key", &bytes).unwrap();
    assert_eq!(*fake.get("key"), bytes);
}

#[test]
fn a_dropped_or_failed_writer_cancels_its_upload() {
    let fake = Fake::start();
    fake.put("key", b"old");
    let mut writer = connect(&fake.server, &[]).create("gs://bkt/key").unwrap();
    fake.server.fail(has_content, &[None, Some(Fault::Status(403))]);
    assert_eq!(writer.write(&noise(4, CHUNK_SIZE + 1)).unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(writer.commit().unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(fake.open_sessions(), 1);
    drop(writer);
    assert_eq!((fake.open_sessions(), &fake.get("key")[..]), (0, &b"old"[..]));
}

#[test]
fn an_append_happens_once_and_never_undoes_another_write() {
    let fake = Fake::start();
    fake.put("log", b"a");
    let files = connect(&fake.server, &[]);
    let [mut first, mut second] = [(); 2].map(|()| files.append("gs://bkt/log").unwrap());
    fake.server.fail(is_upload, &[Some(Fault::LostAnswer)]);
    first.write(b"b").and_then(|()| first.commit()).unwrap();
    second.write(b"c").unwrap();
    assert_eq!(second.commit().unwrap_err().code(), Code::Aborted);
    assert_eq!(*fake.get("log"), b"ab");
}

#[test]
fn copies_and_renames_stay_on_the_server_and_survive_lost_answers() {
    let fake = Fake::start();
    for key in ["d/", "d/a", "d//b", "d/e/../c"] {
        fake.put(key, key.as_bytes());
    }
    let files = connect(&fake.server, &[]);
    fake.server
        .fail(|request| request.method != "GET", &[Some(Fault::LostAnswer), None].repeat(12));
    files.copy("gs://bkt/d/a", "gs://bkt/a").unwrap();
    files.rename("gs://bkt/d", "gs://bkt/moved").unwrap();
    assert_eq!(fake.keys(), ["a", "moved/", "moved//b", "moved/a", "moved/e/../c"]);
    assert_eq!(*fake.get("moved//b"), b"d//b");
    assert!(fake.server.take_log().iter().all(|request| request.path.starts_with("/storage/")));
}

#[test]
fn a_rename_spares_a_version_that_it_did_not_copy() {
    let fake = Fake::start();
    fake.put("from", b"old");
    let rival = fake.clone();
    fake.server.sabotage(move |request| {
        (request.method == "DELETE").then(|| rival.put("from", b"new")).and(None)
    });
    connect(&fake.server, &[]).rename("gs://bkt/from", "gs://bkt/to").unwrap();
    assert_eq!([&fake.get("from")[..], &fake.get("to")[..]], [b"new", b"old"]);
}
