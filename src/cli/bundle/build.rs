//! Builds the program so that it looks for its libraries beside itself.

use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, bail, ensure};
use cargo_metadata::Message;
use clap::{Args, ColorChoice};

use crate::base::Os;
use crate::cli::project::{self, Project, Selector};
use crate::link::shared::LINKED_FROM;

#[derive(Args)]
pub(crate) struct Options {
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// The program to bundle, if the package has several
    #[arg(long, value_name = "NAME")]
    pub bin: Option<String>,
    /// Leave the GPU backend out, for a far smaller folder
    #[arg(long)]
    pub no_gpu: bool,
    #[arg(from_global)]
    release: bool,
    #[arg(from_global)]
    color: ColorChoice,
}

#[derive(Default)]
pub(super) struct Built {
    pub program: PathBuf,
    /// The folders that cuda-link took libraries from, in any package of the build.
    pub linked_from: Vec<PathBuf>,
    /// The folders that any build script gave the linker.
    pub search_dirs: Vec<PathBuf>,
}

fn bin_name<'a>(project: &'a Project, options: &'a Options) -> Result<&'a str> {
    let names: Vec<_> = project.package.targets.iter().filter(|own| own.is_bin()).map(|own| &*own.name).collect();
    match (options.bin.as_deref().or(project.package.default_run.as_deref()), names.as_slice()) {
        (Some(name), _) | (None, &[name]) => Ok(name),
        (None, []) => bail!("{} has no program to bundle", project.package.name),
        (None, _) => bail!("choose a program with --bin: {} has {}", project.package.name, names.join(", ")),
    }
}

pub(super) fn program(os: Os, project: &Project, selector: &Selector, options: &Options) -> Result<Built> {
    let name = bin_name(project, options)?;
    let mut command = Command::new(project::cargo());
    command
        .args(["rustc", "--message-format=json-render-diagnostics", "--bin", name])
        .arg(format!("--color={}", options.color));
    command.arg("--manifest-path").arg(&project.package.manifest_path).args(options.release.then_some("--release"));
    command.args(selector.target.iter().flat_map(|triple| ["--target", triple]));
    command.args(selector.features.iter().flat_map(|list| ["--features", list]));
    command.env("CUDA_LINK_RPATH", "origin").env("CUDA_LINK_RUNPATH", "0");
    command.envs(options.no_gpu.then_some(("CUDA_LINK_GPU", "0")));
    if os == Os::Linux {
        // When only a library calls configure(), no rpath reaches the program from there.
        command.args(["--", "-Clink-arg=-Wl,-rpath,$ORIGIN/lib,--disable-new-dtags"]);
    }
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
    let mut built = Built::default();
    for message in Message::parse_stream(BufReader::new(child.stdout.take().context("cargo has no output")?)) {
        match message? {
            Message::CompilerArtifact(artifact) if artifact.target.name == name => {
                built.program = artifact.executable.map_or(built.program, PathBuf::from);
            }
            Message::BuildScriptExecuted(script) => {
                let named = script.env.iter().filter(|(name, _)| name == LINKED_FROM);
                built.linked_from.extend(named.map(|(_, dir)| PathBuf::from(dir)));
                let dirs = script.linked_paths.iter().map(|dir| dir.as_str().trim_start_matches("native="));
                built.search_dirs.extend(dirs.map(PathBuf::from));
            }
            _ => {}
        }
    }
    ensure!(child.wait()?.success() && built.program.is_file(), "the build failed");
    Ok(built)
}
