//! The builder behind `Kernels`. It turns a [`Spec`] into command lines for the compile engine, and
//! the engine's outputs into a library or into files to embed. `pipeline.rs` has the steps in
//! order.

mod batch;
mod editor;
mod filter;
mod folder_watch;
mod groups;
mod objects;
mod output_name;
mod pipeline;
mod products;
mod runtime;
mod sources;
mod spec;
pub(crate) mod toolchain;
mod watch;

pub(crate) use pipeline::{Built, architectures, build};
pub use spec::{Cudart, Output};
pub(crate) use spec::{FileSpec, Spec};
