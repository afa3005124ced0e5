//! Compiles CUDA and HIP sources: a spec, its sources, a toolchain, the cache, and what is made of the objects.

pub(crate) mod cache;
mod compile;
mod pipeline;
mod products;
mod runtime;
mod schedule;
mod scratch;
mod sources;
mod spec;
pub(crate) mod toolchain;

pub(crate) use pipeline::{Built, build};
pub use spec::Output;
pub(crate) use spec::Spec;
