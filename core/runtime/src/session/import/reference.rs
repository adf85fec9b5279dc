//! The ways in which a GraphDef names a node's output.

/// `node`, `node:1` or `^node`; inside a function, also `node:list:1`.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    pub node: &'a str,
    /// The name that the op gives to the output.
    pub list: Option<&'a str>,
    pub index: usize,
    pub is_control: bool,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Self {
        let name = text.strip_prefix('^').unwrap_or(text);
        let numbered =
            name.rsplit_once(':').and_then(|(head, index)| Some((head, index.parse().ok()?)));
        let (node, list, index) = match numbered {
            Some((head, index)) => match head.split_once(':') {
                Some((node, list)) => (node, Some(list), index),
                None => (head, None, index),
            },
            None => (name, None, 0),
        };
        Self { node, list, index, is_control: text.starts_with('^') }
    }
}
