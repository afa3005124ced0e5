//! One installed CUDA toolkit.

use std::path::{Path, PathBuf};

use semver::Version;

use crate::base::{Os, Target, files, text};
use crate::discover::python;
use crate::plan::Record;

/// What a toolkit is sought for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Compiler,
    /// Libraries that go with libtorch's. Here its major version counts for more than the environment.
    Libraries,
    /// A compiler if there is one.
    Anything,
}

#[derive(Clone, Debug)]
pub struct Toolkit {
    pub root: PathBuf,
    pub nvcc: Option<PathBuf>,
    pub version: Version,
    pub include_dirs: Vec<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
    pub runtime_dirs: Vec<PathBuf>,
    pub found_via: String,
}

impl Toolkit {
    /// What a lint build gets in place of one.
    pub fn none() -> Toolkit {
        let (root, nvcc, include_dirs, lib_dirs, runtime_dirs) = Default::default();
        let (version, found_via) = (Version::new(0, 0, 0), "CUDA_LINK_SKIP".to_owned());
        Toolkit {
            root,
            nvcc,
            version,
            include_dirs,
            lib_dirs,
            runtime_dirs,
            found_via,
        }
    }

    pub fn serves(&self, need: Need) -> bool {
        self.nvcc.is_some() || (need != Need::Compiler && self.has_runtime())
    }

    pub fn header(&self, name: &str) -> Option<PathBuf> {
        self.include_dirs
            .iter()
            .map(|dir| dir.join(name))
            .find(|path| path.is_file())
    }

    pub fn static_library(&self, target: &Target, name: &str) -> Option<PathBuf> {
        self.lib_dirs
            .iter()
            .map(|dir| dir.join(target.static_library(name)))
            .find(|path| path.is_file())
    }

    /// Where the loader has to look for this toolkit's shared libraries.
    pub fn shared_folders(&self, target: &Target) -> &[PathBuf] {
        if target.os == Os::Windows {
            &self.runtime_dirs
        } else {
            &self.lib_dirs
        }
    }

    /// The folder of Python packages that it is installed in, if it is made of wheels.
    pub fn site_packages(&self) -> Option<&Path> {
        self.root
            .ancestors()
            .take(2)
            .find(|dir| dir.ends_with("nvidia"))
            .map(files::parent)
    }

    /// The venv or conda environment that it is installed in.
    pub fn environment(&self) -> Option<&Path> {
        python::prefix_of(self.site_packages().unwrap_or(&self.root))
    }

    pub fn has_runtime(&self) -> bool {
        self.lib_dirs
            .iter()
            .chain(&self.runtime_dirs)
            .any(|dir| !files::matching(dir, "*cudart*").is_empty())
    }

    /// `CUDA 13.2 at /usr/local/cuda`
    pub fn summary(&self) -> String {
        let compiler = if self.nvcc.is_some() {
            ""
        } else {
            " without nvcc"
        };
        format!(
            "CUDA {}{compiler} at {}",
            text::release(&self.version),
            self.root.display()
        )
    }

    pub fn record(&self) -> Record {
        let mut record = Record::default();
        record.set_path("toolkit.root", &self.root);
        record.set_known(
            "toolkit.nvcc",
            self.nvcc.as_ref().map(|nvcc| nvcc.to_string_lossy()),
        );
        record.set("toolkit.version", self.version.to_string());
        record.set("toolkit.found-via", &self.found_via);
        record
    }
}
