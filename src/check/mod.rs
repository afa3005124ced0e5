//! Findings as values, shared by the build script and by doctor. A check reports and goes on.

pub(crate) mod closure;
mod finding;
pub(crate) mod libtorch;
pub(crate) mod symbols;
pub(crate) mod tch;
pub(crate) mod toolkit;

pub(crate) use finding::{Code, Finding, Result, Severity};
