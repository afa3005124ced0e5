//! The Python or conda environment to install into. One of our own making is never taken for whole while it is not.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{files, lock};
use cuda_link_core::discover::python::{self, INSTALLING};

use super::link::ignore_in_git;
use super::state::State;
use super::uv::UvProject;

/// Lists what a finished install holds. It is also how an environment is known to be ours.
const INSTALLED: &str = "cuda-link.installed";
const GB: f64 = 1e9;

pub(super) enum Owner {
    /// We made it, or there is nothing there yet.
    Us,
    /// It gets no file of ours, and packages only with `--existing`.
    User {
        allows_adding: bool,
    },
    Uv(Box<UvProject>),
}

pub(super) struct Environment {
    pub dir: PathBuf,
    pub owner: Owner,
}

fn has_mark(dir: &Path) -> bool {
    [INSTALLED, INSTALLING]
        .iter()
        .any(|mark| dir.join(mark).exists())
}

impl Environment {
    /// `recorded` is where the project's settings expect it.
    pub fn choose(state: &State<'_>, recorded: Option<PathBuf>) -> Result<Environment> {
        let State {
            context,
            options,
            project,
            ..
        } = state;
        let triple = &context.machine.target.triple;
        ensure!(
            context.machine.is_native(),
            "--install gets this machine's packages, which are of no use for {triple}"
        );
        let uv = UvProject::find(context)?;
        let named = options
            .venv
            .as_deref()
            .map(std::path::absolute)
            .transpose()?;
        let active = python::active_environments(&context.env)
            .into_iter()
            .filter(|_| options.existing);
        let nearby = python::project_environments(&project.dir)
            .into_iter()
            .filter(|(_, dir)| dir.is_dir());
        // Without --existing, only an environment that has torch already is of use.
        let mut nearby = nearby.filter(|(_, dir)| options.existing || torch_in(dir).is_some());
        let dir = (named.or(active.map(|(_, dir)| dir).next()).or(recorded))
            .or(uv.as_ref().map(|uv| uv.environment.clone()))
            .or(nearby.next().map(|(_, dir)| dir))
            .unwrap_or(state.home.join(".venv"));
        let dir = files::tidy(&dir);
        let owner = match uv.filter(|uv| files::tidy(&uv.environment) == dir) {
            Some(uv) => Owner::Uv(Box::new(uv)),
            None if has_mark(&dir) || (!dir.is_file() && files::list(&dir).is_empty()) => Owner::Us,
            None => Owner::User {
                allows_adding: options.existing,
            },
        };
        Ok(Environment { dir, owner })
    }

    pub fn uv(&self) -> Option<&UvProject> {
        if let Owner::Uv(project) = &self.owner {
            Some(project)
        } else {
            None
        }
    }

    pub fn is_conda(&self) -> bool {
        self.dir.join("conda-meta").is_dir()
    }

    pub fn was_interrupted(&self) -> bool {
        self.dir.join(INSTALLING).exists()
    }

    /// Whether a finished install of ours listed this.
    pub fn lists(&self, part: &str) -> bool {
        files::read_text(&self.dir.join(INSTALLED))
            .is_ok_and(|list| list.lines().any(|line| line == part))
    }

    /// What these patterns match in its folders of Python packages.
    pub fn packages(&self, pattern: &str) -> Vec<PathBuf> {
        python::site_packages(&self.dir)
            .iter()
            .flat_map(|site| files::matching(site, pattern))
            .collect()
    }

    pub fn python(&self) -> Option<PathBuf> {
        let names = ["bin/python", "Scripts/python.exe", "python.exe"];
        names
            .iter()
            .map(|name| self.dir.join(name))
            .find(|path| path.is_file())
    }

    pub fn require_open(&self) -> Result<()> {
        let dir = self.dir.display();
        match self.owner {
            Owner::User { .. } if self.python().is_none() => {
                bail!(
                    "{dir} is there already, and is no Python environment: name another folder with --venv"
                )
            }
            Owner::User {
                allows_adding: false,
            } => bail!(
                "{dir} is there already, and cuda-link did not make it: \
                 pass --existing to add to it, or name another folder with --venv"
            ),
            _ => Ok(()),
        }
    }

    /// Runs `steps`, which install `part`. `needed` is in gigabytes on disk, with the installer's cache.
    pub fn install(
        &self,
        needed: f64,
        part: &str,
        steps: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let attempt = || {
            let existing = self
                .dir
                .ancestors()
                .find(|dir| dir.exists())
                .unwrap_or(&self.dir);
            let free = fs4::available_space(existing)? as f64 / GB;
            let has_room = free >= needed || self.was_interrupted();
            ensure!(
                has_room,
                "it needs {needed} GB of free space, and {} has {free:.1} GB",
                existing.display()
            );
            if matches!(self.owner, Owner::Us) || has_mark(&self.dir) {
                self.marked(part, steps)
            } else {
                steps()
            }
        };
        attempt().with_context(|| {
            let way_on = if self.was_interrupted() {
                "; running this again resumes it"
            } else {
                ""
            };
            format!(
                "the install in {} did not finish{way_on}",
                self.dir.display()
            )
        })
    }

    fn marked(&self, part: &str, steps: impl FnOnce() -> Result<()>) -> Result<()> {
        let contents = || {
            [
                self.packages("*"),
                self.packages("nvidia/*/*"),
                files::list(&self.dir.join("conda-meta")),
            ]
        };
        let whole = (self.dir.join(INSTALLED).exists() && !self.was_interrupted()).then(contents);
        fs::create_dir_all(&self.dir)?;
        let mark = lock::open(&self.dir.join(INSTALLING))?;
        ensure!(
            mark.try_lock().is_ok(),
            "another `cargo cuda-link init` is installing there"
        );
        ignore_in_git(&self.dir)?;

        let outcome = steps();
        if outcome.is_ok() {
            files::write(&self.dir.join(INSTALLED), format!("{part}\n").as_bytes())?;
        }
        drop(mark);
        // An installer that found no such version has left all as it was.
        if outcome.is_ok() || whole == Some(contents()) {
            fs::remove_file(self.dir.join(INSTALLING))?;
        }
        outcome
    }
}

pub(super) fn torch_in(environment: &Path) -> Option<PathBuf> {
    python::site_packages(environment)
        .into_iter()
        .map(|site| site.join("torch"))
        .find(|dir| dir.is_dir())
}
