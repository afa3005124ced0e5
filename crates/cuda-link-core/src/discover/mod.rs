//! Finds what is installed. Layouts are data, and each search leaves a trail in the journal.

pub mod cuda;
pub mod gpu;
mod pkg_config;
pub mod python;
pub mod rocm;
pub mod torch;

pub use cuda::{Need, Toolkit};
pub use rocm::Rocm;
pub use torch::Backend;
pub use torch::{Libtorch, Source};
