//! `--timeout` and `--max-memory`.

use std::thread;
use std::time::Duration;

use clap::Args;

use crate::terminal::say;

/// How often the process's memory is looked at.
const INTERVAL: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Limits {
    /// Give up after this long, loading included
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Give up on needing more memory than this, as in 512M or 4G; mapped weights do not count
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_memory: Option<usize>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|s| Duration::try_from_secs_f64(s).ok()).ok_or("expected seconds, above 0")
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 512M or 4G")
}

impl Limits {
    /// Ends the process once it passes a limit. The runtime's own limits cannot stop one long
    /// kernel, nor see the memory that a kernel takes for itself.
    pub fn enforce(&self) {
        if let Some(timeout) = self.timeout {
            thread::spawn(move || {
                thread::sleep(timeout);
                give_up(&format!("the model took over {timeout:?}: raise --timeout"));
            });
        }
        if let Some(limit) = self.max_memory {
            thread::spawn(move || {
                while let Some(used) = private_memory() {
                    if used > limit {
                        give_up(&format!("the model took over {limit} bytes: raise --max-memory"));
                    }
                    thread::sleep(INTERVAL);
                }
            });
        }
    }
}

fn give_up(message: &str) {
    say("error", message);
    std::process::exit(1);
}

/// The resident bytes that no file backs. Only Linux tells.
fn private_memory() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    size(status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.trim()).ok()
}
