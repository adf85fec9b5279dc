//! What writing must do, beyond giving the right status.

use tenon_abi::{Code, Result, bail};

use super::scene::{Scene, noise, read_all, same, same_bytes};
use super::table::{copy, rename};

type Check = fn(&mut Scene) -> Result<()>;

pub(super) const CHECKS: &[(&str, Check)] = &[
    ("an empty file can be written, read and mapped", empty_file),
    ("a file written in uneven pieces reads back whole", uneven_pieces),
    ("nothing changes until the commit", commit_publishes),
    ("a writer that is dropped leaves the old file", dropped_writer),
    ("a write after the commit changes nothing", write_after_commit),
    ("a replaced file is read anew", replaced_file),
    ("a file replaced while it is open is never read as a mix", replaced_while_open),
    ("a file survives being copied or renamed onto itself", onto_itself),
    ("odd names round-trip", odd_names),
    ("a flat store keeps a double slash; any other folds it, and dots", slashes_and_dots),
    ("a long listing is whole, and can be narrowed by a prefix", long_listing),
    ("globs match within one name", globs),
    ("delete_tree takes a deep tree and nothing beside it", deep_tree),
];

fn empty_file(scene: &mut Scene) -> Result<()> {
    scene.add("empty", b"")?;
    same("is_dir is", scene.files.stat(&scene.uri("empty"))?.is_dir, false)?;
    same_bytes("the mapping", scene.files.map(&scene.uri("empty"))?.bytes(), b"")
}

fn uneven_pieces(scene: &mut Scene) -> Result<()> {
    let bytes = noise(1, (1 << 20) + 77);
    let mut writer = scene.files.create(&scene.uri("large"))?;
    let cuts = [0, 1, 1, 4097, 300_000, bytes.len()];
    cuts.windows(2).try_for_each(|cut| writer.write(&bytes[cut[0]..cut[1]]))?;
    scene.expect("large", &bytes);
    writer.commit()
}

fn commit_publishes(scene: &mut Scene) -> Result<()> {
    scene.add("file", b"old")?;
    let mut writer = scene.files.create(&scene.uri("file"))?;
    writer.write(&noise(2, 100_000))?;
    let meanwhile = read_all(&*scene.files.open(&scene.uri("file"))?)?;
    same_bytes("before the commit, the file", &meanwhile, b"old")?;
    scene.expect("file", &noise(2, 100_000));
    writer.commit()
}

fn dropped_writer(scene: &mut Scene) -> Result<()> {
    scene.add("file", b"old")?;
    for path in ["file", "never-made"] {
        scene.files.create(&scene.uri(path))?.write(&noise(3, 100_000))?;
    }
    match scene.files.append(&scene.uri("file")) {
        Err(error) if error.code() == Code::Unimplemented => Ok(()),
        writer => writer?.write(&noise(3, 100_000)),
    }
}

fn write_after_commit(scene: &mut Scene) -> Result<()> {
    let mut writer = scene.files.create(&scene.uri("file"))?;
    writer.write(b"all")?;
    writer.commit()?;
    scene.expect("file", b"all");
    // It may refuse or not, as long as the file stays as it was committed.
    let _ = writer.write(b"more");
    Ok(())
}

fn replaced_file(scene: &mut Scene) -> Result<()> {
    for (seed, len) in [(4, 5000), (5, 5000), (6, 10)] {
        scene.add("file", &noise(seed, len))?;
        scene.verify()?;
        same("the size is", scene.files.stat(&scene.uri("file"))?.size, len as u64)?;
    }
    scene.add("source", &noise(7, 10))?;
    copy(scene, "source", "file")
}

fn replaced_while_open(scene: &mut Scene) -> Result<()> {
    let old = noise(8, 200_000);
    scene.add("file", &old)?;
    let reader = scene.files.open(&scene.uri("file"))?;
    reader.read_at(0, &mut [0; 100])?;
    scene.add("file", &noise(9, old.len()))?;
    let mut rest = vec![0; old.len() - 100];
    match reader.read_at(100, &mut rest) {
        Ok(count) => {
            same_bytes("the rest of the old file", &rest[..count.min(rest.len())], &old[100..])
        }
        Err(_) => Ok(()),
    }
}

