//! Taking URIs apart and joining them. Nothing is folded: in an object store `a//b` is not `a/b`.

/// The scheme as it is written, if there is one, and what follows `://`.
pub(super) fn split(uri: &str) -> (Option<&str>, &str) {
    match uri.split_once("://") {
        Some((scheme, rest)) if !scheme.contains('/') => (Some(scheme), rest),
        _ => (None, uri),
    }
}

/// The scheme in lower case. Plain paths belong to `file`.
pub fn scheme(uri: &str) -> String {
    split(uri).0.unwrap_or("file").to_ascii_lowercase()
}

/// The URI of `name` in `directory`.
pub fn join(directory: &str, name: &str) -> String {
    let slash = if directory.is_empty() || directory.ends_with('/') { "" } else { "/" };
    format!("{directory}{slash}{name}")
}

/// The directory that holds `uri`, and its name there. A root or a bucket has neither.
pub fn parent_and_name(uri: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = split(uri);
    let start = uri.len() - rest.len();
    let rest = rest.trim_end_matches('/');
    match rest.rsplit_once('/') {
        Some(("", name)) => Some((&uri[..=start], name)),
        Some((parent, name)) => Some((&uri[..start + parent.len()], name)),
        None if scheme.is_none() && !["", "."].contains(&rest) => Some((".", rest)),
        None => None,
    }
}

/// What follows `directory` in `uri`, if `uri` is that directory or lies under it.
pub fn below<'a>(uri: &'a str, directory: &str) -> Option<&'a str> {
    let rest = uri.strip_prefix(directory.strip_suffix('/').unwrap_or(directory))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
