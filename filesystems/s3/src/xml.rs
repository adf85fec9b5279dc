//! Reading the XML documents of Amazon's services.

use roxmltree::{Document, Node};
use tenon_abi::{Code, Status};
use tenon_object_store::net::{Attempt, Failure, Response, garbled};

/// Hands the root of a successful response to `read`.
pub(crate) fn parse<T>(response: Response, read: impl FnOnce(Node) -> Attempt<T>) -> Attempt<T> {
    let body = response.accept()?.document()?;
    let document = document(&body).ok_or_else(|| garbled("something other than XML"))?;
    // Copies and joins send their status first, and may fail afterwards.
    if document.root_element().has_tag_name("Error") {
        let message = format!("the server failed ({})", explain(&body).unwrap_or_default());
        return Err(Failure::transient(Status::new(Code::Unavailable, message)));
    }
    read(document.root_element())
}

/// The text of the first element called `name` under `node`.
pub(crate) fn find<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|node| node.has_tag_name(name))?.text()
}

/// The text of an element that the protocol requires.
pub(crate) fn text<'a>(node: Node<'a, '_>, name: &str) -> Attempt<&'a str> {
    find(node, name).ok_or_else(|| garbled(&format!("an answer without <{name}>")))
}

/// The code and the message of an error. Its other elements may quote the request's token.
pub(crate) fn explain(body: &[u8]) -> Option<String> {
    let document = document(body)?;
    let root = document.root_element();
    Some(format!("{}: {}", find(root, "Code")?, find(root, "Message").unwrap_or_default()))
}

fn document(body: &[u8]) -> Option<Document<'_>> {
    Document::parse(std::str::from_utf8(body).ok()?.trim_start()).ok()
}
