//! Knows which compiles need not run.
//!
//! A result's *manifest* lists every input that it was made from, each with a fingerprint. A result
//! is used only while its manifest is still true.

mod dependencies;
mod digests;
mod includes;
mod inputs;
mod key;
pub(super) mod location;
mod manifest;
mod report;
mod results;
mod scope;
mod snapshot;
mod stamp;
pub mod stats;
mod store;

pub use inputs::Inputs;
pub use location::Location;
pub(super) use report::{Report, read_line};
pub(super) use results::{Attempt, Cache, CacheRequest, Verdict};
pub(super) use store::Busy;
