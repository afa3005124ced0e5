//! Compiles CUDA and HIP sources: a spec, its sources, a toolchain, the cache, and what is made of the objects.

pub(crate) mod cache;
mod claims;
mod compile;
mod courier;
mod job;
mod objects;
mod pattern;
mod pipeline;
mod places;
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
