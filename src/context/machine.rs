//! The machine that builds: its platforms and its folders.

use std::path::{Component, Path, PathBuf};

use super::variables::Variables;
use crate::base::{Code, Finding, Os, Result, Target, files};

pub(crate) struct Machine {
    pub host: Target,
    pub target: Target,
    /// Where the system's folders are looked up, if not at the root.
    pub sysroot: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// Where Windows itself is, on a Windows host.
    pub windows_dir: Option<PathBuf>,
    pub package_dir: PathBuf,
    out_dir: Option<PathBuf>,
}

impl Machine {
    pub(super) fn new(env: &Variables) -> Machine {
        let folder = |name| env.untracked(name).map(|dir| files::tidy(dir.as_ref()));
        Machine {
            host: env.host.clone(),
            target: env.target.clone(),
            sysroot: None,
            home: env.home(),
            windows_dir: folder("SystemRoot"),
            package_dir: folder("CARGO_MANIFEST_DIR").or_else(|| std::env::current_dir().ok()).unwrap_or_default(),
            out_dir: folder("OUT_DIR"),
        }
    }

    pub(super) fn read_sysroot(&mut self, env: &Variables) -> Result<()> {
        let Some(setting) = env.setting("CUDA_LINK_SYSROOT")? else { return Ok(()) };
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
        let named = |name| env.untracked(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
        // A sandbox may name a home that is not there, such as Nix's /homeless-shelter, which must not be made.
        let home = self.home.as_ref().filter(|home| home.is_absolute() && home.is_dir());
        let caches = match self.host.os {
            Os::Windows => named("LOCALAPPDATA"),
            Os::Apple => home.map(|home| home.join("Library/Caches")),
            Os::Linux | Os::Other => named("XDG_CACHE_HOME").or(home.map(|home| home.join(".cache"))),
        };
        caches.map(|dir| dir.join("cuda-link"))
    }

    /// Whether the build script itself made this. Watching it would rerun the script on every build.
    pub fn is_generated(&self, path: &Path) -> bool {
        self.out_dir.as_ref().is_some_and(|dir| path.starts_with(dir))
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
        let Some(root) = &self.sysroot else { return path.as_ref().to_owned() };
        let is_below = |part: &Component<'_>| !matches!(part, Component::RootDir | Component::Prefix(_));
        root.join(path.as_ref().components().filter(is_below).collect::<PathBuf>())
    }

    /// The system's folders that match `pattern`.
    pub fn system_matches(&self, pattern: &str) -> Vec<PathBuf> {
        files::matching(&self.system_path("/"), pattern)
    }
}
