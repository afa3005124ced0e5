//! Runs pip, uv or conda on an environment.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use cuda_link_core::base::{files, process};
use cuda_link_core::context::Tools;

use super::environment::{Environment, Owner};
use super::uv::UvProject;

/// Who needs a package, which decides where a uv project lists it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Running,
    Building,
}

pub(super) struct Installer<'a> {
    tools: &'a Tools,
    environment: &'a Environment,
    uv: Option<PathBuf>,
    /// A half-unpacked package can look installed. The installer's cache keeps what it had downloaded.
    repair: Option<&'static str>,
}

impl<'a> Installer<'a> {
    pub fn new(tools: &'a Tools, environment: &'a Environment) -> Self {
        let repair = environment.was_interrupted().then_some("--force-reinstall");
        Installer {
            tools,
            environment,
            uv: tools.program("uv"),
            repair,
        }
    }

    pub fn wheels(
        &self,
        requirements: &[String],
        index: Option<&str>,
        purpose: Purpose,
    ) -> Result<()> {
        match &self.environment.owner {
            Owner::Uv(project) => return self.add(project, requirements, purpose),
            Owner::Us if self.environment.python().is_none() || self.repair.is_some() => {
                self.make_venv()?
            }
            _ => {}
        }
        let mut command;
        if let Some(uv) = &self.uv {
            command = self.tools.command(uv);
            command
                .args(["pip", "install", "--python"])
                .arg(&self.environment.dir);
        } else {
            command = self.tools.command(
                self.environment
                    .python()
                    .context("the environment has no Python")?,
            );
            command.args(["-m", "pip", "install", "--no-compile"]);
        }
        run(command
            .args(self.repair)
            .args(requirements)
            .args(index.map(|url| format!("--index-url={url}"))))
    }

    fn make_venv(&self) -> Result<()> {
        // Windows has stubs of the first two on PATH, which only point at its Store.
        let works = |python: &PathBuf| {
            process::run_ok(
                self.tools.command(python).arg("--version"),
                self.tools.probe_timeout(),
            )
            .is_ok()
        };
        let base = || {
            ["python3", "python", "py"]
                .iter()
                .flat_map(|name| self.tools.on_path(name))
                .find(works)
        };
        let creator = self
            .uv
            .clone()
            .or_else(base)
            .context("it needs Python 3 or uv on PATH")?;
        let words: &[&str] = if self.uv.is_some() {
            &["venv", "--allow-existing", "--no-project"]
        } else {
            &["-m", "venv"]
        };
        run(self
            .tools
            .command(creator)
            .args(words)
            .arg(&self.environment.dir))
    }

    /// Lists the requirements in the project, and installs all that it lists.
    fn add(&self, project: &UvProject, requirements: &[String], purpose: Purpose) -> Result<()> {
        let program = self
            .uv
            .as_ref()
            .context("this is a uv project: put uv on PATH, or name a folder with --venv")?;
        let uv = |words: &[&str]| {
            let mut command = self.tools.command(program);
            command.args(words).current_dir(&project.dir);
            command
        };
        if !requirements.is_empty() {
            let group = (purpose == Purpose::Building || !project.is_package).then_some("--dev");
            run(uv(&["add", "--no-sync"]).args(group).args(requirements)).context(
                "uv cannot list it. Does `requires-python` in pyproject.toml admit a Python that torch has dropped?",
            )?;
        }
        // The project's own packages may need the very libtorch that is on its way.
        run(uv(&["sync", "--inexact", "--no-install-workspace"]).args(self.repair))
    }

    pub fn conda(&self, program: &Path, packages: &[String]) -> Result<()> {
        let dir = &self.environment.dir;
        // conda makes no environment in a folder that holds our marks, but it installs into an empty one.
        fs::create_dir_all(dir.join("conda-meta"))?;
        File::options()
            .append(true)
            .create(true)
            .open(dir.join("conda-meta/history"))?;
        let mut command = self.tools.command(program);
        command
            .args([
                "install",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(dir);
        run(command.args(self.repair).args(packages))
    }
}

/// Lets the installer show its own progress, on stderr.
fn run(command: &mut Command) -> Result<()> {
    let name = files::name(command.get_program().as_ref());
    command.stdin(Stdio::null()).stdout(std::io::stderr());
    let status = command
        .status()
        .with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}
