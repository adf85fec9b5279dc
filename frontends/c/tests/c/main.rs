//! Runs each C program in the folders here against the library, installed as a user would.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use libtest_mimic::{Arguments, Failed, Trial};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn succeed(command: &mut Command) -> Result<(), Failed> {
    let output = command.output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(())
    } else {
        Err(format!("{}\n{printed}", output.status).into())
    }
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let (tests, prefix) = (Path::new(CRATE).join("tests/c"), tempfile::tempdir()?);
    // Cargo builds the library beside this program.
    let built = env::current_exe()?.with_file_name("");
    let installed = succeed(Command::new(format!("{CRATE}/install")).arg(built).arg(prefix.path()));
    installed.map_err(|failure| format!("installing: {failure:?}"))?;

    let mut trials = Vec::new();
    for folder in entries(&tests)?.iter().filter(|path| path.is_dir()) {
        for source in entries(folder)?.iter().filter(|path| path.extension() == Some("c".as_ref()))
        {
            let mut run = Command::new(tests.join("run"));
            run.arg(source).arg(prefix.path());
            let name = source.strip_prefix(&tests)?.with_extension("").display().to_string();
            trials.push(Trial::test(name, move || succeed(&mut run)));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
