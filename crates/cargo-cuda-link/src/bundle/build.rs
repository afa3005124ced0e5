//! Builds programs so that they look for their libraries beside themselves, apart from the user's own build.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use cargo_metadata::Message;
use cuda_link_core::base::{Os, digest, files, lock};
use cuda_link_core::link::shared::LINKED_FROM;
use cuda_link_core::package::lockfile::{CUDA_LINK, Lockfile};

use super::options::Options;
use super::programs::Wanted;
use crate::built::ScriptRun;
use crate::project::{self, Project, Selector};

#[derive(Default)]
pub(super) struct Built {
    pub program: PathBuf,
    /// The folders that cuda-link took libraries from, in any package of the build.
    pub linked_from: Vec<PathBuf>,
    /// The folders that any build script gave the linker.
    pub search_dirs: Vec<PathBuf>,
    pub runs: Vec<ScriptRun>,
}

/// A target folder for bundles alone. It is held until the programs have been copied out of it.
pub(super) struct Workshop {
    dir: PathBuf,
    _lock: File,
}

fn cargo(action: &str, options: &Options) -> Command {
    let mut command = Command::new(project::cargo());
    command
        .args([action, &format!("--color={}", options.color)])
        .stdin(Stdio::null());
    let switches = [
        ("--locked", options.locked),
        ("--offline", options.offline),
        ("--frozen", options.frozen),
    ];
    command.args(
        switches
            .iter()
            .filter(|(_, is_on)| *is_on)
            .map(|(flag, _)| flag),
    );
    command
}

impl Workshop {
    pub fn enter(target_dir: &Path, progress: &dyn Fn(&str, &str)) -> Result<Workshop> {
        let dir = target_dir.join("cuda-link").join("bundle");
        let open = || {
            fs::create_dir_all(files::parent(&dir))
                .and_then(|()| lock::open(&dir.with_extension("lock")))
        };
        let lock = open().with_context(|| format!("cannot create {}", dir.display()))?;
        if lock.try_lock().is_err() {
            progress("Waiting", "for another `cargo cuda-link bundle`");
            lock.lock()?;
        }
        Ok(Workshop { dir, _lock: lock })
    }

    /// Removes what cargo would take for fresh by file times alone: every package of this build that comes from a path or
    /// uses cuda-link, and torch-sys if `libtorch` is not the one that it was built against.
    pub fn clean(
        &self,
        project: &Project,
        libtorch: &str,
        selector: &Selector,
        options: &Options,
    ) -> Result<()> {
        let record = self.dir.join(format!(
            "libtorch-{}",
            digest::short(&(&selector.target, selector.profile()))
        ));
        if self.dir.exists() {
            let mut tree = cargo("tree", options);
            tree.args(["--edges=normal,build", "--prefix=none"])
                .args(project.cargo_flags(selector));
            let listed = tree
                .stderr(Stdio::inherit())
                .output()
                .context("cannot run cargo")?;
            ensure!(
                listed.status.success(),
                "cargo cannot resolve the dependencies"
            );
            let (listed, lockfile) = (
                String::from_utf8_lossy(&listed.stdout),
                Lockfile::read(&project.workspace_root),
            );
            let is_other_libtorch =
                !files::read_text(&record).is_ok_and(|before| before == libtorch);
            let mut names =
                BTreeSet::from_iter(listed.lines().filter_map(|line| line.split(' ').next()));
            names.retain(|&name| match name {
                CUDA_LINK => false,
                "torch-sys" if is_other_libtorch => true,
                _ => lockfile.is_local(name) || lockfile.uses_cuda_link(name),
            });
            let mut clean = self.cargo_in_folder("clean", selector, options);
            clean
                .args(["--quiet", "--manifest-path"])
                .arg(&project.package.manifest_path);
            clean.args(
                selector
                    .target
                    .iter()
                    .map(|triple| format!("--target={triple}")),
            );
            let status = clean
                .args(names.iter().map(|name| format!("--package={name}")))
                .status()?;
            ensure!(
                status.success(),
                "cargo cannot clean {}: delete that folder",
                self.dir.display()
            );
        }
        Ok(files::write(&record, libtorch.as_bytes())?)
    }

    fn cargo_in_folder(&self, action: &str, selector: &Selector, options: &Options) -> Command {
        let mut command = cargo(action, options);
        command.args(selector.profile().map(|name| format!("--profile={name}")));
        command
            .arg("--target-dir")
            .arg(&self.dir)
            .env("CARGO_BUILD_BUILD_DIR", &self.dir);
        command
    }

    fn command(
        &self,
        os: Os,
        wanted: &Wanted<'_>,
        selector: &Selector,
        options: &Options,
    ) -> Command {
        let mut command = self.cargo_in_folder("rustc", selector, options);
        command.arg("--message-format=json-render-diagnostics");
        command
            .arg(format!("--{}={}", wanted.kind, wanted.name))
            .args(wanted.project.cargo_flags(selector));
        command.args(options.jobs.as_ref().map(|count| format!("--jobs={count}")));
        command
            .env("CUDA_LINK_RPATH", "origin")
            .env("CUDA_LINK_RUNPATH", "0");
        command.envs(options.no_gpu.then_some(("CUDA_LINK_GPU", "0")));
        if os == Os::Linux {
            // When only a library calls configure(), no rpath reaches the program from there.
            command.args([
                "--",
                "-Clink-arg=-Wl,-rpath,$ORIGIN/lib,--disable-new-dtags",
            ]);
        }
        command
    }

    pub fn build(
        &self,
        os: Os,
        wanted: &Wanted<'_>,
        selector: &Selector,
        options: &Options,
    ) -> Result<Built> {
        let mut command = self.command(os, wanted, selector, options);
        let mut child = command
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run cargo")?;
        let mut built = Built::default();
        for message in Message::parse_stream(BufReader::new(
            child.stdout.take().context("cargo has no output")?,
        )) {
            match message? {
                Message::CompilerArtifact(artifact) if artifact.target.name == wanted.name => {
                    built.program = artifact.executable.map_or(built.program, PathBuf::from);
                }
                Message::BuildScriptExecuted(script) => {
                    let named = script.env.iter().filter(|(name, _)| name == LINKED_FROM);
                    built
                        .linked_from
                        .extend(named.map(|(_, dir)| PathBuf::from(dir)));
                    let dirs = script
                        .linked_paths
                        .iter()
                        .map(|dir| dir.as_str().trim_start_matches("native="));
                    built.search_dirs.extend(dirs.map(PathBuf::from));
                    built.runs.extend(ScriptRun::read(
                        &script.package_id.repr,
                        script.out_dir.as_std_path(),
                    ));
                }
                _ => {}
            }
        }
        ensure!(
            child.wait()?.success() && built.program.is_file(),
            "the build failed"
        );
        Ok(built)
    }
}
