//! Makes `.cuda-link/libtorch`, through which an editable install of a Python extension finds
//! libtorch.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cuda_link_core::base::{Finding, files};

pub(super) struct Link {
    path: PathBuf,
    target: PathBuf,
}

impl Link {
    pub fn new(path: PathBuf, target: PathBuf) -> Result<Link> {
        ensure!(
            path.is_symlink() || !path.exists(),
            "{} is not a link: move it away, and run this again",
            path.display()
        );
        Ok(Link { path, target })
    }

    pub fn describe(&self) -> String {
        format!("link {} to {}", self.path.display(), self.target.display())
    }

    pub fn make(&self) -> Result<()> {
        let made = ignore_in_git(files::parent(&self.path)).and_then(|()| self.replace());
        Ok(made.map_err(|error| Finding::unwritable(&self.path, &error))?)
    }

    /// A target inside the workspace gets a relative path, so that the checkout can be moved.
    #[cfg(unix)]
    fn replace(&self) -> io::Result<()> {
        let dir = files::parent(&self.path);
        let target = match self.target.strip_prefix(files::parent(dir)) {
            Ok(relative) => Path::new("..").join(relative),
            Err(_) => self.target.clone(),
        };
        let create = |path: &Path| std::os::unix::fs::symlink(&target, path);
        let temporary = tempfile::Builder::new().make_in(dir, create)?;
        Ok(temporary.persist(&self.path)?)
    }

    /// Windows has no rpath, and so no use for the link.
    #[cfg(windows)]
    fn replace(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes git ignore all of `dir`, unless `dir` has a `.gitignore` already.
pub(super) fn ignore_in_git(dir: &Path) -> io::Result<()> {
    let path = dir.join(".gitignore");
    if path.exists() {
        return Ok(());
    }
    files::write(&path, b"*\n")
}
