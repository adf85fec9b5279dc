//! Patterns as TensorFlow has them: `*`, `?`, `[a-z]`, `[^a-z]` and `\`, none of which crosses `/`.

use std::ops::RangeInclusive;
use std::str::Chars;

use tenon_abi::{Code, FileSystem, Result, status};

/// The sorted URIs that match. Only a name with a wildcard costs a listing, of its literal prefix.
pub(super) fn glob(files: &dyn FileSystem, pattern: &str) -> Result<Vec<String>> {
    let names: Option<Vec<_>> = pattern.split('/').map(Name::parse).collect();
    let names = names.ok_or_else(|| {
        status!(InvalidArgument, "{pattern}: a [ or a \\ is left open; \\[ and \\\\ match them")
    })?;
    let mut found = vec![String::new()];
    for (index, name) in names.iter().enumerate() {
        let is_last = index + 1 == names.len();
        let prefix = name.literal_prefix();
        let mut next = Vec::new();
        for directory in found {
            if name.is_literal() {
                let uri = directory + &prefix;
                if !is_last {
                    next.push(uri + "/");
                } else if unless_absent(files.stat(&uri))?.is_some() {
                    next.push(uri);
                }
                continue;
            }
            let listed = if directory.is_empty() { "." } else { &directory };
            let children = unless_absent(files.list_starting_with(listed, &prefix))?;
            for child in children.unwrap_or_default() {
                if (is_last || child.stat.is_dir) && name.matches(child.name()) {
                    let slash = if is_last && !child.name().is_empty() { "" } else { "/" };
                    next.push(format!("{directory}{}{slash}", child.name()));
                }
            }
        }
        found = next;
    }
    found.sort();
    found.dedup();
    Ok(found)
}

fn unless_absent<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if [Code::NotFound, Code::FailedPrecondition].contains(&error.code()) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

enum Token {
    Literal(char),
    Star,
    /// One character that is, or with `negated` is not, in one of the ranges.
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

/// The pattern for one name of a path.
struct Name(Vec<Token>);

impl Name {
    fn parse(pattern: &str) -> Option<Self> {
        let mut chars = pattern.chars();
        let mut tokens = Vec::new();
        while let Some(c) = chars.next() {
            tokens.push(match c {
                '*' => Token::Star,
                '?' => Token::Class { negated: true, ranges: Vec::new() },
                '[' => parse_class(&mut chars)?,
                '\\' => Token::Literal(chars.next()?),
                c => Token::Literal(c),
            });
        }
        Some(Self(tokens))
    }

    fn is_literal(&self) -> bool {
        self.0.iter().all(|token| matches!(token, Token::Literal(_)))
    }

    fn literal_prefix(&self) -> String {
        let literal = |token: &Token| if let Token::Literal(c) = token { Some(*c) } else { None };
        self.0.iter().map_while(literal).collect()
    }

    fn matches(&self, name: &str) -> bool {
        let name: Vec<char> = name.chars().collect();
        // Whether the tokens so far match the first `i` characters.
        let mut reached = vec![false; name.len() + 1];
        reached[0] = true;
        for token in &self.0 {
            let accepts = |c: &char| match token {
                Token::Literal(literal) => literal == c,
                Token::Class { negated, ranges } => {
                    ranges.iter().any(|r| r.contains(c)) != *negated
                }
                Token::Star => true,
            };
            if let Token::Star = token {
                (1..reached.len()).for_each(|i| reached[i] |= reached[i - 1]);
            } else {
                (0..name.len())
                    .rev()
                    .for_each(|i| reached[i + 1] = reached[i] && accepts(&name[i]));
                reached[0] = false;
            }
        }
        reached[name.len()]
    }
}

fn parse_class(chars: &mut Chars) -> Option<Token> {
    let member = |chars: &mut Chars| match chars.next()? {
        '\\' => chars.next(),
        c => Some(c),
    };
    let negated = chars.as_str().starts_with(['^', '!']);
    if negated {
        chars.next();
    }
    let mut ranges = Vec::new();
    while ranges.is_empty() || !chars.as_str().starts_with(']') {
        let first = member(chars)?;
        let is_range = chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]");
        let last = if is_range { chars.next().and_then(|_| member(chars))? } else { first };
        ranges.push(first..=last);
    }
    chars.next();
    Some(Token::Class { negated, ranges })
}
