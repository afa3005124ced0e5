//! Installs the torch that tch needs into a Python environment, and with `--nvcc` its compiler.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{Code, Finding, Os, files, text};
use cuda_link_core::check::wheel::TorchRequirement;
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::parts::{self, Release};
use semver::Version;

use super::environment::{Environment, Manager, Size, torch_in};
use super::installer::{Installer, Purpose};
use super::state::State;
use super::torch_builds::{self, Build};
use super::uv::UvProject;
use crate::show;

const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";
const NO_CUDA_FOR_MACOS: &str = "there is no CUDA for macOS";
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
            Some(cuda) => torch_builds::name(cuda),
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
    /// Fails if something has to be installed, and it is known by now that it cannot be.
    pub fn new(
        state: &State<'_>,
        environment: Environment,
        version: &'static Version,
    ) -> Result<Self> {
        let options = state.options;
        let host = &state.context.machine.host;
        let installed = InstalledTorch::read(&environment);
        // A torch that is there, or that uv's project lists, was somebody's choice too.
        let is_open = options.leaves_build_open()
            && installed
                .as_ref()
                .is_none_or(|torch| torch.version != *version || environment.was_interrupted())
            && environment.uv().is_none_or(|uv| !uv.depends_on("torch"));
        let default = torch_builds::default_build(host, version).map(Build::cuda);
        let cuda = if is_open {
            cuda_for_machine(state, version)?.or(default.clone())
        } else {
            cuda_of_flag(state, version)?
        };
        if options.nvcc {
            ensure!(host.os != Os::Apple, NO_CUDA_FOR_MACOS);
            cuda.iter().try_for_each(require_nvcc_wheel)?;
        }

        let build = match &cuda {
            Some(_) if is_open && cuda == default => None,
            Some(cuda) => Some(torch_builds::name(cuda)),
            // macOS has only one build, whose version has no suffix.
            None if options.cpu && host.os != Os::Apple => Some("cpu".to_owned()),
            None => None,
        };
        // pip would not replace another build by the plain version.
        let is_on_pypi = host.os == Os::Linux
            && cuda.is_some()
            && cuda == default
            && installed.is_none()
            && options.index_url.is_none();
        let chosen_index = match &build {
            Some(name) if options.index_url.is_none() && !is_on_pypi => Some(index_of(name)),
            _ => options.index_url.clone(),
        };
        // For Windows, PyPI has only the CPU's build.
        let default_index = match default {
            Some(cuda) if host.os == Os::Windows => Some(index_of(&torch_builds::name(&cuda))),
            _ => None,
        };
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
            if !install.has_torch() {
                install
                    .installer(&state.context)
                    .require_python()
                    .with_context(|| format!("cannot install torch {version}"))?;
            }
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
                    "in a uv project, pyproject.toml chooses torch's index: \
                     run `uv add --no-sync --index pytorch={index} torch=={}`, {OR_ELSEWHERE}",
                    self.version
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

    fn installer<'a>(&'a self, context: &'a Context) -> Installer<'a> {
        let pythons = torch_builds::pythons(self.version);
        Installer::new(&context.tools, &self.environment, pythons)
    }

    pub fn run(&self, context: &Context) -> Result<()> {
        let environment = &self.environment;
        let installer = self.installer(context);
        let had_torch = self.has_torch();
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
        require_nvcc_wheel(&cuda)?;
        if environment.uv().is_some_and(|uv| uv.lists("cuda-toolkit")) {
            return Ok(Vec::new());
        }
        Ok(Release::in_site(&release, files::parent(&self.root()?)).for_pip(&[&parts::COMPILER]))
    }
}

fn index_of(build: &str) -> String {
    format!("{PYTORCH_INDEX}/{build}")
}

/// The CUDA of the build that suits the GPU, if there is one to go by.
fn cuda_for_machine(state: &State<'_>, torch: &Version) -> Result<Option<Version>> {
    let host = &state.context.machine.host;
    torch_builds::require_wheel(host, torch)?;
    let min_cuda = if state.options.nvcc {
        parts::FIRST_WHEELS_WITH_NVCC
    } else {
        0
    };
    Ok(torch_builds::choose(host, torch, &state.gpus, min_cuda)?.map(Build::cuda))
}

/// The CUDA that `--cuda` names. Warns if its build does not run here.
fn cuda_of_flag(state: &State<'_>, torch: &Version) -> Result<Option<Version>> {
    let host = &state.context.machine.host;
    let Some(release) = &state.options.cuda else {
        return Ok(None);
    };
    ensure!(host.os != Os::Apple, NO_CUDA_FOR_MACOS);
    ensure!(
        release.contains('.'),
        "torch is built for one release of CUDA: write {release}.0, say"
    );
    let cuda = text::version(release).context("--cuda names no release")?;
    if torch_builds::is_unfit(host, torch, &cuda, &state.gpus) {
        let what = format!(
            "torch {torch} for CUDA {release} does not run on this machine, which has {}",
            state.gpus.summary()
        );
        let fix = "unless you build for another machine, leave --cuda out";
        show::findings(&[Finding::warning(Code::GpuUnsupported, what).fix(fix)]);
    }
    Ok(Some(cuda))
}

fn require_nvcc_wheel(cuda: &Version) -> Result<()> {
    ensure!(
        cuda.major >= parts::FIRST_WHEELS_WITH_NVCC,
        "pip has no nvcc for CUDA {}: \
         leave --nvcc out, and use NVIDIA's installer or conda's cuda-nvcc",
        text::release(cuda)
    );
    Ok(())
}
