use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use tempfile::TempDir;
use tenon_abi::{Code, FileSystem, Result};
use tenon_runtime::{Confined, Files};

/// A folder with a model and a secret beside it, and the same in `ram://`.
struct World {
    folder: TempDir,
    files: Arc<Files>,
}

impl World {
    fn new() -> Self {
        let world =
            Self { folder: TempDir::new().unwrap(), files: Arc::new(crate::local_and_ram()) };
        for name in ["model/assets/vocab", "model/assets-not/x", "model/notes", "private/secret"] {
            world.write(name);
            (&*world.files as &dyn FileSystem).write(&format!("ram://{name}"), b"").unwrap();
        }
        world
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path().display())
    }

    /// The path of `name`, whose folder now exists.
    fn place(&self, name: &str) -> String {
        fs::create_dir_all(self.folder.path().join(name).parent().unwrap()).unwrap();
        self.path(name)
    }

    fn write(&self, name: &str) {
        fs::write(self.place(name), name).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        symlink(target, self.place(name)).unwrap();
    }

    fn confined(&self, readable: &[&str], writable: &[&str]) -> Confined {
        let paths = |names: &[&str]| names.iter().map(|name| self.path(name)).collect();
        Confined::new(self.files.clone(), paths(readable), paths(writable))
    }

    fn model(&self, name: &str) -> Confined {
        self.confined(&[], &[]).with_model(&self.path(name))
    }
}

#[track_caller]
fn assert_denied<T>(outcome: Result<T>, flag: &str) {
    let error = outcome.err().expect("a refusal");
    assert!(error.code() == Code::PermissionDenied && error.message().contains(flag), "{error}");
}

#[track_caller]
fn assert_unreadable(files: &Confined, uri: &str) {
    let reads = [
        files.open(uri).map(drop),
        files.map(uri).map(drop),
        files.stat(uri).map(drop),
        files.list(uri).map(drop),
    ];
    for outcome in reads.into_iter().chain([files.glob(uri).map(drop)]) {
        assert_denied(outcome, "--allow-read");
    }
}

#[test]
fn a_model_reads_its_assets_and_nothing_else() {
    let world = World::new();
    let files = world.model("model");
    let vocab = world.path("model/assets/vocab");
    for uri in [&vocab, &format!("FILE://{vocab}"), &world.path("private/../model//assets/./vocab")]
    {
        assert_eq!(files.map(uri).unwrap().bytes(), b"model/assets/vocab");
    }
    assert_eq!(files.glob(&world.path("model/assets/*")).unwrap(), [vocab]);
    assert_eq!(files.stat(&world.path("model/variables/x")).unwrap_err().code(), Code::NotFound);
    let outside = [
        "private/secret",
        "private/absent",
        "private/*",
        "model/notes",
        "model/assets-not/x",
        "model/assets/..",
        "model/assets/../../private/secret",
        "model/assets/absent/../../notes",
    ];
    for name in outside {
        assert_unreadable(&files, &world.path(name));
        assert_unreadable(&files, &format!("file://{}", world.path(name)));
    }
    assert_unreadable(&files, "ram://private/secret");
    assert_unreadable(&files, &format!("ram://{}", world.path("model/assets/vocab")));
    assert_denied(files.map(""), "--allow-read");
}

#[test]
fn a_remote_model_cannot_climb_in_any_spelling() {
    let files = World::new().confined(&[], &[]).with_model("RAM://model");
    files.map("ram://model/assets/vocab").unwrap();
    for climb in ["..", "%2E%2e", ".%252e", "a%2f..", "..;x", "a%5c.."] {
        assert_unreadable(&files, &format!("ram://model/assets/{climb}/notes"));
    }
}

#[test]
fn links_in_a_model_lead_nowhere_else_unless_that_is_allowed() {
    let world = World::new();
    world.link("model/assets/alias", "vocab");
    world.link("model/assets/leak", "../../private/secret");
    world.link("model/variables", "../private");
    world.link("latest", "model");
    let files = world.model("latest");
    files.map(&world.path("latest/assets/alias")).unwrap();
    for name in ["latest/assets/leak", "latest/variables/secret"] {
        assert_unreadable(&files, &world.path(name));
        world.confined(&["private"], &[]).map(&world.path(name)).unwrap();
    }
}

#[test]
fn a_hugging_face_cache_loads_but_cannot_be_faked() {
    let world = World::new();
    let model = "models--a--b/snapshots/rev/saved";
    world.write("models--a--b/blobs/hash");
    world.link(&format!("{model}/variables/index"), "../../../../blobs/hash");
    assert!(world.model(model).map(&world.path(&format!("{model}/variables/index"))).is_ok());
    assert_unreadable(&world.model(model), &world.path("models--a--b/blobs/hash"));

    world.link("fake/blobs", "../private");
    world.link("fake/snapshots/rev/assets/leak", "../../../blobs/secret");
    world.link("fake/snapshots/rev/assets/other", &world.path("models--a--b/blobs/hash"));
    for name in ["fake/snapshots/rev/assets/leak", "fake/snapshots/rev/assets/other"] {
        assert_unreadable(&world.model("fake/snapshots/rev"), &world.path(name));
    }
}

#[test]
fn a_model_writes_nothing_even_in_its_own_folder() {
    let world = World::new();
    let files = world.model("model");
    let [old, new] = ["model/assets/vocab", "model/assets/new"].map(|name| world.path(name));
    let writes = [
        files.create(&new).map(drop),
        files.append(&old).map(drop),
        files.create_dir(&new),
        files.create_dir_all(&new),
        files.delete_file(&old),
        files.delete_dir(&old),
        files.delete_tree(&old),
        files.copy(&old, &new),
        files.rename(&old, &new),
    ];
    writes.into_iter().for_each(|outcome| assert_denied(outcome, "--allow-write"));
}

#[test]
fn writing_stays_in_what_is_allowed() {
    let world = World::new();
    world.link("out/door", "../private");
    world.link("out/dangling", "../private/made");
    world.link("private/back", "../out");
    let files: &dyn FileSystem = &world.confined(&[], &["out", "new/folder/one"]);
    files.create_dir_all(&world.path("new/folder")).unwrap();
    for name in ["out/result", "new/folder/one", "out/dangling"] {
        files.write(&world.path(name), b"x").unwrap();
        assert_eq!(files.map(&world.path(name)).unwrap().bytes(), b"x");
    }
    for name in
        ["out/door/secret", "out/door/made", "out/../private/made", "outer", "new/folder/two"]
    {
        assert_denied(files.create(&world.path(name)), "--allow-write");
    }
    assert_denied(files.delete_file(&world.path("private/back")), "--allow-write");
    assert_denied(
        files.copy(&world.path("private/secret"), &world.path("out/copy")),
        "--allow-read",
    );
    assert!(!fs::exists(world.path("private/made")).unwrap());
}
