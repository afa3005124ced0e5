//! Compiles CUDA and HIP sources: a spec, its sources, a toolchain, the cache, and what is made of the objects.

pub mod cache;
mod claims;
mod compile;
mod courier;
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
pub mod schedule;
mod scratch;
pub mod sources;
mod spec;
pub mod toolchain;

pub use pipeline::{Built, architectures, build};
pub use spec::{Cudart, Output};
pub use spec::{FileSpec, Spec};
