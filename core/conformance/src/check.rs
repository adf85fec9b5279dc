//! Loads a plugin, and gives each thing that it registers to the suite for its kind.

use std::path::PathBuf;
use std::time::Duration;

use tenon_abi::{Header, Node, Result, Tensor, bail, ensure, status};
use tenon_runtime::{PluginInfo, Runtime, RuntimeBuilder, plugin_names, uri};

use crate::cases::Case;
use crate::isolation::isolate;
use crate::trial::Rig;
use crate::{Report, check_filesystem, devices, kernels, ops, optimizers};

enum Plugin {
    Library(PathBuf),
    Linked(String),
}

/// A check of everything that one plugin registers.
#[must_use]
pub struct Check {
    plugin: Plugin,
    runtime: RuntimeBuilder,
    settings: Vec<(String, String)>,
    roots: Vec<String>,
    cases: Vec<(Node, Vec<Tensor>)>,
    models: Vec<String>,
    only: String,
    seed: u64,
    timeout: Duration,
}

impl Check {
    /// Checks a shared library. It takes the place of a linked-in plugin of the same name.
    pub fn library(path: impl Into<PathBuf>) -> Self {
        Self::of(Plugin::Library(path.into()))
    }

    /// Checks a plugin that is linked into this program, by its package's name.
    pub fn linked(name: &str) -> Self {
        Self::of(Plugin::Linked(name.strip_prefix("tenon-").unwrap_or(name).to_owned()))
    }

    fn of(plugin: Plugin) -> Self {
        let (runtime, settings, roots, cases, models, only) = Default::default();
        let timeout = Duration::from_secs(60);
        Self { plugin, runtime, settings, roots, cases, models, only, seed: 0, timeout }
    }

    /// Chooses the other plugins. The default is those that are linked in.
    pub fn runtime(self, runtime: RuntimeBuilder) -> Self {
        Self { runtime, ..self }
    }

    /// Changes the setting `PLUGIN.KEY` before anything is checked.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Where to check the filesystem of this URI's scheme. The default is `SCHEME://tenon-check/`,
    /// or for `file` the folder for temporary files.
    pub fn root(mut self, uri: &str) -> Self {
        self.roots.push(uri.to_owned());
        self
    }

    /// Adds a call to those that are drawn, for an op whose valid inputs are hard to guess.
    pub fn case(mut self, node: Node, inputs: Vec<Tensor>) -> Self {
        self.cases.push((node, inputs));
        self
    }

    /// Also tries the plugin's passes on a SavedModel's default signature, with random inputs.
    pub fn model(mut self, uri: &str) -> Self {
        self.models.push(uri.to_owned());
        self
    }

    /// Runs only the checks whose subject holds this text, such as `kernel Conv2D` or `device`.
    pub fn only(self, subject: &str) -> Self {
        Self { only: subject.to_owned(), ..self }
    }

    /// Draws other cases.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How long one check may take before it counts as hung. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the checks in a child process, so that a crash or a hang is a finding.
    ///
    /// The child is this program again: in a test, that test alone; from the main thread, with the
    /// same arguments. So what comes before this call runs in the child too.
    pub fn run(self) -> Report {
        isolate(self.timeout, |report| self.check_all(report))
    }

    /// Runs the checks in this process, as suits a debugger.
    pub fn run_here(self) -> Report {
        let mut report = Report::default();
        self.check_all(&mut report);
        report
    }

    fn check_all(&self, report: &mut Report) {
        let (mut loaded, mut was_tried) = (None, false);
        report.check("plugin", "loads and registers", || {
            was_tried = true;
            loaded = Some(self.load().map_err(|error| status!(Internal, "{error}"))?);
            Ok(())
        });
        // A child that resumes passes over that check, but needs the plugin all the same.
        let loaded = if was_tried { loaded } else { self.load().ok() };
        let Some((runtime, plugins, cases)) = loaded else { return };
        report.keep_only(&self.only);
        let is_ours = |name: &String| plugins.iter().any(|plugin| plugin.name == *name);

        for platform in runtime.platforms().iter().filter(|platform| is_ours(&platform.plugin)) {
            devices::check(platform, report);
        }
        for custom in runtime.custom_platforms().iter().filter(|custom| is_ours(&custom.plugin)) {
            report.check(&format!("device {}", custom.device_type), "intercepts eager ops", || {
                bail!(Unimplemented, "there is no suite for custom devices")
            });
        }
        let all = runtime.kernels();
        let given = |op: &str| Vec::from_iter(cases.iter().filter(|x| x.node.op() == op).cloned());
        for op in runtime.ops().into_iter().filter(|op| is_ours(&op.plugin)) {
            let rig = Rig::new(&runtime, op.clone(), &all);
            ops::check(&rig, self.seed, &given(&op.name), report);
        }
        for kernel in all.iter().filter(|kernel| is_ours(&kernel.plugin)) {
            let name = &kernel.def.op;
            match runtime.op(name).map(|op| Rig::new(&runtime, op, &all)) {
                Some(rig) => kernels::check(&rig, kernel, self.seed, &given(name), report),
                None => report.check(&format!("kernel {name}"), "is for an op that exists", || {
                    bail!(
                        NotFound,
                        "no plugin here defines {name}; define it, or load one that does"
                    )
                }),
            }
        }
        for pass in runtime.passes().iter().filter(|pass| is_ours(&pass.plugin)) {
            optimizers::check(&runtime, &pass.def, self.seed, &self.models, report);
        }
        for scheme in plugins.iter().flat_map(|plugin| &plugin.schemes) {
            let root = self.roots.iter().find(|root| uri::scheme(root) == *scheme).cloned();
            let root = root.unwrap_or_else(|| match scheme.as_str() {
                "file" => std::env::temp_dir().to_string_lossy().into_owned(),
                _ => format!("{scheme}://tenon-check/"),
            });
            check_filesystem(&**runtime.files(), &root, report);
        }
    }

    fn load(&self) -> Result<(Runtime, Vec<PluginInfo>, Vec<Case>)> {
        let (builder, names) = match &self.plugin {
            Plugin::Linked(name) => (self.runtime.clone(), vec![name.clone()]),
            Plugin::Library(path) => {
                let names = plugin_names(path)?;
                let twins =
                    Header::linked().map(Header::name).filter(|x| names.iter().any(|y| x == y));
                (twins.fold(self.runtime.clone().plugin(path), |b, x| b.without_plugin(x)), names)
            }
        };
        let runtime = builder.build()?;
        self.settings.iter().try_for_each(|(name, value)| runtime.set(name, value))?;
        let mut plugins = runtime.plugins();
        plugins.retain(|plugin| names.contains(&plugin.name));
        ensure!(!plugins.is_empty(), "{} is not linked in: add `use ITS_CRATE as _;`", names[0]);
        for root in &self.roots {
            let is_served =
                plugins.iter().any(|plugin| plugin.schemes.contains(&uri::scheme(root)));
            ensure!(is_served, "the root {root} is not on a filesystem of {}", names.join(" or "));
        }
        let complete = |(node, inputs): &(Node, Vec<Tensor>)| {
            let op = runtime.op(node.op()).ok_or_else(|| status!(NotFound, "no plugin defines it"));
            let case = op.and_then(|op| Case::new(&op, node.clone(), inputs.clone()));
            case.map_err(|error| error.context(format_args!("the case given for {}", node.op())))
        };
        let cases = self.cases.iter().map(complete).collect::<Result<_>>()?;
        Ok((runtime, plugins, cases))
    }
}
