//! An internal part of `cuda-link`, with no stable API. It finds libtorch and the CUDA toolkit,
//! checks them, and plans a link.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

// These are layers. docs/architecture.md gives their order.
pub mod base;
pub mod binary;
pub mod check;
pub mod context;
pub mod discover;
pub mod link;
pub mod loader;
pub mod package;
pub mod plan;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
