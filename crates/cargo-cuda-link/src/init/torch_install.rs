//! Installs the torch that tch needs into a Python environment, and with `--nvcc` its compiler.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_compile::arch::LocalGpus;
use cuda_link_core::base::{Os, files, text};
use cuda_link_core::check::wheel::TorchRequirement;
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::parts::{self, Release};
use semver::Version;

use super::environment::{Environment, Manager, Size, torch_in};
use super::installer::{Installer, Purpose};
use super::state::State;
use super::torch_builds::{self, Build};
use super::uv::UvProject;

const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";
const OR_ELSEWHERE: &str = "or name another folder with --venv";

/// An installed torch, as its `version.py` describes it.
struct InstalledTorch {
    version: Version,
    cuda: Option<Version>,
    has_rocm: bool,
}

impl InstalledTorch {
    fn read(environment: &Environment) -> Option<InstalledTorch> {
        let module = files::read_text(&torch_in(&environment.dir)?.join("version.py")).ok()?;
        let value = |name| text::assigned(&module, name).and_then(text::version);
        Some(InstalledTorch {
            version: value("__version__")?,
            cuda: value("cuda"),
            has_rocm: value("hip").is_some(),
        })
    }

    /// Returns the build's name on PyTorch's index, such as `cu126`.
    fn build(&self) -> String {
        match &self.cuda {
            Some(cuda) => format!("cu{}{}", cuda.major, cuda.minor),
            None if self.has_rocm => "rocm".to_owned(),
            None => "cpu".to_owned(),
        }
    }
}

pub(super) struct TorchInstall {
    environment: Environment,
    version: &'static Version,
    /// The build that the user chose or the GPU needs, such as `cpu` or `cu126`.
    build: Option<String>,
    /// PyPI has this build, under the plain version.
    is_on_pypi: bool,
    is_for_cpu: bool,
    index: Option<String>,
    wants_nvcc: bool,
}

impl TorchInstall {
    /// Fails if something has to be installed and the environment must not be changed.
    pub fn new(
        state: &State<'_>,
        environment: Environment,
        version: &'static Version,
        gpus: &LocalGpus,
    ) -> Result<Self> {
        let options = state.options;
        let host = &state.context.machine.host;
        if host.os == Os::Apple && (options.nvcc || options.cuda.is_some()) {
            bail!("there is no CUDA for macOS");
        }
        let mut build = match &options.cuda {
            Some(major) if !major.contains('.') => {
                bail!("torch is built for one release of CUDA: write {major}.0, say")
            }
            Some(release) => Some(format!("cu{}", release.replace('.', ""))),
            // macOS has only one build, whose version has no suffix.
            None if options.cpu && host.os != Os::Apple => Some("cpu".to_owned()),
            None => None,
        };
        let installed = InstalledTorch::read(&environment);
        let default = torch_builds::default_build(host, version).map(Build::name);
        // A torch that is there, or that uv's project lists, was somebody's choice too.
        let is_chosen = build.is_some()
            || options.index_url.is_some()
            || installed
                .as_ref()
                .is_some_and(|torch| torch.version == *version && !environment.was_interrupted())
            || environment.uv().is_some_and(|uv| uv.depends_on("torch"));
        if !is_chosen {
            torch_builds::require_wheel(host, version)?;
            let min_cuda = if options.nvcc {
                parts::FIRST_WHEELS_WITH_NVCC
            } else {
                0
            };
            let fitting = torch_builds::choose(host, version, gpus, min_cuda)?.map(Build::name);
            build = fitting.filter(|name| Some(name) != default.as_ref());
        }
        // pip would not replace another build by the plain version.
        let is_on_pypi = host.os == Os::Linux
            && build == default
            && installed.is_none()
            && options.index_url.is_none();
        let index_of = |name: &String| format!("{PYTORCH_INDEX}/{name}");
        let chosen_index = options
            .index_url
            .clone()
            .or(build.as_ref().filter(|_| !is_on_pypi).map(index_of));
        let default_index = default
            .as_ref()
            .filter(|_| host.os == Os::Windows)
            .map(index_of);
        let install = TorchInstall {
            environment,
            version,
            is_for_cpu: options.cpu
                || build.is_none() && torch_builds::is_cpu_by_default(host, version),
            build,
            is_on_pypi,
            index: chosen_index.clone().or(default_index),
            wants_nvcc: options.nvcc,
        };
        if !install.is_complete() {
            install.check_allowed(chosen_index.as_deref())?;
        }
        Ok(install)
    }

    /// Fails if the install would replace the user's torch, or go against their uv project.
    fn check_allowed(&self, chosen_index: Option<&str>) -> Result<()> {
        let environment = &self.environment;
        let dir = environment.dir.display();
        if let Manager::CudaLink = environment.manager {
            if environment.is_conda() {
                bail!("{dir} holds conda's toolkit: delete it, {OR_ELSEWHERE}");
            }
        } else if let Some(torch) = InstalledTorch::read(environment) {
            ensure!(
                self.fits(&torch) || self.is_locked(),
                "{dir} has torch {}+{}: install {} there yourself, {OR_ELSEWHERE}",
                torch.version,
                torch.build(),
                self.requirement()
            );
        }
        if let Some(project) = environment.uv() {
            if let Some(index) = chosen_index {
                bail!(
                    "in a uv project, pyproject.toml chooses torch's index: state it there as {index}, {OR_ELSEWHERE}"
                );
            }
            self.check_uv_version(project)?;
        }
        environment.check_may_install()
    }

