//! libtorch: what one is, how it is laid out, and which one a build uses.

pub mod layout;
mod libtorch;
pub mod search;

pub use libtorch::Backend;
pub use libtorch::{BACKENDS, Libtorch, Source};
