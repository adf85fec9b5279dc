//! The registry of schemes, what it derives, and what it lets a model touch.

mod confined;

use tenon_abi::{Code, Entry, FileSystem, Reader, Result, Stat, Writer};
use tenon_conformance::{Report, check_filesystem};
use tenon_local::Local;
use tenon_runtime::{Files, uri};

fn local_and_ram() -> Files {
    let files = Files::default();
    files.mount("file", "local", Local).unwrap();
    files.mount("ram", "ram", tenon_ram::filesystem()).unwrap();
    files
}

/// A filesystem with nothing that the host can derive.
struct Bare<F>(F);

macro_rules! forward {
    ($($method:ident -> $result:ty),*) => {$(
        fn $method(&self, uri: &str) -> Result<$result> {
            self.0.$method(uri)
        }
    )*};
}

impl<F: FileSystem> FileSystem for Bare<F> {
    forward!(open -> Box<dyn Reader>, stat -> Stat, list -> Vec<Entry>, is_flat -> bool);
    forward!(create -> Box<dyn Writer>, append -> Box<dyn Writer>, canonicalize -> String);
    forward!(create_dir -> (), delete_file -> (), delete_dir -> ());
}

#[test]
fn derived_operations_pass_the_conformance_suite() {
    let (files, folder) = (Files::default(), tempfile::tempdir().unwrap());
    files.mount("file", "bare", Bare(Local)).unwrap();
    files.mount("ram", "bare", Bare(tenon_ram::filesystem())).unwrap();
    for root in [folder.path().to_str().unwrap(), "ram://"] {
        let mut report = Report::default();
        check_filesystem(&files, root, &mut report);
        report.assert_passed();
        assert_eq!(
            (report.not_supported(), files.list(root).unwrap()),
            (0, Vec::new()),
            "{report}"
        );
    }
}

#[test]
fn a_scheme_must_be_valid_and_free() {
    let files = local_and_ram();
    for scheme in ["", "c", "1a", "a_b", "a b", "é1", &"a".repeat(33)] {
        assert_eq!(
            files.mount(scheme, "mine", Local).unwrap_err().code(),
            Code::InvalidArgument,
            "{scheme}"
        );
    }
    let taken = files.mount("FILE", "mine", Local).unwrap_err();
    assert_eq!(taken.code(), Code::AlreadyExists);
    assert!(taken.message().contains("mine") && taken.message().contains("local"), "{taken}");

    files.mount("Git+ssh-2.x", "mine", tenon_ram::filesystem()).unwrap();
    (&files as &dyn FileSystem).write("git+SSH-2.x://file", b"reached").unwrap();
    assert_eq!(files.map("git+ssh-2.x://file").unwrap().bytes(), b"reached");
}

#[test]
fn an_unknown_scheme_names_the_known_ones_and_our_plugin() {
    let message = |uri| local_and_ram().stat(uri).unwrap_err().to_string();
    assert_eq!(message("a_b://x"), "no filesystem for a_b:// (known schemes: file, ram)");
    assert!(message("S3://bucket/key").ends_with("`tenon plugin install libtenon_s3.so`"));
}

#[test]
fn files_move_between_schemes_and_a_failure_keeps_the_source() {
    let (files, folder): (&dyn FileSystem, _) = (&local_and_ram(), tempfile::tempdir().unwrap());
    let (bytes, on_disk) =
        (b"0123456".repeat(400_000), format!("{}/file", folder.path().display()));
    files.write("ram://file", &bytes).unwrap();
    assert_eq!(
        files.rename("ram://file", &format!("{on_disk}/under")).unwrap_err().code(),
        Code::NotFound
    );
    files.rename("ram://file", &on_disk).unwrap();
    assert!(std::fs::read(on_disk).unwrap() == bytes);
    assert_eq!(files.stat("ram://file").unwrap_err().code(), Code::NotFound);
}

#[test]
fn patterns_match_as_in_tensorflow() {
    let files: &dyn FileSystem = &local_and_ram();
    let many = "a".repeat(200);
    for name in ["-", "]", "é", ".hidden", "d/x", &many] {
        files.write(&format!("ram://{name}"), b"").unwrap();
    }
    let cases: [(&str, &[&str]); 8] = [
        ("?", &["-", "]", "d", "é"]),
        ("[]x-]", &["-", "]"]),
        ("[\\]]", &["]"]),
        ("[!-z]", &["]", "d", "é"]),
        ("*den", &[".hidden"]),
        ("*/", &["d/"]),
        ("d?x", &[]),
        ("*a*a*a*a*a*a*a*a*a*a*a*a*b", &[]),
    ];
    for (pattern, names) in cases {
        let expected: Vec<_> = names.iter().map(|name| format!("ram://{name}")).collect();
        assert_eq!(files.glob(&format!("ram://{pattern}")).unwrap(), expected, "{pattern}");
    }
    for open in ["ram://[a", "ram://[]", "ram://[a-", "ram://a\\"] {
        assert_eq!(files.glob(open).unwrap_err().code(), Code::InvalidArgument, "{open}");
    }
}

#[test]
fn a_uri_has_a_parent_unless_it_is_a_root_or_a_bucket() {
    let cases = [
        ("a", Some((".", "a"))),
        ("/a/", Some(("/", "a"))),
        ("a/gs://b", Some(("a/gs:/", "b"))),
        ("file:///a", Some(("file:///", "a"))),
        ("gs://bucket/a/b", Some(("gs://bucket/a", "b"))),
        ("gs://bucket/", None),
        ("/", None),
        (".", None),
    ];
    for (uri, expected) in cases {
        assert_eq!(uri::parent_and_name(uri), expected, "{uri}");
    }
}
