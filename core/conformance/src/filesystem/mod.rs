//! Filesystems: the status of every operation in every situation, and what the bytes must do.

mod behaviour;
mod reading;
mod scene;
mod table;

use tenon_abi::FileSystem;
use tenon_runtime::uri;

use crate::Report;
use scene::Scene;

/// Checks the filesystem that serves `root`, such as `ram://tenon-check/`.
///
/// Each check works in a folder of its own under `root`, named `tenon-check-N`, and removes it.
/// Nothing else there is changed. Where a filesystem cannot be written, those checks are not
/// supported, and reading is checked on what `root` already holds, or on the file that it names.
pub fn check_filesystem(files: &dyn FileSystem, root: &str, report: &mut Report) {
    let subject = format!("filesystem {}", uri::scheme(root));
    let mut count = 0;
    let mut in_scene = |name: &str, check: &dyn Fn(&mut Scene) -> tenon_abi::Result<()>| {
        count += 1;
        report.check(&subject, name, || Scene::play(files, root, count, check));
    };
    for operation in table::OPERATIONS {
        for (column, situation) in table::SITUATIONS.iter().enumerate() {
            let name = format!("{}: {}", operation.name, situation.name);
            in_scene(&name, &|scene| operation.check(scene, column));
        }
    }
    for (name, check) in behaviour::CHECKS {
        in_scene(name, check);
    }
    for (index, (name, check)) in reading::CHECKS.iter().enumerate() {
        report
            .check(&subject, name, || reading::on_samples(files, root, count + 1 + index, *check));
    }
}
