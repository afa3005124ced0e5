//! Runs pip, uv or conda to install packages into an environment.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{files, process, text};
use cuda_link_core::context::Tools;

use super::environment::{Environment, Manager};
use super::uv::UvProject;

/// The search for a program such as `python3.12` starts here, if there is no other limit.
const NEWEST_PYTHON: u64 = 15;

/// When a package is needed. A uv project lists `Build` packages in its `dev` group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Runtime,
    Build,
}

/// A range of the minor versions of Python 3.
#[derive(Clone, Copy)]
pub(super) struct Pythons {
    pub oldest: u64,
    pub newest: Option<u64>,
}

impl Pythons {
    fn contains(self, minor: u64) -> bool {
        minor >= self.oldest && self.newest.is_none_or(|newest| minor <= newest)
    }

    fn for_uv(self) -> String {
        match self.newest {
            Some(newest) => format!("--python=>=3.{},<3.{}", self.oldest, newest + 1),
            None => format!("--python=>=3.{}", self.oldest),
        }
    }
}

impl fmt::Display for Pythons {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.newest {
            Some(newest) => write!(out, "Python 3.{} to 3.{newest}", self.oldest),
            None => write!(out, "Python 3.{} or later", self.oldest),
        }
    }
}

pub(super) struct Installer<'a> {
    tools: &'a Tools,
    environment: &'a Environment,
    uv: Option<PathBuf>,
    /// Set after an interrupted install, since a half-unpacked package can look installed.
    reinstall_flag: Option<&'static str>,
    /// What the packages run on.
    pythons: Pythons,
}

impl<'a> Installer<'a> {
    pub fn new(tools: &'a Tools, environment: &'a Environment, pythons: Pythons) -> Self {
        Installer {
            tools,
            environment,
            uv: tools.program("uv"),
            reinstall_flag: environment.was_interrupted().then_some("--force-reinstall"),
            pythons,
        }
    }

    /// Fails if the environment has a wrong Python, or no right one is at hand. uv fetches a Python
    /// itself, and in its projects also chooses one.
    pub fn require_python(&self) -> Result<()> {
        let wanted = self.pythons;
        let dir = self.environment.dir.display();
        if self.environment.uv().is_some() {
            return Ok(());
        }
        if let Some(python) = self.environment.python() {
            if let Ok(Some(minor)) = self.minor_of(&python)
                && !wanted.contains(minor)
            {
                bail!(
                    "it needs {wanted}, and {dir} has 3.{minor}: delete that folder, or name another with --venv"
                );
            }
        } else if self.uv.is_none() && self.find_python().is_none() {
            bail!("it needs {wanted}, or uv, which fetches one: put either on PATH");
        }
        Ok(())
    }

    /// Installs wheels, with uv if it is on `PATH` and otherwise with pip.
    pub fn wheels(
        &self,
        requirements: &[String],
        index: Option<&str>,
        purpose: Purpose,
    ) -> Result<()> {
        let environment = self.environment;
        let needs_venv = environment.python().is_none() || self.reinstall_flag.is_some();
        match &environment.manager {
            Manager::Uv(project) => return self.add_to_uv_project(project, requirements, purpose),
            Manager::CudaLink if needs_venv => self.make_venv()?,
            _ => {}
        }
        let mut command;
        if let Some(uv) = &self.uv {
            command = self.command(uv, &["pip", "install", "--python"]);
            command.arg(&environment.dir);
        } else if let Some(python) = environment.python() {
            command = self.command(&python, &["-m", "pip", "install", "--no-compile"]);
        } else {
            bail!("the environment has no Python");
        }
        command.args(self.reinstall_flag).args(requirements);
        command.args(index.map(|url| format!("--index-url={url}")));
        run(&mut command)
    }

    fn make_venv(&self) -> Result<()> {
        let mut command;
        if let Some(uv) = &self.uv {
            command = self.command(uv, &["venv", "--allow-existing", "--no-project"]);
            command.arg(self.pythons.for_uv());
        } else if let Some(python) = self.find_python() {
            command = self.command(&python, &["-m", "venv"]);
        } else {
            bail!("it needs Python 3 or uv on PATH");
        }
        run(command.arg(&self.environment.dir))
    }

    /// Returns the first Python on `PATH` that runs and has a fitting version. Windows has stubs
    /// there that open its Store.
    fn find_python(&self) -> Option<PathBuf> {
        let mut names = ["python3", "python", "py"].map(String::from).to_vec();
        let minors = self.pythons.oldest..=self.pythons.newest.unwrap_or(NEWEST_PYTHON);
        names.extend(minors.rev().map(|minor| format!("python3.{minor}")));
        let fits = |minor: u64| self.pythons.contains(minor);
        let mut candidates = names.iter().flat_map(|name| self.tools.on_path(name));
        candidates.find(|python| {
            self.minor_of(python)
                .is_ok_and(|minor| minor.is_none_or(fits))
        })
    }

    /// Returns 12 for Python 3.12, and fails if it does not run.
    fn minor_of(&self, python: &Path) -> io::Result<Option<u64>> {
        let mut command = self.command(python, &["--version"]);
        let output = process::run_ok(&mut command, self.tools.probe_timeout())?;
        let version = output
            .stdout
            .strip_prefix("Python ")
            .and_then(text::version);
        Ok(version.map(|version| version.minor))
    }

    /// Adds the requirements to pyproject.toml, and installs everything that the project lists.
    fn add_to_uv_project(
        &self,
        project: &UvProject,
        requirements: &[String],
        purpose: Purpose,
    ) -> Result<()> {
        let Some(uv) = &self.uv else {
            bail!("this is a uv project: put uv on PATH, or name a folder with --venv");
        };
        if !requirements.is_empty() {
            let mut add = self.command(uv, &["add", "--no-sync"]);
            if purpose == Purpose::Build || !project.is_package {
                add.arg("--dev");
            }
            run(add.args(requirements).current_dir(&project.dir)).context(
                "uv cannot list it. \
                 Does `requires-python` in pyproject.toml admit a Python that torch has dropped?",
            )?;
        }
        // Do not build the project's packages: they may need the libtorch that is being installed.
        let mut sync = self.command(uv, &["sync", "--inexact", "--no-install-workspace"]);
        run(sync.args(self.reinstall_flag).current_dir(&project.dir))
    }

    pub fn conda(&self, program: &Path, packages: &[String]) -> Result<()> {
        let dir = &self.environment.dir;
        // `conda create` refuses a folder that has marker files, so make an empty environment by
        // hand and install into that.
        fs::create_dir_all(dir.join("conda-meta"))?;
        let history = dir.join("conda-meta/history");
        File::options().append(true).create(true).open(history)?;
        let mut command = self.command(program, &["install", "--yes", "--override-channels"]);
        command.args(["--channel", "conda-forge", "--prefix"]);
        run(command.arg(dir).args(self.reinstall_flag).args(packages))
    }

    fn command(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = self.tools.command(program);
        command.args(args);
        command
    }
}

/// Runs an installer with all of its output on stderr, so that the user sees its progress.
fn run(command: &mut Command) -> Result<()> {
    let name = files::name(command.get_program().as_ref());
    command.stdin(Stdio::null()).stdout(std::io::stderr());
    let status = command.status().context(format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}
