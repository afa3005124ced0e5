//! Finds what is installed. Layouts are data, and each search leaves a trail in the journal.

pub(crate) mod cuda;
pub(crate) mod gpu;
mod pkg_config;
pub(crate) mod python;
pub(crate) mod rocm;
pub(crate) mod torch;

pub(crate) use cuda::{Need, Toolkit};
pub(crate) use rocm::Rocm;
pub use torch::Backend;
pub(crate) use torch::{Libtorch, Source};
