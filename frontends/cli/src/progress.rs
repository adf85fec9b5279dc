//! The bar that shows a download or a copy on a terminal.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenon_abi::{FileSystem, Progress, Result};

use crate::names::file_name;
use crate::table::printable;

const TEMPLATE: &str = "{msg:30!} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";

/// The URI on show, and its bar, which clears its line when it is dropped.
type Shown = Option<(String, ProgressBar)>;

fn shown() -> MutexGuard<'static, Shown> {
    static SHOWN: Mutex<Shown> = Mutex::new(None);
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows the transfers of `files` on stderr, if that is a terminal.
pub fn show(files: &dyn FileSystem) -> Result<()> {
    if std::io::stderr().is_terminal() { files.watch(Box::new(Bar)) } else { Ok(()) }
}

/// Frees the line for a message.
pub fn clear() {
    *shown() = None;
}

struct Bar;

impl Progress for Bar {
    fn advance(&self, uri: &str, done: u64, total: u64) {
        let mut shown = shown();
        // Of several transfers at once, the first keeps the line until it is done.
        let is_ours = shown.as_ref().is_none_or(|(current, _)| current == uri);
        if is_ours && done >= total {
            *shown = None;
        } else if is_ours {
            shown.get_or_insert_with(|| (uri.to_owned(), new_bar(uri, total))).1.set_position(done);
        }
    }
}

fn new_bar(uri: &str, total: u64) -> ProgressBar {
    ProgressBar::new(total)
        .with_style(ProgressStyle::with_template(TEMPLATE).expect("the template is valid"))
        .with_message(printable(file_name(uri).unwrap_or_default()))
        .with_finish(ProgressFinish::AndClear)
}
