//! One libtorch, as callers see it.

use std::fmt;
use std::path::{Path, PathBuf};

use semver::Version;

use crate::target::Target;
use crate::{Error, emit, text};

/// The kind of device that a libtorch was built for.
///
/// ```no_run
/// let is_cuda = cuda_link::Libtorch::find()?.backend() == cuda_link::Backend::Cuda;
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// No GPU library. Apple's Metal support is part of this build.
    Cpu,
    /// NVIDIA CUDA.
    Cuda,
    /// AMD ROCm.
    Hip,
    /// Intel XPU.
    Xpu,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Backend::Cpu => "CPU",
            Backend::Cuda => "CUDA",
            Backend::Hip => "ROCm",
            Backend::Xpu => "XPU",
        })
    }
}

/// The libraries that register each backend. The first row whose files are all there wins.
pub(crate) const BACKENDS: [(Backend, &[&str]); 4] = [
    (Backend::Cuda, &["torch_cuda_cu", "torch_cuda_cpp"]),
    (Backend::Cuda, &["torch_cuda"]),
    (Backend::Hip, &["torch_hip"]),
    (Backend::Xpu, &["torch_xpu"]),
];

/// An installed libtorch: its paths, version, C++ ABI and backend.
///
/// ```no_run
/// let libtorch = cuda_link::Libtorch::find()?;
/// cc::Build::new().cpp(true).std("c++20").includes(libtorch.include_dirs()).file("src/op.cpp").compile("op");
/// cuda_link::configure();
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Libtorch {
    pub(crate) root: PathBuf,
    pub(crate) lib_dir: PathBuf,
    /// Where the shared libraries are. Only conda on Windows keeps them apart from the link libraries.
    pub(crate) runtime_dir: PathBuf,
    pub(crate) include_dirs: Vec<PathBuf>,
    pub(crate) version: Option<Version>,
    pub(crate) cxx11_abi: Option<bool>,
    pub(crate) backend: Backend,
    pub(crate) backend_version: Option<String>,
    pub(crate) backend_libraries: &'static [&'static str],
    pub(crate) is_static: bool,
    pub(crate) found_via: String,
    /// The folders that hold the wheels installed with it.
    pub(crate) sites: Vec<PathBuf>,
}

impl Libtorch {
    /// Finds the libtorch that torch-sys uses, and links nothing.
    ///
    /// The order is `LIBTORCH_USE_PYTORCH`, `LIBTORCH`, what torch-sys reports, then `/usr`. A package without
    /// torch-sys goes on to the active environment and the system's other folders.
    ///
    /// ```no_run
    /// let libtorch = cuda_link::Libtorch::find()?;
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn find() -> Result<Libtorch, Error> {
        emit::discovery(|context| super::libtorch_search::require(context, &crate::package::Package::read(context)))
    }

    /// The folder that `LIBTORCH` would name.
    ///
    /// ```no_run
    /// let cmake_files = cuda_link::Libtorch::find()?.root().join("share/cmake");
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of the libraries to link.
    ///
    /// ```no_run
    /// let has_shm = cuda_link::Libtorch::find()?.lib_dir().join("libshm.so").exists();
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn lib_dir(&self) -> &Path {
        &self.lib_dir
    }

    /// The header folders that exist.
    ///
    /// ```no_run
    /// cc::Build::new().includes(cuda_link::Libtorch::find()?.include_dirs());
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// PyTorch's version, without a suffix such as `+cu132`, if the install states one.
    ///
    /// ```no_run
    /// let is_recent = cuda_link::Libtorch::find()?.version() >= Some(&cuda_link::Version::new(2, 10, 0));
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// The value for `_GLIBCXX_USE_CXX11_ABI`, or `None` where libstdc++ is not used.
    ///
    /// ```no_run
    /// let abi = if cuda_link::Libtorch::find()?.cxx11_abi() == Some(false) { "0" } else { "1" };
    /// cc::Build::new().define("_GLIBCXX_USE_CXX11_ABI", abi);
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn cxx11_abi(&self) -> Option<bool> {
        self.cxx11_abi
    }

    /// The kind of device that it was built for.
    ///
    /// ```no_run
    /// eprintln!("a {} build", cuda_link::Libtorch::find()?.backend());
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The CUDA or ROCm release that it was built with: `13.2`, or `12` where only the major is recorded.
    ///
    /// ```no_run
    /// let is_cuda_13 = cuda_link::Libtorch::find()?.backend_version().is_some_and(|v| v.starts_with("13"));
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn backend_version(&self) -> Option<&str> {
        self.backend_version.as_deref()
    }

    /// What led to it, in words for a person.
    ///
    /// ```no_run
    /// eprintln!("found through {}", cuda_link::Libtorch::find()?.found_via());
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn found_via(&self) -> &str {
        &self.found_via
    }

    /// Whether `LIBTORCH_USE_PYTORCH` selected it. torch-sys then asks Python, and ignores its other variables.
    pub(crate) fn is_from_python(&self) -> bool {
        self.found_via == super::libtorch_search::USE_PYTORCH
    }

    pub(crate) fn cuda_version(&self) -> Option<Version> {
        self.backend_version().filter(|_| self.backend == Backend::Cuda).and_then(text::version)
    }

    /// `libtorch 2.15.0 (CUDA 13.2) at /opt/libtorch`
    pub(crate) fn summary(&self) -> String {
        let version = self.version().map(|version| format!(" {version}")).unwrap_or_default();
        let release = self.backend_version().map(|release| format!(" {release}")).unwrap_or_default();
        format!("libtorch{version} ({}{release}) at {}", self.backend, self.root.display())
    }

    pub(crate) fn shared_library(&self, target: &Target, name: &str) -> PathBuf {
        self.runtime_dir.join(target.shared_library(name))
    }
}
