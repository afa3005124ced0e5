//! The package whose build script is running, its choices, and cargo's folders.

pub mod cargo_layout;
mod choices;
pub mod contents;
mod description;
mod keys;
pub mod lockfile;
pub mod manifest;
pub mod metadata;
pub mod pyproject;
mod read;
pub mod script;
pub mod workspace;

pub use cargo_layout::Linker;
pub use choices::Choices;
pub use choices::{Rpath, parse_rpath};
pub use description::{Package, TorchSys};
pub use metadata::feature_variable;
pub use read::{complete, read};
