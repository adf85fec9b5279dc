//! The names of files, in paths and URIs.

use tenon_runtime::uri;

/// In a web address, `?` starts the query.
pub fn is_web(uri: &str) -> bool {
    ["http", "https"].contains(&&*uri::scheme(uri))
}

/// The last name of `uri`, unless it is a root or a bucket.
pub fn file_name(uri: &str) -> Option<&str> {
    let end = uri.find(['?', '#']).filter(|_| is_web(uri)).unwrap_or(uri.len());
    uri::parent_and_name(&uri[..end]).map(|(_, name)| name)
}

/// What follows the last dot in the file's name.
pub fn ending(uri: &str) -> Option<&str> {
    Some(file_name(uri)?.rsplit_once('.')?.1)
}

/// Whether the file's name has one of `endings`, which spaces separate.
pub fn has_ending(uri: &str, endings: &str) -> bool {
    ending(uri).is_some_and(|its| endings.split(' ').any(|known| known.eq_ignore_ascii_case(its)))
}
