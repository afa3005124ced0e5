//! One CUDA toolkit, as callers see it.

use std::path::{Path, PathBuf};

use semver::Version;

use super::toolkit_search::{self, Need};
use crate::target::{Os, Target};
use crate::{Error, emit, files, kernels, text};

/// An installed CUDA toolkit. One that has libraries but no compiler serves for linking.
///
/// ```no_run
/// let toolkit = cuda_link::Toolkit::find()?;
/// toolkit.cc_build()?.file("src/scale.cu").compile("scale");
/// cuda_link::Config::new().cuda_lib("cudart").configure();
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit {
    pub(crate) root: PathBuf,
    pub(crate) nvcc: Option<PathBuf>,
    pub(crate) version: Version,
    pub(crate) include_dirs: Vec<PathBuf>,
    pub(crate) lib_dirs: Vec<PathBuf>,
    pub(crate) runtime_dirs: Vec<PathBuf>,
    pub(crate) found_via: String,
}

impl Toolkit {
    /// Finds the toolkit, and links nothing.
    ///
    /// `NVCC`, `CUDA_HOME` or `CUDA_PATH` decides if one is set. Otherwise a toolkit with a compiler comes first,
    /// then the active environment's, then the one with libtorch's major version, then the newest.
    ///
    /// ```no_run
    /// let has_cuda = cuda_link::Toolkit::find().is_ok();
    /// ```
    pub fn find() -> Result<Toolkit, Error> {
        emit::discovery(|context| {
            toolkit_search::find(context, Need::Anything, toolkit_search::libtorch_hint(context).as_ref())
        })
    }

    /// The folder that `CUDA_HOME` would name.
    ///
    /// ```no_run
    /// let libdevice = cuda_link::Toolkit::find()?.root().join("nvvm/libdevice");
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The compiler, if this toolkit has one.
    ///
    /// ```no_run
    /// let can_compile = cuda_link::Toolkit::find()?.nvcc().is_some();
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn nvcc(&self) -> Option<&Path> {
        self.nvcc.as_deref()
    }

    /// The CUDA version, as nvcc or else the headers state it.
    ///
    /// ```no_run
    /// let is_cuda_13 = cuda_link::Toolkit::find()?.version().major == 13;
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The header folders that exist.
    ///
    /// ```no_run
    /// cc::Build::new().includes(cuda_link::Toolkit::find()?.include_dirs());
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// The folders of libraries to link. `stubs` is never among them.
    ///
    /// ```no_run
    /// let toolkit = cuda_link::Toolkit::find()?;
    /// let has_devrt = toolkit.lib_dirs().iter().any(|dir| dir.join("libcudadevrt.a").exists());
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn lib_dirs(&self) -> &[PathBuf] {
        &self.lib_dirs
    }

    /// What led to it, in words for a person.
    ///
    /// ```no_run
    /// eprintln!("found through {}", cuda_link::Toolkit::find()?.found_via());
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn found_via(&self) -> &str {
        &self.found_via
    }

    /// A `cc::Build` that runs this toolkit's nvcc with the host compiler, flags and architectures that
    /// [`Kernels`](crate::Kernels) would choose. It does not link the CUDA runtime:
    /// ask for that with [`Config::cuda_lib`](crate::Config::cuda_lib).
    ///
    /// ```no_run
    /// cuda_link::Toolkit::find()?.cc_build()?.file("src/scale.cu").compile("scale");
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn cc_build(&self) -> Result<cc::Build, Error> {
        emit::discovery(|context| kernels::cc_build(context, self))
    }

    pub(crate) fn header(&self, name: &str) -> Option<PathBuf> {
        self.include_dirs.iter().map(|dir| dir.join(name)).find(|path| path.is_file())
    }

    pub(crate) fn static_library(&self, target: &Target, name: &str) -> Option<PathBuf> {
        self.lib_dirs.iter().map(|dir| dir.join(target.static_library(name))).find(|path| path.is_file())
    }

    /// Where the loader has to look for this toolkit's shared libraries.
    pub(crate) fn shared_folders(&self, target: &Target) -> &[PathBuf] {
        if target.os == Os::Windows { &self.runtime_dirs } else { &self.lib_dirs }
    }

    pub(crate) fn has_runtime(&self) -> bool {
        self.lib_dirs.iter().chain(&self.runtime_dirs).any(|dir| !files::matching(dir, "*cudart*").is_empty())
    }

    /// `CUDA 13.2 at /usr/local/cuda`
    pub(crate) fn summary(&self) -> String {
        let compiler = if self.nvcc.is_some() { "" } else { " without nvcc" };
        format!("CUDA {}{compiler} at {}", text::release(&self.version), self.root.display())
    }
}
