//! The package whose build script is running: its targets, its way to torch-sys, and its manifest's choices.

#[cfg(feature = "metadata")]
mod keys;
pub(crate) mod lockfile;
#[cfg(feature = "metadata")]
mod metadata;

use std::path::PathBuf;

use semver::Version;

use crate::check::{Code, Finding};
use crate::choices::Choices;
use crate::context::Context;
use crate::files;
use lockfile::Lockfile;
#[cfg(feature = "metadata")]
use metadata::describe;

/// Whether torch-sys is part of this build, from the weakest evidence to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(feature = "metadata"), allow(dead_code))]
pub(crate) enum TorchSys {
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
pub(crate) struct Package {
    /// Other packages can link this one.
    pub has_library: bool,
    pub has_program: bool,
    pub torch_sys: TorchSys,
    pub tch_version: Option<Version>,
    /// tch's `download-libtorch` feature is on.
    pub downloads: bool,
    /// tch's `doc-only` feature is on.
    pub doc_only: bool,
    pub choices: Choices,
    /// Cargo's build folder and target folder, where `build.build-dir` makes them differ.
    pub split_folders: Option<(PathBuf, PathBuf)>,
}

impl Package {
    /// Never fails: without `cargo metadata`, the package's files tell nearly as much.
    pub fn read(context: &Context) -> Package {
        let dir = context.package_dir();
        let manifest_path = dir.join("Cargo.toml");
        let manifest = files::read_text(&manifest_path).inspect(|_| context.watch(&manifest_path)).unwrap_or_default();
        let lockfile = Lockfile::find(&dir, context.env.cargo("CARGO_PKG_NAME"));

        let mut package = describe(context, &manifest, &lockfile).unwrap_or_else(|reason| {
            context.note(format!("package: judged by its files, because {reason}"));
            if manifest.replace('_', "-").contains("metadata.cuda-link") {
                context.report(
                    Finding::warning(Code::BadValue, "[package.metadata.cuda-link] was not read")
                        .why(reason)
                        .fix("state these choices through cuda_link::Config in build.rs"),
                );
            }
            let reaches = lockfile.reaches_torch_sys(context.env.cargo("CARGO_PKG_NAME"), &|_, _| true);
            let has =
                |paths: &[&str], table| paths.iter().any(|path| dir.join(path).exists()) || manifest.contains(table);
            Package {
                has_library: has(&["src/lib.rs"], "[lib]"),
                has_program: has(&["src/main.rs", "src/bin"], "[[bin]]"),
                torch_sys: if reaches { TorchSys::Possible } else { TorchSys::Absent },
                tch_version: lockfile.torch_sys_version(),
                downloads: lockfile.torch_sys_downloads(),
                ..Package::default()
            }
        });
        if context.env.untracked("DEP_TCH_LIBTORCH_LIB").is_some() {
            package.torch_sys = TorchSys::Certain;
        }
        package
    }
}

#[cfg(not(feature = "metadata"))]
fn describe(_: &Context, _manifest: &str, _: &Lockfile) -> Result<Package, String> {
    Err("cuda-link's `metadata` feature is off".into())
}

/// The variable that cargo sets for a build script when `feature` is on.
#[cfg(feature = "metadata")]
pub(crate) fn feature_variable(feature: &str) -> String {
    format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"))
}
