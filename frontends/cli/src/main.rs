//! The `tenon` command. docs/cli.md is its manual.

#![forbid(unsafe_code)]

mod bench;
mod draw;
mod fs;
mod host;
mod inputs;
mod inspect;
mod job;
mod limits;
mod names;
mod optimize;
mod outputs;
mod plugin;
mod progress;
mod run;
mod table;
mod terminal;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tenon_abi::Result;
use {
    tenon_cpu as _, tenon_data as _, tenon_gcs as _, tenon_http as _, tenon_local as _,
    tenon_ops as _, tenon_optimizers as _, tenon_ram as _,
};

const RUN_USAGE: &str =
    "tenon run <MODEL> --input <NAME=VALUE>... [--output <NAME[=FILE]>]... [OPTIONS]";
/// Each of the two is often typed for the other, so both show both.
const PLUGIN_USAGE: &str =
    "tenon plugins [NAME] [OPTIONS]\n       tenon plugin <new|check|install|remove> [OPTIONS]";

/// Runs TensorFlow models, on devices, kernels, optimizers and filesystems that plugins bring
#[derive(Parser)]
#[command(name = "tenon", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    host: host::Host,
}

#[derive(Subcommand)]
enum Command {
    /// Run a model once
    #[command(override_usage = RUN_USAGE)]
    Run(run::Run),
    /// Time a model, and each of its ops
    Bench(bench::Bench),
    /// Show a model's inputs, outputs and ops, or draw its graph
    Inspect(inspect::Inspect),
    /// Optimize a model, and write a frozen graph that TensorFlow runs too
    Optimize(optimize::Optimize),
    /// List the plugins, or all that one provides
    #[command(override_usage = PLUGIN_USAGE)]
    Plugins(plugin::List),
    /// Write, check, install or remove a plugin
    #[command(subcommand, override_usage = PLUGIN_USAGE)]
    Plugin(plugin::Command),
    /// List, read, copy, move or delete files, under any scheme
    #[command(subcommand)]
    Fs(fs::Command),
    /// Serve this machine's devices to Tenon and TensorFlow clients
    Worker(worker::Worker),
    /// Print the script that completes this command in a shell
    Completions { shell: Shell },
}

impl Cli {
    fn execute(&self) -> Result<()> {
        let runtime = || self.host.runtime();
        match &self.command {
            Command::Run(run) => run.execute(&runtime()?),
            Command::Bench(bench) => bench.execute(&runtime()?),
            Command::Inspect(inspect) => inspect.execute(&runtime()?),
            Command::Optimize(optimize) => optimize.execute(&runtime()?),
            Command::Plugins(list) => list.execute(&runtime()?),
            Command::Plugin(command) => command.execute(&self.host),
            Command::Fs(command) => fs::run(command, &**runtime()?.files()),
            Command::Worker(worker) => worker.execute(&runtime()?),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Self::command(), "tenon", &mut script);
                terminal::write(&script).map(drop)
            }
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    terminal::show_log(cli.host.verbose);
    match cli.execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say("error", error);
            ExitCode::FAILURE
        }
    }
}
