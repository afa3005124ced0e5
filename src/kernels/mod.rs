//! Compiles CUDA and HIP sources: a spec, its sources, a toolchain, the cache, and what is made of the objects.

pub(crate) mod cache;
mod claims;
mod compile;
mod courier;
#[cfg(feature = "metadata")]
mod editor;
mod folder_watch;
mod groups;
mod job;
mod long_command;
mod objects;
mod pattern;
mod pipeline;
mod places;
mod products;
mod reach;
mod runtime;
pub(crate) mod schedule;
mod scratch;
pub(crate) mod sources;
mod spec;
pub(crate) mod toolchain;

pub(crate) use pipeline::{Built, architectures, build};
pub use spec::{Cudart, Output};
pub(crate) use spec::{FileSpec, Spec};
