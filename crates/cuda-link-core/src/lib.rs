//! An internal part of `cuda-link`, with no stable API. It finds libtorch and the CUDA toolkit,
//! checks them, and plans a link.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

// Each module is a layer, and imports only from earlier layers. Their order is base, context,
// binary, loader, package, plan, discover, check, link.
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
