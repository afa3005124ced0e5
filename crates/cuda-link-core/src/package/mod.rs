//! The package whose build script is running: its targets, its dependencies, its settings, and the
//! folders that cargo builds it in.

pub mod cargo_layout;
mod choices;
pub mod contents;
mod info;
mod keys;
pub(crate) mod linker;
pub mod lockfile;
pub(crate) mod manifest;
pub mod metadata;
pub(crate) mod program_dirs;
pub mod pyproject;
mod read;
pub mod script;
mod toml_value;
pub mod workspace;

pub use choices::{Choices, Rpath, parse_rpath};
pub use info::{Package, TorchSys};
pub(crate) use linker::Linker;
pub use metadata::feature_variable;
pub use read::{complete, read};
