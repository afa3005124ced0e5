//! An internal part of `cuda-link`, with no stable API. It holds the compile [`engine`], and what
//! both the library and the command need to prepare a compile.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod arch;
pub mod engine;
pub mod host;
pub mod input_list;
pub mod limits;
pub mod nvcc;
pub mod progress;
pub mod source_pattern;
pub mod sync;
pub mod toolkit_dir;
