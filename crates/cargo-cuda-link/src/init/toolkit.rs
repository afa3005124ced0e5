//! An environment with a toolkit and no torch: pip's, or conda's for a CUDA whose wheels have no nvcc.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use cuda_link_core::base::{Os, files};
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::named::{self, RELEASE_VARIABLE};
use cuda_link_core::discover::cuda::parts::{self, Part, Release};

use super::environment::{Environment, torch_in};
use super::installer::{Installer, Purpose};
use super::state::State;
use super::{options, setting};

/// What candle links. Any other library is one `pip install` away, which the linker's error names.
const LIBRARIES: [&str; 3] = ["nvrtc", "cublas", "curand"];
/// conda-forge has nvcc from this major version on.
const OLDEST: u64 = 12;

const USING_TOOLKIT: &str = "Build crates such as cudarc and candle with:
    cargo cuda-link exec -- cargo build
For the program to start outside cargo, name the libraries that it uses in Cargo.toml:
    [package.metadata.cuda-link]
    cuda-libs = [\"cudart\", \"nvrtc\", \"cublas\", \"curand\"]";

/// The release of the toolkit, if this project is to have one in place of libtorch.
pub(super) fn wanted(state: &State<'_>) -> Result<Option<String>> {
    if state.needs_libtorch() || state.options.cpu {
        return Ok(None);
    }
    let Some(recorded) = state
        .context
        .env
        .setting(RELEASE_VARIABLE)?
        .filter(|_| state.options.cuda.is_none())
    else {
        return Ok(state.options.cuda.clone());
    };
    options::parse_release(&recorded.value)
        .map(Some)
        .map_err(|advice| anyhow!("{recorded}: {advice}"))
}

/// Records the environment of `--venv`, or else `.venv`, if it has a toolkit and no torch, and the project needs none. Returns whether it did.
pub(super) fn record_existing(state: &mut State<'_>) -> Result<bool> {
    if state.options.install {
        return Ok(false);
    }
    let dir = match &state.options.venv {
        Some(dir) => dir.clone(),
        None if recorded_toolkit(state).is_none() => state.home.join(".venv"),
        None => return Ok(false),
    };
    let dir = files::tidy(&std::path::absolute(dir)?);
    let has_nvcc = [
        "bin/nvcc",
        "Library/bin/nvcc.exe",
        "*/site-packages/nvidia/cu*/bin/nvcc*",
        "lib/*/site-packages/nvidia/cu*/bin/nvcc",
    ]
    .iter()
    .any(|pattern| !files::matching(&dir, pattern).is_empty());
    if state.needs_libtorch() || torch_in(&dir).is_some() || !has_nvcc {
        return Ok(false);
    }
    record(state, &dir, &format!("the toolkit in {}", dir.display()))?;
    Ok(true)
}

/// Returns `None` also for a folder of another machine.
fn recorded_toolkit(state: &State<'_>) -> Option<PathBuf> {
    setting::recorded(state, named::OWN_VARIABLE)
        .filter(|dir| dir.exists() || dir.starts_with(&state.home))
}

fn record(state: &mut State<'_>, dir: &Path, subject: &str) -> Result<()> {
    let value = setting::folder_value(&state.home, dir)?;
    if state.config.get("env", named::OWN_VARIABLE).is_some() && recorded_toolkit(state).is_none() {
        state
            .outcome
            .changes
            .push(state.config.replace("env", named::OWN_VARIABLE, value)?);
        return Ok(());
    }
    setting::record(state, named::OWN_VARIABLE, value, dir, subject)
}

pub(super) fn set_up(state: &mut State<'_>, release: &str) -> Result<()> {
    if !state.options.install {
        return record_existing(state).map(drop);
    }
    let environment = Environment::choose(state, recorded_toolkit(state))?;
    let install = ToolkitInstall::new(state, environment, release)?;
    if !install.is_whole() {
        install.environment.require_open()?;
        state
            .outcome
            .changes
            .push(format!("install {}", install.summary()));
        if !state.options.dry_run {
            (state.progress)("Installing", &install.summary());
            install.install(&state.context)?;
            state.read_again()?;
        }
    }
    record(state, &install.environment.dir, &format!("CUDA {release}"))?;
    match setting::recorded(state, RELEASE_VARIABLE) {
        None => state.outcome.changes.push(state.config.insert(
            "env",
            RELEASE_VARIABLE,
            release.into(),
        )?),
        Some(own) if own.as_os_str() == release || state.options.cuda.is_none() => {}
        Some(_) => state.outcome.changes.push(state.config.replace(
            "env",
            RELEASE_VARIABLE,
            release.into(),
        )?),
    }

    let mut stronger = named::COMPILER_VARIABLES
        .iter()
        .chain(named::ROOT_VARIABLES);
    if let Some(name) = stronger.find(|name| state.context.env.folder(name).is_some()) {
        state.outcome.advice.push(format!(
            "{name} is set, and wins over the recorded toolkit. Unset it to use that."
        ));
    }
    if !state.outcome.changes.is_empty() {
        state.outcome.advice.push(USING_TOOLKIT.to_owned());
    }
    Ok(())
}

struct ToolkitInstall {
    environment: Environment,
    name: String,
    /// The program to install with, if pip will not do.
    conda: Option<PathBuf>,
    index: Option<String>,
}

fn usual_parts() -> Vec<&'static Part> {
    [&parts::COMPILER]
        .into_iter()
        .chain(LIBRARIES.into_iter().filter_map(parts::with_library))
        .collect()
}

