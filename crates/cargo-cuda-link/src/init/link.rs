//! The untracked link that leads from the committed `LIBTORCH` to this checkout's libtorch.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context as _, Result, ensure};
use cuda_link_core::base::{Finding, files, process};
use cuda_link_core::discover::Libtorch;
use cuda_link_core::discover::torch::search::{PROJECT_LINK, PROJECT_LINK_RECEIPT};

use crate::project::{self, Project};

/// Cargo waits for a build that is under way.
const CLEAN_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Link {
    path: PathBuf,
    target: PathBuf,
    /// The version and the backend, which torch-sys is built for.
    build: String,
    manifest: PathBuf,
    build_dir: PathBuf,
}

impl Link {
    pub fn new(project: &Project, home: &Path, libtorch: &Libtorch) -> Result<Link> {
        let path = home.join(PROJECT_LINK);
        let is_free = path.is_symlink() || !path.exists() || files::same(&path, &libtorch.root);
        ensure!(
            is_free,
            "{} is not a link: move it away, and run this again",
            path.display()
        );
        Ok(Link {
            target: if libtorch.root == path {
                files::real(&path)
            } else {
                libtorch.root.clone()
            },
            path,
            build: Libtorch {
                root: PROJECT_LINK.into(),
                ..libtorch.clone()
            }
            .summary(),
            manifest: project.package.manifest_path.clone().into(),
            build_dir: project.build_dir.clone(),
        })
    }

    fn is_made(&self) -> bool {
        files::same(&self.path, &self.target)
    }

    pub fn change(&self) -> Option<String> {
        (!self.is_made())
            .then(|| format!("link {} to {}", self.path.display(), self.target.display()))
    }

    pub fn make(&self) -> Result<()> {
        let receipt = self.path.with_file_name(PROJECT_LINK_RECEIPT);
        let before = files::read_text(&receipt).unwrap_or_default();
        let now = format!("{}\n{}\n", self.build, files::real(&self.target).display());
        if before == now && self.is_made() {
            return Ok(());
        }
        if before
            .lines()
            .next()
            .is_some_and(|build| build != self.build)
        {
            self.clean_torch_sys()?;
        }
        let write = || {
            ignore_in_git(files::parent(&self.path))?;
            if !self.is_made() {
                point(&self.path, &self.target)?;
            }
            files::write(&receipt, now.as_bytes())
        };
        Ok(write().map_err(|error| Finding::unwritable(&self.path, &error))?)
    }

    /// torch-sys sees only that `LIBTORCH` is the same as before.
    fn clean_torch_sys(&self) -> Result<()> {
        let patterns = ["*/build/torch-sys*", "*/*/build/torch-sys*"];
        let builds = patterns
            .iter()
            .flat_map(|pattern| files::matching(&self.build_dir, pattern));
        for profile in files::unique(
            builds
                .map(|build| files::parent(files::parent(&build)).to_owned())
                .collect(),
        ) {
            let name = if profile.ends_with("debug") {
                "dev".to_owned()
            } else {
                files::name(&profile)
            };
            let mut command = Command::new(project::cargo());
            command
                .args([
                    "clean",
                    "-p",
                    "torch-sys",
                    "--profile",
                    &name,
                    "--manifest-path",
                ])
                .arg(&self.manifest);
            let above = files::parent(&profile);
            if above != self.build_dir {
                command.arg(format!("--target={}", files::name(above)));
            }
            // Another tool's folder in cargo's may be named after no profile or target. The build there says so itself.
            let _ = process::run(&mut command, CLEAN_TIMEOUT)
                .context("cannot run `cargo clean -p torch-sys`")?;
        }
        Ok(())
    }
}

/// Keeps a folder of ours out of git, unless the user has said otherwise there.
pub(super) fn ignore_in_git(dir: &Path) -> io::Result<()> {
    let list = dir.join(".gitignore");
    if list.exists() {
        Ok(())
    } else {
        files::write(&list, b"*\n")
    }
}

/// Within the workspace the link is relative, so that it holds wherever the checkout is moved or mounted.
#[cfg(unix)]
fn point(link: &Path, target: &Path) -> io::Result<()> {
    let within = target.strip_prefix(files::parent(files::parent(link)));
    let temporary = files::temporary(link);
    std::os::unix::fs::symlink(
        within.map_or(target.to_owned(), |rest| Path::new("..").join(rest)),
        &temporary,
    )?;
    fs::rename(temporary, link)
}

/// A junction, unlike a symbolic link, takes no privilege.
#[cfg(windows)]
fn point(link: &Path, target: &Path) -> io::Result<()> {
    if link.is_symlink() {
        fs::remove_dir(link)?;
    }
    junction::create(target, link)
}
