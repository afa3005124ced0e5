//! The host and target of a build, and the folders of the system, the user and the package.

use std::path::{Component, Path, PathBuf};

use super::variables::Variables;
use crate::base::{Code, Finding, Os, Result, Target, files};

pub struct Machine {
    pub host: Target,
    pub target: Target,
    /// `CUDA_LINK_SYSROOT`: a folder that replaces `/` when system paths are looked up.
    pub sysroot: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// `SystemRoot`, on a Windows host.
    pub windows_dir: Option<PathBuf>,
    pub package_dir: PathBuf,
    /// The root of the workspace that cargo is building, if the package lies in it.
    pub workspace_dir: Option<PathBuf>,
    cargo_home: Option<PathBuf>,
    out_dir: Option<PathBuf>,
}

/// Finds the root of the workspace that is being built, which cargo does not tell a build script.
///
/// Cargo passes rustc the files of that workspace by paths relative to the root, and all other
/// files by absolute paths. So the root is the folder that the relative path `caller` starts from.
fn workspace_above(package_dir: &Path, caller: &Path) -> Option<PathBuf> {
    if caller.has_root() {
        return None;
    }
    let is_root = |dir: &&Path| dir.join(caller).is_file() && dir.join("Cargo.toml").is_file();
    package_dir.ancestors().find(is_root).map(PathBuf::from)
}

impl Machine {
    /// `caller` is the path of the build script's source, as cargo passed it to rustc.
    pub(super) fn new(env: &Variables, caller: Option<&Path>) -> Machine {
        let folder = |name| env.untracked(name).map(|dir| files::tidy(dir.as_ref()));
        let package_dir = folder("CARGO_MANIFEST_DIR")
            .or_else(|| std::env::current_dir().ok())
            .unwrap_or_default();
        Machine {
            workspace_dir: caller.and_then(|caller| workspace_above(&package_dir, caller)),
            cargo_home: folder("CARGO_HOME").or(env.home().map(|home| home.join(".cargo"))),
            host: env.host.clone(),
            target: env.target.clone(),
            sysroot: None,
            home: env.home(),
            windows_dir: folder("SystemRoot"),
            package_dir,
            out_dir: folder("OUT_DIR"),
        }
    }

    pub(super) fn read_sysroot(&mut self, env: &Variables) -> Result<()> {
        let Some(setting) = env.setting("CUDA_LINK_SYSROOT")? else {
            return Ok(());
        };
        let root = self.path(&setting.value);
        if !root.is_dir() {
            return Err(setting.invalid("the folder that holds the target's system files"));
        }
        self.sysroot = Some(root);
        Ok(())
    }

    /// Whether the host can run the target's programs, as a glibc host can those of a musl target.
    pub fn is_native(&self) -> bool {
        self.host.runs(&self.target)
    }

    pub fn out_dir(&self) -> Result<&Path> {
        self.out_dir.as_deref().ok_or_else(|| {
            Finding::fault(Code::BadValue, "OUT_DIR is not set")
                .why("this call prints instructions for cargo, so it works only in a build script")
                .fix("call it from build.rs, beside Cargo.toml")
        })
    }

    /// Returns the folder in `OUT_DIR` that holds cuda-link's files.
    pub fn work_dir(&self) -> Result<PathBuf> {
        Ok(self.out_dir()?.join("cuda-link"))
    }

    /// Returns cuda-link's folder among the user's caches.
    pub fn cache_dir(&self, env: &Variables) -> Option<PathBuf> {
        self.user_dir(env, "XDG_CACHE_HOME", ".cache", "Library/Caches")
    }

    /// Returns cuda-link's folder for files that builds and programs rely on, which must outlast
    /// the clearing of caches.
    pub fn data_dir(&self, env: &Variables) -> Option<PathBuf> {
        self.user_dir(
            env,
            "XDG_DATA_HOME",
            ".local/share",
            "Library/Application Support",
        )
    }

    /// The location changes no result, so the variables that name it are not tracked.
    fn user_dir(
        &self,
        env: &Variables,
        variable: &str,
        on_unix: &str,
        on_macos: &str,
    ) -> Option<PathBuf> {
        let from_variable = |name| {
            let dir = PathBuf::from(env.untracked(name)?);
            dir.is_absolute().then_some(dir)
        };
        // A sandbox may name a home that must not be created, such as Nix's /homeless-shelter.
        let in_home = |dir| {
            let home = self.home.as_ref()?;
            (home.is_absolute() && home.is_dir()).then(|| home.join(dir))
        };
        let parent = match self.host.os {
            Os::Windows => from_variable("LOCALAPPDATA"),
            Os::Apple => in_home(on_macos),
            Os::Linux | Os::Other => from_variable(variable).or(in_home(on_unix)),
        };
        Some(parent?.join("cuda-link"))
    }

    /// Whether `path` is in `OUT_DIR`. Watching such a path would rerun the script at every build.
    pub fn is_generated(&self, path: &Path) -> bool {
        self.out_dir().is_ok_and(|dir| path.starts_with(dir))
    }

    /// Whether `path` is part of a package that cargo fetched from a registry or from git.
    pub fn is_downloaded_by_cargo(&self, path: &Path) -> bool {
        let Some(home) = &self.cargo_home else {
            return false;
        };
        path.starts_with(home.join("registry")) || path.starts_with(home.join("git"))
    }

    /// Resolves a user's path: `~` is the home folder, and a relative path starts at the package.
    pub fn path(&self, value: impl AsRef<Path>) -> PathBuf {
        let value = value.as_ref();
        match (value.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => files::tidy(&home.join(rest)),
            _ => files::tidy(&self.package_dir.join(value)),
        }
    }

    /// Resolves a system path, such as `/usr/local/cuda`, inside the sysroot if there is one.
    pub fn system_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let Some(root) = &self.sysroot else {
            return path.as_ref().to_owned();
        };
        let parts = path.as_ref().components();
        let relative =
            parts.filter(|part| !matches!(part, Component::RootDir | Component::Prefix(_)));
        root.join(PathBuf::from_iter(relative))
    }

    /// Returns the system paths that match the glob `pattern`, highest version first.
    pub fn system_matches(&self, pattern: &str) -> Vec<PathBuf> {
        files::matching(&self.system_path("/"), pattern)
    }
}
