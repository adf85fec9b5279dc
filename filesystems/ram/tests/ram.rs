//! Files in memory, through the host.

use tenon_abi::{Code, FileSystem};
use tenon_conformance::{Report, check_filesystem};
use tenon_object_store::CHUNK_SIZE;
use tenon_runtime::Files;

#[test]
fn passes_the_conformance_suite() {
    let files = Files::default();
    files.mount("ram", "ram", tenon_ram::filesystem()).unwrap();
    let mut report = Report::default();
    check_filesystem(&files, "ram://tenon-check/", &mut report);
    report.assert_passed();
    assert_eq!(report.not_supported(), 0, "{report}");
    assert_eq!(files.list("ram://").unwrap(), []);
}

#[test]
fn holds_files_of_one_chunk_and_more() {
    let ram: &dyn FileSystem = &tenon_ram::filesystem();
    let bytes = b"0123456".repeat(CHUNK_SIZE / 7 + 1);
    for len in [CHUNK_SIZE, CHUNK_SIZE + 1] {
        ram.write("ram://large", &bytes[..len]).unwrap();
        assert!(ram.map("ram://large").unwrap().bytes() == &bytes[..len]);
    }
}

#[test]
fn an_append_does_not_overwrite_another() {
    let ram: &dyn FileSystem = &tenon_ram::filesystem();
    ram.write("ram://log", b"a").unwrap();
    let [mut first, mut second] = [(); 2].map(|()| ram.append("ram://log").unwrap());
    first.write(b"b").and_then(|()| first.commit()).unwrap();
    second.write(b"c").unwrap();
    assert_eq!(second.commit().unwrap_err().code(), Code::Aborted);
    assert_eq!(ram.map("ram://log").unwrap().bytes(), b"ab");
}

#[test]
fn a_directory_cannot_move_into_itself() {
    let ram: &dyn FileSystem = &tenon_ram::filesystem();
    ram.write("ram://a/file", b"x").unwrap();
    assert_eq!(ram.rename("ram://a", "ram://a/b").unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(ram.map("ram://a/file").unwrap().bytes(), b"x");
}
