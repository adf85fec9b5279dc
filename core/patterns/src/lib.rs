//! Pattern matching and safe rewriting for graph passes.
//!
//! A rule looks at one value, its [`Site`], and returns an equal one or `None`. [`rewrite`] tries
//! rules on every value of a graph, and sees to control edges, side effects and dead branches.
//!
//! ```
//! use tenon_abi::{Graph, Result};
//! use tenon_patterns::{Pattern, rewrite};
//!
//! fn use_log1p(graph: &mut dyn Graph) -> Result<()> {
//!     let pattern = Pattern::new("Log(AddV2(x, 1))")?;
//!     rewrite(graph, |site| Some(site.call("Log1p", &[pattern.find(site)?["x"]])))
//! }
//! ```
//!
//! This is a plain library: a plugin that uses it still meets the host only through `tenon-abi`.
#![forbid(unsafe_code)]

mod compilation;
mod dependencies;
mod pattern;
mod rewrite;
mod site;

// Shared by Tenon's own passes, and not promised to others.
#[doc(hidden)]
pub use compilation::{must_compile, say_uncompiled};
pub use dependencies::{Dependencies, is_control_flow};
pub use pattern::{Captures, Pattern};
pub use rewrite::rewrite;
pub use site::Site;
