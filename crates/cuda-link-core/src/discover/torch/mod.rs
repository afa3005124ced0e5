//! Finds the libtorch that a build uses, and reads its layout and version.

mod installed;
pub mod layout;
mod libtorch;
mod pytorch;
pub mod search;
mod variables;
mod version;

pub use libtorch::{BACKENDS, Backend, Libtorch, Source};
