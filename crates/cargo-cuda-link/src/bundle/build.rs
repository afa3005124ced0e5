//! Builds programs so that they look for their libraries beside themselves.
//!
//! That needs other linker flags than the user's build, so it happens in a separate target folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, bail};
use cargo_metadata::{BuildScript, Message};
use cuda_link_compile::toolkit_dir::Variable;
use cuda_link_core::base::{Os, digest, files, lock};
use cuda_link_core::link::shared::LINKED_FROM;
use cuda_link_core::package::lockfile::{CUDA_LINK, Lockfile};

use super::options::Options;
use super::programs::Program;
use crate::built::ScriptRun;
use crate::project::{self, Project, Selector};
use crate::show;

/// A built program, and what the build scripts of all its packages reported.
#[derive(Default)]
pub(super) struct Built {
    pub program: PathBuf,
    /// The folders that cuda-link took libraries from.
    pub linked_from: Vec<PathBuf>,
    /// The folders that any build script gave to the linker.
    pub search_dirs: Vec<PathBuf>,
    pub runs: Vec<ScriptRun>,
}

impl Built {
    fn add_script(&mut self, script: &BuildScript) {
        for (name, dir) in &script.env {
            if name == LINKED_FROM {
                self.linked_from.push(dir.into());
            }
        }
        for dir in &script.linked_paths {
            let dir = dir.as_str().trim_start_matches("native=");
            self.search_dirs.push(dir.into());
        }
        let run = ScriptRun::read(&script.package_id.repr, script.out_dir.as_ref());
        self.runs.extend(run);
    }
}

/// Runs cargo in the target folder for bundles, and holds that folder's lock. Keep it until the
/// programs have been copied out.
pub(super) struct Builder<'a> {
    dir: PathBuf,
    selector: &'a Selector,
    options: &'a Options,
    variables: Vec<Variable>,
    _lock: File,
}

impl<'a> Builder<'a> {
    /// Waits while another `bundle` is using the folder. Cargo will get `variables`.
    pub fn lock(
        dir: PathBuf,
        selector: &'a Selector,
        options: &'a Options,
        variables: Vec<Variable>,
    ) -> Result<Self> {
        let lock = fs::create_dir_all(files::parent(&dir))
            .and_then(|()| lock::open(&dir.with_extension("lock")))
            .with_context(|| format!("cannot create {}", dir.display()))?;
        if lock.try_lock().is_err() {
            show::progress("Waiting", "for another `cargo cuda-link bundle`");
            lock.lock()?;
        }
        Ok(Builder {
            dir,
            selector,
            options,
            variables,
            _lock: lock,
        })
    }

    /// Cleans the packages that cargo, going by file times, could wrongly take for fresh: those
    /// that come from a path or use cuda-link, and torch-sys if the libtorch has changed.
    ///
    /// `libtorch` identifies the libtorch that the build will use.
    pub fn clean(&self, project: &Project, libtorch: &str) -> Result<()> {
        let selector = self.selector;
        let key = digest::short(&(&selector.target, selector.profile()));
        let stamp = self.dir.join(format!("libtorch-{key}"));
        if self.dir.exists() {
            let is_same_libtorch = files::read_text(&stamp).is_ok_and(|old| old == libtorch);
            let packages = self.list_packages(project)?;
            // Read the lock file again, since listing the packages may have updated it.
            let lockfile = Lockfile::read(&project.workspace_root);
            let may_be_stale = |name: &&String| match name.as_str() {
                CUDA_LINK => false,
                "torch-sys" if !is_same_libtorch => true,
                _ => lockfile.is_local(name) || lockfile.uses_cuda_link(name),
            };
            let mut command = self.cargo_in_target_dir("clean");
            command.args(["--quiet", "--manifest-path"]);
            command.arg(&project.package.manifest_path);
            if let Some(triple) = &selector.target {
                command.arg(format!("--target={triple}"));
            }
            for name in packages.iter().filter(may_be_stale) {
                command.arg(format!("--package={name}"));
            }
            if !command.status()?.success() {
                let dir = self.dir.display();
                bail!("cargo cannot clean {dir}: delete that folder");
            }
        }
        Ok(files::write(&stamp, libtorch.as_bytes())?)
    }

    /// Returns the names of all packages in the project's build.
    fn list_packages(&self, project: &Project) -> Result<BTreeSet<String>> {
        let mut command = self.cargo("tree");
        command.args(["--edges=normal,build", "--prefix=none"]);
        command.args(project.cargo_flags(self.selector));
        command.stderr(Stdio::inherit());
        let output = command.output().context("cannot run cargo")?;
        if !output.status.success() {
            bail!("cargo cannot resolve the dependencies");
        }
        let tree = String::from_utf8_lossy(&output.stdout);
        let names = tree.lines().filter_map(|line| line.split(' ').next());
        Ok(names.map(String::from).collect())
    }

    pub fn build(&self, program: &Program<'_>, os: Os) -> Result<Built> {
        let mut command = self.build_command(program, os);
        let mut child = command.spawn().context("cannot run cargo")?;
        let stdout = child.stdout.take().context("cargo has no output")?;
        let mut built = Built::default();
        for message in Message::parse_stream(BufReader::new(stdout)) {
            match message? {
                Message::CompilerArtifact(artifact) if artifact.target.name == program.name => {
                    if let Some(path) = artifact.executable {
                        built.program = path.into();
                    }
                }
                Message::BuildScriptExecuted(script) => built.add_script(&script),
                _ => {}
            }
        }
        if !child.wait()?.success() || !built.program.is_file() {
            bail!("the build failed");
        }
        Ok(built)
    }

    fn build_command(&self, program: &Program<'_>, os: Os) -> Command {
        let mut command = self.cargo_in_target_dir("rustc");
        command
            .arg("--message-format=json-render-diagnostics")
            .arg(format!("--{}={}", program.kind, program.name))
            .args(program.project.cargo_flags(self.selector))
            .env("CUDA_LINK_RPATH", "origin")
            .env("CUDA_LINK_RUNPATH", "0")
            .stdout(Stdio::piped());
        if let Some(jobs) = &self.options.jobs {
            command.arg(format!("--jobs={jobs}"));
        }
        if self.options.no_gpu {
            command.env("CUDA_LINK_GPU", "0");
        }
        if os == Os::Linux {
            // If only a dependency calls `configure()`, its rpath does not reach the program.
            let rpath = "-Clink-arg=-Wl,-rpath,$ORIGIN/lib,--disable-new-dtags";
            command.args(["--", rpath]);
        }
        command
    }

    fn cargo_in_target_dir(&self, subcommand: &str) -> Command {
        let mut command = self.cargo(subcommand);
        if let Some(profile) = self.selector.profile() {
            command.arg(format!("--profile={profile}"));
        }
        command.arg("--target-dir").arg(&self.dir);
        command.env("CARGO_BUILD_BUILD_DIR", &self.dir);
        command
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let options = self.options;
        let mut command = Command::new(project::cargo());
        command.args([subcommand, &format!("--color={}", options.color)]);
        command.stdin(Stdio::null());
        command.args(options.restrictions());
        for Variable { name, value, .. } in &self.variables {
            command.env(name, value);
        }
        command
    }
}