impl ToolkitInstall {
    fn new(state: &State<'_>, environment: Environment, name: &str) -> Result<Self> {
        let (context, index) = (&state.context, state.options.index_url.clone());
        ensure!(
            context.machine.host.os != Os::Apple,
            "there is no CUDA toolkit for macOS"
        );
        let major = Release::named(name).major();
        ensure!(
            major >= OLDEST,
            "pip and conda-forge have no nvcc before CUDA {OLDEST}: use NVIDIA's installer"
        );
        let needs_conda = major < parts::FIRST_WHEELS_WITH_NVCC;

        let (dir, way_out) = (environment.dir.display(), "name another folder with --venv");
        ensure!(
            torch_in(&environment.dir).is_none(),
            "{dir} holds torch, which needs its own CUDA: {way_out}"
        );
        let conda = if needs_conda {
            let is_venv = environment.dir.join("pyvenv.cfg").exists() || environment.uv().is_some();
            ensure!(
                !is_venv,
                "CUDA {name} comes from conda-forge, and {dir} is a venv: {way_out}"
            );
            ensure!(
                index.is_none(),
                "CUDA {name} comes from conda-forge: leave --index-url out"
            );
            let program = ["micromamba", "mamba", "conda"]
                .iter()
                .find_map(|name| context.tools.program(name));
            let advice = "put micromamba, mamba or conda on PATH, or choose CUDA 13";
            Some(program.with_context(|| format!("pip has no nvcc for CUDA {name}: {advice}"))?)
        } else {
            ensure!(
                !environment.is_conda(),
                "CUDA {name} comes from pip, and {dir} is conda's: {way_out}"
            );
            ensure!(
                index.is_none() || environment.uv().is_none(),
                "in a uv project, pyproject.toml chooses the index"
            );
            None
        };
        Ok(ToolkitInstall {
            environment,
            name: name.to_owned(),
            conda,
            index,
        })
    }

    fn requirements(&self, parts: &[&Part]) -> Vec<String> {
        let release = Release::named(&self.name);
        if self.conda.is_some() {
            release.for_conda(parts)
        } else {
            release.for_pip(parts)
        }
    }

    fn is_whole(&self) -> bool {
        let usual = self.requirements(&usual_parts()).join(" ");
        let has = |pattern: &str| !self.environment.packages(pattern).is_empty();
        let has_wheels = || {
            has(&format!("cuda_toolkit-{}.*dist-info", self.name))
                && ["cuda_nvcc", "cuda_nvrtc", "cublas", "curand"]
                    .iter()
                    .all(|name| has(&format!("nvidia_{name}-*")))
        };
        !self.environment.was_interrupted()
            && self
                .environment
                .uv()
                .is_none_or(|uv| uv.lists_exactly(&usual))
            && (self.environment.lists(&usual) || has_wheels())
    }

    /// Gigabytes to download, and on disk with the installer's cache.
    fn size(&self) -> (f64, f64) {
        if self.conda.is_some() {
            (1.0, 4.0)
        } else {
            (0.7, 2.5)
        }
    }

    fn summary(&self) -> String {
        let (release, dir, download) = (&self.name, self.environment.dir.display(), self.size().0);
        format!(
            "CUDA {release} with nvcc, NVRTC, cuBLAS and cuRAND in {dir} (a download of about {download} GB)"
        )
    }

    fn install(&self, context: &Context) -> Result<()> {
        let (installer, mut wanted) = (
            Installer::new(&context.tools, &self.environment),
            usual_parts(),
        );
        let usual = self.requirements(&wanted);
        self.environment
            .install(self.size().1, &usual.join(" "), || {
                if let Some(program) = &self.conda {
                    return installer.conda(program, &usual);
                }
                // pip would leave the libraries that the user added at the release before.
                let is_there = |part: &&Part| {
                    !self
                        .environment
                        .packages(&format!("nvidia/cu*/include/{}*.h", part.libraries[0]))
                        .is_empty()
                };
                let is_usual = |part: &Part| {
                    part.libraries[0] == "cudart" || LIBRARIES.contains(&part.libraries[0])
                };
                if self.environment.uv().is_none() {
                    wanted.extend(
                        parts::LIBRARIES
                            .iter()
                            .filter(is_there)
                            .filter(|part| !is_usual(part)),
                    );
                }
                installer.wheels(
                    &self.requirements(&wanted),
                    self.index.as_deref(),
                    Purpose::Building,
                )
            })
    }
}
