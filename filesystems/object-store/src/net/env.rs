use std::collections::HashMap;
use std::path::PathBuf;
use std::str::FromStr;

use tenon_abi::{Code, Result, Status};

/// The variables that configure a store: the process's own, or any pairs of names and values.
#[derive(Clone)]
pub struct Env(HashMap<String, String>);

impl Env {
    /// The environment of this process, as it is now.
    pub fn of_process() -> Self {
        let texts = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self(texts.collect())
    }

    /// These variables alone.
    pub fn of(variables: &[(&str, &str)]) -> Self {
        Self(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    /// The value of `name`. An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value of the first of `names` that is set.
    pub fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Whether `name` is `true`, in any case.
    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The whole number in `name`, or `default` if it is unset.
    pub fn number<T: FromStr>(&self, name: &str, default: T) -> Result<T> {
        let Some(text) = self.get(name) else { return Ok(default) };
        text.parse().map_err(|_| {
            let message = format!("{name} is {text:?}; set it to a whole number, or unset it");
            Status::new(Code::InvalidArgument, message)
        })
    }

    /// The number of mebibytes in `name`, in bytes, or `default` bytes if it is unset.
    pub fn mebibytes(&self, name: &str, default: usize) -> Result<usize> {
        Ok(self.number(name, default >> 20)?.saturating_mul(1 << 20))
    }

    /// `path` under the user's home folder.
    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.first(&["HOME", "USERPROFILE"]).map(|home| PathBuf::from(home).join(path))
    }
}
