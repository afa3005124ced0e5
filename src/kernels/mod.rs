//! Compiles CUDA and HIP sources: architectures, the compiler's command, and the object cache.

pub(crate) mod arch;
mod arch_choice;
mod builder;
mod cache;
mod compile;
mod compiler;
mod embed;
mod hints;
mod hipcc;
pub(crate) mod host;
mod jobs;
mod nvcc;
mod pipeline;
mod products;
mod runtime;
mod scratch;
mod sources;

#[cfg(feature = "cli")]
pub(crate) use arch_choice::requested_architectures;
pub use builder::{Compiled, Kernels, Output};
#[cfg(test)]
pub(crate) use cache::parse_depfile;
pub(crate) use nvcc::cc_build;
pub(crate) use runtime::link_cxx_runtime;
