//! What a build script knows about the package that it belongs to.

use std::path::PathBuf;

use semver::Version;

use super::choices::Choices;
use crate::base::Finding;

/// Whether torch-sys is part of this build, from the least certain to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TorchSys {
    #[default]
    Absent,
    /// Only behind a feature that is off.
    SwitchedOff,
    /// Only through a dev-dependency.
    TestsOnly,
    /// Through another crate, or only on some targets. A build script cannot see what decides.
    Possible,
    /// Through a direct dependency on tch or torch-sys.
    Certain,
}

impl TorchSys {
    pub fn may_be_linked(self) -> bool {
        self >= TorchSys::TestsOnly
    }
}

#[derive(Clone, Debug, Default)]
pub struct Package {
    /// Other packages can link this one.
    pub has_library: bool,
    pub has_program: bool,
    pub has_cdylib: bool,
    /// The package has a program, and no other package of this build depends on it.
    pub is_application: bool,
    pub torch_sys: TorchSys,
    pub tch_version: Option<Version>,
    /// tch's `download-libtorch` feature is on.
    pub downloads: bool,
    /// tch's `doc-only` feature is on.
    pub doc_only: bool,
    /// The settings in `[package.metadata.cuda-link]`.
    pub choices: Choices,
    /// A fault for each key of that table that is not understood.
    pub faults: Vec<Finding>,
    /// One of the package's dependencies, at any depth, uses cuda-link too.
    pub has_cuda_link_dependency: bool,
    /// The workspace's target folder. `None` if `build.build-dir` puts intermediate files
    /// elsewhere.
    pub whole_target_dir: Option<PathBuf>,
}

impl Package {
    pub fn links_torch_sys(&self) -> bool {
        self.torch_sys.may_be_linked() && !self.doc_only
    }
}
