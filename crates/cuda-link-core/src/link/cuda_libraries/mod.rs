//! Finds CUDA's shared libraries, such as cuBLAS and cuDNN, and reads their versions.

mod find;
mod version;

pub use find::{COMPANIONS, find, folders};
pub(super) use find::{in_toolkit, toolkit_for};
pub use version::{header_folders, version};
