//! Finds the CUDA toolkit that a build uses, and reads its layout.

mod candidates;
pub mod layout;
pub mod named;
pub mod nvcc;
pub mod parts;
pub mod search;
pub mod temporary;
mod toolkit;
pub mod view_origin;
mod watch;

pub use toolkit::{Need, Toolkit};
