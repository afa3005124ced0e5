//! Describes one installed libtorch.

use std::fmt;
use std::path::{Path, PathBuf};

use semver::Version;

use crate::base::{Target, files, text};
use crate::discover::python;
use crate::plan::Record;

/// The kind of device that a libtorch was built for.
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
pub const BACKENDS: [(Backend, &[&str]); 4] = [
    (Backend::Cuda, &["torch_cuda_cu", "torch_cuda_cpp"]),
    (Backend::Cuda, &["torch_cuda"]),
    (Backend::Hip, &["torch_hip"]),
    (Backend::Xpu, &["torch_xpu"]),
];

/// How a libtorch was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// `LIBTORCH_USE_PYTORCH`. torch-sys then asks Python, and ignores its other variables.
    Python,
    /// `LIBTORCH`.
    Variable,
    /// What torch-sys reports to a direct dependent.
    TorchSys,
    /// `/usr`, where torch-sys looks by itself.
    System,
    /// A place where torch-sys does not look, with the words for that place.
    Guess(&'static str),
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Python => "LIBTORCH_USE_PYTORCH",
            Source::Variable => "LIBTORCH",
            Source::TorchSys => "torch-sys",
            Source::System => "the system's folder",
            Source::Guess(place) => place,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Libtorch {
    pub root: PathBuf,
    pub lib_dir: PathBuf,
    /// The folder of the shared libraries. It differs from `lib_dir` only for conda on Windows.
    pub runtime_dir: PathBuf,
    pub include_dirs: Vec<PathBuf>,
    pub version: Option<Version>,
    pub cxx11_abi: Option<bool>,
    pub backend: Backend,
    /// The CUDA or ROCm release, such as `13.2`, or only the major version.
    pub backend_version: Option<String>,
    pub backend_libraries: &'static [&'static str],
    pub is_static: bool,
    pub source: Source,
    /// The `site-packages` folders that hold the wheels installed with this libtorch.
    pub sites: Vec<PathBuf>,
}

impl Libtorch {
    /// Returns an empty placeholder, for builds under `CUDA_LINK_SKIP`.
    pub fn none() -> Libtorch {
        Libtorch {
            root: PathBuf::new(),
            lib_dir: PathBuf::new(),
            runtime_dir: PathBuf::new(),
            include_dirs: Vec::new(),
            version: None,
            cxx11_abi: None,
            backend: Backend::Cpu,
            backend_version: None,
            backend_libraries: &[],
            is_static: false,
            source: Source::Guess("CUDA_LINK_SKIP"),
            sites: Vec::new(),
        }
    }

    /// Returns the venv or conda environment that this libtorch is installed in.
    pub fn environment(&self) -> Option<PathBuf> {
        if self.root.is_symlink()
            && let Some(prefix) = python::prefix_of(&files::real(&self.root))
        {
            return Some(prefix.to_owned());
        }
        python::prefix_of(&self.root).map(Path::to_owned)
    }

    pub fn cuda_version(&self) -> Option<Version> {
        match self.backend {
            Backend::Cuda => text::version(self.backend_version.as_ref()?),
            _ => None,
        }
    }

    /// Returns text such as `libtorch 2.15.0 (CUDA 13.2) at /opt/libtorch`.
    pub fn summary(&self) -> String {
        let name = match &self.version {
            Some(version) => format!("libtorch {version}"),
            None => "libtorch".to_owned(),
        };
        let backend = match &self.backend_version {
            Some(release) => format!("{} {release}", self.backend),
            None => self.backend.to_string(),
        };
        format!("{name} ({backend}) at {}", self.root.display())
    }

    pub fn shared_library(&self, target: &Target, name: &str) -> PathBuf {
        self.runtime_dir.join(target.shared_library(name))
    }

    pub fn record(&self) -> Record {
        let mut record = Record::default();
        record.set_path("libtorch.root", &self.root);
        record.set_path("libtorch.real-root", &files::real(&self.root));
        record.set_path("libtorch.lib-dir", &self.lib_dir);
        let version = self.version.as_ref().map(Version::to_string);
        record.set_known("libtorch.version", version);
        record.set("libtorch.backend", self.backend.to_string());
        record.set_known("libtorch.backend-version", self.backend_version.as_ref());
        record.set_known("libtorch.cxx11-abi", self.cxx11_abi);
        record.set("libtorch.static", self.is_static);
        record.set("libtorch.found-via", self.source.name());
        record
    }
}
