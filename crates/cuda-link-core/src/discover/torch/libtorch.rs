//! One installed libtorch.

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

/// What led to a libtorch.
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
    /// A place where torch-sys does not look, with the words for it.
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
    /// Where the shared libraries are. Only conda on Windows keeps them apart from the link libraries.
    pub runtime_dir: PathBuf,
    pub include_dirs: Vec<PathBuf>,
    pub version: Option<Version>,
    pub cxx11_abi: Option<bool>,
    pub backend: Backend,
    pub backend_version: Option<String>,
    pub backend_libraries: &'static [&'static str],
    pub is_static: bool,
    pub source: Source,
    /// The folders that hold the wheels installed with it.
    pub sites: Vec<PathBuf>,
}

impl Libtorch {
    /// What a lint build gets in place of one.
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

    /// The venv or conda environment that it is installed in.
    pub fn environment(&self) -> Option<PathBuf> {
        let own = |root: &Path| python::prefix_of(root).map(Path::to_owned);
        if self.root.is_symlink() {
            own(&files::real(&self.root)).or_else(|| own(&self.root))
        } else {
            own(&self.root)
        }
    }

    pub fn cuda_version(&self) -> Option<Version> {
        self.backend_version
            .as_deref()
            .filter(|_| self.backend == Backend::Cuda)
            .and_then(text::version)
    }

    /// `libtorch 2.15.0 (CUDA 13.2) at /opt/libtorch`
    pub fn summary(&self) -> String {
        let version = self
            .version
            .as_ref()
            .map(|version| format!(" {version}"))
            .unwrap_or_default();
        let release = self
            .backend_version
            .as_ref()
            .map(|release| format!(" {release}"))
            .unwrap_or_default();
        format!(
            "libtorch{version} ({}{release}) at {}",
            self.backend,
            self.root.display()
        )
    }

    pub fn shared_library(&self, target: &Target, name: &str) -> PathBuf {
        self.runtime_dir.join(target.shared_library(name))
    }

    pub fn record(&self) -> Record {
        let mut record = Record::default();
        record.set_path("libtorch.root", &self.root);
        record.set_path("libtorch.real-root", &files::real(&self.root));
        record.set_path("libtorch.lib-dir", &self.lib_dir);
        record.set_known(
            "libtorch.version",
            self.version.as_ref().map(ToString::to_string),
        );
        record.set("libtorch.backend", self.backend.to_string());
        record.set_known("libtorch.backend-version", self.backend_version.as_ref());
        record.set_known("libtorch.cxx11-abi", self.cxx11_abi);
        record.set("libtorch.static", self.is_static);
        record.set("libtorch.found-via", self.source.name());
        record
    }
}
