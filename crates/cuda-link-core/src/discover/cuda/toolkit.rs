//! Describes one installed CUDA toolkit.

use std::path::{Path, PathBuf};

use semver::Version;

use crate::base::{Os, Target, files, text};
use crate::discover::python;
use crate::plan::Record;

/// What a toolkit is sought for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Compiler,
    /// Libraries to link beside libtorch's. A matching major version then outranks the environment.
    Libraries,
    /// A toolkit with a compiler if there is one, and otherwise one with only libraries.
    Anything,
}

#[derive(Clone, Debug)]
pub struct Toolkit {
    pub root: PathBuf,
    pub nvcc: Option<PathBuf>,
    pub version: Version,
    pub include_dirs: Vec<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
    /// The folders of the shared libraries, which on Windows differ from `lib_dirs`.
    pub runtime_dirs: Vec<PathBuf>,
    /// The variable or place that led to this toolkit, for messages.
    pub found_via: String,
}

impl Toolkit {
    /// Returns an empty placeholder, for builds under `CUDA_LINK_SKIP`.
    pub fn none() -> Toolkit {
        Toolkit {
            root: PathBuf::new(),
            nvcc: None,
            version: Version::new(0, 0, 0),
            include_dirs: Vec::new(),
            lib_dirs: Vec::new(),
            runtime_dirs: Vec::new(),
            found_via: "CUDA_LINK_SKIP".to_owned(),
        }
    }

    pub fn serves(&self, need: Need) -> bool {
        self.nvcc.is_some() || (need != Need::Compiler && self.has_runtime())
    }

    pub fn header(&self, name: &str) -> Option<PathBuf> {
        files::find_in(&self.include_dirs, name)
    }

    pub fn static_library(&self, target: &Target, name: &str) -> Option<PathBuf> {
        files::find_in(&self.lib_dirs, &target.static_library(name))
    }

    /// Where the loader has to look for this toolkit's shared libraries.
    pub fn shared_folders(&self, target: &Target) -> &[PathBuf] {
        if target.os == Os::Windows {
            &self.runtime_dirs
        } else {
            &self.lib_dirs
        }
    }

    /// Returns the `site-packages` folder that the toolkit is in, if it is made of wheels.
    pub fn site_packages(&self) -> Option<&Path> {
        let mut above = self.root.ancestors().take(2);
        above.find(|dir| dir.ends_with("nvidia")).map(files::parent)
    }

    /// Returns the venv or conda environment that the toolkit is installed in.
    pub fn environment(&self) -> Option<&Path> {
        python::prefix_of(self.site_packages().unwrap_or(&self.root))
    }

    /// Whether the toolkit has the CUDA runtime library, in any form.
    pub fn has_runtime(&self) -> bool {
        let mut dirs = self.lib_dirs.iter().chain(&self.runtime_dirs);
        dirs.any(|dir| files::has_match(dir, "*cudart*"))
    }

    /// Returns text such as `CUDA 13.2 at /usr/local/cuda`.
    pub fn summary(&self) -> String {
        let (release, root) = (text::release(&self.version), self.root.display());
        match self.nvcc {
            Some(_) => format!("CUDA {release} at {root}"),
            None => format!("CUDA {release} without nvcc at {root}"),
        }
    }

    pub fn record(&self) -> Record {
        let mut record = Record::default();
        record.set_path("toolkit.root", &self.root);
        if let Some(nvcc) = &self.nvcc {
            record.set_path("toolkit.nvcc", nvcc);
        }
        record.set("toolkit.version", self.version.to_string());
        record.set("toolkit.found-via", &self.found_via);
        record
    }
}
