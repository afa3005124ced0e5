//! Builds programs so that they look for their libraries beside themselves, apart from the user's own build.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use cargo_metadata::Message;

use super::options::Options;
use super::programs::Wanted;
use crate::base::{Os, files};
use crate::cli::built::ScriptRun;
use crate::cli::project::{self, Selector};
use crate::link::shared::LINKED_FROM;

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

impl Workshop {
    pub fn enter(target_dir: &Path, progress: &dyn Fn(&str, &str)) -> Result<Workshop> {
        let dir = target_dir.join("cuda-link").join("bundle");
        let open =
            || fs::create_dir_all(files::parent(&dir)).and_then(|()| files::open_for_lock(&dir.with_extension("lock")));
        let lock = open().with_context(|| format!("cannot create {}", dir.display()))?;
        if lock.try_lock().is_err() {
            progress("Waiting", "for another `cargo cuda-link bundle`");
            lock.lock()?;
        }
        Ok(Workshop { dir, _lock: lock })
    }

    fn command(&self, os: Os, wanted: &Wanted<'_>, selector: &Selector, options: &Options) -> Command {
        let mut command = Command::new(project::cargo());
        command.args(["rustc", "--message-format=json-render-diagnostics", &format!("--color={}", options.color)]);
        command.arg(format!("--{}={}", wanted.kind, wanted.name)).args(wanted.project.cargo_flags(selector));
        command.args(selector.profile().map(|name| format!("--profile={name}")));
        command.args(options.jobs.as_ref().map(|count| format!("--jobs={count}")));
        let switches = [("--locked", options.locked), ("--offline", options.offline), ("--frozen", options.frozen)];
        command.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
        command.arg("--target-dir").arg(&self.dir).env("CARGO_BUILD_BUILD_DIR", &self.dir);
        command.env("CUDA_LINK_RPATH", "origin").env("CUDA_LINK_RUNPATH", "0");
        command.envs(options.no_gpu.then_some(("CUDA_LINK_GPU", "0")));
        if os == Os::Linux {
            // When only a library calls configure(), no rpath reaches the program from there.
            command.args(["--", "-Clink-arg=-Wl,-rpath,$ORIGIN/lib,--disable-new-dtags"]);
        }
        command
    }

    pub fn build(&self, os: Os, wanted: &Wanted<'_>, selector: &Selector, options: &Options) -> Result<Built> {
        let mut command = self.command(os, wanted, selector, options);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
        let mut built = Built::default();
        for message in Message::parse_stream(BufReader::new(child.stdout.take().context("cargo has no output")?)) {
            match message? {
                Message::CompilerArtifact(artifact) if artifact.target.name == wanted.name => {
                    built.program = artifact.executable.map_or(built.program, PathBuf::from);
                }
                Message::BuildScriptExecuted(script) => {
                    let named = script.env.iter().filter(|(name, _)| name == LINKED_FROM);
                    built.linked_from.extend(named.map(|(_, dir)| PathBuf::from(dir)));
                    let dirs = script.linked_paths.iter().map(|dir| dir.as_str().trim_start_matches("native="));
                    built.search_dirs.extend(dirs.map(PathBuf::from));
                    built.runs.extend(ScriptRun::read(script.out_dir.as_std_path()));
                }
                _ => {}
            }
        }
        ensure!(child.wait()?.success() && built.program.is_file(), "the build failed");
        Ok(built)
    }
}
