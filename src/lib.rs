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
//! | `metadata` (default) | Asks cargo about the package, and reads `[package.metadata.cuda-link]` |
//! | `cli` | The `cargo cuda-link` command. Not for build scripts |

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod binary;
#[cfg(feature = "cli")]
mod bundle;
mod check;
mod choices;
#[cfg(feature = "cli")]
mod cli;
mod config;
mod configure;
mod context;
mod discover;
#[cfg(feature = "cli")]
mod doctor;
mod emit;
mod environment;
mod error;
mod files;
#[cfg(feature = "cli")]
mod init;
mod kernels;
mod lean;
mod link;
mod package;
mod process;
mod process_tree;
#[cfg(feature = "cli")]
mod project;
mod target;
#[cfg(test)]
mod tests;
mod text;

pub use choices::Rpath;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as __cli_main;
pub use config::{Config, Linked};
pub use discover::libtorch::{Backend, Libtorch};
pub use discover::toolkit::Toolkit;
pub use error::Error;
pub use kernels::{Compiled, Kernels, Output};
pub use semver::Version;

/// Makes the package's programs link libtorch, start outside cargo and keep their GPU backend.
/// If that cannot be done, it fails the build with one readable error.
///
/// ```no_run
/// cuda_link::configure();
/// ```
pub fn configure() -> Linked {
    Config::new().configure()
}

/// [`configure()`] as a `Result`. After an error no link directive has been printed, so the caller can fall back.
///
/// ```no_run
/// if let Err(error) = cuda_link::try_configure() {
///     println!("cargo::warning=building without libtorch ({})", error.code());
/// }
/// ```
pub fn try_configure() -> Result<Linked, Error> {
    Config::new().try_configure()
}
