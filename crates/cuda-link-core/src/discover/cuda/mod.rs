//! The CUDA toolkit: what one is, how it is laid out, and which one a build uses.

mod candidates;
pub mod layout;
pub mod named;
pub mod nvcc;
pub mod parts;
pub mod search;
pub mod temporary;
mod toolkit;
pub mod view_mark;
mod watch;

pub use toolkit::{Need, Toolkit};
