//! What a build script can know of its own package.

use std::path::PathBuf;

use semver::Version;

use super::choices::Choices;
use crate::base::Finding;

/// Whether torch-sys is part of this build, from the weakest evidence to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TorchSys {
    #[default]
    Absent,
    /// Only behind a feature that is off.
    SwitchedOff,
    /// Only through a dev-dependency.
    TestsOnly,
    /// Through another crate or on some targets, where features that a build script cannot see decide.
    Possible,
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
    /// It has a program, and no other package of this build depends on it.
    pub is_application: bool,
    pub torch_sys: TorchSys,
    pub tch_version: Option<Version>,
    /// tch's `download-libtorch` feature is on.
    pub downloads: bool,
    /// tch's `doc-only` feature is on.
    pub doc_only: bool,
    pub choices: Choices,
    /// The keys of its manifest that are not understood.
    pub faults: Vec<Finding>,
    /// One of its dependencies, at any depth, uses cuda-link too.
    pub has_users_below: bool,
    /// Its workspace's target folder, unless `build.build-dir` has the intermediate files elsewhere.
    pub whole_target_dir: Option<PathBuf>,
}

impl Package {
    pub fn links_torch_sys(&self) -> bool {
        self.torch_sys.may_be_linked() && !self.doc_only
    }
}
