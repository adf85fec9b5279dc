//! The settings in `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::path::PathBuf;

use ini::Ini;
use tenon_abi::{Code, Result, Status};
use tenon_object_store::net::Env;

/// The settings of the profile that `AWS_PROFILE` names, or of the default one.
pub(crate) struct Profile(HashMap<String, String>);

impl Profile {
    pub(crate) fn read(env: &Env) -> Result<Self> {
        let name = env.get("AWS_PROFILE").unwrap_or("default");
        let files = [
            ("AWS_CONFIG_FILE", ".aws/config"),
            ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        ];
        let mut settings = HashMap::new();
        for (variable, default) in files {
            let path = env.get(variable).map(PathBuf::from).or_else(|| env.in_home(default));
            let Some(path) = path.filter(|path| path.is_file()) else { continue };
            let file = Ini::load_from_file_noescape(&path).map_err(|error| {
                Status::new(
                    Code::InvalidArgument,
                    format!("cannot read {}: {error}", path.display()),
                )
            })?;
            for section in [name, &format!("profile {name}")] {
                let pairs = file.section(Some(section)).into_iter().flatten();
                settings.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
            }
        }
        if settings.is_empty() && name != "default" {
            let message = format!("AWS_PROFILE is {name:?}, but no AWS file has such a profile");
            return Err(Status::new(Code::InvalidArgument, message));
        }
        Ok(Self(settings))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}
