//! Warnings, on standard error and to the listeners that C has registered.

use std::env;
use std::io::{self, Write};
use std::sync::{PoisonError, RwLock};

use tenon_c_types::{Text, c_string};
use tenon_runtime::log;
use tracing::Level;

static LISTENERS: RwLock<Vec<extern "C" fn(Text)>> = RwLock::new(Vec::new());

/// Shows warnings, unless TensorFlow's variable asks for errors only. Those come as statuses.
pub fn start() {
    let least = env::var("TF_CPP_MIN_LOG_LEVEL").ok().and_then(|level| level.parse::<u32>().ok());
    let level = if least < Some(2) { Level::WARN } else { Level::ERROR };
    log::show(level, |kind, message| print(&format!("tenon: {kind}: {message}")));
}

pub fn print(line: &str) {
    let line = log::without_secrets(line);
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{line}");
    let listeners = LISTENERS.read().unwrap_or_else(PoisonError::into_inner).clone();
    listeners.iter().for_each(|listen| listen(c_string(&line).as_c_str().into()));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_RegisterLogListener(listener: Option<extern "C" fn(Text)>) {
    LISTENERS.write().unwrap_or_else(PoisonError::into_inner).extend(listener);
}
