use std::collections::BTreeMap;
use std::io::{self, BufRead};

use percent_encoding::percent_decode_str;

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// `GET`, `PUT` and so on.
    pub method: String,
    /// The path, still escaped.
    pub path: String,
    /// The query, still escaped.
    pub query: String,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Vec<u8>,
}

/// Undoes percent-encoding.
pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn lookup(form: &str, name: &str) -> Option<String> {
    let mut pairs = form.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| decode(&value.replace('+', " ")))
}

impl Request {
    pub(crate) fn read(stream: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut slots = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).map_err(io::Error::other)?;
        let target = parsed.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = parsed.headers.iter().map(|header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        });
        let headers: BTreeMap<_, _> = headers.collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |len| len.parse().unwrap())];
        stream.read_exact(&mut body)?;
        let method = parsed.method.unwrap_or_default().into();
        Ok(Some(Self { method, path: path.into(), query: query.into(), headers, body }))
    }

    pub(crate) fn for_log(&self) -> Self {
        let Self { method, path, query, headers, body } = self;
        let body = if body.len() < 1 << 16 { body.clone() } else { Vec::new() };
        Self {
            method: method.clone(),
            path: path.clone(),
            query: query.clone(),
            headers: headers.clone(),
            body,
        }
    }

    /// A header, by its name in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// A parameter of the query.
    pub fn parameter(&self, name: &str) -> Option<String> {
        lookup(&self.query, name)
    }

    /// A field of the form in the body.
    pub fn field(&self, name: &str) -> Option<String> {
        lookup(&String::from_utf8_lossy(&self.body), name)
    }
}

/// What a handler answers.
pub struct Reply {
    status: u16,
    headers: String,
    pub(crate) body: Vec<u8>,
    pub(crate) ends_by_closing: bool,
}

impl Reply {
    /// A reply with no headers but its length.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), ends_by_closing: false }
    }

    /// The part of `content` that `request` asks for with `Range`, or else all of it.
    pub fn ranged(request: &Request, content: &[u8]) -> Self {
        let Some(range) = request.header("range") else { return Self::new(200, content) };
        let (first, last) = range["bytes=".len()..].split_once('-').unwrap();
        let (first, size): (usize, _) = (first.parse().unwrap(), content.len());
        if first >= size {
            return Self::new(416, "").header("content-range", format!("bytes */{size}"));
        }
        let last = last.parse().unwrap_or(size).min(size - 1);
        let range = format!("bytes {first}-{last}/{size}");
        Self::new(206, &content[first..=last]).header("content-range", range)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// States no length, and ends the body by closing the connection.
    pub fn without_length(self) -> Self {
        Self { ends_by_closing: true, ..self }
    }

    pub(crate) fn head(&self) -> String {
        let framing = match self.ends_by_closing {
            true => "connection: close".into(),
            false => format!("content-length: {}", self.body.len()),
        };
        format!("HTTP/1.1 {} Mock\r\n{}{framing}\r\n\r\n", self.status, self.headers)
    }
}
