//! What each operation must answer in each situation. After a success the folder must show the
//! effect, and after a refusal it must be as it was.

use tenon_abi::{Code, Result, Status, bail, status};

use super::scene::{Scene, read_all, same, same_bytes};

/// A set of acceptable answers.
type Answers = u32;

const OK: Answers = 1 << Code::Ok as u8;
const NF: Answers = 1 << Code::NotFound as u8;
const FP: Answers = 1 << Code::FailedPrecondition as u8;
const AE: Answers = 1 << Code::AlreadyExists as u8;

const OLD: &[u8] = b"what was there before";
const NEW: &[u8] = b"new";
/// A file that is always there, as the other end of a copy and as a bystander. Its name starts
/// with the name of what is acted on.
const OTHER: (&str, &[u8]) = ("it-not", b"the other file");

pub(super) struct Situation {
    pub name: &'static str,
    /// What to make first.
    setup: Option<(&'static str, &'static [u8])>,
    path: &'static str,
}

pub(super) const SITUATIONS: [Situation; 6] = [
    Situation { name: "an absent path", setup: None, path: "it" },
    Situation { name: "a path with no parent", setup: None, path: "it/deeper" },
    Situation { name: "a file", setup: Some(("it", OLD)), path: "it" },
    Situation { name: "an empty directory", setup: Some(("it/", b"")), path: "it" },
    Situation { name: "a full directory", setup: Some(("it/child", OLD)), path: "it" },
    Situation { name: "a path under a file", setup: Some(("it", OLD)), path: "it/deeper" },
];

pub(super) struct Operation {
    pub name: &'static str,
    /// Acts on a path, and if that succeeds checks the result and updates the model.
    run: fn(&mut Scene, &str) -> Result<()>,
    /// The answers in each situation, where directories are real and where they are prefixes.
    hierarchical: [Answers; 6],
    flat: [Answers; 6],
}

const fn row(
    name: &'static str,
    run: fn(&mut Scene, &str) -> Result<()>,
    hierarchical: [Answers; 6],
    flat: [Answers; 6],
) -> Operation {
    Operation { name, run, hierarchical, flat }
}

/// The answers of an operation that needs a file, and of one that makes a file.
const SOURCE: [Answers; 6] = [NF, NF, OK, FP, FP, FP];
const FLAT_SOURCE: [Answers; 6] = [NF, NF, OK, FP | NF, FP | NF, FP | NF];
const TARGET: [Answers; 6] = [OK, NF, OK, FP, FP, FP];
const FLAT_TARGET: [Answers; 6] = [OK, OK, OK, FP | OK, FP | OK, FP | OK];

#[rustfmt::skip]
pub(super) const OPERATIONS: &[Operation] = &[
    row("create", create, TARGET, FLAT_TARGET),
    row("append", append, TARGET, FLAT_TARGET),
    row("open", open, SOURCE, FLAT_SOURCE),
    row("map", map, SOURCE, FLAT_SOURCE),
    row("delete_file", delete_file, SOURCE, FLAT_SOURCE),
    row("copy from", copy_from, SOURCE, FLAT_SOURCE),
    row("copy to", copy_to, TARGET, FLAT_TARGET),
    row("rename to", rename_to, TARGET, FLAT_TARGET),
    // TensorFlow's suite forbids renaming a directory, but its own filesystems do it.
    row("rename from", rename_from, [NF, NF, OK, FP | OK, FP | OK, FP], [NF, NF, OK, FP | NF | OK, FP | NF | OK, FP | NF]),
    row("stat", stat, [NF, NF, OK, OK, OK, FP], [NF, NF, OK, OK, OK, FP | NF]),
    row("list", list, [NF, NF, FP, OK, OK, FP], [NF | OK, NF | OK, FP | OK, OK, OK, FP | NF | OK]),
    row("glob", glob, [OK; 6], [OK; 6]),
    row("create_dir", create_dir, [OK, NF, AE, AE, AE, FP], [OK, OK, AE | OK, AE, AE, FP | OK]),
    row("create_dir_all", create_dir_all, [OK, OK, FP, OK, OK, FP], [OK, OK, FP | OK, OK, OK, FP | OK]),
    row("delete_dir", delete_dir, [NF, NF, FP, OK, FP, FP], [NF | OK, NF | OK, FP | OK, OK, FP, FP | NF | OK]),
    row("delete_tree", delete_tree, [NF, NF, OK, OK, OK, FP], [NF, NF, OK | FP, OK, OK, FP | NF]),
];

