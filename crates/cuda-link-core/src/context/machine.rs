//! The machine that builds: its platforms and its folders.

use std::path::{Component, Path, PathBuf};

use super::variables::Variables;
use crate::base::{Code, Finding, Os, Result, Target, files};

pub struct Machine {
    pub host: Target,
    pub target: Target,
    /// Where the system's folders are looked up, if not at the root.
    pub sysroot: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// Where Windows itself is, on a Windows host.
    pub windows_dir: Option<PathBuf>,
    pub package_dir: PathBuf,
    /// The root of the workspace that cargo is building, if the package lies in it.
    pub workspace_dir: Option<PathBuf>,
    cargo_home: Option<PathBuf>,
    out_dir: Option<PathBuf>,
}

/// Cargo does not tell a script which workspace is being built. But it gives rustc each file of that workspace by its
/// path from the root, and any other file by its full path.
fn workspace_above(package_dir: &Path, caller: &Path) -> Option<PathBuf> {
    if caller.has_root() {
        return None;
    }
    let is_root = |dir: &&Path| dir.join(caller).is_file() && dir.join("Cargo.toml").is_file();
    package_dir.ancestors().find(is_root).map(PathBuf::from)
}

impl Machine {
    /// `caller` is the source file of the build script, as rustc was given it.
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

    /// Whether the target's programs run on the host as they are, as a musl target's do on a glibc host.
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

    /// The folder in `OUT_DIR` that holds our own files.
    pub fn work_dir(&self) -> Result<PathBuf> {
        Ok(self.out_dir()?.join("cuda-link"))
    }

    /// Our folder among the user's caches. Its variables do not change a result, so they are not watched.
    pub fn cache_dir(&self, env: &Variables) -> Option<PathBuf> {
        let named = |name| {
            env.untracked(name)
                .map(PathBuf::from)
                .filter(|dir| dir.is_absolute())
        };
        // A sandbox may name a home that is not there, such as Nix's /homeless-shelter, which must not be made.
        let home = self
            .home
            .as_ref()
            .filter(|home| home.is_absolute() && home.is_dir());
        let caches = match self.host.os {
            Os::Windows => named("LOCALAPPDATA"),
            Os::Apple => home.map(|home| home.join("Library/Caches")),
            Os::Linux | Os::Other => {
                named("XDG_CACHE_HOME").or(home.map(|home| home.join(".cache")))
            }
        };
        caches.map(|dir| dir.join("cuda-link"))
    }

    /// Whether the build script itself made this. Watching it would rerun the script on every build.
    pub fn is_generated(&self, path: &Path) -> bool {
        self.out_dir
            .as_ref()
            .is_some_and(|dir| path.starts_with(dir))
    }

    /// Whether this is part of a package from a registry or from git.
    pub fn is_downloaded_by_cargo(&self, path: &Path) -> bool {
        let within = self
            .cargo_home
            .as_ref()
            .and_then(|home| path.strip_prefix(home).ok());
        within.is_some_and(|within| within.starts_with("registry") || within.starts_with("git"))
    }

    /// A path as a user means it: `~` is the home folder, and a relative path starts at the package.
    pub fn path(&self, value: impl AsRef<Path>) -> PathBuf {
        let value = value.as_ref();
        files::tidy(&match (value.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.package_dir.join(value),
        })
    }

    /// One of the system's own paths, such as `/usr/local/cuda`.
    pub fn system_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let Some(root) = &self.sysroot else {
            return path.as_ref().to_owned();
        };
        let is_below =
            |part: &Component<'_>| !matches!(part, Component::RootDir | Component::Prefix(_));
        root.join(
            path.as_ref()
                .components()
                .filter(is_below)
                .collect::<PathBuf>(),
        )
    }

    /// The system's folders that match `pattern`.
    pub fn system_matches(&self, pattern: &str) -> Vec<PathBuf> {
        files::matching(&self.system_path("/"), pattern)
    }
}
