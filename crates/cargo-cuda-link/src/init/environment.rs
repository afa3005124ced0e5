//! Chooses the Python or conda environment to install into, and tracks installs in it.
//!
//! In an environment that `init` made, a marker file exists while an install is unfinished. Builds
//! refuse such an environment, and the next `init --install` repairs it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{files, lock};
use cuda_link_core::discover::python::{self, INSTALLING};

use super::link::ignore_in_git;
use super::state::State;
use super::uv::UvProject;

/// The marker of a finished install. It holds the requirement that was installed.
const INSTALLED: &str = "cuda-link.installed";

/// Who decides what is in an environment.
pub(super) enum Manager {
    /// `init` made the environment, or its folder is empty or missing.
    CudaLink,
    /// The environment gets no marker files, and gets packages only with `--existing`.
    User {
        allows_adding: bool,
    },
    Uv(Box<UvProject>),
}

/// The approximate size of an install.
pub(super) struct Size {
    pub download_gb: f64,
    /// Includes the installer's cache.
    pub disk_gb: f64,
}

pub(super) struct Environment {
    pub dir: PathBuf,
    pub manager: Manager,
}

impl Environment {
    /// `recorded` is the environment that the project's configuration names.
    pub fn choose(state: &State<'_>, recorded: Option<PathBuf>) -> Result<Environment> {
        let machine = &state.context.machine;
        ensure!(
            machine.is_native(),
            "--install gets this machine's packages, which are of no use for {}",
            machine.target.triple
        );
        let uv = UvProject::find(&state.context)?;
        let dir = files::tidy(&choose_dir(state, recorded, uv.as_ref())?);
        let is_empty = !dir.is_file() && files::list(&dir).is_empty();
        let allows_adding = state.options.existing;
        let manager = match uv {
            Some(uv) if files::tidy(&uv.environment) == dir => Manager::Uv(Box::new(uv)),
            _ if is_empty || has_marker(&dir) => Manager::CudaLink,
            _ => Manager::User { allows_adding },
        };
        Ok(Environment { dir, manager })
    }

    pub fn uv(&self) -> Option<&UvProject> {
        match &self.manager {
            Manager::Uv(project) => Some(project),
            _ => None,
        }
    }

    pub fn is_conda(&self) -> bool {
        self.dir.join("conda-meta").is_dir()
    }

    pub fn was_interrupted(&self) -> bool {
        self.dir.join(INSTALLING).exists()
    }

    /// Returns whether the last install that `init` finished here was of `requirement`.
    pub fn has_installed(&self, requirement: &str) -> bool {
        let marker = files::read_text(&self.dir.join(INSTALLED)).unwrap_or_default();
        marker.lines().any(|line| line == requirement)
    }

    /// Returns whether `pattern` matches anything in `site-packages`.
    pub fn has_package_file(&self, pattern: &str) -> bool {
        !self.package_files(pattern).is_empty()
    }

    fn package_files(&self, pattern: &str) -> Vec<PathBuf> {
        python::site_packages(&self.dir)
            .iter()
            .flat_map(|site| files::matching(site, pattern))
            .collect()
    }

    pub fn python(&self) -> Option<PathBuf> {
        let names = ["bin/python", "Scripts/python.exe", "python.exe"];
        let paths = names.map(|name| self.dir.join(name));
        paths.into_iter().find(|path| path.is_file())
    }

    /// Fails for a folder of the user's, unless it has Python and `--existing` was passed.
    pub fn check_may_install(&self) -> Result<()> {
        if let Manager::User { allows_adding } = self.manager {
            let dir = self.dir.display();
            let fix = "name another folder with --venv";
            if self.python().is_none() {
                bail!("{dir} is there already, and is no Python environment: {fix}");
            }
            ensure!(
                allows_adding,
                "{dir} is there already, and cuda-link did not make it: \
                 pass --existing to add to it, or {fix}"
            );
        }
        Ok(())
    }

    /// Checks the free space, and then runs `steps`, which install `requirement`.
    pub fn install(
        &self,
        size: Size,
        requirement: &str,
        steps: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let result = self.check_space(size.disk_gb).and_then(|()| {
            if matches!(self.manager, Manager::CudaLink) || has_marker(&self.dir) {
                self.with_markers(requirement, steps)
            } else {
                steps()
            }
        });
        result.with_context(|| {
            let mut what = format!("the install in {} did not finish", self.dir.display());
            if self.was_interrupted() {
                what += "; running this again resumes it";
            }
            what
        })
    }

    /// An interrupted install always passes, since it has used part of its space already.
    fn check_space(&self, needed_gb: f64) -> Result<()> {
        let existing = self.dir.ancestors().find(|dir| dir.exists());
        let existing = existing.unwrap_or(&self.dir);
        let free_gb = fs4::available_space(existing)? as f64 / 1e9;
        ensure!(
            free_gb >= needed_gb || self.was_interrupted(),
            "it needs {needed_gb} GB of free space, and {} has {free_gb:.1} GB",
            existing.display()
        );
        Ok(())
    }

    fn with_markers(&self, requirement: &str, steps: impl FnOnce() -> Result<()>) -> Result<()> {
        let installed = self.dir.join(INSTALLED);
        let installing = self.dir.join(INSTALLING);
        let was_complete = installed.exists() && !self.was_interrupted();
        let before = self.listing();
        fs::create_dir_all(&self.dir)?;
        let lock = lock::open(&installing)?;
        if lock.try_lock().is_err() {
            bail!("another `cargo cuda-link init` is installing there");
        }
        ignore_in_git(&self.dir)?;

        let result = steps();
        if result.is_ok() {
            files::write(&installed, format!("{requirement}\n").as_bytes())?;
        }
        // Windows cannot remove a file that is open.
        drop(lock);
        // A failure that changed nothing, as for an unknown version, leaves the environment usable.
        if result.is_ok() || (was_complete && self.listing() == before) {
            fs::remove_file(installing)?;
        }
        result
    }

    /// Lists the installed packages, in enough detail to tell whether an installer changed any.
    fn listing(&self) -> Vec<PathBuf> {
        let mut paths = self.package_files("*");
        paths.extend(self.package_files("nvidia/*/*"));
        paths.extend(files::list(&self.dir.join("conda-meta")));
        paths
    }
}

fn has_marker(dir: &Path) -> bool {
    dir.join(INSTALLED).exists() || dir.join(INSTALLING).exists()
}

fn choose_dir(
    state: &State<'_>,
    recorded: Option<PathBuf>,
    uv: Option<&UvProject>,
) -> Result<PathBuf> {
    let options = state.options;
    if let Some(dir) = &options.venv {
        return Ok(std::path::absolute(dir)?);
    }
    if options.existing
        && let Some((_, active)) = python::active_environments(&state.context.env).first()
    {
        return Ok(active.clone());
    }
    if let Some(dir) = recorded.or(uv.map(|uv| uv.environment.clone())) {
        return Ok(dir);
    }
    for (_, dir) in python::project_environments(&state.project.dir) {
        // Without --existing, an environment is of use only if it has torch already.
        if dir.is_dir() && (options.existing || torch_in(&dir).is_some()) {
            return Ok(dir);
        }
    }
    Ok(state.root.join(".venv"))
}

/// Returns the `torch` package's folder in an environment.
pub(super) fn torch_in(environment: &Path) -> Option<PathBuf> {
    python::site_packages(environment)
        .into_iter()
        .map(|site| site.join("torch"))
        .find(|dir| dir.is_dir())
}
