//! Plugins' settings.

use dashmap::DashMap;
use tenon_abi::{Attr, Result, Status, Values, status};

/// A value that users can change while a program runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The full name, `PLUGIN.KEY`.
    pub name: String,
    /// One line on what it does.
    pub summary: String,
    /// The present value.
    pub value: Attr,
}

#[derive(Default)]
pub struct Settings(DashMap<String, Setting>);

impl Settings {
    pub fn insert(&self, setting: Setting) {
        self.0.insert(setting.name.clone(), setting);
    }

    pub fn all(&self) -> Vec<Setting> {
        let mut all: Vec<Setting> = self.0.iter().map(|entry| entry.clone()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    pub fn get(&self, name: &str) -> Result<Attr> {
        let value = self.0.get(name).map(|setting| setting.value.clone());
        value.ok_or_else(|| self.unknown(name))
    }

    pub fn set(&self, name: &str, text: &str) -> Result<()> {
        let (value, expected): (Option<Attr>, _) = match self.get(name)?.values() {
            Values::Int(_) => (text.parse::<i64>().ok().map(Attr::from), "an integer"),
            Values::Float(_) => (text.parse::<f32>().ok().map(Attr::from), "a number"),
            Values::Bool(_) => (text.parse::<bool>().ok().map(Attr::from), "true or false"),
            _ => (Some(text.into()), "text"),
        };
        let refusal =
            || status!(InvalidArgument, "the setting {name} takes {expected}, not {text:?}");
        let value = value.ok_or_else(refusal)?;
        self.0.alter(name, |_, setting| Setting { value, ..setting });
        Ok(())
    }

    fn unknown(&self, name: &str) -> Status {
        let known: Vec<String> = self.all().into_iter().map(|setting| setting.name).collect();
        status!(NotFound, "there is no setting {name:?}; the settings are [{}]", known.join(", "))
    }
}
