//! Installs a CUDA toolkit without torch: with pip, or with conda where the wheels have no nvcc.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use cuda_link_core::base::Os;
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::parts::{self, Part, Release};

use super::environment::{Environment, Size, torch_in};
use super::installer::{Installer, Purpose, Pythons};
use super::state::State;

/// The libraries that candle links. For any other, the build's error names the package to install.
const DEFAULT_LIBRARIES: [&str; 3] = ["nvrtc", "cublas", "curand"];
/// The wheels of nvcc and of those libraries, without their `nvidia_` prefix.
const DEFAULT_WHEELS: [&str; 4] = ["cuda_nvcc", "cuda_nvrtc", "cublas", "curand"];
/// conda-forge has nvcc from this major version on.
const OLDEST_MAJOR: u64 = 12;
/// The wheels need no Python, but the pip of an older one does not know their tags.
const PYTHONS: Pythons = Pythons {
    oldest: 9,
    newest: None,
};

pub(super) struct ToolkitInstall<'a> {
    environment: &'a Environment,
    release: &'a str,
    /// The conda program to install with, or `None` for pip.
    conda: Option<PathBuf>,
    index: Option<String>,
}

fn default_parts() -> Vec<&'static Part> {
    let libraries = DEFAULT_LIBRARIES.into_iter();
    let mut all = vec![&parts::COMPILER];
    all.extend(libraries.filter_map(parts::with_library));
    all
}

impl<'a> ToolkitInstall<'a> {
    /// Fails if this release cannot be installed in this environment.
    pub fn new(state: &State<'_>, environment: &'a Environment, release: &'a str) -> Result<Self> {
        let index = state.options.index_url.clone();
        let major = Release::named(release).major();
        let dir = environment.dir.display();
        let fix = format!("name another folder with --venv, such as .cuda-{major}");
        if state.context.machine.host.os == Os::Apple {
            bail!("there is no CUDA toolkit for macOS");
        }
        if major < OLDEST_MAJOR {
            bail!(
                "pip and conda-forge have no nvcc before CUDA {OLDEST_MAJOR}: \
                 use NVIDIA's installer"
            );
        }
        if torch_in(&environment.dir).is_some() {
            bail!("{dir} holds torch, which needs its own CUDA: {fix}");
        }
        let mut conda = None;
        if major < parts::FIRST_WHEELS_WITH_NVCC {
            if environment.dir.join("pyvenv.cfg").exists() || environment.uv().is_some() {
                bail!("CUDA {release} comes from conda-forge, and {dir} is a venv: {fix}");
            }
            if index.is_some() {
                bail!("CUDA {release} comes from conda-forge: leave --index-url out");
            }
            let mut names = ["micromamba", "mamba", "conda"].into_iter();
            let program = names.find_map(|name| state.context.tools.program(name));
            let mut missing = format!(
                "pip has no nvcc for CUDA {release}: put micromamba, mamba or conda on PATH"
            );
            if state
                .gpus
                .newest()
                .best_toolkit(Some(parts::FIRST_WHEELS_WITH_NVCC))
                .is_some()
            {
                missing += ", or choose CUDA 13";
            }
            conda = Some(program.context(missing)?);
        } else if environment.is_conda() {
            bail!("CUDA {release} comes from pip, and {dir} is conda's: {fix}");
        } else if index.is_some() && environment.uv().is_some() {
            bail!("in a uv project, pyproject.toml chooses the index");
        }
        Ok(ToolkitInstall {
            environment,
            release,
            conda,
            index,
        })
    }

    fn requirements(&self, parts: &[&Part]) -> Vec<String> {
        let release = Release::named(self.release);
        match self.conda {
            Some(_) => release.for_conda(parts),
            None => release.for_pip(parts),
        }
    }

    pub fn is_complete(&self) -> bool {
        let environment = self.environment;
        let requirement = self.requirements(&default_parts()).join(" ");
        let has_wheel = |name| environment.has_package_file(&format!("nvidia_{name}-*"));
        let has_wheels = || {
            environment.has_package_file(&format!("cuda_toolkit-{}.*dist-info", self.release))
                && DEFAULT_WHEELS.into_iter().all(has_wheel)
        };
        let is_unlisted = matches!(environment.uv(), Some(uv) if !uv.lists_exactly(&requirement));
        !environment.was_interrupted()
            && !is_unlisted
            && (environment.has_installed(&requirement) || has_wheels())
    }

    fn size(&self) -> Size {
        let is_conda = self.conda.is_some();
        Size {
            download_gb: if is_conda { 1.0 } else { 0.7 },
            disk_gb: if is_conda { 4.0 } else { 2.5 },
        }
    }

    pub fn summary(&self) -> String {
        format!(
            "CUDA {} with nvcc, NVRTC, cuBLAS and cuRAND in {} (a download of about {} GB)",
            self.release,
            self.environment.dir.display(),
            self.size().download_gb
        )
    }

    /// Fails if pip is to install, and there is no Python for it.
    pub fn installer<'b>(&'b self, context: &'b Context) -> Result<Installer<'b>> {
        let installer = Installer::new(&context.tools, self.environment, PYTHONS);
        if self.conda.is_none() {
            installer
                .require_python()
                .with_context(|| format!("cannot install CUDA {}", self.release))?;
        }
        Ok(installer)
    }

    pub fn run(&self, installer: &Installer<'_>) -> Result<()> {
        let environment = self.environment;
        let mut parts = default_parts();
        let defaults = self.requirements(&parts);
        environment.install(self.size(), &defaults.join(" "), || {
            if let Some(program) = &self.conda {
                return installer.conda(program, &defaults);
            }
            // pip would leave the libraries that the user has added at the previous release.
            if environment.uv().is_none() {
                parts.extend(parts::LIBRARIES.iter().filter(|part| self.is_added(part)));
            }
            let requirements = self.requirements(&parts);
            installer.wheels(&requirements, self.index.as_deref(), Purpose::Build)
        })
    }

    /// Returns whether `part` is in the environment without being one of the defaults.
    fn is_added(&self, part: &Part) -> bool {
        let name = part.libraries[0];
        let headers = format!("nvidia/cu*/include/{name}*.h");
        name != "cudart"
            && !DEFAULT_LIBRARIES.contains(&name)
            && self.environment.has_package_file(&headers)
    }
}
