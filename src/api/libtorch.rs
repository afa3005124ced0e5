//! One libtorch, as callers see it.

use std::path::{Path, PathBuf};

use cuda_link_core::base::Code;
use cuda_link_core::discover::{Backend, torch};
use cuda_link_core::package;
use semver::Version;

use super::call::{self, WhenSkipped};
use super::error::Error;

/// An installed libtorch: its paths, version, C++ ABI and backend.
///
/// ```no_run
/// let libtorch = cuda_link::Libtorch::find()?;
/// cc::Build::new().cpp(true).std("c++20").includes(libtorch.include_dirs()).file("src/op.cpp").compile("op");
/// cuda_link::configure();
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Libtorch(pub(super) torch::Libtorch);

impl Libtorch {
    /// Finds the libtorch that torch-sys uses, and links nothing.
    ///
    /// The order is `LIBTORCH_USE_PYTORCH`, `LIBTORCH`, what torch-sys reports, then `/usr`. A
    /// package without torch-sys goes on to the active environment and the system's other folders.
    ///
    /// Under `CUDA_LINK_SKIP` the answer has no paths and no version. Under `DOCS_RS` it is an
    /// error.
    pub fn find() -> Result<Libtorch, Error> {
        let placeholder = Some(Libtorch(torch::Libtorch::none()));
        let when_skipped = WhenSkipped {
            placeholder,
            code: Code::LibtorchNotFound,
            subject: "libtorch",
        };
        call::find("find-libtorch", when_skipped, |context| {
            let package = package::read(context);
            context.journal.fail_on_errors(package.faults)?;
            let libtorch = torch::search::require(context, package.torch_sys)?;
            Ok((libtorch.record(), Libtorch(libtorch)))
        })
    }

    /// The folder that `LIBTORCH` would name.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// The folder of the libraries to link.
    pub fn lib_dir(&self) -> &Path {
        &self.0.lib_dir
    }

    /// The header folders that exist.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.0.include_dirs
    }

    /// PyTorch's version, without a suffix such as `+cu132`, if the install states one.
    pub fn version(&self) -> Option<&Version> {
        self.0.version.as_ref()
    }

    /// The value for `_GLIBCXX_USE_CXX11_ABI`, or `None` where libstdc++ is not used.
    pub fn cxx11_abi(&self) -> Option<bool> {
        self.0.cxx11_abi
    }

    /// The kind of device that it was built for.
    pub fn backend(&self) -> Backend {
        self.0.backend
    }

    /// The CUDA or ROCm release that it was built with: `13.2`, or `12` where only the major is
    /// recorded.
    pub fn backend_version(&self) -> Option<&str> {
        self.0.backend_version.as_deref()
    }

    /// What led to it, in words for a person.
    pub fn found_via(&self) -> &str {
        self.0.source.name()
    }
}
