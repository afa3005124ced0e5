//! The CUDA toolkit: what one is, how it is laid out, and which one a build uses.

mod candidates;
pub(crate) mod layout;
mod named;
pub(crate) mod nvcc;
pub(crate) mod search;
mod toolkit;
mod watch;

pub(crate) use toolkit::{Need, Toolkit};
