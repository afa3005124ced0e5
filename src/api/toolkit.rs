//! One CUDA toolkit, as callers see it.

use std::path::{Path, PathBuf};

use semver::Version;

use super::call;
use super::error::Error;
use crate::discover::{Need, cuda, torch};
use crate::kernels::toolchain::nvcc;

/// An installed CUDA toolkit. One that has libraries but no compiler serves for linking.
///
/// ```no_run
/// let toolkit = cuda_link::Toolkit::find()?;
/// toolkit.cc_build()?.file("src/scale.cu").compile("scale");
/// cuda_link::Config::new().cuda_lib("cudart").configure();
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit(cuda::Toolkit);

impl Toolkit {
    /// Finds the toolkit, and links nothing.
    ///
    /// `NVCC`, `CUDA_HOME` or `CUDA_PATH` decides if one is set. Otherwise a toolkit with a compiler comes first,
    /// then the active environment's, then the one with libtorch's major version, then the newest.
    pub fn find() -> Result<Toolkit, Error> {
        call::look("find-toolkit", |context| {
            let toolkit = cuda::search::find(context, Need::Anything, torch::search::hint(context).as_ref())?;
            Ok((toolkit.record(), Toolkit(toolkit)))
        })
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

    /// A `cc::Build` that runs this toolkit's nvcc with the host compiler, flags and architectures that
    /// [`Kernels`](crate::Kernels) would choose. It does not link the CUDA runtime:
    /// ask for that with [`Config::cuda_lib`](crate::Config::cuda_lib).
    pub fn cc_build(&self) -> Result<cc::Build, Error> {
        call::look("cc-build", |context| Ok((self.0.record(), nvcc::cc_build(context, &self.0)?)))
    }
}
