//! The package whose build script is running, its choices, and cargo's folders.

pub(crate) mod cargo_layout;
mod choices;
pub(crate) mod contents;
mod description;
mod keys;
pub(crate) mod lockfile;
pub(crate) mod manifest;
#[cfg(feature = "metadata")]
pub(crate) mod metadata;
pub(crate) mod pyproject;
mod read;
pub(crate) mod script;
#[cfg(feature = "metadata")]
pub(crate) mod workspace;

pub(crate) use cargo_layout::Linker;
pub(crate) use choices::Choices;
pub use choices::Rpath;
pub(crate) use description::{Package, TorchSys};
#[cfg(feature = "metadata")]
pub(crate) use metadata::feature_variable;
pub(crate) use read::{complete, read};
