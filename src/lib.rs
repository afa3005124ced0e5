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
//! Give each launcher `extern "C"` linkage, and declare it in Rust. The build needs no GPU.
//!
//! [`Config`] has the choices. [`Libtorch::find`] and [`Toolkit::find`] only look, for authors who
//! drive `cc` or bindgen themselves. A call that fails ends the script with the cause and a fix, and
//! its `try_` form returns an [`Error`] instead.
//!
//! # Variables
//!
//! | Variable | Meaning |
//! |---|---|
//! | `LIBTORCH` | The folder above libtorch's `lib`, as for tch |
//! | `LIBTORCH_USE_PYTORCH` | Take the torch of the `python` on `PATH` |
//! | `CUDA_HOME`, `NVCC` | The toolkit. By default it is the active venv's or conda environment's, or the system's |
//! | `TORCH_CUDA_ARCH_LIST` | The GPUs to compile for, such as `8.6 9.0+PTX`. By default they are this machine's |
//! | `CUDA_LINK_CACHE` | The folder for compiled kernels, or `off` |
//! | `CUDA_LINK_SKIP` | Look for nothing and compile nothing, for lint jobs |
//! | `CUDA_LINK_DEBUG` | Show every place that was looked at |
//!
//! The command `cargo cuda-link`, from the package `cargo-cuda-link`, installs torch or a toolkit and
//! sets these for a project. It also says why a program does not start or sees no GPU.
//!
//! The calling crate can test `cfg(cuda_link = "torch")`, and likewise `"gpu"`, `"cuda"`, `"hip"`
//! and `"xpu"`.
//!
//! # Features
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
