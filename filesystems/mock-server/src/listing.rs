use std::collections::BTreeSet;

/// One page of a store's listing: its names, each with whether it is a prefix, and the next token.
///
/// Pages hold at most three names, and the first is empty, as a real store's may be.
pub fn page_of<'a>(
    keys: impl Iterator<Item = &'a String>,
    prefix: &str,
    one_level: bool,
    token: Option<String>,
) -> (Vec<(&'a str, bool)>, Option<String>) {
    let Some(after) = token.as_ref().map(|token| &token["after +&".len()..]) else {
        return (Vec::new(), Some("after +&".into()));
    };
    let names = keys.filter(|key| key.starts_with(prefix)).map(|key| {
        let slash = key[prefix.len()..].find('/').filter(|_| one_level);
        slash.map_or((key.as_str(), false), |slash| (&key[..=prefix.len() + slash], true))
    });
    let mut page = Vec::from_iter(BTreeSet::from_iter(names.filter(|(name, _)| *name > after)));
    let next = (page.len() > 3).then(|| format!("after +&{}", page[2].0));
    page.truncate(3);
    (page, next)
}
