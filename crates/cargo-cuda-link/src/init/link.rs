//! Makes `.cuda-link/libtorch`, the untracked link from the committed `LIBTORCH` to a libtorch.
//!
//! A stamp file beside the link holds the libtorch's version and backend on its first line, and
//! its real path on the second.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cuda_link_core::base::{Finding, files};
use cuda_link_core::discover::Libtorch;
use cuda_link_core::discover::torch::search::{PROJECT_LINK, PROJECT_LINK_STAMP};
use cuda_link_core::package::cargo_layout;

use crate::project::Project;

pub(super) struct Link {
    path: PathBuf,
    target: PathBuf,
    /// The libtorch's version and backend. torch-sys must be rebuilt when they change.
    variant: String,
}

impl Link {
    pub fn new(path: PathBuf, libtorch: &Libtorch) -> Result<Link> {
        ensure!(
            path.is_symlink() || !path.exists() || files::same(&path, &libtorch.root),
            "{} is not a link: move it away, and run this again",
            path.display()
        );
        // The libtorch may have been found through the link, which must not point at itself.
        let target = if libtorch.root == path {
            files::real(&path)
        } else {
            libtorch.root.clone()
        };
        let mut without_path = libtorch.clone();
        without_path.root = PROJECT_LINK.into();
        Ok(Link {
            path,
            target,
            variant: without_path.summary(),
        })
    }

    fn is_current(&self) -> bool {
        files::same(&self.path, &self.target)
    }

    /// Describes the change for the user. Returns `None` if the link is right already.
    pub fn change(&self) -> Option<String> {
        if self.is_current() {
            return None;
        }
        let target = self.target.display();
        Some(format!("link {} to {target}", self.path.display()))
    }

    pub fn make(&self, project: &Project) -> Result<()> {
        let stamp_path = self.path.with_file_name(PROJECT_LINK_STAMP);
        let old_stamp = files::read_text(&stamp_path).unwrap_or_default();
        let real_target = files::real(&self.target);
        let stamp = format!("{}\n{}\n", self.variant, real_target.display());
        if old_stamp == stamp && self.is_current() {
            return Ok(());
        }
        let old_variant = old_stamp.lines().next();
        if old_variant.is_some_and(|variant| variant != self.variant) {
            clean_torch_sys(project)?;
        }
        let write = || {
            ignore_in_git(files::parent(&self.path))?;
            if !self.is_current() {
                replace_link(&self.path, &self.target)?;
            }
            files::write(&stamp_path, stamp.as_bytes())
        };
        Ok(write().map_err(|error| Finding::unwritable(&self.path, &error))?)
    }
}

/// Cleans torch-sys in every profile and target. It would not rebuild by itself, since the value of
/// `LIBTORCH` is unchanged.
fn clean_torch_sys(project: &Project) -> Result<()> {
    for dir in cargo_layout::profile_dirs(&project.build_dir) {
        if !files::matching(&dir, "build/torch-sys*").is_empty() {
            // Ignore the exit status: another tool's folder may be named after no profile or
            // target. A build in that folder reports the stale torch-sys itself.
            project.clean("torch-sys", &dir)?;
        }
    }
    Ok(())
}

/// Makes git ignore all of `dir`, unless `dir` has a `.gitignore` already.
pub(super) fn ignore_in_git(dir: &Path) -> io::Result<()> {
    let path = dir.join(".gitignore");
    if path.exists() {
        return Ok(());
    }
    files::write(&path, b"*\n")
}

/// Replaces a symlink atomically. A target inside the workspace gets a relative path, so that the
/// checkout can be moved or mounted elsewhere.
#[cfg(unix)]
fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    let dir = files::parent(link);
    let target = match target.strip_prefix(files::parent(dir)) {
        Ok(relative) => Path::new("..").join(relative),
        Err(_) => target.to_owned(),
    };
    let create = |path: &Path| std::os::unix::fs::symlink(&target, path);
    let temporary = tempfile::Builder::new().make_in(dir, create)?;
    Ok(temporary.persist(link)?)
}

/// Replaces a junction, which unlike a symlink needs no privilege.
#[cfg(windows)]
fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    if link.is_symlink() {
        std::fs::remove_dir(link)?;
    }
    junction::create(target, link)
}
