//! The CUDA toolkit: what one is, how it is laid out, and which one a build uses.

mod candidates;
pub(crate) mod layout;
pub(crate) mod named;
pub(crate) mod nvcc;
pub(crate) mod parts;
pub(crate) mod search;
pub(crate) mod temporary;
mod toolkit;
pub(crate) mod view_mark;
mod watch;

pub(crate) use toolkit::{Need, Toolkit};
