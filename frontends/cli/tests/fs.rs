//! `tenon fs`, on a disk and against servers on loopback.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tenon_mock_server::{Reply, Server, decode, page_of};

/// A working directory, and a read-only bucket that a web server also serves.
struct Shell {
    folder: TempDir,
    server: Server,
}

impl Shell {
    /// Each file and each object holds its own name.
    fn new(files: &[&str], objects: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        for name in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, name).unwrap();
        }
        let keys: Vec<String> = objects.iter().map(|key| key.to_string()).collect();
        let server = Server::start(move |request| {
            let resource = |key: &str| json!({"name": key, "size": key.len(), "generation": 1});
            if let Some(prefix) = request.parameter("prefix") {
                let (names, next) =
                    page_of(keys.iter(), &prefix, true, request.parameter("pageToken"));
                let of_kind =
                    |wanted| names.iter().filter(move |name| name.1 == wanted).map(|name| name.0);
                let (items, prefixes) =
                    (Vec::from_iter(of_kind(false).map(resource)), Vec::from_iter(of_kind(true)));
                return Reply::new(
                    200,
                    json!({"items": items, "prefixes": prefixes, "nextPageToken": next})
                        .to_string(),
                );
            }
            match decode(request.path.rsplit('/').next().unwrap()) {
                key if !keys.contains(&key) => Reply::new(404, ""),
                key if request.header("range").is_some() => Reply::ranged(request, key.as_bytes()),
                key => Reply::new(200, resource(&key).to_string()),
            }
        });
        Self { folder, server }
    }

    #[track_caller]
    fn run(&self, line: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.env_clear().env("STORAGE_EMULATOR_HOST", &self.server.host);
        let output =
            command.current_dir(&self.folder).arg("fs").args(line.split(' ')).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(
            (output.status.code(), stderr.is_empty()),
            (Some(status), status == 0),
            "{line}: {stderr}"
        );
        stdout + &stderr
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.run(line, 0)
    }

    #[track_caller]
    fn refused(&self, line: &str, reason: &str) {
        let message = self.run(line, 1);
        assert!(message.contains(reason), "{line}: {message}");
    }
}

#[test]
fn lists_reads_and_describes() {
    let shell = Shell::new(&["b.txt", "a.txt", "d/e", "x[1]"], &[]);
    assert_eq!(shell.ok("ls"), "a.txt\nb.txt\nd/\nx[1]\n");
    assert_eq!(shell.ok("ls d a.txt ?"), "d/e\na.txt\nd/\n");
    assert!(shell.ok("ls -l d").trim_start().starts_with("3  20"));
    assert_eq!(shell.ok("cat *.txt x[1]"), "a.txtb.txtx[1]");
    assert!(shell.ok("stat d/e").starts_with("d/e\n  kind      file\n  size      3\n"));
    shell.refused("cat *.npy", "*.npy: nothing matches");
    shell.refused("cat d", "directory");
    shell.refused("ls s3://bucket", "libtenon_s3.so");
    shell.run("cp a.txt", 2);
}

#[test]
fn copies_by_the_rules_of_cp() {
    let shell = Shell::new(&["a", "d/a", "d/e/f"], &[]);
    shell.ok("mkdir -p d/empty/inner");
    shell.ok("cp -r d new");
    shell.ok("cp -r d new");
    assert_eq!(
        shell.ok("ls new/* new/empty"),
        "new/a\nnew/d/\nnew/e/\nnew/empty/\nnew/empty/inner/\n"
    );
    shell.ok("cp a d/e/* made/");
    shell.ok("cp -r d/e/. new");
    assert_eq!(shell.ok("cat made/* new/f new/d/e/f"), "ad/e/fd/e/fd/e/f");
    shell.refused("cp d other", "-r copies it");
    shell.refused("cp a d/a other", "not a directory");
    shell.refused("cp a d/a new", "two sources");
    shell.refused("cp -r d d/e", "into itself");
    symlink("..", shell.folder.path().join("d/e/loop")).unwrap();
    shell.refused("cp -r d other", "is a link");
    shell.refused("stat other", "other");
}

#[test]
fn a_move_never_destroys_what_it_moves() {
    let shell = Shell::new(&["real", "d/a"], &[]);
    symlink("real", shell.folder.path().join("link")).unwrap();
    shell.refused("mv link real", "would destroy");
    shell.refused("mv d new/../d/x", "does not exist");
    assert_eq!(shell.ok("cat real d/a"), "reald/a");
    let _socket =
        std::os::unix::net::UnixListener::bind(shell.folder.path().join("d/socket")).unwrap();
    shell.refused("cp -r d e", "a socket");
    shell.ok("mv d no/such/d");
    assert_eq!(shell.ok("cat no/such/d/a"), "d/a");
}

#[test]
fn moves_and_deletes() {
    let shell = Shell::new(&["a", "d/a", "e/a", "f/a"], &[]);
    shell.ok("mv a renamed");
    shell.ok("mv renamed d e");
    assert_eq!(shell.ok("cat e/renamed e/d/a"), "ad/a");
    shell.refused("mv e e/d", "e/d");
    shell.ok("mv f ram://f");
    shell.refused("mkdir e", "exists");
    shell.refused("rm e", "-r deletes it");
    shell.refused("rm -r .", "by its name");
    shell.refused("mv . ram://all", "by its name");
    assert_eq!(shell.ok("ls"), "e/\n");
    shell.ok("rm -r e*");
    assert_eq!(shell.ok("ls"), "");
}

#[test]
fn a_listed_name_never_leads_outside_the_target() {
    let objects =
        ["up/fine", "up/a/../../../out", "twins/a/b", "twins/a//b", "odd//rooted", "odd/a b#?"];
    let shell = Shell::new(&["in/kept"], &objects);
    shell.refused("cp -r gs://bkt/up in", "a name with ..");
    shell.refused("cp -r gs://bkt/twins in", "would both become a/b");
    shell.ok("cp -r gs://bkt/odd in");
    assert_eq!(
        shell.ok("ls * in/* in/odd/*"),
        "in/\nin/kept\nin/odd/\nin/odd/a b#?\nin/odd/rooted\n"
    );
    assert_eq!(shell.ok("cat in/odd/rooted"), "odd//rooted");
}

#[test]
fn a_download_is_named_without_its_query() {
    let shell = Shell::new(&[], &["file.bin"]);
    shell.ok(&format!("cp {} .", shell.server.url("/file.bin?signature=a/b*")));
    assert_eq!(shell.ok("ls"), "file.bin\n");
}
