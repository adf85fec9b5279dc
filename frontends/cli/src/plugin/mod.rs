//! `tenon plugin` and `tenon plugins`.

mod check;
mod install;
mod list;
mod new;

use std::path::PathBuf;

use clap::Subcommand;
use tenon_abi::Result;

pub use self::list::List;
use crate::host::Host;
use crate::terminal::print;

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working plugin to start from
    New(new::New),
    /// Check all that a plugin registers against the contract
    Check(check::CheckArgs),
    /// Copy a plugin to your own plugin folder, from which every command loads it
    Install {
        /// The plugin's shared library
        path: PathBuf,
    },
    /// Remove a plugin from your own plugin folder
    Remove {
        /// The plugin's name, or its file's
        name: String,
    },
}

impl Command {
    pub fn execute(&self, host: &Host) -> Result<()> {
        match self {
            Self::New(new) => print(new.execute(&host.runtime()?)?),
            Self::Check(check) => check.execute(host),
            Self::Install { path } => print(install::install(host, path)?),
            Self::Remove { name } => print(install::remove(name)?),
        }
    }
}
