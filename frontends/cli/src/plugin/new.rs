//! `tenon plugin new`: a working crate to start from.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;
use tenon_abi::{Result, Status, VERSION, ensure, status};
use tenon_runtime::Runtime;

use super::list::Provided;

#[derive(Args)]
pub struct New {
    /// What the plugin brings
    kind: Kind,
    /// The folder to write, whose name the crate takes
    dir: PathBuf,
    /// Take tenon-abi from this folder: its own, or a checkout of Tenon
    #[arg(long, value_name = "DIR")]
    abi_path: Option<PathBuf>,
    /// Take tenon-abi from this Git repository
    #[arg(long, value_name = "URL", conflicts_with = "abi_path")]
    abi_git: Option<String>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Kind {
    Device,
    Op,
    Optimizer,
    Filesystem,
}

/// What differs between the kinds' crates.
struct Template {
    word: &'static str,
    source: &'static str,
    /// A graph that needs the plugin.
    graph: Option<&'static str>,
    /// A command that uses it, but for `--plugin`.
    trial: &'static str,
}

impl Kind {
    fn template(self) -> Template {
        match self {
            Self::Device => Template {
                word: "device",
                source: include_str!("../../templates/device.rs"),
                graph: Some(include_str!("../../templates/device.pbtxt")),
                trial: "tenon run graph.pbtxt --input 'x=[-1,2]' --device {{name}} --explain",
            },
            Self::Op => Template {
                word: "op",
                source: include_str!("../../templates/op.rs"),
                graph: Some(include_str!("../../templates/op.pbtxt")),
                trial: "tenon run graph.pbtxt --input 'x=[[1,2],[3,4]]'",
            },
            Self::Optimizer => Template {
                word: "optimizer",
                source: include_str!("../../templates/optimizer.rs"),
                graph: Some(include_str!("../../templates/optimizer.pbtxt")),
                trial: "tenon optimize graph.pbtxt -o optimized.pb",
            },
            Self::Filesystem => Template {
                word: "filesystem",
                source: include_str!("../../templates/filesystem.rs"),
                graph: None,
                trial: "tenon fs cp README.md {{name}}://notes/",
            },
        }
    }

    /// The plugin's name, spelled as the names of this kind are.
    fn spell(self, plugin: &str) -> String {
        let words = plugin.split(['-', '_']).filter(|word| !word.is_empty());
        match self {
            Self::Device => words.collect::<Vec<_>>().join("_").to_uppercase(),
            Self::Op => words.map(|word| word[..1].to_uppercase() + &word[1..]).collect(),
            Self::Optimizer | Self::Filesystem => {
                words.collect::<Vec<_>>().join("-").to_lowercase()
            }
        }
    }
}

impl New {
    pub fn execute(&self, runtime: &Runtime) -> Result<String> {
        let dir = std::path::absolute(&self.dir)?;
        let package = dir.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let plugin = package.strip_prefix("tenon-").unwrap_or(&package);
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            plugin.starts_with(|c: char| c.is_ascii_alphabetic())
                && plugin.chars().all(is_name)
                && (2..=32).contains(&self.kind.spell(plugin).len())
                && !["abi", "core", "std", "alloc", "test"].contains(&plugin),
            "{package:?} cannot name a plugin: use 2 to 32 letters, digits, - or _, from a letter \
             on, and not the name of a library that it links"
        );
        let Template { word: kind, source, graph, trial } = self.kind.template();
        let name = self.kind.spell(plugin);
        for other in runtime.plugins() {
            let provided = Provided::by(runtime, &other);
            let taken = match self.kind {
                Kind::Device => &provided.devices,
                Kind::Op => &provided.ops,
                Kind::Optimizer => &provided.passes,
                Kind::Filesystem => &other.schemes,
            };
            let is_free = other.name != plugin && !taken.contains(&name);
            ensure!(is_free, "the plugin {} already has the name {name}; pick another", other.name);
        }
        let is_empty = fs::read_dir(&dir).map_or(!dir.exists(), |mut dir| dir.next().is_none());
        ensure!(is_empty, "{} exists and is not an empty folder; name a new one", dir.display());

        let (prefix, suffix) = (std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX);
        let library = format!("{prefix}{}{suffix}", package.replace('-', "_"));
        let description = format!("The {kind} {name}, a plugin for Tenon");
        let trial = trial.replace("{{name}}", &name);
        let blanks = [
            ("{{name}}", &*name),
            ("{{kind}}", kind),
            ("{{trial}}", &trial),
            ("{{plugin}}", plugin),
            ("{{package}}", &package),
            ("{{library}}", &library),
            ("{{description}}", &description),
            ("{{abi}}", &self.dependency()?),
        ];
        let write = |file: &str, template: &str| {
            let fill = |text: String, (blank, value): &(&str, &str)| text.replace(blank, value);
            fs::create_dir_all(dir.join("src"))
                .and_then(|()| fs::write(dir.join(file), blanks.iter().fold(template.into(), fill)))
                .map_err(|error| Status::from(error).context(dir.display()))
        };
        write("Cargo.toml", include_str!("../../templates/manifest.toml"))?;
        write("README.md", include_str!("../../templates/readme.md"))?;
        write(".gitignore", "/target\n")?;
        write("src/lib.rs", source)?;
        graph.map_or(Ok(()), |graph| write("graph.pbtxt", graph))?;
        Ok(format!(
            "Wrote the {kind} {name} in {}. In that folder:\n  cargo test\n  \
             cargo build --release\n  tenon plugin check target/release/{library}\n  \
             {trial} --plugin target/release/{library}",
            self.dir.display()
        ))
    }

    /// Where tenon-abi comes from, in TOML, whose strings are escaped as JSON's are.
    fn dependency(&self) -> Result<String> {
        if let Some(url) = &self.abi_git {
            return Ok(format!("{{ git = {} }}", json!(url)));
        }
        let built_from = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        match (abi_in(self.abi_path.as_ref().unwrap_or(&built_from)), &self.abi_path) {
            (Some(abi), _) => Ok(format!("{{ path = {} }}", json!(abi.to_string_lossy()))),
            (None, Some(dir)) => Err(status!(
                NotFound,
                "{} does not hold tenon-abi; give a checkout of Tenon, or its core/abi",
                dir.display()
            )),
            (None, None) => Err(status!(
                NotFound,
                "say where tenon-abi {} is, with --abi-path DIR or --abi-git URL",
                VERSION.0
            )),
        }
    }
}

fn abi_in(dir: &Path) -> Option<PathBuf> {
    let is_abi = |dir: &PathBuf| {
        let manifest = fs::read_to_string(dir.join("Cargo.toml")).unwrap_or_default();
        manifest.contains("name = \"tenon-abi\"")
    };
    [dir.to_owned(), dir.join("core/abi")].into_iter().find(is_abi)?.canonicalize().ok()
}
