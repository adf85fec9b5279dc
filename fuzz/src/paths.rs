use tenon_abi::FileSystem;
use tenon_runtime::{Confined, Runtime, uri};

use crate::survive;

const SECRET: &[u8] = b"not for the model";

thread_local!(static RUNTIME: Runtime = crate::runtime());

/// Takes two URIs, or patterns, on a line each. A model that is confined to one folder uses them in
/// every way, and must neither read nor change a file beside that folder.
pub fn paths(data: &[u8]) {
    let Some((a, b)) = str::from_utf8(data).ok().and_then(|text| text.split_once('\n')) else {
        return;
    };
    let _ = (uri::scheme(a), uri::join(a, b), uri::parent_and_name(a), uri::below(a, b));
    let everything = RUNTIME.with(|runtime| runtime.files().clone());
    let files: &dyn FileSystem = &*everything;
    survive(files.delete_tree("ram://top/open"));
    files.create_dir_all("ram://top/open/a/b").unwrap();
    files.write("ram://top/secret", SECRET).unwrap();
    for name in ["x", "a/[x]", "a/b/xyz"] {
        files.write(&format!("ram://top/open/{name}"), b"open").unwrap();
    }
    survive(files.glob(a));

    let confined = Confined::new(everything.clone(), Vec::new(), vec!["ram://top/open".into()]);
    let model: &dyn FileSystem = &confined;
    survive(model.stat(a));
    survive(model.list(a));
    survive(model.canonicalize(a));
    survive(model.create_dir_all(b));
    survive(model.copy(a, b));
    let found = survive(model.glob(a)).unwrap_or_default();
    for uri in found.iter().map(String::as_str).chain([a, b]) {
        assert!(survive(model.map(uri)).is_none_or(|file| file.bytes() != SECRET), "it read {uri}");
    }
    survive(model.rename(a, b));
    survive(model.write(a, b"changed"));
    survive(model.delete_tree(b));
    assert_eq!(files.map("ram://top/secret").unwrap().bytes(), SECRET);
}
