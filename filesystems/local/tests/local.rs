//! Local files: the shared suite, and what only a disk has.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;
use tenon_abi::FileSystem;
use tenon_conformance::{Report, check_filesystem};
use tenon_local::Local;
use tenon_runtime::Files;

const LOCAL: &dyn FileSystem = &Local;

fn path(folder: &TempDir, name: &str) -> String {
    format!("{}/{name}", folder.path().display())
}

#[test]
fn passes_the_conformance_suite_with_and_without_its_scheme() {
    let (files, folder) = (Files::default(), TempDir::new().unwrap());
    files.mount("file", "local", Local).unwrap();
    for scheme in ["", "file://"] {
        let mut report = Report::default();
        check_filesystem(&files, &format!("{scheme}{}", path(&folder, "root")), &mut report);
        report.assert_passed();
        assert_eq!(report.not_supported(), 0, "{report}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}

#[test]
fn a_write_keeps_the_mode_and_goes_through_a_link() {
    let folder = TempDir::new().unwrap();
    let [file, link] = ["file", "link"].map(|name| path(&folder, name));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("file", &link).unwrap();
    LOCAL.write(&link, b"new").unwrap();
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink());
    assert_eq!(fs::read(&file).unwrap(), b"new");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_killed_write_leaves_the_old_file() {
    let folder = TempDir::new().unwrap();
    let file = path(&folder, "file");
    fs::write(&file, "old").unwrap();
    let mut writer = LOCAL.create(&file).unwrap();
    writer.write(&[1; 100_000]).unwrap();
    std::mem::forget(writer);
    assert_eq!(fs::read(&file).unwrap(), b"old");
}

#[test]
fn deleting_a_link_spares_what_it_points_to() {
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(path(&folder, "kept/inner")).unwrap();
    for slash in ["", "/"] {
        symlink("kept", path(&folder, "link")).unwrap();
        LOCAL.delete_tree(&(path(&folder, "link") + slash)).unwrap();
        assert_eq!(LOCAL.list(&path(&folder, "")).unwrap().len(), 1);
        assert!(LOCAL.stat(&path(&folder, "kept/inner")).unwrap().is_dir);
    }
}

/// `/dev/shm` is a mount of its own.
#[cfg(target_os = "linux")]
#[test]
fn a_move_to_another_mount_keeps_modes_times_and_links() {
    let here = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let there = TempDir::new_in("/dev/shm").unwrap();
    let [old, new] = [&here, &there].map(|folder| path(folder, "tree"));
    fs::create_dir(&old).unwrap();
    fs::write(format!("{old}/script"), "run").unwrap();
    symlink("script", format!("{old}/link")).unwrap();
    for (name, mode) in [("", 0o710), ("script", 0o750)] {
        fs::set_permissions(format!("{old}/{name}"), Permissions::from_mode(mode)).unwrap();
    }
    let describe = |path: String| {
        let metadata = fs::metadata(path).unwrap();
        (metadata.permissions().mode(), metadata.modified().unwrap())
    };

    std::os::unix::net::UnixListener::bind(format!("{new}.socket")).unwrap();
    let refusal = LOCAL.rename(&format!("{new}.socket"), &path(&here, "socket")).unwrap_err();
    assert!(refusal.message().contains("is a pipe, a socket"), "{refusal}");

    let before = ["", "script"].map(|name| describe(format!("{old}/{name}")));
    LOCAL.rename(&old, &new).unwrap();
    assert_eq!(["", "script"].map(|name| describe(format!("{new}/{name}"))), before);
    assert_eq!(fs::read_link(format!("{new}/link")).unwrap().as_os_str(), "script");
    assert_eq!(fs::read_dir(&here).unwrap().count(), 0);

    LOCAL.rename(&format!("{new}/script"), &old).unwrap();
    assert_eq!((describe(old.clone()), fs::read(old).unwrap()), (before[1], b"run".into()));
    assert_eq!(fs::read_dir(new).unwrap().count(), 1);
}

#[test]
fn a_pipe_is_read_to_its_end() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"piped").unwrap();
    drop(writer);
    assert_eq!(LOCAL.map(&format!("/dev/fd/{}", reader.as_raw_fd())).unwrap().bytes(), b"piped");
}

#[cfg(target_os = "linux")]
#[test]
fn evicted_pages_leave_memory_and_stay_readable() {
    let folder = TempDir::new().unwrap();
    let (file, bytes) = (path(&folder, "weights"), vec![7; 4 << 20]);
    fs::write(&file, &bytes).unwrap();
    let resident_kib = || -> usize {
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = maps.lines().skip_while(|line| !line.ends_with(&file));
        let line = lines.find(|line| line.starts_with("Rss:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let mapped = LOCAL.map(&file).unwrap();
    assert!(mapped.bytes() == bytes);
    assert_eq!(resident_kib(), 4096);
    mapped.evict(0..bytes.len());
    assert_eq!(resident_kib(), 0);
    assert!(mapped.bytes() == bytes);
}
