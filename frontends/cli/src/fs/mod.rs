//! `tenon fs`: files under any scheme.

mod show;
mod transfer;

use std::collections::HashSet;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use tenon_abi::{Code, FileSystem, Result, bail, ensure};
use tenon_runtime::uri;

use crate::names::{file_name, is_web};

/// What `tenon fs` can do.
#[derive(Subcommand)]
pub enum Command {
    /// List a directory, or the paths that a pattern matches
    Ls {
        /// Also show each size and time of change
        #[arg(short, long)]
        long: bool,
        /// Paths, URIs or quoted patterns
        #[arg(default_value = ".")]
        paths: Vec<String>,
    },
    /// Write files to standard output
    Cat(Paths),
    /// Copy files, between any two schemes
    Cp {
        /// Copy directories, with all that they hold
        #[arg(short, short_alias = 'R', long)]
        recursive: bool,
        #[command(flatten)]
        route: Route,
    },
    /// Move files or directories, between any two schemes
    Mv(Route),
    /// Delete files
    Rm {
        /// Delete directories, with all that they hold
        #[arg(short, short_alias = 'R', long)]
        recursive: bool,
        #[command(flatten)]
        paths: Paths,
    },
    /// Make directories
    Mkdir {
        /// Also make their parents, and accept a directory that exists
        #[arg(short, long)]
        parents: bool,
        /// Paths or URIs
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// Show the kind, size and time of change of files or directories
    Stat(Paths),
}

/// The files that a command acts on.
#[derive(Args)]
pub struct Paths {
    /// Paths, URIs or quoted patterns
    #[arg(required = true)]
    paths: Vec<String>,
}

/// From where, to where.
#[derive(Args)]
pub struct Route {
    /// Paths, URIs or quoted patterns
    #[arg(required = true)]
    sources: Vec<String>,
    /// The new name, or the directory to put them in
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    target: String,
}

/// Carries out `command`, up to its first failure.
pub fn run(command: &Command, files: &dyn FileSystem) -> Result<()> {
    let each = |paths: &[String], action: &dyn Fn(&str) -> Result<()>| {
        expand_all(files, paths)?.iter().try_for_each(|uri| action(uri))
    };
    match command {
        Command::Ls { long, paths } => show::list(files, paths, *long),
        Command::Cat(Paths { paths }) => each(paths, &|uri| show::content(files, uri)),
        Command::Stat(Paths { paths }) => each(paths, &|uri| show::stat(files, uri)),
        Command::Cp { recursive, route } => destinations(files, route)?
            .iter()
            .try_for_each(|(from, to)| transfer::copy(files, from, to, *recursive)),
        Command::Mv(route) => destinations(files, route)?
            .iter()
            .try_for_each(|(from, to)| transfer::rename(files, from, to)),
        Command::Rm { recursive, paths } => {
            each(&paths.paths, &|uri| remove(files, uri, *recursive))
        }
        Command::Mkdir { parents: true, paths } => {
            paths.iter().try_for_each(|uri| files.create_dir_all(uri))
        }
        Command::Mkdir { parents: false, paths } => {
            paths.iter().try_for_each(|uri| files.create_dir(uri))
        }
    }
}

/// The URIs that `path` means: itself if it exists as written, else those that it matches.
fn expand(files: &dyn FileSystem, path: &str) -> Result<Vec<String>> {
    if !path.contains(['*', '?', '[', '\\']) || is_web(path) || files.stat(path).is_ok() {
        return Ok(vec![path.to_owned()]);
    }
    match files.glob(path)? {
        found if found.is_empty() => bail!(NotFound, "{path}: nothing matches"),
        found => Ok(found),
    }
}

fn expand_all(files: &dyn FileSystem, paths: &[String]) -> Result<Vec<String>> {
    Ok(paths.iter().map(|path| expand(files, path)).collect::<Result<Vec<_>>>()?.concat())
}

/// Pairs each source with the URI that it should get, by the rules of `cp`.
fn destinations(files: &dyn FileSystem, route: &Route) -> Result<Vec<(String, String)>> {
    let (sources, target) = (expand_all(files, &route.sources)?, &route.target);
    // A target that cannot be looked at may still be written; if not, that failure says why.
    let is_directory = |uri: &str| files.stat(uri).is_ok_and(|stat| stat.is_dir);
    if !is_directory(target) {
        match &sources[..] {
            [source] if !target.ends_with('/') || is_directory(source) => {
                return Ok(vec![(source.clone(), target.clone())]);
            }
            _ if target.ends_with('/') => files.create_dir_all(target)?,
            _ => bail!(FailedPrecondition, "{target}: not a directory; end it with / to make one"),
        }
    }
    let mut pairs = Vec::new();
    let mut taken = HashSet::new();
    for source in sources {
        // What has no name of its own is poured into the target.
        let name = own_name(&source);
        let to = uri::join(target, name.unwrap_or_default());
        ensure!(name.is_none() || taken.insert(to.clone()), "{to}: two sources have this name");
        pairs.push((source, to));
    }
    Ok(pairs)
}

fn remove(files: &dyn FileSystem, uri: &str, recursive: bool) -> Result<()> {
    if recursive {
        check_deletable(files, uri)?;
        return files.delete_tree(uri);
    }
    match files.delete_file(uri) {
        Err(error) if error.code() == Code::FailedPrecondition && files.stat(uri)?.is_dir => {
            bail!(FailedPrecondition, "{uri}: is a directory; -r deletes it with all that it holds")
        }
        outcome => outcome,
    }
}

/// On a disk, `/`, `.` and `..` are more often a slip than meant.
fn check_deletable(files: &dyn FileSystem, uri: &str) -> Result<()> {
    ensure!(
        own_name(uri).is_some() || files.is_flat(uri)?,
        "{uri}: give the directory by its name"
    );
    Ok(())
}

fn own_name(uri: &str) -> Option<&str> {
    file_name(uri).filter(|name| ![".", ".."].contains(name))
}
