//! Finds libtorch and the CUDA toolkit from a build script, so that a program links, starts and
//! keeps its GPU backend.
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
//! [`Config`] has the choices. [`Libtorch::find`] and [`Toolkit::find`] only look, for authors who
//! drive `cc` or bindgen themselves. `CUDA_LINK_DEBUG=1` shows every place looked at and every
//! directive. The package's `docs` folder lists every variable, key and error code.
//!
//! The calling crate can test `cfg(cuda_link = "torch")`, and likewise `"gpu"`, `"cuda"`, `"hip"`
//! and `"xpu"`.
//!
//! The default feature `kernels` has all that compiles. A script that only links builds sooner
//! without it.

#![warn(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod api;
#[cfg(feature = "kernels")]
mod kernels;

#[cfg(feature = "kernels")]
pub use api::architecture::Architecture;
pub use api::config::{Config, Linked, configure, try_configure};
pub use api::error::Error;
#[cfg(feature = "kernels")]
pub use api::file_options::FileOptions;
#[cfg(feature = "kernels")]
pub use api::kernels::{Compiled, Kernels};
pub use api::libtorch::Libtorch;
pub use api::toolkit::Toolkit;
pub use cuda_link_core::discover::Backend;
pub use cuda_link_core::package::Rpath;
#[cfg(feature = "kernels")]
pub use kernels::{Cudart, Output};
pub use semver::Version;
