//! Downloading a model's weights while its graph is still on its way.

use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use dashmap::DashMap;
use tenon_abi::{Buffer, FileSystem, Result};

use super::{Files, uri};

/// The checkpoint of nearly every SavedModel. A wrong guess costs requests, but no time.
const CHECKPOINT: [&str; 2] =
    ["variables/variables.index", "variables/variables.data-00000-of-00001"];

/// Downloads that were started before anyone asked for them, by URI.
#[derive(Default)]
pub(super) struct Prefetched(DashMap<String, JoinHandle<Result<Buffer>>>);

impl Prefetched {
    /// Starts on the checkpoint of the model at `uri`, if that is remote and may be a SavedModel.
    pub(super) fn guess(&self, files: &Arc<Files>, uri: &str) {
        match uri::parent_and_name(uri) {
            Some((folder, "saved_model.pb")) => self.start(files, folder),
            Some((_, name))
                if name.ends_with(".pb") || name.ends_with(".pbtxt") || uri.contains('?') => {}
            _ => self.start(files, uri),
        }
    }

    /// Starts on the checkpoint in `folder`, if that is remote and has not been started.
    pub(super) fn start(&self, files: &Arc<Files>, folder: &str) {
        for name in CHECKPOINT.iter().filter(|_| uri::scheme(folder) != "file") {
            let (files, uri) = (files.clone(), uri::join(folder, name));
            let entry = self.0.entry(uri.clone());
            // With no thread to spare, the file is fetched when it is needed.
            let _ = entry.or_try_insert_with(|| Builder::new().spawn(move || files.map(&uri)));
        }
    }

    /// Waits for `uri` if it was started. It is handed out once.
    pub(super) fn take(&self, uri: &str) -> Option<Result<Buffer>> {
        self.0.remove(uri)?.1.join().ok()
    }
}