fn onto_itself(scene: &mut Scene) -> Result<()> {
    scene.add("file", b"precious")?;
    // Either may refuse, as long as the file survives.
    let outcomes = [copy(scene, "file", "file"), rename(scene, "file", "file")];
    scene.verify()?;
    outcomes
        .into_iter()
        .find(|o| o.as_ref().is_err_and(|e| e.code() == Code::Unimplemented))
        .unwrap_or(Ok(()))
}

fn odd_names(scene: &mut Scene) -> Result<()> {
    let names =
        ["a b", "a+b", "a%20b", "100%", "a#b", "a?b=c&d", "é漢🙂", " edges ", "a'\"<b>", "A B.x"];
    for name in names {
        scene.add(name, name.as_bytes())?;
        same("the size is", scene.files.stat(&scene.uri(name))?.size, name.len() as u64)?;
    }
    scene.add("d +%#?é/inner", b"inner")?;
    copy(scene, "a%20b", "c +%#?é")
}

fn slashes_and_dots(scene: &mut Scene) -> Result<()> {
    scene.add("a/b", b"one slash")?;
    if scene.is_flat {
        return scene.add("a//c", b"two slashes");
    }
    for path in ["a//b", "./a/./b", "a/../a/b"] {
        same_bytes(path, &read_all(&*scene.files.open(&scene.uri(path))?)?, b"one slash")?;
    }
    Ok(())
}

fn long_listing(scene: &mut Scene) -> Result<()> {
    for index in 0..24 {
        let inner = if index % 4 == 0 { "/inner" } else { "" };
        scene.add(&format!("many/{index}{inner}"), &noise(index, index as usize))?;
    }
    let children = scene.files.list_starting_with(&scene.uri("many"), "2")?;
    let mut names: Vec<_> = children.iter().map(|child| child.name()).collect();
    names.sort_unstable();
    same("the children that start with 2 are", names, vec!["2", "20", "21", "22", "23"])
}

fn globs(scene: &mut Scene) -> Result<()> {
    for path in ["a1.x", "a2.x", "ab.y", "a*.z", "d1/a1.x", "d2/a1.x", "d2/e/a1.x"] {
        scene.add(path, b"")?;
    }
    let cases: [(&str, &[&str]); 9] = [
        ("*.x", &["a1.x", "a2.x"]),
        ("a?.y", &["ab.y"]),
        ("a[0-1].*", &["a1.x"]),
        ("a[^0-9].[xy]", &["ab.y"]),
        ("a\\*.*", &["a*.z"]),
        ("d*", &["d1", "d2"]),
        ("*/a1.x", &["d1/a1.x", "d2/a1.x"]),
        ("**/*/*.x", &["d2/e/a1.x"]),
        ("absent/*", &[]),
    ];
    for (pattern, paths) in cases {
        let mut found = scene.files.glob(&scene.uri(pattern))?;
        found.sort();
        let expected = paths.iter().map(|path| scene.uri(path)).collect();
        same(&format!("{pattern} matches"), found, expected)?;
    }
    Ok(())
}

fn deep_tree(scene: &mut Scene) -> Result<()> {
    for path in ["top/tree/a", "top/tree/b/c", "top/tree/b/d/e", "top/tree.bak", "top/trees/a"] {
        scene.add(path, path.as_bytes())?;
    }
    scene.files.delete_tree(&scene.uri("top/tree"))?;
    scene.expect_gone("top/tree");
    match scene.files.stat(&scene.uri("top/tree")) {
        Err(error) => same("stat then gives", error.code(), Code::NotFound),
        Ok(_) => bail!(Internal, "stat still finds the directory"),
    }
}