    /// Fails if uv could resolve torch to another version than tch needs.
    fn check_uv_version(&self, project: &UvProject) -> Result<()> {
        let locked = project.locked_versions("torch");
        let wanted = self.requirement();
        let fix = format!("run `uv add --no-sync {wanted}`, {OR_ELSEWHERE}");
        if let Some(other) = locked.first()
            && !locked.contains(self.version)
        {
            bail!("uv.lock has torch {other}, which this tch does not go with: {fix}");
        }
        let is_determined = match TorchRequirement::among(&project.requirements) {
            TorchRequirement::Absent => true,
            TorchRequirement::Exact(versions) => versions.contains(self.version),
            TorchRequirement::Loose(_) => !locked.is_empty(),
        };
        ensure!(
            is_determined,
            "pyproject.toml lets uv take a torch that this tch does not go with: {fix}"
        );
        Ok(())
    }

    /// The requirement names the build, since any installed build satisfies a plain version.
    fn requirement(&self) -> String {
        match &self.build {
            Some(build) if !self.is_on_pypi => format!("torch=={}+{build}", self.version),
            _ => format!("torch=={}", self.version),
        }
    }

    /// Returns whether uv.lock has the wanted version, which `uv sync` would install anyway.
    fn is_locked(&self) -> bool {
        let project = self.environment.uv();
        project.is_some_and(|uv| uv.locked_versions("torch").contains(self.version))
    }

    fn fits(&self, torch: &InstalledTorch) -> bool {
        let is_other_build = matches!(&self.build, Some(build) if *build != torch.build());
        torch.version == *self.version && !is_other_build
    }

    fn has_torch(&self) -> bool {
        let environment = &self.environment;
        !environment.was_interrupted()
            && environment.uv().is_none_or(|uv| uv.depends_on("torch"))
            && InstalledTorch::read(environment).is_some_and(|torch| self.fits(&torch))
    }

    fn has_nvcc(&self) -> bool {
        let environment = &self.environment;
        environment.uv().is_none_or(|uv| uv.lists("cuda-toolkit"))
            && environment.has_package_file("nvidia/cu*/bin/nvcc*")
    }

    pub fn is_complete(&self) -> bool {
        self.has_torch() && (!self.wants_nvcc || self.has_nvcc())
    }

    fn size(&self) -> Size {
        let is_small = self.is_for_cpu || self.has_torch();
        Size {
            download_gb: if is_small { 0.2 } else { 3.0 },
            disk_gb: if is_small { 1.5 } else { 9.0 },
        }
    }

    pub fn summary(&self) -> String {
        let mut text = self.requirement();
        if self.is_for_cpu && self.build.is_none() && !cfg!(target_os = "macos") {
            text += ", which on this processor has no GPU backend,";
        }
        if self.wants_nvcc {
            text += " and nvcc";
        }
        text += &format!(" in {}", self.environment.dir.display());
        if self.environment.uv().is_some() {
            text += ", as uv's project lists or will list it";
        }
        let download = self.size().download_gb;
        format!("{text} (a download of about {download} GB)")
    }

    /// Returns the `torch` folder of the finished install.
    pub fn root(&self) -> Result<PathBuf> {
        let dir = &self.environment.dir;
        torch_in(dir).with_context(|| format!("the installer left no torch in {}", dir.display()))
    }

    pub fn run(&self, context: &Context) -> Result<()> {
        let environment = &self.environment;
        let mut installer = Installer::new(&context.tools, environment);
        let had_torch = self.has_torch();
        if !had_torch {
            installer
                .choose_python(torch_builds::pythons(self.version))
                .with_context(|| format!("cannot install torch {}", self.version))?;
        }
        // An nvcc that was installed for another torch must be updated to match this torch.
        let had_nvcc = self.has_nvcc() && matches!(environment.manager, Manager::CudaLink);
        let requirements = match environment.uv() {
            Some(project) if project.depends_on("torch") => Vec::new(),
            _ => vec![self.requirement()],
        };
        // If no nvcc goes with this torch, finish the install first and report that afterwards.
        let mut nvcc_result = Ok(());
        environment.install(self.size(), &self.requirement(), || {
            if !had_torch {
                installer.wheels(&requirements, self.index.as_deref(), Purpose::Runtime)?;
            }
            if self.wants_nvcc || had_nvcc {
                match self.nvcc_requirements() {
                    Ok(nvcc) => installer.wheels(&nvcc, None, Purpose::Build)?,
                    Err(error) if self.wants_nvcc => nvcc_result = Err(error),
                    Err(_) => {}
                }
            }
            Ok(())
        })?;
        nvcc_result
    }

    /// Returns the requirements for the nvcc of the exact CUDA release that torch brought.
    fn nvcc_requirements(&self) -> Result<Vec<String>> {
        let environment = &self.environment;
        let cuda = InstalledTorch::read(environment).and_then(|torch| torch.cuda);
        let cuda = cuda.context("this torch is not built for CUDA, so no nvcc goes with it")?;
        let release = text::release(&cuda);
        ensure!(
            cuda.major >= parts::FIRST_WHEELS_WITH_NVCC,
            "pip has no nvcc for CUDA {release}: \
             leave --nvcc out, and use NVIDIA's installer or conda's cuda-nvcc"
        );
        if environment.uv().is_some_and(|uv| uv.lists("cuda-toolkit")) {
            return Ok(Vec::new());
        }
        Ok(Release::in_site(&release, files::parent(&self.root()?)).for_pip(&[&parts::COMPILER]))
    }
}
