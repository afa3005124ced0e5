//! Finds libtorch and the CUDA toolkit from a build script, so that a program links, starts and keeps its GPU backend.
//!
//! The whole `build.rs` of a [tch](https://github.com/LaurentMazare/tch-rs) project:
//!
//! ```no_run
//! # #![allow(clippy::needless_doctest_main)]
//! fn main() {
//!     cuda_link::configure();
//! }
//! ```
//!
//! And of a crate with CUDA kernels:
//!
//! ```no_run
//! cuda_link::Kernels::new().glob("kernels/**/*.cu").compile("kernels");
//! ```
//!
//! [`Config`] has the choices. [`Libtorch::find`] and [`Toolkit::find`] only look, for authors who drive `cc` or
//! bindgen themselves. `CUDA_LINK_DEBUG=1` shows every place looked at and every directive. The package's `docs`
//! folder lists every variable, key and error code.
//!
//! The calling crate can test `cfg(cuda_link = "torch")`, and likewise `"gpu"`, `"cuda"`, `"hip"` and `"xpu"`.
//!
//! | Feature | |
//! |---|---|
//! | `metadata` (default) | Asks cargo about the package's targets and dependencies |
//! | `cli` | The `cargo cuda-link` command. Not for build scripts |

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
// The lower layers also serve the command. Dead code still shows in a build that has it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// These are layers. docs/architecture.md gives their order.
mod api;
mod base;
mod binary;
mod check;
#[cfg(feature = "cli")]
mod cli;
mod context;
mod discover;
mod kernels;
mod link;
mod loader;
mod package;
mod plan;
#[cfg(test)]
#[path = "../tests/unit/mod.rs"]
mod tests;
mod view;

pub use api::architecture::Architecture;
pub use api::config::{Config, Linked, configure, try_configure};
pub use api::error::Error;
pub use api::file_options::FileOptions;
pub use api::kernels::{Compiled, Kernels};
pub use api::libtorch::Libtorch;
pub use api::toolkit::Toolkit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as __cli_main;
pub use discover::Backend;
pub use kernels::{Cudart, Output};
pub use package::Rpath;
pub use semver::Version;
