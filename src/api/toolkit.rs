//! One CUDA toolkit, as callers see it.

use std::path::{Path, PathBuf};

use cuda_link_core::base::Code;
use cuda_link_core::discover::{Need, cuda, torch};
use cuda_link_core::link::cuda_libraries;
use semver::Version;

use super::call::{self, WhenSkipped};
use super::error::Error;

/// An installed CUDA toolkit. One that has libraries but no compiler serves for linking.
///
/// ```no_run
/// let toolkit = cuda_link::Toolkit::find()?;
/// toolkit.cc_build()?.file("src/scale.cu").compile("scale");
/// cuda_link::Config::new().cuda_lib("cudart").configure();
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit(pub(super) cuda::Toolkit);

impl Toolkit {
    /// Finds the toolkit, and links nothing.
    ///
    /// `NVCC`, `CUDA_HOME` or `CUDA_PATH` decides if one is set. Otherwise a toolkit with a
    /// compiler comes first, then the active environment's, then the one with libtorch's major
    /// version, then the newest.
    ///
    /// Under `CUDA_LINK_SKIP` the answer has no paths, and the version 0.0.0. Under `DOCS_RS` it is
    /// an error.
    pub fn find() -> Result<Toolkit, Error> {
        call::find(
            "find-toolkit",
            when_skipped(Some(Toolkit(cuda::Toolkit::none()))),
            |context| {
                let toolkit = cuda::search::find(
                    context,
                    Need::Anything,
                    torch::search::hint(context).as_ref(),
                )?;
                Ok((toolkit.record(), Toolkit(toolkit)))
            },
        )
    }

    /// The folder that `CUDA_HOME` would name.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// The compiler, if this toolkit has one.
    pub fn nvcc(&self) -> Option<&Path> {
        self.0.nvcc.as_deref()
    }

    /// The CUDA version, as nvcc or else the headers state it.
    pub fn version(&self) -> &Version {
        &self.0.version
    }

    /// The header folders that exist.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.0.include_dirs
    }

    /// The folders of libraries to link. `stubs` is never among them.
    pub fn lib_dirs(&self) -> &[PathBuf] {
        &self.0.lib_dirs
    }

    /// What led to it, in words for a person.
    pub fn found_via(&self) -> &str {
        &self.0.found_via
    }

    /// The version of a library such as `"cudnn"`, `"nccl"` or `"cublas"`. It is that of the copy
    /// which [`Config::cuda_lib`](crate::Config::cuda_lib) links. One that is not installed is a
    /// `missing-library` error.
    ///
    /// ```no_run
    /// let cudnn = cuda_link::Toolkit::find()?.library_version("cudnn")?;
    /// println!("cargo::rustc-env=CUDNN_MAJOR={}", cudnn.major);
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn library_version(&self, name: &str) -> Result<Version, Error> {
        call::find(
            "library-version",
            when_skipped(Some(Version::new(0, 0, 0))),
            |context| {
                Ok((
                    self.0.record(),
                    cuda_libraries::version(context, &self.0, name)?,
                ))
            },
        )
    }
}

pub(super) fn when_skipped<T>(placeholder: Option<T>) -> WhenSkipped<T> {
    WhenSkipped {
        placeholder,
        code: Code::ToolkitNotFound,
        subject: "the CUDA toolkit",
    }
}