impl Operation {
    pub(super) fn check(&self, scene: &mut Scene, column: usize) -> Result<()> {
        let Situation { setup, path, .. } = SITUATIONS[column];
        for (path, bytes) in [Some(OTHER), setup].into_iter().flatten() {
            scene.add(path, bytes)?;
        }
        let accepted = if scene.is_flat { self.flat } else { self.hierarchical }[column];
        let outcome = (self.run)(scene, path);
        let code = outcome.as_ref().map_or_else(Status::code, |()| Code::Ok);
        let accepts = |code: &Code| accepted & 1 << *code as u8 != 0;
        if accepts(&code) {
            return Ok(());
        }
        let codes = [Code::Ok, Code::NotFound, Code::FailedPrecondition, Code::AlreadyExists];
        let wanted: Vec<_> =
            codes.into_iter().filter(accepts).map(|code| format!("{code:?}")).collect();
        let wanted = wanted.join(" or ");
        match outcome {
            Ok(()) => bail!(Internal, "it succeeded, but should be {wanted}"),
            Err(error) if [Code::Unimplemented, Code::Internal].contains(&code) => Err(error),
            Err(error) => bail!(Internal, "it gave {code:?} ({error}), but should be {wanted}"),
        }
    }
}

fn create(scene: &mut Scene, path: &str) -> Result<()> {
    scene.files.write(&scene.uri(path), NEW)?;
    scene.expect(path, NEW);
    Ok(())
}

fn append(scene: &mut Scene, path: &str) -> Result<()> {
    let mut writer = scene.files.append(&scene.uri(path))?;
    writer.write(NEW)?;
    writer.commit()?;
    scene.expect(path, &[&scene.content(path).unwrap_or_default(), NEW].concat());
    Ok(())
}

fn open(scene: &mut Scene, path: &str) -> Result<()> {
    let reader = scene.files.open(&scene.uri(path))?;
    let late = |error| status!(Internal, "it opened, and only a read failed: {error}");
    let bytes = read_all(&*reader).map_err(late)?;
    scene.content(path).map_or(Ok(()), |content| same_bytes("what was read", &bytes, &content))
}

fn map(scene: &mut Scene, path: &str) -> Result<()> {
    let mapped = scene.files.map(&scene.uri(path))?;
    scene
        .content(path)
        .map_or(Ok(()), |content| same_bytes("the mapping", mapped.bytes(), &content))
}

fn stat(scene: &mut Scene, path: &str) -> Result<()> {
    let stat = scene.files.stat(&scene.uri(path))?;
    same("is_dir is", stat.is_dir, scene.content(&format!("{path}/")).is_some())?;
    scene
        .content(path)
        .map_or(Ok(()), |content| same("the size is", stat.size, content.len() as u64))
}

fn list(scene: &mut Scene, path: &str) -> Result<()> {
    let children = scene.files.list(&scene.uri(path))?;
    let expected = scene.content(&format!("{path}/child")).map(|_| "child");
    same(
        "the children are",
        children.iter().map(|child| child.name()).collect(),
        Vec::from_iter(expected),
    )
}

fn glob(scene: &mut Scene, path: &str) -> Result<()> {
    let exists = scene.content(path).or(scene.content(&format!("{path}/"))).is_some();
    let expected = Vec::from_iter(exists.then(|| scene.uri(path)));
    same("a pattern with no wildcard matches", scene.files.glob(&scene.uri(path))?, expected)
}

fn create_dir(scene: &mut Scene, path: &str) -> Result<()> {
    scene.files.create_dir(&scene.uri(path)).map(|()| scene.expect(&format!("{path}/"), b""))
}

fn create_dir_all(scene: &mut Scene, path: &str) -> Result<()> {
    scene.files.create_dir_all(&scene.uri(path)).map(|()| scene.expect(&format!("{path}/"), b""))
}

fn delete_file(scene: &mut Scene, path: &str) -> Result<()> {
    scene.files.delete_file(&scene.uri(path)).map(|()| _ = scene.expect_gone(path))
}

fn delete_dir(scene: &mut Scene, path: &str) -> Result<()> {
    scene.files.delete_dir(&scene.uri(path))?;
    if scene.content(path).is_none() {
        scene.expect_gone(path);
    }
    Ok(())
}

fn delete_tree(scene: &mut Scene, path: &str) -> Result<()> {
    scene.files.delete_tree(&scene.uri(path)).map(|()| _ = scene.expect_gone(path))
}

fn copy_from(scene: &mut Scene, path: &str) -> Result<()> {
    copy(scene, path, "result")
}

fn copy_to(scene: &mut Scene, path: &str) -> Result<()> {
    copy(scene, OTHER.0, path)
}

fn rename_from(scene: &mut Scene, path: &str) -> Result<()> {
    rename(scene, path, "result")
}

fn rename_to(scene: &mut Scene, path: &str) -> Result<()> {
    rename(scene, OTHER.0, path)
}

pub(super) fn copy(scene: &mut Scene, from: &str, to: &str) -> Result<()> {
    scene.files.copy(&scene.uri(from), &scene.uri(to))?;
    scene.expect(to, &scene.content(from).unwrap_or_default());
    Ok(())
}

pub(super) fn rename(scene: &mut Scene, from: &str, to: &str) -> Result<()> {
    scene.files.rename(&scene.uri(from), &scene.uri(to))?;
    for (rest, bytes) in scene.expect_gone(from) {
        scene.expect(&format!("{to}{rest}"), &bytes);
    }
    Ok(())
}
