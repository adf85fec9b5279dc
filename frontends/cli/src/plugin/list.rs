//! `tenon plugins`.

use clap::Args;
use serde_json::{Map, Value, json};
use tenon_abi::{KernelDef, Result, bail};
use tenon_runtime::{PluginInfo, Runtime, Setting};

use crate::table::{printable, table};
use crate::terminal::print;

#[derive(Args)]
pub struct List {
    /// Show all that this plugin provides
    name: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// What one plugin has registered, its schemes aside.
pub struct Provided {
    pub devices: Vec<String>,
    pub ops: Vec<String>,
    pub passes: Vec<String>,
    custom_devices: Vec<String>,
    services: Vec<String>,
    protocols: Vec<String>,
    kernels: Vec<KernelDef>,
    settings: Vec<Setting>,
}

impl Provided {
    pub fn by(runtime: &Runtime, plugin: &PluginInfo) -> Self {
        macro_rules! its {
            ($all:expr, |$entry:ident| $part:expr) => {
                $all.iter().filter(|x| x.plugin == plugin.name).map(|$entry| $part).collect()
            };
        }
        let mut settings = runtime.settings();
        settings.retain(|setting| setting.name.starts_with(&format!("{}.", plugin.name)));
        let named = |all: Vec<(String, String)>| {
            all.into_iter()
                .filter(|(_, owner)| *owner == plugin.name)
                .map(|(name, _)| name)
                .collect()
        };
        Self {
            services: named(runtime.services()),
            protocols: named(runtime.protocols()),
            devices: its!(runtime.platforms(), |platform| platform.device_type.clone()),
            custom_devices: its!(runtime.custom_platforms(), |custom| custom.device_type.clone()),
            ops: its!(runtime.ops(), |op| op.name.clone()),
            passes: its!(runtime.passes(), |pass| pass.def.name.to_string()),
            kernels: its!(runtime.kernels(), |kernel| kernel.def.clone()),
            settings,
        }
    }

