//! Names that C may keep for good.

use std::ffi::CStr;
use std::sync::LazyLock;

use dashmap::DashMap;
use tenon_c_types::{Text, c_string};

/// Each name is leaked once, so this is only for those of which there are few, such as devices'.
pub fn lasting(name: &str) -> Text<'static> {
    static NAMES: LazyLock<DashMap<String, &CStr>> = LazyLock::new(DashMap::new);
    let leak = || &*Box::leak(c_string(name).into_boxed_c_str());
    (*NAMES.entry(name.to_owned()).or_insert_with(leak)).into()
}
