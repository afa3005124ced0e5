//! libtorch: what one is, how it is laid out, and which one a build uses.

pub(crate) mod layout;
mod libtorch;
pub(crate) mod search;

pub use libtorch::Backend;
pub(crate) use libtorch::{BACKENDS, Libtorch, Source};