    fn in_brief(&self, plugin: &PluginInfo) -> String {
        let counts = [
            (self.ops.len(), "op", "s"),
            (self.kernels.len(), "kernel", "s"),
            (self.passes.len(), "pass", "es"),
        ];
        let counts = counts
            .into_iter()
            .filter(|&(count, ..)| count > 0)
            .map(|(count, noun, s)| format!("{count} {noun}{}", if count == 1 { "" } else { s }));
        let devices = self.devices.iter().chain(&self.custom_devices);
        let devices = devices.map(|device| format!("device {device}"));
        let schemes = plugin.schemes.iter().map(|scheme| format!("{scheme}://"));
        let services = self.services.iter().map(|name| format!("service {name}"));
        let protocols = self.protocols.iter().map(|name| format!("protocol {name}"));
        devices
            .chain(protocols)
            .chain(services)
            .chain(counts)
            .chain(schemes)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl List {
    pub fn execute(&self, runtime: &Runtime) -> Result<()> {
        let (plugins, skipped) = (runtime.plugins(), runtime.skipped_plugins());
        if let Some(name) = &self.name {
            let Some(plugin) = plugins.iter().find(|plugin| plugin.name == *name) else {
                let names: Vec<&str> = plugins.iter().map(|plugin| plugin.name.as_str()).collect();
                bail!(
                    NotFound,
                    "there is no plugin {name:?}; the plugins are: {}",
                    names.join(", ")
                );
            };
            return print(if self.json {
                to_json(runtime, plugin).to_string()
            } else {
                in_full(runtime, plugin)
            });
        }
        if self.json {
            let plugins: Vec<Value> =
                plugins.iter().map(|plugin| to_json(runtime, plugin)).collect();
            let skipped = skipped.iter().map(|skipped| {
                json!({ "path": skipped.path.to_string_lossy(), "reason": skipped.reason.message() })
            });
            return print(json!({ "plugins": plugins, "skipped": Vec::from_iter(skipped) }));
        }
        let rows = plugins.iter().map(|plugin| {
            let provides = Provided::by(runtime, plugin).in_brief(plugin);
            [plugin.name.clone(), plugin.version.clone(), provides, origin(plugin)]
        });
        print(table(["plugin", "version", "provides", "from"], rows))?;
        let devices = plugins.iter().flat_map(|plugin| opened(runtime, plugin));
        print(format_args!("\n{}", table(["device", ""], devices)))?;
        skipped.iter().try_for_each(|skipped| {
            print(printable(&format!("skipped {}: {}", skipped.path.display(), skipped.reason)))
        })
    }
}

fn origin(plugin: &PluginInfo) -> String {
    plugin.path.as_ref().map_or("linked in".into(), |path| path.display().to_string())
}

fn abi(plugin: &PluginInfo) -> String {
    format!("{}.{}", plugin.abi_version.0, plugin.abi_version.1)
}

fn constraints(kernel: &KernelDef) -> String {
    let each = kernel.constraints.iter().map(|limit| format!("{}={:?}", limit.attr, limit.types));
    each.collect::<Vec<_>>().join(" ")
}

fn to_json(runtime: &Runtime, plugin: &PluginInfo) -> Value {
    let provided = Provided::by(runtime, plugin);
    let kernels = provided.kernels.iter().map(|kernel| {
        let types = kernel.constraints.iter().map(|limit| {
            (limit.attr.to_string(), limit.types.iter().map(ToString::to_string).collect())
        });
        json!({
            "op": kernel.op.as_str(), "device_type": kernel.device_type.as_str(),
            "rank": kernel.rank, "types": Map::from_iter(types),
        })
    });
    let settings = provided.settings.iter().map(|Setting { name, summary, value, .. }| {
        let text = format!("{value:?}");
        let other = || serde_json::from_str(&text).unwrap_or(json!(text));
        let value = value.get::<String>().map_or_else(other, Value::from);
        (name.clone(), json!({ "summary": summary, "value": value }))
    });
    json!({
        "name": plugin.name, "version": plugin.version, "description": plugin.description,
        "abi": abi(plugin), "path": plugin.path.as_ref().map(|path| path.to_string_lossy()),
        "device_types": provided.devices, "custom_device_types": provided.custom_devices,
        "services": provided.services, "protocols": provided.protocols,
        "ops": provided.ops, "kernels": Vec::from_iter(kernels),
        "passes": provided.passes, "schemes": plugin.schemes, "settings": Map::from_iter(settings),
    })
}

fn in_full(runtime: &Runtime, plugin: &PluginInfo) -> String {
    let provided = Provided::by(runtime, plugin);
    let custom = |kind: &String| [kind.clone(), "a custom device, for eager contexts".into()];
    let mut devices: Vec<_> = provided.custom_devices.iter().map(custom).collect();
    devices.extend(opened(runtime, plugin));
    let passes =
        runtime.passes().into_iter().filter(|pass| pass.plugin == plugin.name).map(|pass| {
            let off = if pass.def.on_by_default { "" } else { " (off by default)" };
            [pass.def.name.to_string(), format!("{}{off}", pass.def.summary)]
        });
    let kernels = provided.kernels.iter().map(|kernel| {
        let line =
            format!("on {}, rank {}  {}", kernel.device_type, kernel.rank, constraints(kernel));
        [kernel.op.to_string(), line]
    });
    let settings =
        provided.settings.iter().map(|x| [format!("{}={:?}", x.name, x.value), x.summary.clone()]);
    let bare = |name: String| [name, String::new()];
    let sections: [(&str, Vec<[String; 2]>); 8] = [
        ("devices", devices),
        ("protocols", provided.protocols.iter().cloned().map(bare).collect()),
        ("services", provided.services.iter().cloned().map(bare).collect()),
        ("filesystems", plugin.schemes.iter().map(|scheme| bare(format!("{scheme}://"))).collect()),
        ("passes", passes.collect()),
        ("settings", settings.collect()),
        ("ops", provided.ops.iter().cloned().map(bare).collect()),
        ("kernels", kernels.collect()),
    ];
    let PluginInfo { name, version, description, .. } = plugin;
    let title = printable(&format!("{name} {version}: {description}"));
    let mut parts = vec![format!("{title}\ntenon-abi {}, {}", abi(plugin), origin(plugin))];
    for (title, rows) in sections.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        let rows = rows.into_iter().map(|[name, rest]| [String::new(), name, rest]);
        parts.push(format!("{title}\n{}", table([""; 3], rows)));
    }
    parts.join("\n\n")
}

/// Opens a plugin's devices, and gives each one's name and description.
fn opened(runtime: &Runtime, plugin: &PluginInfo) -> Vec<[String; 2]> {
    let mut devices = Vec::new();
    for platform in runtime.platforms().iter().filter(|platform| platform.plugin == plugin.name) {
        let found = platform.devices();
        let described = found.and_then(|all| all.iter().map(|x| x.description()).collect());
        let kind = &platform.device_type;
        match described {
            Ok::<Vec<String>, _>(all) if all.is_empty() => {
                devices.push([kind.clone(), "none found".into()])
            }
            Ok(all) => {
                devices.extend(all.into_iter().zip(0..).map(|(x, n)| [format!("{kind}:{n}"), x]))
            }
            Err(error) => devices.push([kind.clone(), error.to_string()]),
        }
    }
    devices
}
