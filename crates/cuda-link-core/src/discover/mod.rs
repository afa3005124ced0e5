//! Finds what is installed: libtorch, CUDA toolkits, ROCm, Python environments and GPUs. Each
//! search notes in the journal where it looked.

pub mod cuda;
pub mod gpu;
mod pkg_config;
pub mod python;
pub mod rocm;
pub mod torch;

pub use cuda::{Need, Toolkit};
pub use rocm::Rocm;
pub use torch::{Backend, Libtorch, Source};
