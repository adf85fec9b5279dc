//! The flags that every command takes: plugins, settings and threads.

use std::path::PathBuf;

use clap::Args;
use tenon_abi::Result;
use tenon_runtime::{Runtime, RuntimeBuilder, default_search_path};

#[derive(Args)]
#[command(next_help_heading = "Plugins and threads")]
pub struct Host {
    /// Load a plugin's shared library
    #[arg(long = "plugin", global = true, value_name = "PATH")]
    plugins: Vec<PathBuf>,
    /// Leave out a plugin that is linked in, or `all`
    #[arg(long = "without-plugin", global = true, value_name = "NAME")]
    left_out: Vec<String>,
    /// Change a setting; `tenon plugins NAME` lists a plugin's
    #[arg(long = "set", global = true, value_name = "PLUGIN.KEY=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// How many threads kernels may use [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Show all that the runtime and the plugins log
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as PLUGIN.KEY=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Host {
    /// Everything but the settings, which need a runtime.
    pub fn builder(&self) -> RuntimeBuilder {
        let builder = Runtime::builder().search_path(default_search_path());
        let builder = self.threads.into_iter().fold(builder, |b, count| b.threads(count.into()));
        let builder = self.left_out.iter().fold(builder, |b, name| b.without_plugin(name));
        self.plugins.iter().fold(builder, RuntimeBuilder::plugin)
    }

    pub fn runtime(&self) -> Result<Runtime> {
        let runtime = self.builder().build()?;
        self.settings.iter().try_for_each(|(name, value)| runtime.set(name, value))?;
        crate::progress::show(&**runtime.files())?;
        Ok(runtime)
    }
}
